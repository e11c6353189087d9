"""LRO, buffer split, shared queues and timed sending: beside DPDK's driver and Linux's, and on each card."""
import os
import re
import struct

import pytest
from scapy.layers.inet import TCP

import harness
from console import Console, command_line, wires
from guest_shell import GuestShell
from harness import BUILD, STRICT, dpdk_testpmd, mac, pci, plugin_testpmd, read_pcap, wait_for, write_pcap
from port_frames import ether, noise, numbered, plain, v4, v6

pytestmark = harness.simulated_kernel_only("a quiet wire")
CX7 = ["--model", "cx7"]
VERBS = ["--deny", "devx"]


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


CARDS = [CX7, [*CX7, "--clock", "real-time"], ["--model", "cx4lx"], full(["--model", "cx5"]), full([]), full(VERBS)]


def run_stepped(sim, options, *names):
    report = sim(["--manual", *STRICT, *options], [BUILD / "test/mlx5/features/test-mlx5-features", *names]).finish()
    assert report["objects_alive"] == {}


@pytest.mark.parametrize("card", CARDS, ids=" ".join)
def test_each_feature_works_or_is_refused_by_name(sim, card):
    run_stepped(sim, [*card, "--port", "keep"], "lro_", "split_", "device_memory_", "shared_", "rate_", "timed_")


@pytest.mark.parametrize("card", CARDS, ids=" ".join)
def test_a_send_stream_feeds_a_receive_stream(sim, card):
    run_stepped(sim, card, "cable_")


@pytest.mark.parametrize("program", ["test-rte-data-path", "test-plugin-data-path"])
def test_the_same_in_c(sim, program):
    plugin = {"PLUGIN": harness.plugin()} if "plugin" in program else {}
    sim([*STRICT, *CX7], [BUILD / "test/dpdk" / program], env=os.environ | plugin).finish()


def ours(*arguments, devargs=""):
    return command_line(*arguments, eal=["-a", ",".join(filter(None, [pci(0), devargs]))])


def segments(network, sizes, first=1):
    """One connection's, whose acknowledgements and windows move on."""
    return [bytes(ether(mac(0)) / network / TCP(seq=first + sum(sizes[:index]), ack=7 + index, window=900 + index,
                                                flags="PA" if index == len(sizes) - 1 else "A") / noise(size, index))
            for index, size in enumerate(sizes)]


def forwarded(sim, folder, line, frames, *arguments, devargs=""):
    """What the verbose output says of each packet, and the frames that leave. The wire's frames come all at once."""
    out = folder / f"{line.__name__}.pcap"
    (folder / "verbose").write_text("set verbose 1\n")
    run = sim(wires(f"pcap:in={write_pcap(folder / 'in.pcap', frames)},out={out}"),
              line(f"--cmdline-file={folder / 'verbose'}", "--rxd=512", "--txd=256", "--enable-rx-cksum", *arguments,
                   devargs=devargs))
    run.wait_for_output(f"length={len(LAST)} ")
    wait_for(lambda: out.read_bytes().endswith(LAST), "the last frame to leave")
    assert not run.interrupt(None)["violations"] and run.is_on_wanted_driver
    said = re.findall(r"pool=(\S+) .* length=(\d+) - nb_segs=(\d+).*\n +ol_flags: (.*)", run.output)
    return said, read_pcap(out)


LAST = plain(77, destination=mac(0))
SCATTER_AND_SPLIT, CHAINS = "--rx-offloads=0x102000", "--tx-offloads=0x8000"
STRIDING = "mprq_en=1,rxqs_min_mprq=1"


@pytest.mark.parametrize("line", [ours, plugin_testpmd])
@pytest.mark.parametrize("devargs", ["", STRIDING])
def test_lro_merges_as_it_does_for_dpdk(sim, tmp_path, line, devargs):
    frames = [*segments(v4(), [300] * 4), *segments(v6(), [301, 200, 99]), *segments(v4(), [50], 5000), LAST]
    arguments = ["--enable-lro", "--max-lro-pkt-size=4000", "--enable-scatter", CHAINS]
    mine, theirs = (forwarded(sim, tmp_path, each, frames, *arguments, devargs=devargs)
                    for each in (line, dpdk_testpmd))
    assert [(int(length), "LRO" in flags) for _, length, _, flags in theirs[0]] == [
        (1254, True), (674, True), (104, False), (77, False)]
    assert mine == theirs


@pytest.mark.parametrize("line", [ours, plugin_testpmd])
@pytest.mark.parametrize("arguments, parts", [
    (["--mbuf-size=256,2176", "--rxpkts=64,0", SCATTER_AND_SPLIT], ["1", "2", "2", "2"]),
    (["--mbuf-size=512,512,2176", "--rxpkts=42,100,0", "--rxoffs=2,8", SCATTER_AND_SPLIT], ["2", "2", "3", "2"]),
    (["--rxq-share=2"], ["1"] * 4)])
def test_buffers_are_filled_as_they_are_for_dpdk(sim, tmp_path, line, arguments, parts):
    frames = [plain(length, destination=mac(0)) for length in (60, 142, 1514)] + [LAST]
    mine, theirs = (forwarded(sim, tmp_path, each, frames, *arguments, CHAINS) for each in (line, dpdk_testpmd))
    assert [count for _, _, count, _ in theirs[0]] == parts and theirs[1] == frames
    assert mine == theirs


@pytest.mark.parametrize("line", [ours, dpdk_testpmd, plugin_testpmd])
def test_txonly_sends_no_frame_before_its_time(sim, tmp_path, line):
    """The card compares times modulo 8 s. DPDK starts from the free-running clock, and so anywhere on that circle."""
    out = tmp_path / "out.pcap"
    wire = wires(f"pcap:in={write_pcap(tmp_path / 'in', [])},out={out}")
    session = Console(sim([*CX7, "--clock", "real-time", *wire],
                          line("-i", "--forward-mode=txonly", "--burst=4", "--txd=256", "--tx-offloads=0x200000")))
    assert "Intraburst gap: 5000000" in session.ask("set txtimes 25000000,5000000", "show config txtimes", "start")

    def frames():
        """Each one's signature, place in its burst, time, and lateness in seconds."""
        records = out.read_bytes()[24:]
        for seconds, nanoseconds, mark in struct.iter_unpack("=II50x16s6x", records[:len(records) // 80 * 80]):
            signature, index, due = struct.unpack(">IH2xQ", mark)
            yield signature, index, due, (seconds * 10**9 + nanoseconds + 500_000 - due) % (8 * 10**9) / 1e9
    wait_for(lambda: sum(late < 0.3 for *_, late in frames()) > 60, "the schedule to catch up with the clock")
    sent = list(frames())
    assert not session.quit()["violations"]
    schedule = ((0xBEEFC0DE, n % 4, sent[0][2] + n // 4 * 40_000_000 + n % 4 * 5_000_000) for n in range(10**7))
    # DPDK's txonly drops what a full ring does not take.
    assert all(frame[:3] == next(schedule) if line is ours else frame[:3] in schedule for frame in sent)
    assert max(late for *_, late in sent) < 7


def is_rate_set(run):
    return re.search(r'"packet_pacing_rate_limit_index": ?[1-9]', run.trace_path.read_text())


def test_testpmd_says_what_a_card_lacks_and_sets_a_rate(sim):
    session = Console(sim(wires("sink"), ours("-i", "--forward-mode=txonly")))
    assert "send_on_timestamp" in session.ask("set txtimes 1000", "start")
    assert session.ask("set port 0 queue 0 rate 10") == "" and "0 for no limit" in session.ask(
        "set port 0 queue 0 rate 4000000")
    session.run.type("quit")
    session.run.finish(None)
    assert is_rate_set(session.run)


@pytest.mark.linux
@pytest.mark.full
def test_linux_merges_and_paces_on_the_same_card(sim, tap, tmp_path):
    harness.need("ethtool")
    shell = GuestShell(sim, tmp_path)
    rate = "/sys/class/net/sim0/queues/tx-0/tx_maxrate"
    setup = f"ip link set sim0 up; ethtool -K sim0 lro on; echo 1 >{rate}; echo ready"
    run = shell.start([tap], setup, ["cat"])
    run.wait_for_output("ready")

    def merged():
        tap.send(*segments(v4(), [1000] * 16), *numbered(1))
        return re.search(r" rx_lro_packets: [1-9]", shell("ethtool -S sim0"))
    wait_for(merged, "Linux to count a merged packet")
    assert shell(f"cat {rate}") == "1\n"
    report = run.finish()
    assert (report["refusals"], report["violations"]) == ([], [])
    assert is_rate_set(run)
