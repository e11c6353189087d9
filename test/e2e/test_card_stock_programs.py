"""Programs that we did not write, unmodified, on the simulated card. If one trips a check, suspect the check."""
import gzip
import re
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from harness import (MODELS, STRICT, dpdk_testpmd, mac, need, numbered_frame, plugin_testpmd, read_pcap, wait_for,
                     write_pcap)

MPRQ = "mprq_en=1,rxqs_min_mprq=1"
MODES = ["", "dv_flow_en=0", "rx_vec_en=0", MPRQ]
ETHER = Ether(src="02:00:00:00:01:00", dst=mac(0))
V4 = dict(src="192.0.2.1", dst="192.0.2.2")
on_either_driver = pytest.mark.parametrize("line", [dpdk_testpmd, plugin_testpmd])


def start_dpdk(sim, tap, options, *commands, devargs="", line=dpdk_testpmd):
    """Returns once it forwards."""
    run = sim(["--port", tap.wire, *STRICT, *options], line("-i", devargs=devargs))
    run.type(*commands, "start")
    run.wait_for_output("packet forwarding - ports=1")
    tap.wait_until_forwarding()
    return run


def stop_dpdk(run):
    run.type("quit")
    report = run.finish()
    assert report["objects_alive"] == {}
    return report["ports"][0]


@pytest.mark.parametrize("model, device", zip(MODELS, (0x1015, 0x1017, 0x101d, 0x1021)))
def test_ibv_devinfo(sim, model, device):
    run = sim(["--model", model], [need("ibv_devinfo"), "-v"])
    report = run.finish()
    assert (report["objects_alive"], report["refusals"]) == ({}, [])
    assert re.findall(r"vendor_part_id:\s+(\d+)", run.output) == [str(device)] * 2
    assert len(re.findall(r"state:\s+PORT_ACTIVE.*?link_layer:\s+Ethernet", run.output, re.S)) == 2
    gigabits = {"cx4lx": "25.0", "cx7": "200.0"}.get(model, "100.0")
    assert re.findall(r"effective_speed:\s+(\S+)", run.output) in ([], [gigabits] * 2)  # only a new one shows it


@pytest.mark.parametrize("model", MODELS)
def test_raw_ethernet_bw_between_two_processes(sim, model):
    common = f"{need('raw_ethernet_bw')} -F -s 200 -n 400"
    script = f"""{common} -d mlx5_1 --server -B {mac(1)} -E {mac(0)} & read go
                 {common} -d mlx5_0 --client -B {mac(0)} -E {mac(1)} && wait $!"""
    run = sim(["--model", model, *STRICT], ["sh", "-c", script])
    wait_for(lambda: run.trace_path.exists() and '"state": 2' in run.trace_path.read_text()
             and '"create_flow"' in run.trace_path.read_text(), "the server's rule")
    run.type("")
    sender, receiver = run.finish()["ports"]
    assert sender["tx_frames"] == receiver["delivered"] == 400


@pytest.mark.parametrize("devargs", MODES)
@pytest.mark.parametrize("model", MODELS)
@on_either_driver
def test_dpdk_forwards(sim, tap, model, devargs, line):
    run = start_dpdk(sim, tap, ["--model", model], devargs=devargs, line=line)
    frames = [numbered_frame(n, 60 + n * 7 % 1455) for n in range(1500)]
    assert tap.exchange(frames) == frames
    assert stop_dpdk(run)["compressed_completions"] > 0


@pytest.mark.parametrize("model", MODELS)
@on_either_driver
def test_dpdk_offloads_checksums_and_tso(sim, tap, model, line):
    run = start_dpdk(sim, tap, ["--model", model], "port stop 0", "csum set ip hw 0", "csum set udp hw 0",
                     "csum set tcp hw 0", "tso set 500 0", "port start 0", "set fwd csum", "csum mac-swap off 0",
                     line=line)
    tap.send(ETHER / IP(**V4, chksum=1) / UDP(chksum=1) / bytes(99), ETHER / IP(**V4) / TCP(flags="A") / bytes(1200))
    tap.expect(ETHER / IP(**V4) / UDP() / bytes(99),
               *(ETHER / IP(**V4, id=1 + n) / TCP(flags="A", seq=500 * n) / bytes(size)
                 for n, size in enumerate((500, 500, 200))))
    stop_dpdk(run)


@pytest.mark.parametrize("devargs", ["rxq_cqe_comp_en=2", "rxq_cqe_comp_en=4", "rxq_cqe_comp_en=3," + MPRQ,
                                     "rxq_cqe_comp_en=2," + MPRQ, "dv_flow_en=0"])
@on_either_driver
def test_dpdk_reads_marks_and_types_from_each_mini_format(sim, tmp_path, devargs, line):
    packets = [IP(**V4) / (UDP if n % 3 else TCP)(dport=1000 + n % 2) / bytes(50 + n) for n in range(60)]
    capture = write_pcap(tmp_path / "in", [ETHER / packet for packet in packets])
    commands = tmp_path / "commands"
    commands.write_text("set verbose 1\nset fwd rxonly\nflow isolate 0 1\nport start 0\n" + "".join(
        f"flow create 0 ingress pattern eth / ipv4 / {kind} dst is {1000 + n} / end "
        f"actions mark id {0x10203 + n} / queue index 0 / end\n"
        for kind in ("tcp", "udp") for n in (0, 1)) + "start\n")
    run = sim(["--port", f"pcap:in={capture}", "--compress", "always", "--doorbells", "exact"],
              line("-i", "--disable-device-start", "--enable-rx-cksum", f"--cmdline-file={commands}", devargs=devargs))
    run.wait_for_output(f"length={len(ETHER / packets[-1])} ")
    stop_dpdk(run)
    assert run.output.count("RX_L4_CKSUM_GOOD") == len(packets)
    assert re.findall(r"length=(\d+) .*?ID=(\w+).*?hw ptype:.*?L4_(\w+)", run.output) == [
        (str(14 + len(packet)), hex(0x10203 + packet.dport % 2), packet.payload.name) for packet in packets]


def test_dpdk_forwards_a_file_past_65536_frames_in_order(sim, tmp_path):
    frames = [numbered_frame(n) for n in range(70000)]
    output = tmp_path / "out"
    run = sim(["--port", f"pcap:in={write_pcap(tmp_path / 'in', frames)},out={output}", *STRICT],
              dpdk_testpmd("--txd=2048", devargs="rx_vec_en=0"))
    wait_for(lambda: output.exists() and output.stat().st_size == (tmp_path / "in").stat().st_size, "every frame")
    assert run.finish()["ports"][0]["drops"] == {}
    assert read_pcap(output) == frames


@on_either_driver
def test_exact_doorbells_with_several_sending_threads(sim, line):
    command = line("-i", "--forward-mode=txonly", "--txq=3", "--rxq=3", "--rxd=128", "--nb-cores=3", lcores=4)
    run = sim(["--port", "sink", *STRICT], command)
    run.type("start")

    def sent():
        run.type("show port stats 0")
        return int(re.findall(r"TX-packets: (\d+)", run.wait_for_output("TX-errors"))[-1])
    wait_for(lambda: sent() > 30000, "frames to be sent")
    port = stop_dpdk(run)
    assert len(re.findall(r"Queue= ?\d -> .*\n.*TX-packets: [1-9]", run.output)) == 3
    assert 0 < port["send_descriptors"] <= 2 * port["doorbells"]


@pytest.mark.parametrize("fault", ["rx-error", "tx-error"])
@on_either_driver
def test_dpdk_recovers_from_a_fault(sim, tap, fault, line):
    run = start_dpdk(sim, tap, ["--fault", f"{fault}@500"], devargs="rx_vec_en=0", line=line)
    for number in range(500):
        tap.send(numbered_frame(number))
        if tap.receive(timeout=2) is None:
            break
    tap.wait_until_forwarding()
    assert stop_dpdk(run)["error_completions"] > 0 and run.report["faults"] == {fault: 1}


def test_the_flow_and_rss_tests_of_rdma_core(sim, tmp_path):
    pytest.importorskip("pyverbs.device", reason="needs the pyverbs of this rdma-core")
    (tmp_path / "tests").mkdir()
    for path in Path("/usr/share/doc/rdma-core/tests").glob("*.py*"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (tmp_path / "tests" / path.name.removesuffix(".gz")).write_bytes(content)
    if not (tmp_path / "tests/run_tests.py").exists():
        pytest.skip("needs the tests in rdma-core's documentation")
    run = sim(["--port", "loop", "--doorbells", "exact"],
              [sys.executable, "tests/run_tests.py", "--dev", "mlx5_0", "test_flow", "test_rss_traffic",
               "test_mlx5_flow"], cwd=tmp_path)
    assert run.finish()["ports"][0]["delivered"] > 0
    assert re.search(r"Ran \d\d tests.*OK$", run.output, re.S), "none is skipped, the one of packet reformat included"
