"""millrace-capture, with real frames from a TAP interface or a file."""
import os
import random
import re
import resource
import signal
import struct
import subprocess
import time

import pytest
from harness import (DEADLINE, LINUX, STRICT, installed, ip, mac, need, not_on_a_linux_vf, pci, read_pcap,
                     simulated_kernel_only, wait_for, write_pcap)
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

CAPTURE = [installed("millrace-capture"), "--no-huge", "--no-telemetry"]


def datagram(number, length):
    return (struct.pack(">I", number) + random.Random(number).randbytes(length))[:length]


def frame(data, port=9999, to="10.0.0.2", vlan=None, **udp):
    head = Ether(src="02:00:00:00:01:00", dst=mac(0))
    if vlan:
        head /= Dot1Q(vlan=vlan)
    return bytes(head / (IPv6(src="fd00::1", dst=to) if ":" in to else IP(src="10.0.0.1", dst=to))
                 / UDP(sport=5000, dport=port, **udp) / data)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "stream"


@pytest.fixture
def capture(sim, tap, out):
    """capture(options...) starts a capture of port 9999 from `tap` to `out`, and waits until it listens."""
    def start(*options, card=(), wrapper=(), ring_mb=8):
        options = ["--udp-port", 9999, "--out", out, "--ring-mb", ring_mb, *options]
        run = sim(["--port", tap.wire, *card], [*wrapper, *CAPTURE, "-a", pci(0), "--", *options])
        run.wait_for_output("Listening")
        return run
    return start


def figure(run, label):
    found = re.search(rf"{label}:? (\d+)", run.output)
    return int(found[1]) if found else 0


@pytest.mark.parametrize("mode", ["raw", "strip", "separate", "padded"])
@pytest.mark.parametrize("payload, pitch", [(1000, 2048), (8964, 10240)])
def test_each_mode_writes_the_good_packets_exactly(capture, tap, out, mode, payload, pitch):
    run = capture("--mode", mode, "--header-bytes", 8, "--payload-bytes", payload, "--count", 40, card=STRICT)
    good = [frame(datagram(n, 8 + payload)) for n in range(41)]
    odd = [frame(b"short"), frame(datagram(99, 8 + payload), chksum=1), frame(b"other", port=53)]
    tap.send(*good[:7], *odd, *good[7:])
    report = run.finish()
    shape = {"raw": lambda f: f, "padded": lambda f: f.ljust(pitch, b"\0")}.get(mode, lambda f: f[50:])
    assert out.read_bytes() == b"".join(map(shape, good[:40]))
    if mode == "separate":
        assert out.with_suffix(".headers").read_bytes() == b"".join(f[:50] for f in good[:40])
    assert f"Captured 40 packets, {out.stat().st_size} bytes" in run.output
    assert [figure(run, label) for label in ("Dropped", "too_short", "bad_checksum")] == [2, 1, 1]
    assert report["ports"][0]["to_kernel"] >= 1 and report["objects_alive"] == {}


@pytest.mark.parametrize("options, shape, other", [
    (["--mode", "strip", "--ip", "10.0.0.2"], {"vlan": 5}, {"to": "10.0.0.3"}),
    (["--mode", "raw", "--vlan", 5], {"vlan": 5}, {"vlan": 6}),
    (["--mode", "strip", "--ip", "fd00::2"], {"to": "fd00::2"}, {"to": "fd00::3"}),
    (["--mode", "raw", "--ipv6", "--vlan", 5], {"to": "fd00::2", "vlan": 5}, {"vlan": 5})])
def test_only_the_named_stream_is_taken(capture, tap, out, options, shape, other):
    run = capture(*options, "--payload-bytes", 200, "--count", 5)
    good = [frame(datagram(n, 200), **shape) for n in range(5)]
    tap.send(frame(datagram(9, 200), **other), *good)
    # Linux has the card filter out the VLANs that it has no interface for.
    assert run.finish()["ports"][0]["to_kernel"] == (0 if LINUX and "vlan" in other else 1)
    assert out.read_bytes() == b"".join(f if "raw" in options else f[-200:] for f in good)


@pytest.mark.parametrize("mode", ["raw", "strip", "separate"])
def test_without_a_size_any_length_is_written(capture, tap, out, mode):
    data = [datagram(n, length) for n, length in enumerate([100, 100, 5, 1400, 18, 700, 700])]
    frames = [frame(each, to="fd00::2" if len(each) == 700 else "10.0.0.2").ljust(60, b"\0") for each in data]
    run = capture("--mode", mode, "--header-bytes", 4, "--count", len(data))
    tap.send(*frames)
    run.finish()
    assert out.read_bytes() == b"".join(frames if mode == "raw" else (each[4:] for each in data))


@pytest.mark.parametrize("model", ["cx5", "cx7"])
def test_pcap_has_every_frame_with_the_cards_time(capture, tap, out, model):
    frames = [frame(datagram(n, 20 + 83 * n)) for n in range(17)] + [frame(datagram(0, 50), chksum=1)]
    before = time.time()
    run = capture("--mode", "pcap", "--count", len(frames), card=["--model", model])
    tap.send(*frames)
    run.finish()
    assert read_pcap(out) == frames and out.read_bytes()[:4] == struct.pack("=I", 0xa1b23c4d)
    times = subprocess.run([need("tshark"), "-n", "-r", out, "-T", "fields", "-e", "frame.time_epoch"], check=True,
                           text=True, stdout=subprocess.PIPE).stdout.split()
    assert len(times) == len(frames) and times == sorted(times) and times[0] != times[-1]
    assert before - 1 < float(times[0]) and float(times[-1]) < time.time() + 1


@pytest.mark.parametrize("options, pack, numbers, line", [
    (["--sequence-offset", 2], ">2xI", [5, 6, 9, 10, 8, 11, 20], "2 gaps, 9 missing, 1 late, 0 repeated, 0 restarts"),
    (["--sequence-offset", 3, "--sequence-bytes", 2, "--sequence-order", "little"], "<3xH",
     [65534, 65535, 0, 2, 40000, 40001], "1 gaps, 1 missing, 0 late, 0 repeated, 1 restarts")])
def test_gaps_in_the_sequence_are_reported(capture, tap, options, pack, numbers, line):
    run = capture("--mode", "strip", "--header-bytes", 4, "--payload-bytes", 60, "--count", len(numbers), *options)
    tap.send(*(frame(struct.pack(pack, n).ljust(64, b"x")) for n in numbers))
    run.finish()
    assert f"Sequence: {line}" in run.output


HEAD = frame(bytes(24), chksum=0)[:42]


def numbered(number, size=8, port=5000, host=1):
    """From 10.0.0.HOST, quicker than scapy. The IP checksum holds, since the identifier makes up for the host."""
    return (HEAD[:18] + struct.pack(">H", (2 - host) % 0xffff) + HEAD[20:29] + bytes([host]) + HEAD[30:34]
            + struct.pack(">H", port) + HEAD[36:] + (number % 256 ** size).to_bytes(size, "big").ljust(24, b"\0"))


def replay(tmp_path, frames, *options, **streams):
    """Captures from a file, with standard output and standard error apart."""
    command = [installed("millrace-sim"), "--port", f"pcap:in={write_pcap(tmp_path / 'in', frames)}", "--", *CAPTURE,
               "--", "--udp-port", 9999, "--mode", "strip", "--ring-mb", 8, *options]
    return subprocess.run(list(map(str, command)), timeout=DEADLINE,
                          **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams})


def follow(tmp_path, frames, *options, size=8):
    done = replay(tmp_path, frames, "--out", os.devnull, "--count", len(frames), "--sequence-offset", 0,
                  "--sequence-bytes", size, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def counts(gaps=0, missing=0, late=0, repeated=0, restarts=0, stray=0):
    return (f"{gaps} gaps, {missing} missing, {late} late, {repeated} repeated, {restarts} restarts"
            + f", {stray} stray" * (stray != 0) + "\n")


@pytest.mark.parametrize("size, numbers, expected", [
    (8, [0, 1, 2, 4, 3, 5, 6], counts(late=1)),
    (8, [0, 1, 2, 4, 4, 5, 6], counts(1, 1, repeated=1)),
    (8, [0, 0, *range(1, 100)], counts(repeated=1)),
    (8, [3, 0, 1, 4], counts(1, 1, late=2)),
    (8, [0, 10, 5], counts(2, 8, late=1)),
    (8, [*range(99, -1, -1), 100], counts(late=99)),
    (8, [*range(100), *range(20, 100), 100], counts(repeated=80)),
    (8, [0, *range(65438, 65539), 2, 1, 65539], counts(2, 65436, late=1, stray=1)),
    (8, [0, 2, *range(60000, 60100), 1], counts(1, 59997, late=1)),
    (8, [0, 1, 10 ** 9], counts(1, 10 ** 9 - 2)),
    (8, [0, 1, 10 ** 9, 2, 2 ** 63, 3], counts(stray=2)),
    (8, [2 ** 64 - 2, 0, 2 ** 64 - 1, 1], counts(late=1)),
    (8, [*range(500), *range(100), *range(101, 200)], counts(1, 1, restarts=1)),
    (8, [*range(500, 600), *range(20)], counts(restarts=1)),
    (8, [10 ** 6, 10 ** 6 + 1, 0, 2, 1], counts(late=1, restarts=1)),
    (4, [3 * 10 ** 9, 3 * 10 ** 9 + 1, 0, 1, 2], counts(restarts=1)),
    (2, [65533, 65534, 1, 0, 2], counts(1, 1, late=1)),
    (1, [n for n in range(2000) if n not in (255, 256, 700)], counts(2, 3)),
], ids=lambda value: value.strip() if isinstance(value, str) else "")
def test_each_number_is_told_for_what_it_is(tmp_path, size, numbers, expected):
    assert follow(tmp_path, [numbered(n, size) for n in numbers], size=size).endswith(f"Sequence: {expected}")


@pytest.mark.parametrize("size, step, reach", [(1, 1, 20), (2, 3, 1000), (4, 1024, 3000), (8, 1, 5)])
def test_random_loss_reordering_and_repeats_are_counted_exactly(tmp_path, size, step, reach):
    chance = random.Random(size)
    kept = [n for n in range(80000) if chance.random() > 0.02]
    sent = sorted(kept + chance.sample(kept, 500), key=lambda n: n + reach * chance.random())
    seen, late, newest = set(), 0, -1
    for n in sent:
        late += n < newest and n not in seen
        newest = max(newest, n)
        seen.add(n)
    expected = counts(sum(b - a > 1 for a, b in zip(kept, kept[1:])), kept[-1] - kept[0] + 1 - len(kept), late, 500)
    frames = [numbered(n * step - 5000 * step + 7, size) for n in sent]
    assert follow(tmp_path, frames, "--sequence-step", step, size=size).endswith(f"Sequence: {expected}")


@pytest.mark.parametrize("sizes", [[], ["--payload-bytes", 20, "--header-bytes", 4]], ids=["any", "fixed"])
@pytest.mark.parametrize("other", [{"port": 5001}, {"host": 2}], ids=["port", "host"])
def test_senders_are_followed_apart_and_the_total_comes_last(tmp_path, sizes, other):
    frames = [each for n in range(200) for each in [numbered(n), numbered(n, **other)][:1 if 100 <= n < 150 else 2]]
    report = follow(tmp_path, frames, *sizes)
    assert f" port 5000 to 10.0.0.2 port 9999: {counts()}" in report and report.count("50 missing") == 2
    assert report.endswith(f"Sequence: {counts(1, 50)}")


def test_following_numbers_changes_nothing_that_is_written(capture, tap, out):
    run = capture("--mode", "strip", "--header-bytes", 4, "--payload-bytes", 96, "--sequence-offset", 0, "--count", 4)
    tap.send(*(frame(datagram(n, 100), vlan=5 * (n % 2)) for n in range(4)))
    run.finish()
    assert out.read_bytes() == b"".join(datagram(n, 100)[4:] for n in range(4)) and counts() in run.output


@pytest.mark.parametrize("per, varied", [("address", "port"), ("capture", "host")])
def test_one_counter_may_span_sockets_or_hosts(tmp_path, per, varied):
    frames = [numbered(n, **{varied: 1 + n % 7}) for n in range(100) if n != 50]
    assert follow(tmp_path, frames, "--sequence-per", per).endswith(f"Sequence: {counts(1, 1)}")


def test_a_step_that_was_not_given_is_suggested(tmp_path):
    frames = [numbered(1024 * n) for n in range(1000)]
    assert "give --sequence-step 1024" in follow(tmp_path, frames)
    assert follow(tmp_path, frames, "--sequence-step", 1024).endswith(f"packets\nSequence: {counts()}")


def test_what_cannot_be_followed_is_counted(tmp_path):
    report = follow(tmp_path, [frame(b"tiny"), *(numbered(0, port=1 + n) for n in range(4099))])
    assert "4096 senders" in report and "3 packets were not followed" in report and "1 packets were too short" in report


def test_repeated_addresses_and_ports_can_be_merged(capture, tap, out):
    run = capture("--mode", "strip", "--ip", "239.1.2.3", "--ip", "239.1.2.4", "--ip", "239.1.2.3", "--udp-port", 7,
                  "--source", "10.0.0.1", "--source", "10.0.0.9", "--count", 4, "--merge")
    with run.network():
        assert {"239.1.2.3", "239.1.2.4"} <= set(ip("maddress", "show", "dev", "sim0").split())
    wanted = [(to, port) for to in ("239.1.2.3", "239.1.2.4") for port in (9999, 7)]
    tap.send(frame(b"not ours", to="239.1.2.5"),
             *(frame(datagram(n, 50), port, to) for n, (to, port) in enumerate(wanted)))
    run.finish()
    assert out.read_bytes() == b"".join(datagram(n, 50) for n in range(4))


STREAM = [frame(datagram(n, 100)) for n in range(20)]
PAYLOADS = b"".join(datagram(n, 100) for n in range(20))


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_holds_only_data(tmp_path, out, name):
    done = replay(tmp_path, STREAM, "--count", 20, "--out", name)
    assert (done.returncode, done.stdout) == (0, PAYLOADS) and b"Captured 20 packets" in done.stderr
    out.write_bytes(b"earlier")
    with out.open("ab") as file:
        assert replay(tmp_path, STREAM, "--count", 20, "--out", name, stdout=file).returncode == 0
    assert out.read_bytes() == b"earlier" + PAYLOADS
    done = replay(tmp_path, STREAM, "--count", 20, "--out", name, stderr=subprocess.STDOUT)
    assert done.returncode == 1 and b"leave out 2>&1" in done.stdout


@pytest.mark.parametrize("sink, words", [("pipe", b"Broken pipe"), ("/dev/full", b"No space left")])
@pytest.mark.parametrize("lost", ["data", "report"])
def test_a_lost_output_fails_the_run(tmp_path, out, sink, words, lost):
    if sink == "pipe":
        reader, sink = os.pipe()
        os.close(reader)
    with open(sink, "wb") as file:
        done = replay(tmp_path, STREAM, "--count", 20, "--out", "-" if lost == "data" else out, stdout=file)
    assert done.returncode == 1 and words in done.stderr
    assert lost == "data" or out.read_bytes() == PAYLOADS


@pytest.mark.parametrize("length, options", [
    pytest.param(100, ["--payload-bytes", 200], id="short"),
    pytest.param(3000, [], id="jumbo", marks=not_on_a_linux_vf("has no counter of the frames past its MTU"))])
def test_a_capture_that_dropped_every_packet_fails(capture, tap, length, options):
    run = capture("--mode", "strip", *options)
    tap.send(*[frame(bytes(length))] * 5)
    run.wait_for_output(" 2 s ")
    run.interrupt(1)
    assert "every packet was dropped" in run.output


@pytest.mark.parametrize("doorbells", ["fast", "exact"])
def test_a_file_that_starts_with_other_traffic_arrives_at_once(sim, tmp_path, out, doorbells):
    arp = Ether(src="02:00:00:00:01:00", dst="ff:ff:ff:ff:ff:ff") / ARP(hwsrc="02:00:00:00:01:00", psrc="10.0.0.1")
    options = ["--udp-port", 9999, "--mode", "strip", "--seconds", 2, "--count", 20, "--ring-mb", 8, "--out", out]
    sim(["--port", f"pcap:in={write_pcap(tmp_path / 'in', [arp, *STREAM])}", "--doorbells", doorbells],
        [*CAPTURE, "--", *options]).finish()
    assert out.read_bytes() == PAYLOADS


@pytest.mark.parametrize("group", ["239.1.2.3", "ff15::7"])
def test_a_group_is_joined_and_ctrl_c_keeps_all(capture, tap, out, group):
    run = capture("--mode", "strip", "--payload-bytes", 100, "--ip", group)
    with run.network():
        assert group in ip("maddress", "show", "dev", "sim0")
    tap.send(*(frame(datagram(n, 100), to=group) for n in range(30)))
    run.wait_for_output(" 30 packets ")
    run.interrupt()
    assert out.read_bytes() == b"".join(datagram(n, 100) for n in range(30))
    assert "packets/s" in run.output and "Captured 30 packets, 3000 bytes" in run.output


def test_seconds_end_an_idle_capture_and_the_raised_mtu_stays(capture, out):
    run = capture("--mode", "pcap", "--payload-bytes", 8972, "--seconds", 0.2, wrapper=[
        "sh", "-c", '"$@" && ip link show sim0', "sh"])
    run.finish()
    assert "Captured 0 packets, 24 bytes" in run.output and "mtu 9000" in run.output and read_pcap(out) == []


@pytest.mark.parametrize("mode, start, record", [("strip", 0, 1000), ("separate", 0, 1000), ("pcap", 24, 1058)])
def test_a_full_disk_leaves_whole_packets_and_a_true_count(capture, tap, out, mode, start, record):
    run = capture("--mode", mode, "--payload-bytes", 1000)
    child = int(open(f"/proc/{run.process.pid}/task/{run.process.pid}/children").read().split()[0])
    resource.prlimit(child, resource.RLIMIT_FSIZE, (12345, 12345))
    tap.send(*(frame(datagram(n, 1000)) for n in range(30)))
    run.finish(1)
    whole = (12345 - start) // record
    assert out.stat().st_size == start + whole * record and out.read_bytes()[-1000:] == datagram(whole - 1, 1000)
    assert figure(run, "Captured") == whole and figure(run, "unwritten") > 0 and "make room" in run.output
    if mode == "separate":
        assert out.with_suffix(".headers").stat().st_size == whole * 42


@simulated_kernel_only("a FIFO between test and program")
def test_a_stalled_file_causes_counted_drops_and_no_damage(capture, tap, out):
    os.mkfifo(out)
    pipe = os.open(out, os.O_RDONLY | os.O_NONBLOCK)
    run = capture("--mode", "strip", "--payload-bytes", 8000, ring_mb=1)
    tap.send(*(frame(datagram(n, 8000)) for n in range(200)))
    wait_for(lambda: re.search(r" [1-9]\d* dropped", run.output), "drops in the live line")
    run.process.send_signal(signal.SIGINT)
    os.set_blocking(pipe, True)
    with open(pipe, "rb") as reader:
        data = reader.read()
    port = run.finish()["ports"][0]
    packets = [data[at:at + 8000] for at in range(0, len(data), 8000)]
    assert all(each == datagram(int.from_bytes(each[:4], "big"), 8000) for each in packets)
    assert figure(run, "Captured") == len(packets) == port["delivered"]
    assert figure(run, "missed") == port["drops"]["out_of_buffer"] > 0


@pytest.mark.removes_card
def test_a_removed_card_leaves_what_came_before(capture, tap, out):
    run = capture("--mode", "strip", "--payload-bytes", 100, card=["--fault", "remove@11"])
    tap.send(*(frame(datagram(n, 100)) for n in range(10)))
    run.wait_for_output(" 10 packets ")
    tap.send(frame(b"the last straw", port=53))
    run.finish(1)
    assert "Captured 10 packets" in run.output and "removed" in run.output
    assert out.read_bytes() == b"".join(datagram(n, 100) for n in range(10))


def test_a_file_longer_than_the_ring_arrives_whole(sim, tmp_path, out):
    head = frame(bytes(1400), chksum=0)[:42]
    data = [datagram(n, 1400) for n in range(3000)]
    source = write_pcap(tmp_path / "in.pcap", [head + each for each in data])
    out.write_text("old" * 10 ** 7)
    options = "--udp-port 9999 --mode strip --payload-bytes 1400 --count 3000 --ring-mb 1 --overwrite".split()
    sim(["--port", f"pcap:in={source}"], [*CAPTURE, "--", *options, "--out", out]).finish()
    assert out.read_bytes() == b"".join(data)


@pytest.mark.parametrize("existing, options, words", [
    ("stream", ["--mode", "strip"], "--overwrite"),
    ("stream.headers", ["--mode", "separate"], "--overwrite"),
    ("stream", ["--mode", "strip", "--overwrite", "--payload-bytes", 20000], "9950"),
    ("stream", ["--mode", "strip", "--overwrite", "--port", 3], "port 3")])
def test_a_refusal_leaves_the_files_as_they_were(sim, tmp_path, out, existing, options, words):
    (tmp_path / existing).write_text("precious")
    run = sim(["--port", "sink"], [*CAPTURE, "--", "--udp-port", 9, "--ring-mb", 1, "--out", out, *options])
    run.finish(1)
    assert words in run.output and "Listening" not in run.output
    assert {path.name: path.read_text() for path in tmp_path.glob("stream*")} == {existing: "precious"}


@pytest.mark.parametrize("options, words", [
    ("--mode strip", "--udp-port is missing"), ("--udp-port 9", "--mode is missing"), ("--udp-port 70000", "65535"),
    ("--udp-port 9 --mode stripp", "did you mean strip"), ("--udp-port 9 --mode padded", "--payload-bytes"),
    ("--udp-port 9 --mode raw --ip 10.0.0.256", "10.0.0.256"), ("--udp-port 9 --mode raw --seconds nan", "seconds"),
    ("--udp-port 9 --mode raw --ip 10.0.0.1 --ipv6", "one IP version"),
    ("--udp-port 9 --mode raw --vlan 1 --vlan 2", "'1' and as '2'"),
    ("--udp-port 9 --mode raw --sequence-offset 0 --sequence-bytes 1 --sequence-step 65", "quarter"),
    ("--udp-port 9 --mode raw --sequence-bytes 2", "--sequence-offset"),
    ("--udp-port 1-201 --mode raw", "more than 200"), ("--udp-port 9-8 --mode raw", "--udp-port"),
    ("--udp-port 9 --mode strip --fill", "--sequence-offset"), ("--udp-port 9 --mode raw --filter udp", "--mode pcap"),
    ("--mode pcap --filter port", "syntax error"), ("--mode pcap --ip 10.0.0.1", "--filter"),
    ("--mode pcap --max-files 3", "--rotate-mb"),
    ("--udp-port 9 --mode raw --payload-bytes 10 --sequence-offset 7", "past the end")])
def test_bad_options_are_refused_by_name(out, options, words):
    done = subprocess.run([*CAPTURE, "--no-pci", "--", "--out", out, *options.split()], text=True, capture_output=True,
                          timeout=60)
    assert done.returncode == 1 and words in done.stderr and not out.exists()
