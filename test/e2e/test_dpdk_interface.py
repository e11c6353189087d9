"""DPDK's own examples, unchanged, on millrace-dpdk and the simulated card."""
import functools
import re
import signal
from pathlib import Path

import host
import pytest
from applications import build, check_forwards, eal, run
from harness import BUILD, STRICT, mac, numbered_frame, wait_for

EXAMPLES = Path("/usr/share/dpdk/examples")
FRAMES = [numbered_frame(number, 60 + 7 * number) for number in range(200)]
KILLED = 128 + signal.SIGINT


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    if not EXAMPLES.exists():
        pytest.skip("needs the package dpdk-doc")
    folder = tmp_path_factory.mktemp("examples")

    @functools.cache
    def compiled(name, *options):
        source = EXAMPLES / name / ("basicfwd.c" if name == "skeleton" else "main.c")
        return build(source, folder / "".join([name, *options]), *options, "millrace-dpdk")
    return compiled


def unbuffered(program, *arguments, lcores=1):
    return ["stdbuf", "-o0", program, *eal(lcores), *arguments]


def ended_by_interrupt(program):
    program.interrupt(None)
    assert program.process.returncode in (KILLED, -signal.SIGINT)
    assert not program.report["violations"]


def test_helloworld_greets_from_each_lcore(example):
    output = run(example("helloworld"), *eal(3), "--no-pci")
    assert sorted(re.findall(r"hello from core (\d+)", output)) == ["0", "1", "2"]


def test_a_bad_command_line_ends_the_program_with_the_reason(example, sim):
    program = sim([], unbuffered(example("skeleton"), "--vdev", "net_nul0"))
    program.finish(1)
    assert "net_af_packet, net_null, net_pcap, net_ring" in program.output
    assert "Cause: Error with EAL initialization" in program.output


@pytest.mark.parametrize("name, arguments", [
    ("skeleton", []), ("rxtx_callbacks", []), ("rxtx_callbacks", ["--", "-t"])])
def test_frames_are_forwarded_both_ways(example, sim, taps, name, arguments):
    left, right = taps(2)
    program = sim([*STRICT, "--port", left.wire, "--port", right.wire], unbuffered(example(name), *arguments))
    program.wait_for_output("forwarding packets")
    for source, sink in (left, right), (right, left):
        sink.wait_until_forwarding(source)
        assert sink.exchange(FRAMES, source=source) == FRAMES
    ended_by_interrupt(program)
    assert ("HW Freq" in program.output) == bool(arguments)


def readdressed(frames):
    return [bytes([2, 0, 0, 0, 0, 1]) + bytes.fromhex(mac(1).replace(":", "")) + frame[12:] for frame in frames]


def test_l2fwd_rewrites_addresses_and_ends_in_order(example, sim, taps):
    left, right = taps(2)
    program = sim([*STRICT, "--port", left.wire, "--port", right.wire],
                  unbuffered(example("l2fwd"), "--", "-p", "3", "-P", lcores=2))
    program.wait_for_output("L2FWD: entering main loop")
    right.wait_until_forwarding(left)
    assert right.exchange(FRAMES, source=left) == readdressed(FRAMES)
    program.interrupt()
    assert re.search(r"Port 1 Link up at \d+ Gbps FDX", program.output) and "Bye..." in program.output


def test_link_status_interrupt_hears_the_link_fall_and_rise(example, sim, taps):
    left, right = taps(2)
    program = sim(["--port", left.wire, "--port", right.wire, "--fault", "link-flap@300,port=0"],
                  unbuffered(example("link_status_interrupt"), "--", "-p", "3", "-q", "2", "-T", "0"))
    program.wait_for_output("LSI: entering main loop")
    right.wait_until_forwarding(left)
    assert right.exchange(FRAMES, source=left) == readdressed(FRAMES)
    before = program.output.count("Event type: LSC interrupt")
    left.send(*FRAMES)
    wait_for(lambda: program.output.count("Event type: LSC interrupt") >= before + 2, lambda: program.output)
    wait_for(lambda: "Port 0 Link up" in program.output.rpartition("Event type")[2], lambda: program.output)
    ended_by_interrupt(program)


def test_flow_filtering_steers_one_address_to_its_queue(example, sim, tap):
    from scapy.layers.inet import IP, UDP, Ether
    program = sim([*STRICT, "--port", tap.wire], unbuffered(example("flow_filtering")))
    program.wait_for_output("initializing port: 0 done")

    def frame(sender, address):
        return Ether(src=f"02:00:00:00:07:{sender:02x}", dst=mac(0)) / IP(src="10.0.0.1", dst=address) / UDP()
    # The example says nothing when its rule stands.
    wait_for(lambda: tap.send(frame(1, "192.168.1.1")) or "queue=0x1" in program.output, lambda: program.output)
    tap.send(frame(2, "192.168.1.2"))
    program.wait_for_output(f"src=02:00:00:00:07:02 - dst={mac(0)} - queue=0x0")
    program.interrupt()


def test_a_static_link_needs_no_library_of_ours(example, tmp_path):
    program = example("skeleton", "--static")
    assert "millrace" not in run("readelf", "-d", program).replace("RUNPATH", "\0").split("\0")[0]
    check_forwards(program, tmp_path, -signal.SIGINT)


def test_ports_and_flow_rules(sim):
    sim(STRICT, [BUILD / "test/dpdk/test-rte-ports"]).finish()


ONE_BURST = """
#include <rte_eal.h>
#include <rte_ethdev.h>
int main(int argc, char** argv) {
    const struct rte_eth_conf conf = {0};
    struct rte_mbuf* packets[8];
    if (rte_eal_init(argc, argv) < 0) return 2;
    struct rte_mempool* pool = rte_pktmbuf_pool_create("pool", 1023, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    if (rte_eth_dev_configure(0, 0, 1, &conf) || rte_eth_tx_queue_setup(0, 0, 0, 0, NULL) || rte_eth_dev_start(0) ||
        rte_pktmbuf_alloc_bulk(pool, packets, 8)) return 2;
    for (int i = 0; i < 8; ++i) memset(rte_pktmbuf_append(packets[i], 60), 2, 60);
    if (rte_eth_tx_burst(0, 0, packets, 8) != 8 || rte_eth_dev_stop(0)) return 2;
    return (rte_eth_dev_close(0) != 0) + 2 * (rte_eth_dev_count_avail() != 0);
}
"""


@pytest.fixture(scope="module")
def one_burst(tmp_path_factory):
    source = tmp_path_factory.mktemp("one_burst") / "main.c"
    source.write_text(ONE_BURST)
    return [build(source, source.with_suffix(""), "millrace-dpdk"), *eal()]


def test_a_send_error_in_the_last_burst_is_named(sim, one_burst):
    program = sim(["--port", "sink", "--fault", "tx-error@3"], one_burst)
    program.finish()
    assert re.search(r"warning: .*send queue 0.*syndrome", program.output), program.output


def test_closing_a_port_tells_of_a_file_that_was_not_written(one_burst, tmp_path):
    limited = ["sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=100 "$@"', "sh"]
    result = host.run(*limited, *one_burst, "--no-pci", "--vdev", f"net_pcap0,tx_pcap={tmp_path}/out")
    assert result.returncode == 1 and "cannot be written" in result.stderr, result
