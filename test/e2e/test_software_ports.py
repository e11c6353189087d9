"""net_null, net_ring, net_pcap and net_af_packet, and the examples."""
import os
import re
import resource
import signal
import socket
import struct
import subprocess

import pytest
from applications import eal, frames_in, run, running
from harness import (BUILD, CAPTURES, DEADLINE, STRICT, PacketSocket, bring_up_quietly, installed, ip, numbered_frame,
                     read_pcap, wait_for, write_pcap)

CONFORMANCE = BUILD / "test/drivers/test-conformance"
EXAMPLES = BUILD / "app/examples"
FRAMES = [numbered_frame(number, 60 + number) for number in range(50)]


def cable(one, other, mtu=1500):
    ip("link", "add", one, "type", "veth", "peer", "name", other)
    for name in one, other:
        bring_up_quietly(name)
        ip("link", "set", name, "mtu", str(mtu))


def forwarder(*devices):
    return [EXAMPLES / "forward", *eal(), "--no-pci", *(f"--vdev={device}" for device in devices)]


def refusal(*devices):
    result = subprocess.run(forwarder(*devices), text=True, capture_output=True, timeout=DEADLINE)
    assert result.returncode == 1
    return result.stderr


def replay(tmp_path, path, expected, says="", arguments=""):
    out, log = tmp_path / "out.pcap", tmp_path / "log"
    with running(forwarder(f"net_pcap0,rx_pcap={path}{arguments}", f"net_pcap1,tx_pcap={out}"), log) as until:
        until(lambda: frames_in(out) == expected and says in log.read_text())
    assert read_pcap(out) == [frame[:65535] for frame in expected]
    assert ("warning" in log.read_text()) == bool(says)


def pcap(frames, order="<", magic=0xa1b2c3d4, snapshot=262144):
    records = (struct.pack(order + "4I", 1, 2, len(frame[:snapshot]), len(frame)) + frame[:snapshot]
               for frame in frames)
    return struct.pack(order + "I2H4I", magic, 2, 4, 0, 0, snapshot, 1) + b"".join(records)


def pcapng(frames, order):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(order + "2I", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)
    return (block(0x0a0d0d0a, struct.pack(order + "I2Hq", 0x1a2b3c4d, 1, 0, -1))
            + block(1, struct.pack(order + "2HI", 1, 0, 0))
            + b"".join(block(6, struct.pack(order + "5I", 0, 0, 1, len(frame), len(frame)) + frame)
                       for frame in frames))


@pytest.mark.parametrize("model", ["cx4lx", "cx7"])
def test_mlx5_conforms(sim, model):
    sim([*STRICT, "--model", model], ["env", "PORTS=--log-level=warning", "CABLED=1", CONFORMANCE]).finish()


@pytest.mark.parametrize("first, second, cabled", [
    ("net_null0", "eth_null1,copy=1,size=3000", False),
    ("net_ring0", "net_ring1", False),
    ("net_ring0,nodeaction=r:0:CREATE", "net_ring1,nodeaction=r:0:ATTACH", True),
    ("net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap", "net_pcap1,rx_pcap=in.pcap,infinite_rx=1", False),
    ("net_pcap0,iface=near", "net_pcap1,rx_iface_in=far,tx_iface=far", True),
    ("net_af_packet0,iface=near", "net_af_packet1,iface=far", True),
    ("net_af_packet0,iface=near,qdisc_bypass=0", "net_af_packet1,iface=far,blocksz=8192,framesz=2000,framecnt=9",
     True)])
def test_software_drivers_conform(request, tmp_path, first, second, cabled):
    write_pcap(tmp_path / "in.pcap", FRAMES)
    if "iface" in first:
        request.getfixturevalue("network")
        cable("near", "far")
        before = re.findall(r"mtu \d+|ether \S+", ip("link", "show"))
    run(CONFORMANCE, cwd=tmp_path, timeout=10 * DEADLINE,
        env={**os.environ, "PORTS": f"--no-pci --vdev={first} --vdev={second}", **({"CABLED": "1"} if cabled else {})})
    assert "iface" not in first or re.findall(r"mtu \d+|ether \S+", ip("link", "show")) == before


LARGE = [numbered_frame(length, length) for length in (14, 2048, 2049, 9000, 65535, 65536, 262144)]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["micro", "nano", "pcapng"])
def test_each_format_passes_whole_frames_of_any_size(tmp_path, kind, order):
    magic = 0xa1b23c4d if kind == "nano" else 0xa1b2c3d4
    (tmp_path / "in").write_bytes(pcapng(LARGE, order) if kind == "pcapng" else pcap(LARGE, order, magic))
    replay(tmp_path, tmp_path / "in", LARGE)


def test_a_file_much_larger_than_the_pool_loses_nothing(tmp_path):
    frames = [numbered_frame(number) for number in range(20000)]
    replay(tmp_path, write_pcap(tmp_path / "in", frames), frames)


@pytest.mark.parametrize("content, expected, says", [
    (pcap([FRAMES[0], FRAMES[40], FRAMES[1]], snapshot=96), FRAMES[:2], "frame of 100 bytes that was snapped to 96"),
    (pcap([FRAMES[0], b"short", FRAMES[1]]), FRAMES[:2], "frame of 5 bytes"),
    (pcap(FRAMES)[:-9], FRAMES[:-1], "cut off"),
    (pcapng(FRAMES, "<")[:-9], FRAMES[:-1], "cut off"),
    (pcap([FRAMES[0], bytes(300000)], snapshot=400000), FRAMES[:1], "300000"),
], ids=["snapped", "runt", "cut", "cut-pcapng", "vast"])
def test_a_flawed_file_is_named_and_only_whole_frames_pass(tmp_path, content, expected, says):
    (tmp_path / "in").write_bytes(content)
    replay(tmp_path, tmp_path / "in", expected, says)


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*.pcap*")), ids=lambda path: path.name)
def test_public_captures(tmp_path, path):
    if frames := read_pcap(path):
        replay(tmp_path, path, frames)
    else:
        assert "not Ethernet" in refusal(f"net_pcap0,rx_pcap={path}")


@pytest.mark.parametrize("device, says", [
    ("net_nul0", "one of net_af_packet, net_null, net_pcap, net_ring"),
    ("net_null0,sizes=64", "did you mean size"),
    ("net_null0,size=6x", "size"),
    ("net_null0,size=64,size=65", "twice"),
    ("net_ring0,nodeaction=r:0:ATTACH", "no rings named 'r'"),
    ("net_pcap0", "rx_pcap=FILE"),
    ("net_pcap0,rx_pcap=absent", "No such file"),
    ("net_pcap0,rx_pcap=text", "pcap or pcapng"),
    ("net_pcap0,rx_pcap=cooked", "LINUX_SLL"),
    ("net_pcap0,rx_pcap=./kept", "would be written"),
    ("net_pcap0,rx_pcap=cooked,infinite_rx", "has no value"),
    ("net_pcap0,iface=absent0", "no interface 'absent0'"),
    ("net_af_packet0", "iface=NAME"),
    ("net_af_packet0,iface=absent0", "no interface 'absent0'")])
def test_a_bad_device_is_refused_and_no_file_is_harmed(tmp_path, monkeypatch, device, says):
    monkeypatch.chdir(tmp_path)
    write_pcap("kept", FRAMES)
    write_pcap("cooked", FRAMES, link_type=113)
    (tmp_path / "text").write_text("This is no capture, though long enough for one.")
    assert says in refusal("net_pcap9,tx_pcap=kept", device)
    assert read_pcap("kept") == FRAMES


def test_a_full_disk_is_an_error():
    assert "No space left" in refusal("net_null0", "net_pcap0,tx_pcap=/dev/full")


@pytest.mark.parametrize("then", ["", "clear port stats all\n", "stop\nport stop all\nport close all\n"],
                         ids=["quit", "cleared", "closed"])
@pytest.mark.parametrize("cut, room, says", [(0, 1 << 20, ""), (9, 1 << 20, "whole copy"), (0, 2048, "make room")],
                         ids=["whole", "cut", "full"])
def test_testpmd_fails_if_a_file_did(tmp_path, cut, room, says, then):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    (tmp_path / "in").write_bytes(pcap(FRAMES)[:-cut or None])
    out, size = tmp_path / "out", min(room, len(pcap(FRAMES[:-1] if cut else FRAMES)))
    command = [installed("millrace-testpmd"), *eal(2), "--no-pci", "--vdev=net_pcap0,rx_pcap=in,tx_pcap=out", "--",
               "-i", "--auto-start", "--port-topology=loop"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, preexec_fn=limit_files) as process:
        wait_for(lambda: out.exists() and out.stat().st_size == size, "the last frame")
        errors = process.communicate(then + "quit\n", DEADLINE)[1]
    assert process.returncode == (1 if says else 0), errors
    assert says in errors and ("error: a capture file" in errors) == bool(says)


def test_af_packet_takes_jumbo_frames_and_finishes_the_kernels_checksums(network, tmp_path):
    from scapy.layers.inet import UDP, Ether
    cable("near", "far", mtu=9000)
    ip("address", "add", "10.9.0.1/24", "dev", "near")
    ip("neighbour", "add", "10.9.0.2", "lladdr", "02:00:00:00:00:09", "dev", "near")
    out = tmp_path / "out.pcap"
    with running(forwarder("net_af_packet0,iface=far", f"net_pcap0,tx_pcap={out}"), tmp_path / "log") as until, \
            socket.socket(type=socket.SOCK_DGRAM) as sender:
        until(lambda: sender.sendto(b"x" * 8972, ("10.9.0.2", 9)) and len(frames_in(out)) > 1)
        until(lambda: "promiscuity 1" in ip("-d", "link", "show", "far"))
    assert "promiscuity 0" in ip("-d", "link", "show", "far")
    frame = frames_in(out)[0]
    recomputed = Ether(frame)
    del recomputed[UDP].chksum
    assert len(frame) == 9014 and bytes(recomputed) == frame


def test_af_packet_spreads_over_its_queues(network, tmp_path):
    cable("near", "far")
    cable("out", "end")
    near, end = PacketSocket("near"), PacketSocket("end")
    command = forwarder("net_af_packet0,iface=far,qpairs=2", "net_af_packet1,iface=out,qpairs=2")
    command[1] = eal(3)[0]
    frames = udp_flows(100)
    with running(command, tmp_path / "log"):
        end.wait_until_forwarding(near)
        assert sorted(end.exchange(frames, source=near)) == sorted(frames)
    assert near.receive(0) is None


def udp_flows(count):
    from scapy.layers.inet import IP, UDP, Ether
    head = Ether(src="02:00:00:00:07:01", dst="02:00:00:00:07:02") / IP(src="10.0.0.1", dst="10.0.0.2")
    return [bytes(head / UDP(sport=1000 + 37 * flow, dport=9) / bytes(22)) for flow in range(count)]


def test_the_pipeline_example(tmp_path):
    frames = [numbered_frame(number) for number in range(3000)]
    out = tmp_path / "out.pcap"
    ports = [f"--vdev=net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}", f"--vdev=net_pcap1,tx_pcap={out}"]
    with running([EXAMPLES / "pipeline", *eal(3), "--no-pci", *ports], tmp_path / "log") as until:
        until(lambda: frames_in(out) == [frame[6:12] + frame[:6] + frame[12:] for frame in frames])


def test_the_rss_counter_example(sim, tmp_path):
    program = sim(["--port", f"pcap:in={write_pcap(tmp_path / 'in', udp_flows(100) * 30)}"],
                  [EXAMPLES / "rss_counter", *eal(3)])

    def counts():
        return {queue: (int(packets), int(size))
                for queue, packets, size in re.findall(r"queue (\d): (\d+) packets, (\d+) bytes", program.output)}
    wait_for(lambda: sum(packets for packets, _ in counts().values()) == 3000, lambda: program.output)
    program.interrupt()
    assert len(counts()) == 2 and all(packets > 0 and size == 64 * packets for packets, size in counts().values())
