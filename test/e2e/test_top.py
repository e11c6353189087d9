"""millrace-top, beside applications that lose packets for known reasons."""
import os
import re
import subprocess
import threading
from contextlib import contextmanager

import pytest
from applications import eal
from console import Console, command_line
from harness import BUILD, DEADLINE, installed, ip, mac, wait_for
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

TOP = installed("millrace-top")


def flows(count, size=60, to=mac(0)):
    return [bytes(Ether(src=mac(5), dst=to) / IP(src=f"10.0.0.{1 + n}", dst="10.1.0.1") / UDP() / bytes(size - 42))
            for n in range(count)]


PAUSE = bytes.fromhex("0180c2000001 020000000100 8808 0001 ffff").ljust(60, b"\0")


@contextmanager
def traffic(tap, frames, period=0.005):
    stop = threading.Event()

    def send():
        while not stop.wait(period):
            tap.send(*frames)
    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def name_of(value):
    return value[:30] if isinstance(value, str) else ""


def top(*options):
    return subprocess.run([TOP, "-d", "0.3", *options], check=True, text=True, stdout=subprocess.PIPE,
                          timeout=DEADLINE).stdout


def shown(pattern):
    """The first screen whose sentences have it."""
    screens = []

    def look():
        screens.append(top())
        return re.search(pattern, " ".join(screens[-1].partition("\n\n")[0].split()))
    wait_for(look, lambda: f"{pattern!r} in:\n{screens[-1]}")
    return screens[-1]


@pytest.fixture
def troubled(sim, tap):
    def start(trouble, queues):
        sim(["--port", tap.wire], [BUILD / "test/troubled/troubled", *eal()[:-1], "--", trouble, queues]
            ).wait_for_output("ready")
    return start


@pytest.mark.parametrize("trouble, queues, frames, period, sentence", [
    ("slow", 1, flows(32), 0.005, r"the core is too slow: lcore 0 is (100|9\d|8[5-9])% busy"),
    ("slow", 4, flows(1) * 32, 0.005, r"one queue takes all the flows: queue \d has 100%"),
    ("keeps", 1, flows(32), 0.005, "the pool is too small: only pool runs out"),
    ("forgets", 2, flows(32), 0.005, "nothing reads receive queue 1"),
    ("none", 1, flows(1) * 1000, 0.1, "a ring overflows in bursts")], ids=name_of)
def test_an_overflowing_ring_is_traced_to_its_cause(troubled, tap, trouble, queues, frames, period, sentence):
    troubled(trouble, queues)
    with traffic(tap, frames, period):
        assert "port 0  rx_missed_errors" in shown(rf"Port 0 loses [\d.]+ k?pps: {sentence}")


DROP = "flow create 0 {} pattern eth / end actions {} / end"


@pytest.mark.parametrize("card, commands, frames, sentence", [
    (["--fault", "rx-discard@1,every=2"], [], flows(4), "Check the PCIe link"),
    (["--fault", "rx-error@1,every=20"], [], flows(4), "errors on a receive queue"),
    (["--fault", "tx-error@1,every=20"], [], flows(4), "errors on a send queue"),
    ([], [], flows(4, 3000), "longer than the MTU"),
    ([], [], [PAUSE], "slowed by the peer's pause frames"),
    ([], [DROP.format("ingress", "drop")], flows(4), "a flow rule of the application drops them on receive"),
    ([], [DROP.format("egress", "drop")], flows(4), "a flow rule of the application drops them on send"),
    ([], [DROP.format("ingress", "jump group 1")], flows(4), "a group in which none matches"),
    ([], ["set port 0 queue 0 rate 1"], flows(32, 1000), "send queue 0 of port 0 is full"),
    ([], ["port 0 rxq 0 stop"], flows(4), "receive queue 0 is stopped"),
    ([], ["set promisc 0 off"], flows(4, to=mac(9)), f"send them to {mac(0)}")], ids=name_of)
def test_each_other_cause_is_named(sim, tap, card, commands, frames, sentence):
    Console(sim(["--port", tap.wire, *card], command_line("-i", "--txd=64"))).ask(*commands, "start")
    with traffic(tap, frames):
        shown(sentence)


@pytest.mark.parametrize("mode, sentence", [("io", "gets nothing: the link is down"), ("txonly", "the link is down")])
def test_a_link_that_is_down_is_named(interactive, mode, sentence):
    session = interactive(["sink"], "-a", f"--forward-mode={mode}")
    with session.run.network():
        ip("link", "set", "sim0", "down")
    assert "link down" in shown(sentence)


@pytest.mark.parametrize("trouble, sentence", [("floods", "a send queue is full"), ("pads", "sends packets longer")])
def test_what_a_send_queue_drops_is_named(troubled, tap, trouble, sentence):
    troubled(trouble, 1)
    with traffic(tap, flows(32, 1000)):
        shown(sentence)


@pytest.mark.parametrize("size, sentence", [
    (8000, "a stream ring is full"), (100, "shorter than a stream ring expects")])
def test_a_stream_rings_losses_are_named(sim, tap, tmp_path, size, sentence):
    os.mkfifo(tmp_path / "stalled")
    with open(os.open(tmp_path / "stalled", os.O_RDONLY | os.O_NONBLOCK)):
        sim(["--port", tap.wire], [installed("millrace-capture"), *eal()[:-1], "--", "--udp-port", 53, "--mode",
                                   "strip", "--payload-bytes", 8000, "--ring-mb", 1, "--out", tmp_path / "stalled"]
            ).wait_for_output("Listening")
        with traffic(tap, flows(4, 42 + size)):
            shown(sentence)


@pytest.mark.parametrize("columns", [80, 200])
def test_the_screen_fits_and_leaves_the_terminal_as_it_was(troubled, tap, terminal, columns):
    troubled("slow", 2)
    with traffic(tap, flows(32)):
        terminal.start([TOP, "-d", "0.2"], columns)
        for pattern in (r"troubled, process \d+", "the core is too slow", r"lcore 0 +\[#+ *\] +[\d.]+% busy",
                        r"only pool +\[#* *\] +[\d.]+% in use, of 2047", r"port 0 rx +\[.*pps.*bps +100G link",
                        r"port 0 rx 1 +\[.*pps.*bps.* \d+%", r"rx_missed_errors .*pps +\d+ in all"):
            terminal.shows(pattern)
        assert max(map(len, top("-w", str(columns)).splitlines())) <= columns
        assert bool(re.search("Drops.*Ports", terminal.screen)) == (columns == 200)
    terminal.press("q")
    terminal.shows(r"^status 0\nas it was")


def test_a_healthy_software_port_is_found_by_its_prefix(sim):
    Console(sim([], command_line("-i", "-a", eal=["--no-pci", "--vdev=net_null0", "--file-prefix=other"])))
    screen = top("--file-prefix", "other")
    assert "Nothing is being lost." in screen and re.search(r"port 0 rx 0 +\[#+ *\] +[\d.]+ [kM]pps", screen)
    lost = subprocess.run([TOP], text=True, capture_output=True, timeout=DEADLINE)
    assert lost.returncode == 1 and "--file-prefix other" in lost.stderr
