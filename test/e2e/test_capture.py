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
from harness import STRICT, installed, ip, mac, need, pci, read_pcap, wait_for, write_pcap
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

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
    assert run.finish()["ports"][0]["to_kernel"] == 1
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
    (["--sequence-offset", 2], ">2xI", [5, 6, 9, 10, 8, 11, 20], "2 gaps, 10 missing, 1 late or repeated, 0 restarts"),
    (["--sequence-offset", 3, "--sequence-bytes", 2, "--sequence-order", "little"], "<3xH",
     [65534, 65535, 0, 2, 40000, 40001], "1 gaps, 1 missing, 0 late or repeated, 1 restarts")])
def test_gaps_in_the_sequence_are_reported(capture, tap, options, pack, numbers, line):
    run = capture("--mode", "strip", "--header-bytes", 4, "--payload-bytes", 60, "--count", len(numbers), *options)
    tap.send(*(frame(struct.pack(pack, n).ljust(64, b"x")) for n in numbers))
    run.finish()
    assert f"Sequence: {line}" in run.output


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


def test_seconds_end_an_idle_capture_and_the_mtu_goes_back(capture, out):
    run = capture("--mode", "pcap", "--payload-bytes", 8972, "--seconds", 0.2, wrapper=[
        "sh", "-c", '"$@" && ip link show sim0', "sh"])
    run.finish()
    assert "Captured 0 packets, 24 bytes" in run.output and "mtu 1500" in run.output and read_pcap(out) == []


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
    ("--udp-port 9 --mode raw --sequence-bytes 2", "--sequence-offset"),
    ("--udp-port 9 --mode raw --payload-bytes 10 --sequence-offset 7", "past the end")])
def test_bad_options_are_refused_by_name(out, options, words):
    done = subprocess.run([*CAPTURE, "--no-pci", "--", "--out", out, *options.split()], text=True, capture_output=True,
                          timeout=60)
    assert done.returncode == 1 and words in done.stderr and not out.exists()
