"""Which queue gets a frame: rules, their surprises, and RSS."""
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from card_client import COUNT, DROP, TAG, TIR, TO_KERNEL, Cq, Rq, Sq, Thing, command, ethernet, field

ETHER = Ether(src="02:00:00:00:01:00", dst="02:00:00:00:00:01")
V4 = IP(src="192.0.2.1", dst="192.0.2.2")
DATAGRAM = ETHER / V4 / UDP(sport=1, dport=2)
GROUP_BIT = 1 << 40
ADDRESSES, WITH_PORTS, IPV6, FOR_UDP = 3, 15, 1 << 31, 1 << 30

# From Microsoft's "Verifying the RSS Hash Calculation": source, port, destination, port, hash without and with ports.
MICROSOFT_KEY = 0x6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa
MICROSOFT_VECTORS = [
    ("66.9.149.187", 2794, "161.142.100.80", 1766, 0x323e8fc2, 0x51ccc178),
    ("199.92.111.2", 14230, "65.69.140.83", 4739, 0xd718262a, 0xc626b0ea),
    ("24.19.198.95", 12898, "12.22.207.184", 38024, 0xd2d0a5de, 0x5c2b394a),
    ("38.27.205.30", 48228, "209.142.163.6", 2217, 0x82989176, 0xafc7327f),
    ("153.39.163.191", 44251, "202.188.127.2", 1303, 0x5d1809c5, 0x10e828a2),
    ("3ffe:2501:200:1fff::7", 2794, "3ffe:2501:200:3::1", 1766, 0x2cc18cd5, 0x40207d3d),
    ("3ffe:501:8::260:97ff:fe40:efab", 14230, "ff02::1", 4739, 0x0f0c461c, 0xdde51bbf),
    ("3ffe:1900:4545:3:200:f8ff:fe21:67cf", 44251, "fe80::200:f8ff:fe21:67cf", 38024, 0x4b61e985, 0x02d1feef)]


class Queues:
    """Receive queues on one CQ, told apart by their user index."""

    def __init__(self, card, count):
        self.card, self.cq = card, Cq(card)
        self.queues = [Rq(card, cq=self.cq, slots=32, user_index=n) for n in range(count)]
        self.tirs = [queue.tir() for queue in self.queues]
        for queue in self.queues:
            queue.fill()

    def completions(self, frame):
        self.card.inject(frame)
        return self.cq.poll()

    def receivers(self, frame):
        return [cqe.user_index for cqe in self.completions(frame)]

    def hashing(self, **values):
        self.table = self.card.rqt(self.queues)
        return self.card.tir(indirect=1, table=self.table.number, hash=2, key=MICROSOFT_KEY, **values)


def test_toeplitz_gives_the_published_hashes_and_its_low_bits_choose_the_queue(card):
    c = card()
    q = Queues(c, 4)
    tir = q.hashing()
    c.rule(tir)
    for source, source_port, destination, port, *hashes in MICROSOFT_VECTORS:
        network, family = (IPv6, IPV6) if ":" in source else (IP, 0)
        for fields, expected in zip((ADDRESSES, WITH_PORTS), hashes):
            tir.modify(command(0x901, 272, TIR, number=tir.number, changes=4, hash=2, key=MICROSOFT_KEY,
                               outer=family | fields))
            cqe, = q.completions(ETHER / network(src=source, dst=destination) / TCP(sport=source_port, dport=port))
            assert (cqe.hash, cqe.user_index) == (expected, expected % 4)
            assert (bool(cqe.hash_type & 0x0c), bool(cqe.hash_type & 0xc0)) == (True, fields == WITH_PORTS)


def test_a_tir_hashes_one_combination_and_its_table_can_change(card):
    c = card()
    q = Queues(c, 2)
    c.rule(q.hashing(outer=WITH_PORTS | FOR_UDP))
    ip, ports = IP(src="66.9.149.187", dst="161.142.100.80"), dict(sport=2794, dport=1766)
    fragment = IP(src=ip.src, dst=ip.dst, flags="MF")
    assert [q.completions(ETHER / packet)[0].hash for packet in (
        ip / UDP(**ports), ip / TCP(**ports), fragment / UDP(**ports), IPv6(src="::1") / UDP(**ports))] == [
        0x51ccc178, 0x323e8fc2, 0x323e8fc2, 0]
    q.table.modify(c.rqt_command(0x917, q.queues[::-1], number=q.table.number, changes=1))
    assert q.receivers(ETHER / ip / UDP(**ports)) == [1]


def test_inner_and_symmetric_hashes(card):
    c = card()
    q = Queues(c, 1)
    c.rule(q.hashing(tunnels=1, inner=WITH_PORTS, symmetric=1))
    tunnel = ETHER / V4 / UDP(dport=4789) / VXLAN() / ETHER
    there = IP(src="66.9.149.187", dst="161.142.100.80") / TCP(sport=2794, dport=1766)
    back = IP(dst="66.9.149.187", src="161.142.100.80") / TCP(dport=2794, sport=1766)
    assert [q.completions(tunnel / packet)[0].hash for packet in (there, back)] == [0x51ccc178] * 2


def test_each_match_field(card):
    c = card()
    q = Queues(c, 1)
    vxlan = V4 / UDP(dport=4789)
    cases = [  # a rule's fields, a packet that has them and one that does not
        (dict(ethertype=0x800), Dot1Q() / V4, IPv6(src="::1")),
        (dict(tagged=1, vid=5), Dot1Q(vlan=5, prio=3) / V4, Dot1Q(vlan=6) / V4),
        (dict(version=4, destination4=(0xc0000200, 0xffffff00)), V4, IP(src="192.0.2.1", dst="192.0.3.2")),
        (dict(version=6, source6=1), IPv6(src="::1"), IPv6(src="::2")),
        (dict(fragment=1), IP(src="192.0.2.1", frag=5), V4),
        (dict(tcp_dport=7), V4 / TCP(dport=7), V4 / UDP(dport=7)),
        (dict(udp_dport=7), V4 / UDP(dport=7), V4 / UDP(sport=7)),
        (dict(icmp_type=8), V4 / ICMP(type=8), V4 / ICMP(type=0)),
        (dict(vni=0x123456), vxlan / VXLAN(vni=0x123456, flags=8) / ETHER, vxlan / VXLAN(vni=1, flags=8) / ETHER),
        (dict(gre_key=9), V4 / GRE(key_present=1, key=9) / V4, V4 / GRE(key_present=1, key=8) / V4),
        (dict(inner_udp_dport=7), vxlan / VXLAN() / ETHER / V4 / UDP(dport=7), V4 / UDP(dport=7)),
        (dict(inner_protocol=6), V4 / GRE() / V4 / TCP(), V4 / TCP())]
    for fields, hit, miss in cases:
        flow = c.rule(q.tirs[0], **fields)
        assert (q.receivers(ETHER / hit), q.receivers(ETHER / miss)) == ([0], []), fields
        c.destroy_flow(flow)


def test_priority_tags_counters_and_drops(card):
    c = card()
    q = Queues(c, 2)
    counter = Thing(c, command(0x939))
    c.rule(q.tirs[0], priority=5)
    c.rule(q.tirs[1], (TAG, 0xabcdef), priority=4, protocol=17)
    c.rule((DROP, 0), (COUNT, counter), priority=3, udp_dport=3)
    c.rule((TO_KERNEL, 0), priority=3, udp_dport=4)
    assert [(cqe.user_index, cqe.tag) for cqe in q.completions(DATAGRAM) + q.completions(ETHER / V4 / TCP())] == [
        (1, 0xabcdef), (0, 0)]
    assert q.receivers(ETHER / V4 / UDP(dport=3)) + q.receivers(ETHER / V4 / UDP(dport=4)) == []
    reply = counter.query(command(0x93b, 32, {"id": (0xe0, 32)}, id=counter.number), 32)
    assert (field(reply, 0x80, 64), field(reply, 0xc0, 64)) == (1, 64)
    port = c.finish()["ports"][0]
    assert (port["drops"].pop("rule"), port["to_kernel"] + sum(port["drops"].values())) == (1, 1)


@pytest.mark.parametrize("fields, winner", [
    (dict(dmac=(GROUP_BIT, GROUP_BIT)), 1), (dict(dmac=0x01005e000001), 1),
    (dict(destination4=(0xe0000000, 0xe0000000)), 1), (dict(destination4=0xe0000001), 0)])
def test_a_multicast_rule_loses_its_priority(card, fields, winner):
    c = card()
    q = Queues(c, 2)
    c.rule(q.tirs[0], priority=0, **fields)
    frame = Ether(src=ETHER.src, dst="01:00:5e:00:00:01") / IP(src="192.0.2.1", dst="224.0.0.1")
    assert q.receivers(frame) == [0]
    c.rule(q.tirs[1], priority=15)
    assert q.receivers(frame) == [winner]


def test_overlapping_masks_go_by_where_their_groups_lie(card):
    c = card()
    q = Queues(c, 3)
    general = c.rule(q.tirs[0], protocol=17)
    c.rule(q.tirs[1], protocol=17, udp_dport=2)
    assert q.receivers(DATAGRAM) == [0], "the older group wins, though it is less specific"
    c.destroy_flow(general)
    c.rule(q.tirs[2], version=4)
    assert q.receivers(DATAGRAM) == [2], "a new group takes the gap in front"


def test_a_second_destination_duplicates_frames(card):
    c = card()
    q = Queues(c, 2)
    flows = [c.rule(q.tirs[n], protocol=17) for n in (0, 1, 0)]
    assert q.receivers(DATAGRAM) == [1, 0]
    c.destroy_flow(flows[0])
    c.destroy_flow(flows[1])
    assert q.receivers(DATAGRAM) == [0]


@pytest.mark.parametrize("allowed", [0, 2])
def test_own_multicast_comes_back_to_a_tir_that_asks_once_there_is_a_second_context(card, allowed):
    c = card()
    rq, sq = c.receiver(tir=dict(self_lb_en=allowed)), Sq(c)
    sq.send(ethernet(b"\xff" * 64))
    assert rq.cq.poll() == []
    c.open_context()
    sq.send(ethernet(b"\xff" * 64))
    assert (len(rq.cq.poll()), len(c.sent())) == (1 if allowed else 0, 2)
