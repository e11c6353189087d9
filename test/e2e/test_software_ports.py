"""net_null, net_ring, net_pcap and net_af_packet, and the examples."""
import os
import re
import resource
import select
import socket
import subprocess

import capture_files
import pytest
from applications import eal, frames_in, run, running
from capture_files import pcap, pcapng
from console import PROMPT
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


def replay(tmp_path, path, expected, says="", arguments="", status=0):
    out, log = tmp_path / "out.pcap", tmp_path / "log"
    with running(forwarder(f"net_pcap0,rx_pcap={path}{arguments}", f"net_pcap1,tx_pcap={out}"), log, status) as until:
        until(lambda: frames_in(out) == expected and says in log.read_text())
    assert read_pcap(out) == [frame[:65535] for frame in expected]
    assert ("warning" in log.read_text()) == bool(says)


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


@pytest.mark.parametrize("shape", capture_files.PCAPNG_SHAPES)
def test_every_valid_shape_of_pcapng_is_read(tmp_path, shape):
    (tmp_path / "in").write_bytes(capture_files.PCAPNG_SHAPES[shape](tmp_path))
    replay(tmp_path, tmp_path / "in", capture_files.FRAMES)


def test_frames_of_another_link_type_are_left_out_and_named(tmp_path):
    (tmp_path / "in").write_bytes(capture_files.MIXED_LINKS)
    replay(tmp_path, tmp_path / "in", capture_files.FRAMES, "link type 113")


@pytest.mark.parametrize("program, cure", capture_files.COMPRESSORS.items())
def test_a_compressed_file_is_refused_with_its_unpacker(tmp_path, program, cure):
    (tmp_path / "in").write_bytes(capture_files.compressed(program))
    assert cure in refusal(f"net_pcap0,rx_pcap={tmp_path / 'in'}")


def test_one_queue_reads_every_file(tmp_path):
    files = [write_pcap(tmp_path / name, frames) for name, frames in (("a", FRAMES[:20]), ("b", FRAMES[20:]))]
    replay(tmp_path, files[0], FRAMES, arguments=f",rx_pcap={files[1]}")


def test_a_file_much_larger_than_the_pool_loses_nothing(tmp_path):
    frames = [numbered_frame(number) for number in range(20000)]
    replay(tmp_path, write_pcap(tmp_path / "in", frames), frames)


@pytest.mark.parametrize("content, expected, says, status", [
    (pcap([FRAMES[0], FRAMES[40], FRAMES[1]], snapshot=96), FRAMES[:2], "frame of 100 bytes that was snapped to 96", 0),
    (pcap([FRAMES[0], b"short", FRAMES[1]]), FRAMES[:2], "frame of 5 bytes", 0),
    (pcap(FRAMES)[:-9], FRAMES[:-1], "cut off", 1),
    (pcapng(FRAMES, "<")[:-9], FRAMES[:-1], "cut off", 1),
    (pcap([FRAMES[0], bytes(300000)], snapshot=400000), FRAMES[:1], "300000", 1),
], ids=["snapped", "runt", "cut", "cut-pcapng", "vast"])
def test_a_flawed_file_is_named_and_only_whole_frames_pass(tmp_path, content, expected, says, status):
    (tmp_path / "in").write_bytes(content)
    replay(tmp_path, tmp_path / "in", expected, says, status=status)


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
    ("net_null0,size=64,size=65", "twice, as '64' and as '65'"),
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
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    (tmp_path / "in").write_bytes(pcap(FRAMES)[:-cut or None])
    whole = max((FRAMES[:count] for count in range(50 if cut else 51) if len(pcap(FRAMES[:count])) <= room), key=len)
    out, size = tmp_path / "out", len(pcap(whole))
    command = [installed("millrace-testpmd"), *eal(2), "--no-pci", "--vdev=net_pcap0,rx_pcap=in,tx_pcap=out", "--",
               "-i", "--auto-start", "--port-topology=loop"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, preexec_fn=limit_files) as process:
        wait_for(lambda: out.exists() and out.stat().st_size == size, "the last frame")
        errors = process.communicate(then + "quit\n", DEADLINE)[1]
    assert process.returncode == (1 if says else 0), errors
    assert says in errors and ("error: " in errors) == bool(says)
    assert frames_in(out) == whole and out.stat().st_size == size


class Prompt:
    """millrace-testpmd -i on software ports, which sends a burst of 32 when told to."""

    def __init__(self, device, *options, second=None):
        """With a second device, it forwards between the two instead."""
        mode = [f"--vdev={second}", "--"] if second else ["--", "--port-topology=loop", "--forward-mode=rxonly"]
        self.process = subprocess.Popen(
            [installed("millrace-testpmd"), *eal(2), "--no-pci", f"--vdev={device}", *mode, "-i", *options],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self.output = ""
        self.ask()

    def ask(self, *lines):
        prompts, start = max(self.output.count(PROMPT) + len(lines), 1), len(self.output)
        self.process.stdin.write("".join(line + "\n" for line in lines).encode())
        while self.output.count(PROMPT) < prompts:
            assert select.select([self.process.stdout], [], [], DEADLINE)[0], self.output
            assert (more := self.process.stdout.read(65536)), self.output
            self.output += more.decode()
        return self.output[start:]

    def burst(self, length):
        self.ask(f"set txpkts {length}", "start tx_first", "stop")

    def counts(self):
        found = re.findall(r"^(\w+): (\d+)$", self.ask("show port xstats 0"), re.M)
        return {name: int(value) for name, value in found}

    def sent_and_lost(self, reason):
        counts = self.counts()
        return counts["tx_good_packets"], counts.get(f"tx_dropped_{reason}", 0)

    def quit(self):
        self.output += self.process.communicate(b"quit\n", DEADLINE)[0].decode()
        return self.process.returncode


@pytest.fixture
def prompt():
    started = []
    yield lambda *arguments, **more: started.append(Prompt(*arguments, **more)) or started[-1]
    for each in started:
        each.process.kill()
        each.process.wait()


INTERFACE_PORTS = ["net_pcap0,iface=near", "net_af_packet0,iface=near", "net_af_packet0,iface=near,qdisc_bypass=0"]


def wait_for_link(session, state):
    wait_for(lambda: f"Link status: {state}" in session.ask("show port info 0"), f"the link to be {state}")


@pytest.mark.parametrize("device", INTERFACE_PORTS)
def test_frames_past_a_lowered_mtu_are_counted(network, prompt, device):
    """The frames are forwarded from another port, since testpmd refuses to make any that are past the MTU."""
    cable("near", "far")
    cable("inlet", "source")
    far, source = PacketSocket("far"), PacketSocket("source")
    session = prompt(device, second="net_af_packet1,iface=inlet")

    def offer(*lengths):
        total = sum(session.sent_and_lost("too_long")) + len(lengths)
        for length in lengths:
            source.send(FRAMES[0].ljust(length, b"\0"))
        wait_for(lambda: sum(session.sent_and_lost("too_long")) == total, session.counts)
        return session.sent_and_lost("too_long")

    wait_for_link(session, "up")
    session.ask("start")
    ip("link", "set", "near", "mtu", "1300")  # below 1280, IPv6 would start afresh and chatter
    assert offer(*[1400, 1300] * 32) == (32, 32)
    ip("link", "set", "near", "mtu", "1500")
    wait_for(lambda: offer(1400)[0] == 33, "the new MTU to be followed")
    assert [len(frame) for frame in far.take(33)] == [1300] * 32 + [1400]


@pytest.mark.parametrize("end", ["near", "far"])
@pytest.mark.parametrize("device", INTERFACE_PORTS)
def test_frames_sent_without_a_link_are_counted(network, prompt, device, end):
    cable("near", "far")
    session = prompt(device)
    ip("link", "set", end, "down")
    wait_for_link(session, "down")
    session.burst(100)
    assert session.sent_and_lost("link_down") == (0, 32)
    ip("link", "set", end, "up")
    wait_for_link(session, "up")
    far = PacketSocket("far")
    session.burst(200)
    assert session.sent_and_lost("link_down") == (32, 32) and {len(frame) for frame in far.take(32)} == {200}
    assert session.quit() == 0


@pytest.mark.parametrize("device", INTERFACE_PORTS[:2])
def test_a_deleted_interface_fails_the_run_and_counts_no_drops(network, prompt, device):
    cable("near", "far")
    session = prompt(device, "--auto-start")
    ip("link", "delete", "near")
    wait_for_link(session, "down")
    assert {name: count for name, count in session.counts().items() if count} == {}
    assert session.quit() == 1 and re.search("error: .*near was deleted", session.output)


def test_an_exit_leaves_a_raised_mtu_and_the_link(network, prompt):
    cable("near", "far")
    assert prompt("net_af_packet0,iface=near", "--max-pkt-len=9018").quit() == 0
    assert re.search(r"\bUP\b.* mtu 9000", ip("link", "show", "near"))
    session = prompt("net_af_packet0,iface=near", "--max-pkt-len=1018")
    ip("link", "set", "near", "mtu", "9500")
    assert session.quit() == 0 and "mtu 9500" in ip("link", "show", "near")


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
