"""Scapy builds the frames and computes the checksums; lib/net must agree. Packet types are DPDK's numbers."""

import itertools
import json
import subprocess

import pytest
from harness import BUILD
from scapy.contrib.geneve import GENEVE
from scapy.layers import inet6
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, GRE, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
V4 = IP(src="66.9.149.187", dst="161.142.100.80")
V6 = IPv6(src="3ffe:2501:200:1fff::7", dst="3ffe:2501:200:3::1")
PORTS = {"sport": 2794, "dport": 1766}
# The published hashes of those addresses, alone and with those ports.
HASHES = {4: [0x323E8FC2, 0x51CCC178], 6: [0x2CC18CD5, 0x40207D3D]}


def changed(layer, **fields):
    layer = layer.copy()
    for name, value in fields.items():
        setattr(layer, name, value)
    return layer


# Each with its outer and its inner packet type.
LINKS = [
    (ETHER, 0x1, 0x10000),
    (ETHER / Dot1Q(), 0x6, 0x20000),
    (ETHER / Dot1AD() / Dot1Q(), 0x7, 0x30000),
    (ETHER / Dot1AD() / Dot1AD() / Dot1Q(), 0x7, 0x30000),
]
NETWORKS = [
    (V4, 0x10, 0x100000),
    (changed(V4, options=[IPOption_Router_Alert()]), 0x30, 0x200000),
    (V6, 0x40, 0x300000),
    (V6 / inet6.IPv6ExtHdrHopByHop() / inet6.IPv6ExtHdrDestOpt(), 0xC0, 0x500000),
    (V6 / inet6.IPv6ExtHdrRouting(addresses=["2001:db8::1", "2001:db8::2"]), 0xC0, 0x500000),
    (V6 / inet6.IPv6ExtHdrSegmentRouting(addresses=["2001:db8::1", "2001:db8::2"]), 0xC0, 0x500000),
]
TRANSPORTS = [(TCP(**PORTS, options=[("MSS", 1460)]), 0x100, 0x1000000), (UDP(**PORTS), 0x200, 0x2000000)]
# Each with its packet type, its own length, and whether a link layer follows.
TUNNELS = [
    (V4 / UDP(sport=1, dport=4789) / VXLAN(flags=8), 0x3210, 8, True),
    (V6 / UDP(sport=1, dport=6081) / GENEVE(proto=0x6558), 0x5240, 8, True),
    (V4 / GRE(key_present=1, proto=0x6558), 0x4010, 8, True),
    (V6 / GRE(chksum_present=1, key_present=1, seqnum_present=1), 0x2040, 16, False),
    (V4, 0x1010, 0, False),
]


def dissect(*frames):
    text = "".join(bytes(frame).hex() + "\n" for frame in frames)
    result = subprocess.run([BUILD / "test/net/dissect"], input=text, capture_output=True, text=True, check=True)
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(reports) == len(frames)
    return reports


def with_wrong_checksums(frame):
    frame = frame.copy()
    for layer in frame.iterpayloads():
        if isinstance(layer, (IP, TCP, UDP, ICMP, GRE)):
            layer.chksum = 0x1234
    return frame


def check_stack(frame, side, headers, packet_type):
    right, wrong = dissect(frame, with_wrong_checksums(frame))
    version = headers[1].version
    assert right["type"] == packet_type
    assert right[side]["lengths"] == [len(header) for header in headers]
    assert right[side]["hashes"] == HASHES[version]
    assert right[side]["checks"] == ("good good" if version == 4 else "none good")
    assert wrong[side]["checks"] == ("bad bad" if version == 4 else "none bad")
    assert wrong["filled"] == bytes(frame).hex()
    return right


def test_every_plain_stack():
    for size, parts in enumerate(itertools.product(LINKS, NETWORKS, TRANSPORTS)):
        link, network, transport = headers = [part[0] for part in parts]
        frame = link / network / transport / (b"\xfe" * size * 29)
        check_stack(frame, "outer", headers, sum(part[1] for part in parts))


@pytest.mark.parametrize("tunnel, tunnel_type, length, has_link", TUNNELS, ids=["vxlan", "geneve", "teb", "gre", "ip"])
def test_stacks_within_a_tunnel(tunnel, tunnel_type, length, has_link):
    for index, (network, _, network_type) in enumerate(NETWORKS[:4]):
        link, _, link_type = LINKS[index] if has_link else (b"", 0, 0)
        transport, _, transport_type = TRANSPORTS[index % 2]
        frame = (ETHER / tunnel / link if has_link else ETHER / tunnel) / network / transport / b"odd"
        packet_type = 1 + tunnel_type + link_type + network_type + transport_type
        assert check_stack(frame, "inner", [link, network, transport], packet_type)["tunnel"] == length


def test_header_fields_lie_where_scapy_puts_them():
    segment = TCP(**PORTS, seq=3, ack=4, flags="SA", window=5)
    tcp, icmp, arp = dissect(
        ETHER / Dot1Q(vlan=5, prio=6) / changed(V4, ttl=9, tos=8, id=7) / segment,
        ETHER / changed(V6, hlim=9, tc=0xAB, fl=0xCDEF1) / inet6.ICMPv6EchoRequest(id=1, seq=2),
        ETHER / ARP(op=2, hwsrc="02:00:00:00:00:0a", psrc="192.0.2.1", pdst="192.0.2.2"),
    )
    assert tcp["outer"]["l2"] == "5 6"
    assert [tcp["outer"][key] for key in ("l3", "l4")] == [f"{V4.src} {V4.dst} 9 8 7", "2794 1766 3 4 18 5"]
    assert [icmp["outer"][key] for key in ("l3", "l4")] == [f"{V6.src} {V6.dst} 9 171 843505", "128 0 1 2"]
    assert arp["outer"]["l3"] == "2 02:00:00:00:00:0A 192.0.2.1 192.0.2.2"


ODDITIES = {
    "runt": (b"\0" * 13, 0, "none none"),
    "arp": (changed(ETHER, type=0x806), 0x3, "none none"),
    "lldp": (changed(ETHER, type=0x88CC), 0x4, "none none"),
    "icmp": (ETHER / V4 / ICMP() / b"x", 0x511, "good good"),
    "icmpv6": (ETHER / V6 / inet6.ICMPv6EchoRequest(), 0x541, "none good"),
    "sctp": (ETHER / changed(V4, proto=132) / bytes(12), 0x411, "good none"),
    "padded": (bytes(ETHER / V4 / TCP()) + b"\xff" * 6, 0x111, "good good"),
    "snapped": (bytes(ETHER / V4 / TCP() / bytes(99))[:60], 0x111, "good none"),
    "unsegmented": (ETHER / changed(V6, plen=0) / TCP() / bytes(99), 0x141, "none good"),
    "first fragment": (ETHER / changed(V4, flags="MF") / UDP(), 0x311, "good none"),
    "later fragment": (ETHER / V6 / inet6.IPv6ExtHdrFragment(offset=9, nh=17) / bytes(8), 0x3C1, "none none"),
    "no udp checksum": (ETHER / V4 / UDP(chksum=0), 0x211, "good none"),
    "udp too long": (ETHER / V4 / UDP(len=9), 0x211, "good none"),
    "short ip header": (ETHER / changed(V4, ihl=4) / UDP(), 0x1, "none none"),
    "wrong version": (ETHER / changed(V4, version=6) / UDP(), 0x1, "none none"),
    "short tcp header": (ETHER / V4 / TCP(dataofs=4), 0x11, "good none"),
    "tcp in the padding": (ETHER / changed(V4, len=30) / TCP(), 0x11, "good none"),
    "not vxlan": (ETHER / V4 / UDP(sport=1, dport=4789) / bytes(30), 0x211, "good good"),
}


def test_unusual_frames():
    reports = dissect(*(frame for frame, _, _ in ODDITIES.values()))
    found = {name: (report["type"], report["outer"]["checks"]) for name, report in zip(ODDITIES, reports)}
    assert found == {name: expected[1:] for name, expected in ODDITIES.items()}


def test_a_udp_checksum_of_zero_is_sent_as_ones_and_a_tunnel_may_have_none():
    blank = ETHER / V4 / UDP(**PORTS) / b"\0\0"
    cancelling = ETHER / V4 / UDP(**PORTS) / bytes(blank)[40:42]
    tunnel = ETHER / V4 / UDP(sport=1, dport=4789, chksum=0) / VXLAN(flags=8) / blank
    ones, untouched = dissect(with_wrong_checksums(cancelling), tunnel)
    assert ones["filled"][80:84] == "ffff"
    assert untouched["filled"] == bytes(tunnel).hex()
