"""Traffic comes back whole and in order, through Millrace's driver and through DPDK's, on the same card."""
import os
import subprocess

import pytest

from harness import (BUILD, PREFIX, STRICT, capture_frames, dpdk_testpmd, installed, need, numbered_frame, padded, pci,
                     read_pcap, write_pcap)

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


@pytest.mark.parametrize("testpmd", [millrace_testpmd, dpdk_testpmd])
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
