"""Frames for the port tests, and what a receiver must say of them. Scapy builds them; the numbers are DPDK's."""

import random
from enum import IntFlag
from ipaddress import ip_address

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import Dot1Q, Ether

# The agent knows the tests' frames by the start of this address.
SOURCE = "02:4d:52:00:00:01"
ELSEWHERE = "02:4d:52:00:00:02"

RxOffload = IntFlag("RxOffload", dict(vlan_strip=1, checksums=0xE, vlan_filter=1 << 9, scatter=1 << 13,
                                      timestamp=1 << 14, rss_hash=1 << 19))
TxOffload = IntFlag("TxOffload", dict(vlan_insert=1, checksums=0xE, tso=1 << 5, outer_ipv4_checksum=1 << 7,
                                      vxlan_tso=1 << 9, gre_tso=1 << 10, multi_segment=1 << 15, fast_free=1 << 16))
Hash = IntFlag("Hash", dict(ipv4=1 << 2, ipv4_tcp=1 << 4, ipv4_udp=1 << 5, ipv6=1 << 8, ipv6_tcp=1 << 10,
                            ipv6_udp=1 << 11))
Rx = IntFlag("Rx", dict(vlan=1, rss_hash=2, l4_bad=8, ip_bad=16, vlan_stripped=64, ip_good=128, l4_good=256,
                        timestamp=1 << 23, external=1 << 61))
Tx = IntFlag("Tx", dict(vxlan=1 << 45, gre=2 << 45, tso=1 << 50, tcp_checksum=1 << 52, udp_checksum=3 << 52,
                        ip_checksum=1 << 54, ipv4=1 << 55, ipv6=1 << 56, vlan=1 << 57, outer_ip_checksum=1 << 58,
                        outer_ipv4=1 << 59))
L2_ETHER, L3_IPV4, L3_IPV6, L4_TCP, L4_UDP, L4_FRAGMENT, L4_OTHER = 0x1, 0x90, 0xE0, 0x100, 0x200, 0x300, 0x600


def ether(destination=ELSEWHERE, **fields):
    return Ether(src=SOURCE, dst=destination, **fields)


def v4(**fields):
    return IP(**{"src": "198.18.0.1", "dst": "198.18.0.2", **fields})


def v6(**fields):
    return IPv6(**{"src": "2001:db8::1", "dst": "2001:db8::2", **fields})


def noise(length, seed=0):
    return random.Random(seed).randbytes(length)


def plain(length, seed=0, destination=ELSEWHERE):
    """Of the ethertype for local experiments."""
    return bytes.fromhex((destination + SOURCE).replace(":", "") + "88b5") + noise(length - 14, seed)


def numbered(count, length=64, first=0):
    return [plain(length, seed) for seed in range(first, first + count)]


def tagged(frame, tci):
    return frame[:12] + b"\x81\x00" + tci.to_bytes(2, "big") + frame[12:]


def frames_of(packets):
    return [packet.frame for packet in packets]


def assortment():
    """Frames of every kind, each with its packet type and checksum flags."""
    good, data = Rx.ip_good | Rx.l4_good, noise(40)
    kinds = [
        (v4() / TCP(flags="S") / data, L3_IPV4 | L4_TCP, good),
        (v4() / TCP(flags="A") / data, L3_IPV4 | L4_TCP, good),
        (v4(options=[IPOption_NOP()] * 8) / TCP(flags="A"), L3_IPV4 | L4_TCP, good),
        (v4() / TCP(chksum=1) / data, L3_IPV4 | L4_TCP, Rx.ip_good | Rx.l4_bad),
        (v4() / UDP() / data, L3_IPV4 | L4_UDP, good),
        (v4() / UDP(chksum=1) / data, L3_IPV4 | L4_UDP, Rx.ip_good | Rx.l4_bad),
        (v4(chksum=1) / ICMP() / data, L3_IPV4 | L4_OTHER, Rx.ip_bad),
        (v4() / ICMP() / data, L3_IPV4 | L4_OTHER, Rx.ip_good),
        (v4(flags="MF") / UDP() / data, L3_IPV4 | L4_FRAGMENT, Rx.ip_good),
        (v4(frag=100, proto=6) / data, L3_IPV4 | L4_FRAGMENT, Rx.ip_good),
        (v6() / TCP() / data, L3_IPV6 | L4_TCP, good),
        (v6() / UDP() / data, L3_IPV6 | L4_UDP, good),
        (v6() / UDP(chksum=1) / data, L3_IPV6 | L4_UDP, Rx.ip_good | Rx.l4_bad),
        (v6() / IPv6ExtHdrFragment(m=1) / UDP() / data, L3_IPV6 | L4_FRAGMENT, Rx.ip_good),
        (Dot1Q(vlan=7, prio=5) / v4() / UDP() / data, L3_IPV4 | L4_UDP, good),
        (Dot1Q(vlan=4094) / v6() / TCP() / data, L3_IPV6 | L4_TCP, good),
    ]
    listed = [(bytes(ether() / layers), L2_ETHER | kind, flags) for layers, kind, flags in kinds]
    return listed + [(plain(60), L2_ETHER, Rx(0))]


def toeplitz(key, *parts):
    """`parts` are addresses as text and ports as numbers."""
    data = b"".join(ip_address(part).packed if isinstance(part, str) else part.to_bytes(2, "big") for part in parts)
    window, bits, result = int.from_bytes(key, "big"), int.from_bytes(data, "big"), 0
    for place in range(8 * len(data)):
        if bits >> (8 * len(data) - 1 - place) & 1:
            result ^= window >> (8 * len(key) - 32 - place) & 0xFFFFFFFF
    return result
