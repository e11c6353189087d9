"""What each forwarding mode puts on the wire, as scapy, tshark and the kernel judge it."""
import json
import re
import subprocess

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrDestOpt
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from console import numbers
from harness import (DEADLINE, ip, mac, need, not_on_a_linux_vf,
                     numbered_frame, private_network, read_pcap, wait_for, write_pcap)

NEAR, FAR, PEER = "02:00:00:00:aa:01", "02:00:00:00:aa:02", "02:00:00:00:00:00"
V4, V6 = dict(src="192.0.2.1", dst="192.0.2.2"), dict(src="2001:db8::1", dst="2001:db8::2")

# For what DPDK's testpmd does otherwise, on any driver.
ours_alone = pytest.mark.parametrize("testpmd", ["millrace"], indirect=True)


def ether():
    return Ether(src=FAR, dst=NEAR)


@pytest.fixture
def through(testpmd, tmp_path):
    """Sends frames through one port. Returns what left it, and what `stop` said."""
    def forward(frames, *arguments, commands=(), expected=None):
        path, out = write_pcap(tmp_path / "in.pcap", frames), tmp_path / "out.pcap"
        session = testpmd([f"pcap:in={path},out={out}"], "--disable-device-start", *arguments)
        session.ask(*commands, "port start all", "start")
        session.wait_for_count(0, "tx_good_packets", expected or len(frames))
        said = session.ask("stop")
        session.run.finish()
        return read_pcap(out), said
    return forward


def test_the_modes_that_change_addresses(through):
    def frames(macs, flip=False, tag=None):
        def ends(addresses):
            return dict(src=addresses["dst"], dst=addresses["src"]) if flip else addresses
        ports = dict(sport=2, dport=1) if flip else dict(sport=1, dport=2)
        start = Ether(**macs) / Dot1Q(vlan=tag) if tag else Ether(**macs)
        return [bytes(start / rest / ("x" * 50)) for rest in (
            IP(**ends(V4)) / UDP(**ports), IP(**ends(V4), options=[IPOption_NOP()] * 4) / TCP(**ports),
            Dot1Q(vlan=5) / IPv6(**ends(V6)) / TCP(**ports), IP(**ends(V4)) / ICMP())]
    sent, swapped = frames(dict(src=FAR, dst=NEAR)), dict(src=NEAR, dst=FAR)
    assert through(sent, "--forward-mode=macswap")[0] == frames(swapped)
    assert through(sent, "--forward-mode=5tswap")[0] == frames(swapped, flip=True)
    assert through(sent, "--forward-mode=mac", f"--eth-peer=0,{FAR}", commands=["tx_vlan set 0 9"])[0] == frames(
        dict(src=mac(0), dst=FAR), tag=9)


@ours_alone
def test_max_pkt_len_alone_is_enough_for_jumbo_frames(through):
    frames = [numbered_frame(length, length, port=1) for length in (60, 2048, 2049, 8996)]
    assert through(frames, "--max-pkt-len=9000")[0] == frames


@pytest.mark.parametrize("option", ["--enable-scatter --tx-offloads=0x8000", "--mbuf-size=9216 --total-num-mbufs=2048"])
def test_jumbo_frames_pass_in_chains_or_in_large_buffers(through, option):
    frames = [numbered_frame(length, length, port=1) for length in (60, 2048, 2049, 8996)]
    assert through(frames, "--max-pkt-len=9018", *option.split())[0] == frames


@not_on_a_linux_vf("sends nothing to its own address over the wire")
@ours_alone
def test_a_tiny_send_queue_loses_nothing(through):
    frames = [numbered_frame(number) for number in range(3000)]
    assert through(frames, "--txd=64", "--burst=512")[0] == frames


@pytest.mark.parametrize("arguments, length, flows", [
    ("--forward-mode=txonly --txpkts=4000 --mbuf-size=5000", 4000, {("198.18.0.1", "198.18.0.2", 9, 9)}),
    ("--forward-mode=txonly --txpkts=20,3000,7 --tx-ip=192.0.2.1,192.0.2.2 --tx-udp=5,6", 3027,
     {("192.0.2.1", "192.0.2.2", 5, 6)}),
    ("--forward-mode=txonly --txonly-multi-flow", 64, {(f"198.18.{i}.1", "198.18.0.2", 9, 9) for i in range(256)}),
    ("--forward-mode=txonly --txonly-multi-flow --txonly-flows=3", 64,
     {("198.18.0.1", "198.18.0.2", port, 9) for port in (0xc001, 0xc101, 0xc201)}),
    (f"--forward-mode=flowgen --flowgen-flows=3 --txpkts=62,2 --eth-peer=0,{PEER}", 60,
     {("10.254.0.0", f"10.253.0.{i}", 1000, 1001) for i in range(3)}),
])
@ours_alone
def test_generated_frames(through, arguments, length, flows):
    frames = [Ether(frame) for frame in through([], *arguments.split(), expected=256)[0][:256]]
    assert {(each[IP].src, each[IP].dst, each.sport, each.dport) for each in frames} == flows
    for each in frames[::15]:
        headers = Ether(src=mac(0), dst=PEER) / IP(src=each[IP].src, dst=each[IP].dst, id=0)
        right = bytes(headers / UDP(sport=each.sport, dport=each.dport, chksum=0) / bytes(length - 42))
        assert len(each) == length and bytes(each)[:42] == right[:42]


@pytest.mark.parametrize("testpmd, txq", [("millrace", 2), ("plugin", 3)], indirect=["testpmd"])
@pytest.mark.parametrize("topology, sent", [("paired", [200, 100, 300]), ("chained", [300, 100, 200]),
                                            ("loop", [100, 200, 300])])
def test_topologies_with_several_queues_and_cores(testpmd, txq, topology, sent):
    session = testpmd([f"gen:count={count},flows=64" for count in (100, 200, 300)], f"--port-topology={topology}",
                      "--rxq=3", f"--txq={txq}", "--rss-udp", "--nb-cores=2", "--rxd=512", lcores=3)
    assert "ports=3 - cores=2 - streams=9" in session.ask("start")
    for port, count in enumerate(sent):
        session.wait_for_count(port, "tx_good_packets", count)
    assert all(session.xstats(2)[f"rx_q{queue}_packets"] > 0 for queue in range(3))
    assert numbers("TX-total", session.ask("stop")) == [*sent, 600]


def test_without_rss_one_queue_takes_all(testpmd):
    session = testpmd(["gen:count=200,flows=64"], "--rxq=4", "--disable-rss", "--forward-mode=rxonly", "-a")
    session.wait_for_count(0, "rx_good_packets", 200)
    assert session.xstats(0)["rx_q0_packets"] == 200


@pytest.mark.parametrize("option, busy", [("--rss-ip", 1), ("--rss-udp", 4)])
def test_flows_that_differ_in_port_alone_are_spread_only_by_rss_udp(testpmd, option, busy):
    session = testpmd(["gen:count=200,flows=64"], "--rxq=4", "--txq=4", option, "--forward-mode=rxonly", "-a")
    session.wait_for_count(0, "rx_good_packets", 200)
    counters = session.xstats(0)
    assert sum(counters[f"rx_q{queue}_packets"] > 0 for queue in range(4)) == busy


def tshark_verdicts(frames, folder):
    """For each frame, the status of each of its checksums: 1 is good, 3 is absent."""
    protocols = ["ip", "tcp", "udp", "icmp", "icmpv6", "gre"]
    command = [need("tshark"), "-n", "-r", write_pcap(folder / "judged.pcap", frames), "-Tfields",
               *(f"-o{name}.check_checksum:TRUE" for name in protocols[:3]),
               *(f"-e{name}.checksum.status" for name in protocols)]
    lines = subprocess.run(command, check=True, text=True, capture_output=True, timeout=DEADLINE).stdout.splitlines()
    return [re.findall(r"\d", line) for line in lines]


def damaged_frames(size):
    def v4(**fields):
        return IP(**V4, chksum=1, **fields)
    tcp, udp = TCP(sport=7001, dport=7002, flags="A", seq=5, chksum=1), UDP(sport=7001, dport=7002, chksum=1)
    stacks = [v4() / tcp, v4() / udp, Dot1Q() / v4(options=[IPOption_NOP()] * 4) / tcp, IPv6(**V6) / tcp,
              IPv6(**V6) / IPv6ExtHdrDestOpt() / udp, v4() / ICMP(chksum=1), IPv6(**V6) / ICMPv6EchoRequest(cksum=1),
              v4() / UDP(dport=4789, sport=7001, chksum=0) / VXLAN(flags=8) / ether() / v4() / tcp,
              v4() / UDP(dport=4789, sport=7001, chksum=1) / VXLAN(flags=8) / ether() / IPv6(**V6) / tcp,
              v4() / GRE() / v4() / tcp, v4() / GRE(chksum_present=1, chksum=1) / v4() / udp]
    return [bytes(ether() / stack / bytes(i * 7 % 251 for i in range(size))) for stack in stacks]


@ours_alone
def test_tshark_accepts_every_checksum_of_csum_mode(through, tmp_path):
    frames = damaged_frames(1) + damaged_frames(900) + damaged_frames(5001)
    options, tunnels = ["--forward-mode=csum", "--max-pkt-len=9000"], "csum parse-tunnel on 0"
    on_card = [tunnels, *(f"csum set {kind} hw 0" for kind in ("ip", "tcp", "udp", "outer-ip"))]
    in_software, said = through(frames, *options, commands=[tunnels])
    assert numbers("Bad-l4csum", said) == [len(frames)] and numbers("Bad-outer-ipcsum", said) == [12]
    assert through(frames, *options, commands=on_card)[0] == in_software

    segments, _ = through(frames, *options, commands=[*on_card, "tso set 1000 0", "tunnel_tso set 1000 0"])
    assert len(segments) == len(frames) + 6 * 5  # six long TCP packets, of six segments each
    payloads = [bytes(each[TCP].payload) for each in map(Ether, segments[22:28])]
    assert b"".join(payloads)[:5001] == frames[22][54:] and max(map(len, payloads)) == 1000

    verdicts = tshark_verdicts(frames + in_software + segments, tmp_path)
    assert len(verdicts) == 2 * len(frames) + len(segments)
    assert all("0" in each for each in verdicts[:len(frames)])
    assert all("1" in each and set(each) <= {"1", "3"} for each in verdicts[len(frames):]), verdicts[len(frames):]


def test_the_kernel_pings_icmpecho(interactive, tap):
    session = interactive([tap.wire], "--forward-mode=icmpecho", "-a", "--max-pkt-len=9000")
    ip("address", "add", "192.0.2.1/24", "dev", tap.name)
    ip("address", "add", "2001:db8::1/64", "dev", tap.name)  # which fails if its probe for a duplicate is answered
    wait_for(lambda: "tentative" not in ip("address", "show", tap.name), "the address to be usable")
    tap.send(bytes.fromhex((mac(0) + mac(9)).replace(":", "") + "88b5") + bytes(46))  # which has no answer
    for address, size in ("192.0.2.2", 56), ("192.0.2.77", 5001), ("2001:db8::2", 56), ("2001:db8::77", 5001):
        said = subprocess.run([need("ping"), "-n", "-c2", "-i0.01", f"-w{DEADLINE}", f"-s{size}", address],
                              check=True, text=True, capture_output=True).stdout
        assert "wrong data" not in said and "BAD CHECKSUM" not in said
        assert mac(0) in ip("neighbour", "show", address)
    assert "fwd_unanswered" in session.ask("stop")


def test_iperf3_passes_through_io_mode(testpmd, taps):
    iperf3 = need("iperf3")
    near, far = taps(2)
    for wire in near, far:
        wire.close()
    session = testpmd([near.wire, far.wire], "-a")
    with private_network():
        server = subprocess.Popen([iperf3, "--server", "--one-off", "--forceflush"], stdout=subprocess.PIPE, text=True)
    try:
        def there(*command):
            subprocess.run([need("nsenter"), f"--net=/proc/{server.pid}/ns/net", need("ip"), *command], check=True)
        wait_for(lambda: "listening" in server.stdout.readline(), "the server")
        ip("link", "set", far.name, "netns", str(server.pid))
        for run, wire, address in (ip, near, "192.0.2.1/24"), (there, far, "192.0.2.2/24"):
            run("link", "set", wire.name, "mtu", "1500", "up")
            run("address", "add", address, "dev", wire.name)
        client = subprocess.run([iperf3, "--client", "192.0.2.2", "--bytes", "8M", "--window", "256K", "--json"],
                                check=True, capture_output=True, timeout=DEADLINE)
    finally:
        server.kill()
        server.communicate()
    received = json.loads(client.stdout)["end"]["sum_received"]["bytes"]
    assert session.xstats(1)["tx_good_bytes"] > received > 4 << 20
