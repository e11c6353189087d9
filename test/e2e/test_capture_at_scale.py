"""millrace-capture with many streams, --fill, rotation and whole ports."""
import os
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from applications import eal
from harness import installed, mac, need, numbered_frame, pci, read_pcap, simulated_kernel_only, write_pcap
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

PAYLOAD = 200


def capturing(*options, lcores=2):
    return [installed("millrace-capture"), *eal(lcores), "-a", pci(0), "--", "--ring-mb", 2, *options]


def head(to="239.1.1.1", port=9000, length=8 + PAYLOAD):
    return bytes(Ether(src=mac(5), dst=mac(0)) / IP(src="10.0.0.1", dst=to) / UDP(sport=1, dport=port, chksum=0)
                 / bytes(length))[:42]


def payload(number, stream=0):
    return struct.pack(">Q2H", number, stream, 0xffff).ljust(PAYLOAD, b"x")


def datagram(number, stream=0):
    return struct.pack(">Q", number) + payload(number, stream)


FILL = ["--mode", "strip", "--header-bytes", 8, "--payload-bytes", PAYLOAD, "--sequence-offset", 0,
        "--sequence-bytes", 8, "--fill"]


def missing_in(path, first=0):
    numbers = []
    for line in Path(f"{path}.gaps").read_text().splitlines()[1:]:
        low, high, count, offset = map(int, line.split())
        assert (count, offset) == (high - low + 1, (low - first) * PAYLOAD) and low - 1 not in numbers
        numbers += range(low, high + 1)
    return numbers


def test_32_streams_with_loss_and_reordering_give_32_right_files(sim, tap, tmp_path):
    streams = [(f"239.1.1.{host}", port) for host in range(1, 5) for port in range(9000, 9008)]
    running = sim(["--port", tap.wire], capturing("--ip", "239.1.1.1-239.1.1.4", "--udp-port", "9000-9006",
                                                  "--udp-port", 9007, *FILL, "--out", tmp_path / "beam.raw", lcores=4))
    assert "31 more, on 3 lcores" in running.wait_for_output("packets")
    chance, timed, arrived = random.Random(32), [], []
    for stream, (to, port) in enumerate(streams):
        arrived.append([n for n in range(299) if chance.random() > 0.05] + [299])
        start = head(to, port)
        timed += [(n + 20 * chance.random(), start + datagram(n, stream)) for n in arrived[-1] + arrived[-1][:3]]
    tap.send(*(frame for _, frame in sorted(timed)))
    running.wait_for_output(f" {sum(map(len, arrived))} packets ")
    running.interrupt()
    assert len(list(tmp_path.glob("beam*"))) == 64
    for stream, (to, port) in enumerate(streams):
        path = tmp_path / f"beam-{to}-{port}.raw"
        assert path.read_bytes() == b"".join(payload(n, stream) if n in arrived[stream] else bytes(PAYLOAD)
                                             for n in range(300))
        assert missing_in(path) == sorted(set(range(300)) - set(arrived[stream]))


@pytest.mark.parametrize("numbers, options, places", [
    ([5000, 5002, 5001, 5004], [], range(5000, 5005)),
    ([5003, 5001, 5009], ["--sequence-start", 5002], range(5002, 5007)),
    ([2, 1, 7], [], range(5)),
    ([0, *range(2, 20000), 1, 20000], [], range(20001)),
    ([0, 1, 30000, 30001], [], range(30002))], ids=["far", "start", "ends-lost", "very-late", "hole"])
def test_each_payload_goes_to_its_place(sim, tmp_path, numbers, options, places):
    start = head()
    source = write_pcap(tmp_path / "in", [start + datagram(n) for n in numbers])
    sim(["--port", f"pcap:in={source}"], capturing("--udp-port", 9000, *FILL, *options, "--count", len(places),
                                                   "--seconds", 1 if len(numbers) < 9 else 60,
                                                   "--out", tmp_path / "out")).finish()
    came = set(numbers)
    assert (tmp_path / "out").read_bytes() == b"".join(payload(n) if n in came else bytes(PAYLOAD) for n in places)
    assert missing_in(tmp_path / "out", places[0]) == [n for n in places if n not in came]


@pytest.mark.parametrize("mode", ["strip", "pcap"])
def test_files_rotate_by_size_and_the_newest_stay(sim, tmp_path, mode):
    start = head(length=1000)
    frames = [start + struct.pack(">I", n) * 250 for n in range(5000)]
    sim(["--port", f"pcap:in={write_pcap(tmp_path / 'in', frames)}"],
        capturing("--udp-port", 9000, "--mode", mode, "--count", 5000, "--rotate-mb", 1, "--max-files", 3,
                  "--out", tmp_path / "out.dat")).finish()
    files = sorted(tmp_path.glob("out*"))
    assert len(files) == 3 and all((1 << 20) - 1100 < each.stat().st_size <= 1 << 20 for each in files[:2])
    if mode == "pcap":
        kept = [frame for each in files for frame in read_pcap(each)]
        assert kept == frames[-len(kept):]
    else:
        assert b"".join(each[42:] for each in frames).endswith(b"".join(map(Path.read_bytes, files)))


def test_files_rotate_by_time(sim, tap, tmp_path):
    running = sim(["--port", tap.wire], capturing("--udp-port", 9000, "--mode", "strip", "--rotate-seconds", 0.2,
                                                  "--out", tmp_path / "out"))
    running.wait_for_output("Listening")
    for number in range(2):
        tap.send(head() + datagram(number))
        running.wait_for_output(f" {number + 1} packets ")
    running.interrupt()
    assert [data for each in sorted(tmp_path.glob("out*")) if (data := each.read_bytes())] == [datagram(0), datagram(1)]


def test_a_long_run_fills_neither_memory_nor_the_page_cache(sim, tmp_path):
    try:
        os.close(os.open(tmp_path / "probe", os.O_CREAT | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        pytest.skip("needs a file system with O_DIRECT")
    peaks = []
    for count in 5000, 100000:
        running = sim(["--port", "gen:size=1400"], [need("time"), "-f", "peak %M", *capturing(
            "--udp-port", 9, "--mode", "raw", "--count", count, "--out", tmp_path / "out", "--overwrite")])
        running.finish()
        peaks.append(int(re.search(r"peak (\d+)", running.output)[1]))
    figures = subprocess.check_output([need("fincore"), "-bn", "-o", "RES,SIZE", tmp_path / "out"])
    cached, size = map(int, figures.split())
    assert size == 1400 * 100000 and cached < size / 20 and peaks[1] - peaks[0] < 20000


@simulated_kernel_only("sockets on simN")
def test_the_whole_port_is_recorded_and_the_kernel_keeps_its_traffic(sim, tap, tmp_path):
    wanted = [head(port=n, length=50 * n) + bytes(50 * n) for n in range(1, 20)]
    running = sim(["--port", tap.wire], capturing("--mode", "pcap", "--filter", "udp", "--snaplen", 300, "--count", 19,
                                                  "--out", tmp_path / "out"))
    running.wait_for_output("Listening")
    tap.send(numbered_frame(1), *wanted)
    assert running.finish()["ports"][0]["to_kernel"] == 20 and "The filter left out 1 packets" in running.output
    assert read_pcap(tmp_path / "out") == [frame[:300] for frame in wanted]
    lengths = subprocess.check_output([need("tshark"), "-n", "-r", tmp_path / "out", "-T", "fields", "-e", "frame.len"])
    assert list(map(int, lengths.split())) == list(map(len, wanted))


def test_a_port_with_no_sniffer_rule_is_refused(sim, tmp_path):
    running = sim([], [installed("millrace-capture"), *eal(), "--no-pci", "--vdev=net_null0", "--", "--mode", "pcap",
                       "--out", tmp_path / "out"])
    running.finish(1)
    assert "millrace-dump" in running.output and not (tmp_path / "out").exists()


@pytest.mark.linux
def test_linuxs_sniffer_rule_copies_both_ways_and_takes_from_no_program(sim, tmp_path):
    capture, gen = (f"{installed('millrace-' + name)} --no-huge --no-telemetry -m 64" for name in ("capture", "gen"))
    script = f"""
        {capture} -a 10000:00:00.0 -- --mode pcap --filter udp --ring-mb 2 --count 8 --out all >first &
        {capture} -a 10000:00:00.0 -- --mode pcap --udp-port 7 --ring-mb 2 --count 5 --out some >second &
        until grep -q Listening first && grep -q Listening second; do sleep 0.1; done
        {gen} -a 10000:00:00.1 -- send --rate max --count 5 --to 10.0.0.1:7 --to-mac {mac(0)}
        {gen} -a 10000:00:00.0 -- send --rate max --count 3 --to 10.0.0.2:8 --to-mac {mac(1)}
        wait"""
    running = sim(["--linux"], ["sh", "-ec", script])
    for _ in range(2):
        running.wait_for_output("Sent")
    running.finish()
    assert [Ether(frame).dport for frame in read_pcap(tmp_path / "all")] == [7] * 5 + [8] * 3
    assert read_pcap(tmp_path / "some") == read_pcap(tmp_path / "all")[:5]
