"""One port forwards, and loses nothing, while another comes and goes and while their pool grows."""
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from console import numbers
from harness import numbered_frame, pci, wait_for


@contextmanager
def traffic(console, wire):
    """Frames go round without a pause for as long as this lasts. Every one must come back, in order."""
    done = []

    def go_round():
        for start in itertools.count(0, 32):
            frames = [numbered_frame(start + number, 600) for number in range(32)]
            assert [frame[12:] for frame in wire.exchange(frames, window=8)] == [frame[12:] for frame in frames]
            if done:
                return start + 32
    console.ask("set fwd mac", "start")  # a virtual function sends nothing to its own address over the wire
    wire.wait_until_forwarding()
    with ThreadPoolExecutor() as threads:
        sent = threads.submit(go_round)
        try:
            yield
        finally:
            done.append(True)
        assert sent.result() > 32
    assert not any(numbers("(?:dropped|missed|errors|nombuf)", console.ask("show port stats 0", "stop")))


# DPDK's testpmd will not stop an attached port while it forwards.
@pytest.mark.parametrize("testpmd, rounds", [("millrace", 5), pytest.param("millrace", 100, marks=pytest.mark.full),
                                             ("plugin", 1)], indirect=["testpmd"])
def test_a_port_is_detached_and_attached_beside_one_that_forwards(testpmd, tap, rounds):
    console = testpmd([tap.wire, "sink"], "--portlist=0", "--port-topology=loop", "--rxd=64", "--txd=64")
    with traffic(console, tap):
        for _ in range(rounds):
            assert "Now total ports is 1" in console.ask("port stop 1", "port detach 1")
            assert "Port 1 is attached" in console.ask(f"port attach {pci(1)}")
            assert "Port 1: " in console.ask("port start 1")
    assert console.run.finish()["objects_alive"] == {} or console.run.in_guest


def test_a_pool_grows_tenfold_under_a_port_that_forwards(interactive, tap):
    console = interactive([tap.wire, "sink"], "--portlist=0", "--port-topology=loop", "--rxd=64", "--txd=64",
                          "--mbcache=16", "--total-num-mbufs=1024", "--max-num-mbufs=10240",
                          eal=["--log-level=lib.mempool:info"])
    with traffic(console, tap):
        for size in 512, 2048, 8192:
            answer = console.ask("port stop 1", f"port config 1 rxq 0 ring_size {size}", "port 1 rxq 0 setup",
                                 "port start 1", "show rxq info 1 0")
            assert numbers("Number of RXDs", answer) == [size] and "new mbuf pool" not in answer
        wait_for(lambda: "has grown to 10240" in console.run.output, "the last step")
    console.run.finish()


def test_single_queues_are_set_up_as_in_dpdk(interactive, tap):
    console = interactive([tap.wire], "--rxq=2", "--txq=2", "--disable-rss")
    console.ask("port stop 0", "port config 0 rxq 0 ring_size 128", "port 0 rxq 0 rx_offload vlan_strip on",
                "port 0 txq 1 deferred_start on", "port 0 rxq 0 setup", "port start 0")
    queues = console.ask("show port 0 rx_offload configuration")
    assert re.search(r"Queue\[ 0\] :.*VLAN_STRIP", queues) and not re.search(r"Queue\[ 1\] :.*VLAN_STRIP", queues)
    assert "AVAILABLE" in console.ask("show port 0 rxq 0 desc 127 status")
    assert "give 0 to 127" in console.ask("show port 0 rxq 0 desc 128 status")
    tap.send(numbered_frame(1))
    wait_for(lambda: "DONE" in console.ask("show port 0 rxq 0 desc 0 status"), "the frame")
