"""Traffic comes back whole and in order, through Millrace's driver and through DPDK's, on the same card."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from applications import eal, frames_in, running
from harness import (BUILD, PREFIX, STRICT, capture_frames, dpdk_testpmd, installed, need, numbered_frame, padded, pci,
                     plugin_testpmd, read_pcap, write_pcap)

CPUS = sorted(os.sched_getaffinity(0))
LCORES = f"--lcores=0@{CPUS[0]},1@{CPUS[-1]}"
EVERY_SIZE = [numbered_frame(size, size) for size in range(14, 1515)]


def millrace_testpmd(*arguments, ports=1):
    devices = [word for port in range(ports) for word in ("-a", pci(port))]
    return [installed("millrace-testpmd"), LCORES, "--no-huge", "--no-telemetry", *devices, "--", *arguments]


def check_forwarding(wire, frames, source=None):
    answers = wire.exchange(frames, window=256, source=source)
    wrong = [index for index, frame in enumerate(frames) if answers[index] != padded(frame)]
    assert not wrong, f"{len(wrong)} of {len(frames)} frames differ, the first at {wrong[0]}"


@pytest.mark.parametrize("testpmd", [millrace_testpmd, dpdk_testpmd, plugin_testpmd])
def test_captures_every_size_and_a_long_run_come_back(sim, tap, testpmd):
    run = sim(["--port", tap.wire, *STRICT], testpmd("--rxd=1024", "--txd=4096"))
    run.wait_for_output("Press enter")
    tap.wait_until_forwarding()
    frames = capture_frames() + EVERY_SIZE + [numbered_frame(number) for number in range(2**16 + 2000)]
    check_forwarding(tap, frames)
    report = run.finish()
    port = report["ports"][0]
    assert 0 < port["compressed_completions"] < port["receive_completions"]
    assert port["tx_frames"] >= len(frames) and report["objects_alive"] == {}
    assert f"TX-packets: {port['tx_frames']} " in run.output


@pytest.mark.parametrize("compress", ["never", "always", "always,wrap"])
def test_a_file_that_arrives_faster_than_it_can_be_sent_loses_nothing(sim, tmp_path, compress):
    frames = EVERY_SIZE * 3
    out = tmp_path / "out.pcap"
    run = sim(["--port", f"pcap:in={write_pcap(tmp_path / 'in.pcap', frames)},out={out}", "--compress", compress,
               *STRICT], millrace_testpmd("--txd=32", "--stats-period=0.05"))
    run.wait_for_output(f"TX-packets: {len(frames)} ")
    assert run.interrupt()["ports"][0]["drops"] == {}
    assert read_pcap(out) == [padded(frame) for frame in frames]


def check_both_ways(sim, taps, command):
    left, right = taps(2)
    run = sim(["--port", left.wire, "--port", right.wire, *STRICT], [*command, LCORES, "--no-huge"])
    for source, wire in ((left, right), (right, left)):
        wire.wait_until_forwarding(source)
        check_forwarding(wire, EVERY_SIZE, source)
    assert run.interrupt()["objects_alive"] == {}


def test_the_example_forwards_both_ways(sim, taps):
    check_both_ways(sim, taps, [BUILD / "app/examples/forward"])


@pytest.mark.parametrize("example, lcores", [("forward", "0,1"), ("pipeline", "0-2")])
def test_an_example_accounts_for_every_frame_through_send_errors(sim, example, lcores):
    run = sim(["--port", "gen:count=60000", "--port", "sink", "--fault", "tx-error@1000,every=10000,port=1"],
              [BUILD / "app/examples" / example, f"--lcores=({lcores})@({CPUS[0]},{CPUS[-1]})", "--no-huge"])
    run.wait_for_output("(2 failures so far)")
    wire = run.interrupt()["ports"]
    received = int(re.search(r"port 0 .*: received (\d+)", run.output)[1])
    sent, losses = re.search(r"port 1 .*: received 0, sent (\d+), lost (.*)", run.output).groups()
    lost = {name: int(count) for count, name in map(str.split, losses.split(", "))}
    assert int(sent) + sum(lost.values()) == received and lost["tx_dropped_queue_error"] > 0
    assert int(sent) <= wire[1]["tx_frames"] < int(sent) + lost["tx_dropped_queue_error"]


def test_the_flow_counter_passes_the_start_of_each_flow(tmp_path):
    def datagram(port):
        return bytes.fromhex(f"{'02' * 12}0800 4500001c00000000401100000a0000010a000002 0035{port:04x}00080000")
    frames = [datagram(1), numbered_frame(0)] * 1100 + [datagram(2)]
    out = tmp_path / "out.pcap"
    ports = [f"--vdev=net_pcap0,rx_pcap={write_pcap(tmp_path / 'in.pcap', frames)}", f"--vdev=net_pcap1,tx_pcap={out}"]
    with running([BUILD / "app/examples/flow_counter", *eal(), "--no-pci", *ports], tmp_path / "log") as until:
        until(lambda: frames_in(out) == [datagram(1)] * 1000 + [datagram(2)])
    said = (tmp_path / "log").read_text()
    assert "udp 10.0.0.1:53 > 10.0.0.2:1: 1100 packets" in said and "1200 filtered out" in said


def test_the_example_fails_after_a_file_that_is_cut_off(tmp_path):
    source = Path(write_pcap(tmp_path / "in.pcap", EVERY_SIZE[:100]))
    source.write_bytes(source.read_bytes()[:-10])
    ports = ["--vdev", f"net_pcap0,rx_pcap={source}", "--vdev", f"net_pcap1,tx_pcap={tmp_path}/out.pcap"]
    with subprocess.Popen([BUILD / "app/examples/forward", LCORES, "--no-huge", "--no-pci", *ports], text=True,
                          stderr=subprocess.PIPE) as process:
        assert "in.pcap" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 1 and "sent 99, lost none" in said and "in.pcap" in said.splitlines()[-1]


def test_the_example_builds_against_the_installed_library(sim, taps, tmp_path):
    module = next(PREFIX.glob("lib*/**/millrace.pc"))
    flags = subprocess.run([need("pkg-config"), "--cflags", "--libs", module], check=True, text=True,
                           stdout=subprocess.PIPE).stdout.split()
    source = next(PREFIX.glob("share/**/forward.cpp"))
    subprocess.run([need("g++"), "-std=c++20", source, *flags, "-o", tmp_path / "forward"], check=True)
    check_both_ways(sim, taps, [tmp_path / "forward"])


def test_a_named_device_that_is_missing_is_an_error_that_lists_the_others(sim):
    run = sim([], [installed("millrace-testpmd"), "-a", pci(5)])
    run.finish(status=1)
    assert f"no PCI device {pci(5)}" in run.output and f"usable devices: {pci(0)} {pci(1)}" in run.output
