"""millrace-gen send, replay and stream. A wire that is a file has the card's times."""
import hashlib
import json
import os
import pty
import random
import re
import shlex
import signal
import struct
import subprocess
import time
from collections import Counter

import pytest
from applications import eal
from capture_files import FRAMES, MIXED_LINKS, PCAPNG_SHAPES, pcap, timed_frames
from harness import (CAPTURES, DEADLINE, MODELS, installed, launcher, mac, need, numbered_frame, padded, pci, read_pcap,
                     wait_for)
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether


def gen(*words, lcores=2):
    return [installed("millrace-gen"), *eal(lcores), "-a", pci(0), "--", *map(str, words)]


@pytest.fixture
def wire(tmp_path):
    return tmp_path / "wire.pcap"


@pytest.fixture
def generate(sim, wire, tmp_path):
    """Runs it to the end, onto `wire`. Returns its JSON, with what it printed under "output"."""
    def run(*words, card=(), status=0, **settings):
        running = sim(["--port", f"pcap:out={wire}", *card], gen(*words, "--json", tmp_path / "out.json", **settings))
        running.finish(status)
        return json.loads((tmp_path / "out.json").read_text()) | {"output": running.output}
    return run


def child_of(process):
    return int(open(f"/proc/{process.pid}/task/{process.pid}/children").read().split()[0])


def is_sound(frame):
    """Lengths and checksums are as scapy would make them."""
    packet = Ether(frame)
    had_checksum = packet[UDP].chksum != 0 or IPv6 in packet
    for layer, fields in (IP, ["len", "chksum"]), (IPv6, ["plen"]), (UDP, ["len"] + ["chksum"] * had_checksum):
        for field in fields * (layer in packet):
            delattr(packet[layer], field)
    return bytes(packet) == frame


@pytest.mark.parametrize("model, lcores, count", [*((model, 2, 1237) for model in MODELS), ("cx6dx", 4, 10001),
                                                  ("cx6dx", 4, 2), ("cx6dx", 1, 1)])
def test_the_count_is_exact_and_every_worker_sends(generate, wire, model, lcores, count):
    figures = generate("send", "--rate", "max", "--count", count, "--size", 100, card=["--model", model], lcores=lcores)
    assert [len(frame) for frame in read_pcap(wire)] == [96] * count
    assert (figures["frames"], figures["bytes"], figures["errors"]) == (count, 100 * count, [])
    assert figures["lcores"] == min(max(lcores - 1, 1), count)
    assert figures["sender"]["model"].startswith("ConnectX") and re.fullmatch(r"[\d.]+", figures["sender"]["firmware"])


@pytest.mark.parametrize("doorbells", ["fast", "exact"])
def test_no_two_frames_of_a_burst_leave_at_one_time(generate, wire, doorbells):
    generate("send", "--rate", "max", "--count", 500, card=["--doorbells", doorbells])
    assert min(gaps_on(wire)) > 0


@pytest.mark.parametrize("rate, size, frames_per_second", [
    ("5kpps", 64, 5000), ("0.005 Mpps", 1518, 5000), ("6.72Mbps", 64, 10000), ("0.05%", 1230, 5000)])
def test_the_card_spaces_frames_as_asked(generate, wire, rate, size, frames_per_second):
    figures = generate("send", "--rate", rate, "--size", size, "--count", 500)
    times = [at for at, _ in timed_frames(wire)]
    assert (times[-1] - times[0]) / 499 == pytest.approx(1e9 / frames_per_second, rel=0.01)
    assert figures["paced_by"] == "card" and "paced by the card" in figures["output"]
    assert figures["bits_per_second"] == pytest.approx(frames_per_second * (size + 20) * 8, rel=0.01)


def test_paced_queues_reach_the_wire_in_order_of_time_though_the_card_is_held_up(sim, wire):
    running = sim(["--port", f"pcap:out={wire}"], gen("send", "--rate", "6kpps", "--count", 3000, lcores=4))
    wait_for(lambda: wire.exists() and wire.stat().st_size > 20000, "the first frames")
    os.kill(child_of(running.process), signal.SIGSTOP)
    time.sleep(0.05)
    os.kill(child_of(running.process), signal.SIGCONT)
    running.finish(None)
    assert min(gaps_on(wire)[200:]) >= 0


def test_the_cpu_paces_where_the_card_cannot(generate, wire):
    figures = generate("send", "--rate", "100pps", "--seconds", 0.5, card=["--model", "cx4lx"], status=None)
    times = [at for at, _ in timed_frames(wire)]
    assert figures["paced_by"] == "CPU" and "paced by the CPU" in figures["output"]
    assert len(times) == figures["frames"] and times[-1] - times[0] > 0.2e9


def test_a_rate_that_is_not_reached_fails(generate):
    figures = generate("send", "--rate", "100%", "--count", 20000, status=1)
    assert "the rate was not reached" in figures["output"] and not figures["rate_reached"]


@pytest.mark.parametrize("options, sources, destinations, ports, to_mac", [
    ("--from 10.0.0.250-10.0.1.4 --to 10.1.0.0/30:7 --to-mac 02:00:00:00:00:99", 11, 4, 1, "02:00:00:00:00:99"),
    ("--flows 300", 1, 1, 300, "02:00:00:00:00:00"),
    ("--to 239.129.2.3:7 --vlan 5", 1, 1, 1, "01:00:5e:01:02:03"),
    ("--from fd00::fffe-fd00::1:1 --to [ff15::1:2]:7 --flows 8 --size 99", 4, 1, 2, "33:33:00:01:00:02"),
    ("--ipv6 --vlan 4095 --size imix", 1, 1, 1, "02:00:00:00:00:00")])
def test_frames_are_sound_and_go_round_the_flows(generate, wire, options, sources, destinations, ports, to_mac):
    count = 2 * sources * destinations * ports * (12 if "imix" in options else 1)
    generate("send", "--rate", "max", "--count", count, *options.split())
    frames = read_pcap(wire)
    packets = [Ether(frame) for frame in frames]
    flows = Counter((each[UDP].underlayer.src, each[UDP].underlayer.dst, each.sport) for each in packets)
    assert [len(set(field)) for field in zip(*flows)] == [sources, destinations, ports]
    assert len(set(flows.values())) == 1 and len(flows) == sources * destinations * ports
    assert all(map(is_sound, frames)) and {(each.src, each.dst) for each in packets} == {(mac(0), to_mac)}
    tag = re.search(r"--vlan (\d+)", options)
    assert {each.vlan if Dot1Q in each else None for each in packets} == {tag and int(tag[1])}


def test_imix_and_a_range_of_groups(generate, wire):
    generate("send", "--rate", "max", "--count", 120, "--size", "imix", "--to", "239.0.0.255-239.0.1.0")
    assert Counter(len(frame) + 4 for frame in read_pcap(wire)) == {64: 70, 594: 40, 1518: 10}
    assert {(each.dst, each[IP].dst) for each in map(Ether, read_pcap(wire))} == {
        ("01:00:5e:00:00:ff", "239.0.0.255"), ("01:00:5e:00:01:00", "239.0.1.0")}


@pytest.mark.parametrize("to, hop", [("10.9.0.2", "10.9.0.2"), ("10.8.0.0/24", "10.9.0.254")])
def test_the_kernel_finds_the_neighbour_and_keeps_its_traffic(sim, tap, to, hop):
    prepare = 'ip address add 10.9.0.1/24 dev sim0 && ip route add 10.8.0.0/16 via 10.9.0.254 && exec "$@"'
    running = sim(["--port", tap.wire],
                  ["sh", "-c", prepare, "-", *gen("send", "--rate", "max", "--count", 3, "--to", to)])
    while ARP not in (question := Ether(tap.receive())):
        pass
    assert question.pdst == hop
    tap.send(Ether(src="02:00:00:00:00:77", dst=mac(0))
             / ARP(op=2, hwsrc="02:00:00:00:00:77", psrc=hop, hwdst=mac(0), pdst="10.9.0.1"))
    running.finish()
    sent = [each for each in map(Ether, iter(lambda: tap.receive(0), None)) if IP in each]
    assert [(each.dst, each[IP].src) for each in sent] == [("02:00:00:00:00:77", "10.9.0.1")] * 3


def test_ctrl_c_gives_a_true_summary(sim, tap, tmp_path):
    running = sim(["--port", tap.wire], gen("send", "--rate", "2kpps", "--json", tmp_path / "out.json"))
    tap.take(50)
    port = running.interrupt(None)["ports"][0]
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["interrupted"] and figures["frames"] == 50 + len(list(iter(lambda: tap.receive(0), None)))
    assert f"Sent {figures['frames']} frames" in running.output and port["tx_frames"] == figures["frames"]


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    subprocess.run([*launcher("--port", "sink"), *gen("send", "--rate", "2kpps", "--seconds", 1.3)], stdout=theirs,
                   stderr=theirs, timeout=DEADLINE)
    assert re.search(rb"\r\033\[K *\d+%  sending  \d+ frames  [\d.]+ k?pps", os.read(ours, 65536))


def recording(path, gaps):
    """Frames that are so many nanoseconds apart. Returns them."""
    frames = [numbered_frame(n, 60 + 7 * n % 1400) for n in range(len(gaps) + 1)]
    at, records = 1700000000 * 10 ** 9, []
    for frame, gap in zip(frames, [0, *gaps]):
        at += gap
        records.append(struct.pack("<4I", at // 10 ** 9, at % 10 ** 9, len(frame), len(frame)) + frame)
    path.write_bytes(pcap([], magic=0xa1b23c4d) + b"".join(records))
    return frames


def gaps_on(wire):
    times = [at for at, _ in timed_frames(wire)]
    return [after - before for before, after in zip(times, times[1:])]


GAPS = [1000 * gap for gap in random.Random(1).choices([2, 10, 250, 3000], k=300)]


@pytest.mark.parametrize("form, speed", [("pcap", 1), ("nsecpcap", 2), ("pcapng", 0.5)])
def test_a_replay_is_exact_in_bytes_and_gaps(generate, wire, tmp_path, form, speed):
    frames = recording(tmp_path / "first", GAPS)
    subprocess.run([need("editcap"), "-F", form, tmp_path / "first", tmp_path / "in"], check=True)
    figures = generate("replay", tmp_path / "in", "--speed", speed, card=["--model", "cx7"])
    assert read_pcap(wire) == frames and figures["paced_by"] == "card"
    assert gaps_on(wire) == pytest.approx([gap / speed for gap in GAPS], abs=100)


def test_a_replay_at_a_rate_goes_round_the_file(generate, wire, tmp_path):
    frames = recording(tmp_path / "in", GAPS[:40])
    generate("replay", tmp_path / "in", "--rate", "10kpps", "--loop", 3, card=["--model", "cx7"])
    assert read_pcap(wire) == frames * 3 and gaps_on(wire) == pytest.approx([100000] * 122, abs=100)


def test_the_cpu_replays_no_faster_than_the_recording(generate, wire, tmp_path):
    frames = recording(tmp_path / "in", [10 ** 8] * 5)
    figures = generate("replay", tmp_path / "in", card=["--model", "cx5"], status=None)
    assert read_pcap(wire) == frames and figures["paced_by"] == "CPU" and sum(gaps_on(wire)) > 2.5e8


@pytest.mark.parametrize("shape", PCAPNG_SHAPES)
def test_every_shape_of_pcapng_is_replayed(generate, wire, tmp_path, shape):
    (tmp_path / "in").write_bytes(PCAPNG_SHAPES[shape](tmp_path))
    generate("replay", tmp_path / "in", "--rate", "max")
    assert read_pcap(wire) == FRAMES


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*.pcap*")), ids=lambda path: path.name)
def test_public_captures_are_replayed_whole(generate, wire, path):
    frames = read_pcap(path)
    fitting = [padded(frame) for frame in frames if 14 <= len(frame) <= 1518]
    if not frames:
        pytest.skip("it is not of Ethernet")
    generate("replay", path, "--rate", "max", status=0 if len(fitting) == len(frames) else 1)
    assert read_pcap(wire) == fitting


@pytest.mark.parametrize("content, sent, words", [
    (pcap(FRAMES)[:-5], FRAMES[:-1], "cut off or damaged"), (MIXED_LINKS, FRAMES, "3 frames were left out"),
    (pcap([bytes(3000), *FRAMES]), FRAMES, "ip link set sim0 mtu 2986")], ids=["cut", "foreign", "jumbo"])
def test_what_cannot_be_replayed_fails_the_run(generate, wire, tmp_path, content, sent, words):
    (tmp_path / "in").write_bytes(content)
    assert words in generate("replay", tmp_path / "in", "--rate", "max", status=1)["output"]
    assert read_pcap(wire) == sent


def peak_kilobytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", open(f"/proc/{child_of(process)}/status").read())[1])


def test_a_replay_holds_little_of_its_input(sim):
    running = sim(["--port", "sink"], gen("replay", "-", "--rate", "max"))
    records, peaks = pcap([bytes(1500)] * 1000)[24:], []
    with open(running.process.stdin.fileno(), "wb", closefd=False) as pipe:
        pipe.write(pcap([]))
        for _ in range(2):
            pipe.writelines([records] * 40)
            peaks.append(peak_kilobytes(running.process))
    assert running.finish()["ports"][0]["tx_frames"] == 80000 and peaks[1] - peaks[0] < 10000


@pytest.mark.parametrize("length, sequence, rate", [(10240, 0, "max"), (100001, 8, "20Mbps"), (3, 2, "10pps"),
                                                    (0, 4, "max")])
def test_a_stream_has_numbers_and_a_short_last_payload(generate, wire, tmp_path, length, sequence, rate):
    data = random.Random(length).randbytes(length)
    (tmp_path / "in").write_bytes(data)
    generate("stream", tmp_path / "in", "--to", "239.1.1.1:9999", "--payload-bytes", 1024, "--sequence-bytes", sequence,
             "--rate", rate, status=0 if rate == "max" else None)
    packets = [Ether(frame) for frame in read_pcap(wire)]
    assert [bytes(each[UDP].payload)[:each[UDP].len - 8] for each in packets] == [
        (at // 1024).to_bytes(8, "big")[8 - sequence:] + data[at:at + 1024] for at in range(0, length, 1024)]
    assert all((each.dst, each.dport) == ("01:00:5e:01:01:01", 9999) for each in packets)


@pytest.mark.parametrize("size, rate", [(20_000_001, "max"), pytest.param(1 << 30, "400Mbps", marks=pytest.mark.full)])
def test_a_file_reaches_millrace_capture_unchanged(sim, tmp_path, size, rate):
    receive = [installed("millrace-capture"), *eal(), "-a", pci(1), "--", "--udp-port", "9999", "--mode", "strip",
               "--header-bytes", "8", "--sequence-offset", "0", "--sequence-bytes", "8",
               "--count", str(-(-size // 1400)), "--out", str(tmp_path / "out")]
    send = gen("stream", "-", "--to", "10.0.0.2:9999", "--to-mac", mac(1), "--payload-bytes", 1400,
               "--sequence-bytes", 8, "--rate", rate)
    running = sim([], ["sh", "-c", f"{shlex.join(receive)} </dev/null & read go; {shlex.join(send)}; wait $!"])
    running.wait_for_output("Listening")
    running.type("go")
    running.wait_for_output("Streaming")
    chance, sent = random.Random(size), hashlib.sha256()
    with open(running.process.stdin.fileno(), "wb", closefd=False) as pipe:
        for at in range(0, size, 1 << 20):
            sent.update(piece := chance.randbytes(min(1 << 20, size - at)))
            pipe.write(piece)
    running.finish()
    with open(tmp_path / "out", "rb") as file:
        assert hashlib.file_digest(file, "sha256").digest() == sent.digest() and "0 gaps, 0 missing" in running.output
    (tmp_path / "out").unlink()


@pytest.mark.parametrize("words, message", [
    ("", "no command"), ("sned", "did you mean send"), ("send", "--rate max"), ("send --rate 10", "10Mpps"),
    ("send --rate 0pps", "10Mpps"), ("send --rate 101%", "101%"), ("send --rate 200Gbps", "200Gbps"),
    ("send --rate max --size 63", "64"), ("send --rate max --size 16000", "at most"),
    ("send --rate max --loop 2", "it is for replay"), ("send --rate max --to 10.0.0.256", "10.0.0.256"),
    ("send --rate max --to 10.0.0.2 --vlan 3", "--to-mac"),
    ("send --rate max --to fd00::1 --from 10.0.0.1", "one IP version"),
    ("send --rate max --flows 100000", "give --from a range"), ("send --rate max --flows 16777217", "16777216"),
    ("send --rate max --ipv6 --size 64", "66 at least"), ("send --rate max --port 3", "port 3"),
    ("send --rate max --json /nowhere/x", "/nowhere/x"), ("replay", "needs a file"), ("replay /nowhere", "/nowhere"),
    ("replay /etc/passwd", "pcap"), ("replay x --speed 2 --rate max", "leave one out"),
    ("stream /etc/passwd --to 239.1.1.1", "--payload-bytes"), ("stream / --to 239.1.1.1:9 --payload-bytes 9", "folder"),
    ("measure --loss 100", "below 100"), ("measure --size 64,,128", "--size")])
def test_bad_input_is_refused_and_nothing_is_sent(sim, words, message):
    running = sim(["--port", "sink"], gen(*words.split()))
    assert running.finish(1)["ports"][0]["tx_frames"] == 0 and message in running.output


def test_the_input_is_never_overwritten(sim, tmp_path):
    (tmp_path / "in").write_bytes(pcap(FRAMES))
    running = sim(["--port", "sink"], gen("replay", tmp_path / "in", "--json", tmp_path / "in"))
    running.finish(1)
    assert "named twice" in running.output and (tmp_path / "in").read_bytes() == pcap(FRAMES)
