"""Send descriptors and doorbells: the frames that right ones make, and what wrong ones earn."""
import struct

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

from card_client import EMPW, ERR, NOP, RDY, RST, TSO, Cq, Sq, ethernet, inline_data, opcode_of, syndrome_of
from harness import numbered_frame, padded

FRAME = numbered_frame(7, 100)
LENGTH, MALFORMED, PROTECTION, FLUSHED = 1, 2, 4, 5
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:01:00")
V4, V6 = dict(src="192.0.2.1", dst="192.0.2.2"), dict(src="2001:db8::1", dst="2001:db8::2")


def test_every_way_to_give_a_frame(card):
    c = card()
    sq = Sq(c, user_index=9)
    done, = sq.send(ethernet() + c.data(FRAME))
    assert (opcode_of(done), done.counter, done.user_index, done.tag) == (0, 0, 9, 0x0a << 24 | sq.number)
    sq.send(ethernet(FRAME[:18]) + c.data(FRAME[18:30]) + inline_data(FRAME[30:41]) + c.data(FRAME[41:]))
    sq.send(ethernet(FRAME))
    assert len(sq.send(b"", opcode=NOP)) == 1
    three = c.data(FRAME) + inline_data(FRAME[:70]) + c.data(FRAME[:20])
    assert sq.send(ethernet() + three, opcode=EMPW, signal=0) == []
    sq.send(ethernet(vlan=0x2005) + c.data(FRAME))
    assert c.sent() == [FRAME] * 4 + [FRAME[:70], padded(FRAME[:20]), FRAME[:12] + b"\x81\x00\x20\x05" + FRAME[12:]]
    assert c.call("millrace_sim_sent", 0) == 7
    port = c.finish()["ports"][0]
    assert (port["doorbells"], port["send_descriptors"], port["send_completions"]) == (6, 6, 5)


def test_descriptors_wrap_the_ring_at_every_block(card):
    c = card()
    sq = Sq(c, slots=8)
    frames = [numbered_frame(n, 250) for n in range(8)]  # five blocks each
    assert [sq.send(ethernet(frame))[0].counter for frame in frames] == list(range(0, 40, 5))
    assert c.sent() == frames


def test_cx4lx_has_the_older_multi_packet_send_only(card):
    c = card("--model", "cx4lx")
    sq = Sq(c)
    sq.send(ethernet(mss=100) + c.data(FRAME) * 3, opcode=1 << 24 | TSO)
    assert c.sent() == [FRAME] * 3
    assert syndrome_of(sq.send(ethernet() + inline_data(FRAME), opcode=EMPW)[0]) == MALFORMED
    assert syndrome_of(Sq(c).send(ethernet(vlan=1) + inline_data(FRAME))[0]) == MALFORMED


def stacks(sums):
    """(headers before the innermost IP, innermost IP, checksum flags), with `sums` in each checksum field."""
    return [(ETHER, IP(**V4, **sums), 0xc0), (ETHER / Dot1Q(vlan=4), IPv6(**V6), 0xc0),
            (ETHER, IP(**V4, options=b"\1" * 40, **sums), 0xc0),
            (ETHER / IP(**V4, **sums) / UDP(sport=9, dport=4789, chksum=0) / VXLAN(vni=5) / ETHER,
             IP(**V4, **sums), 0x70),
            (ETHER / IPv6(**V6) / GRE(key_present=1, key=3), IP(**V4, **sums), 0x70)]


def test_checksums_are_inserted_as_scapy_computes_them(card):
    c = card()
    sq = Sq(c)
    for (*blank, flags), (*right, _) in zip(stacks({"chksum": 0x1234}), stacks({})):
        for transport in (TCP, UDP):
            wrong = bytes(blank[0] / blank[1] / transport(sport=1, dport=2, chksum=0x4321) / (b"odd" * 11))
            sq.send(ethernet(checksums=flags) + c.data(wrong))
            sq.send(ethernet() + c.data(wrong))
            assert c.sent() == [bytes(right[0] / right[1] / transport(sport=1, dport=2) / (b"odd" * 11)), wrong]


def test_tso_makes_the_segments_that_scapy_builds(card):
    c = card()
    sq = Sq(c)
    payload = bytes(range(250)) * 10
    for outer, network, flags in stacks({}):
        headers = bytes(outer / network / TCP(seq=0xffffff00, flags="CFPA"))
        sq.send(ethernet(headers, flags, mss=1000) + c.data(payload), opcode=TSO)
        expected = []
        for n, tcp_flags in enumerate(["CA", "A", "FPA"]):
            piece = outer / network / TCP(seq=(0xffffff00 + 1000 * n) % 2**32, flags=tcp_flags)
            for layer in piece.iterpayloads():
                if isinstance(layer, IP):
                    layer.id += n
            expected.append(bytes(piece / payload[1000 * n:1000 * n + 1000]))
        assert c.sent() == expected


def test_wrong_descriptors_earn_error_completions(card):
    c = card()
    good, address = ethernet() + c.data(FRAME), c.buffer(FRAME)
    headers = bytes(ETHER / IP(**V4) / TCP())
    foreign = c.register(c.memory, 1 << 20, pd=c.new_pd()[0])[1]
    cases = {
        "index": (good, dict(index=1), MALFORMED),
        "index spills into the modifier": (good, dict(index=1 << 16), MALFORMED),
        "opcode": (good, dict(opcode=0x08), MALFORMED),
        "size 0": (good, dict(segments=0), MALFORMED),
        "size 64": (ethernet() + c.data(FRAME[:20]) * 62, {}, MALFORMED),
        "no Ethernet segment": (b"", {}, MALFORMED),
        "inline headers past the end": (ethernet(FRAME)[:48], {}, MALFORMED),
        "inline data past the end": (ethernet() + inline_data(FRAME)[:32], {}, MALFORMED),
        "inline headers in eMPW": (ethernet(FRAME[:18]) + c.data(FRAME), dict(opcode=EMPW), MALFORMED),
        "TSO without MSS": (ethernet(headers, 0xc0) + c.data(FRAME), dict(opcode=TSO), MALFORMED),
        "TSO with half its headers": (ethernet(headers[:34], 0xc0, 50) + c.data(headers[34:] + FRAME),
                                      dict(opcode=TSO), MALFORMED),
        "TSO too long": (ethernet(headers, 0xc0, 1000) + c.pointer(c.memory, 2**18 + 1), dict(opcode=TSO), LENGTH),
        "empty segment": (good + c.pointer(address, 0), {}, LENGTH),
        "runt": (ethernet(FRAME[:13]), {}, LENGTH),
        "unknown key": (ethernet() + c.pointer(address, 100, c.lkey ^ 1), {}, PROTECTION),
        "umem id as key": (ethernet() + c.pointer(address, 100, c.umem(address, 100)[1]), {}, PROTECTION),
        "key of another PD": (ethernet() + c.pointer(address, 100, foreign), {}, PROTECTION),
        "before the key": (ethernet() + c.pointer(c.memory - 1, 100), {}, PROTECTION),
        "past the key": (ethernet() + c.pointer(c.memory + (8 << 20) - 99, 100), {}, PROTECTION),
    }
    outcomes = {}
    for name, (body, options, _) in cases.items():
        sq = Sq(c)
        sq.post(body, signal=0, **options)
        sq.post(good)
        sq.doorbell()
        outcomes[name] = [syndrome_of(cqe) for cqe in sq.cq.poll()], sq.get("state")
    assert outcomes == {name: ([syndrome, FLUSHED], ERR) for name, (_, _, syndrome) in cases.items()}
    assert c.sent() == []


def test_a_multi_packet_descriptor_needs_no_permission_as_linux_asks_for_none(card):
    c = card()
    assert syndrome_of(Sq(c, multi_packet=0).send(ethernet() + c.data(FRAME), opcode=EMPW)[0]) is None
    assert c.sent() == [FRAME]


def test_a_failed_queue_flushes_and_restarts_from_zero_while_its_cq_carries_on(card):
    c = card("--fault", "tx-error@2")
    sq = Sq(c)
    for signal in (0, 0, 0, 1, 2):
        sq.post(ethernet() + c.data(FRAME), signal=signal)
    sq.doorbell()
    assert [(cqe.counter, syndrome_of(cqe)) for cqe in sq.cq.poll()] == [(1, MALFORMED), (2, FLUSHED), (4, FLUSHED)]
    sq.move(ERR, RST)
    sq.posted = 0
    sq.set_record(1, 0)
    sq.move(RST, RDY)
    assert [cqe.counter for cqe in sq.send(ethernet(FRAME))] == [0] and sq.cq.index == 4
    assert c.sent() == [FRAME] * 2


def no_doorbell(c, sq):
    sq.set_record(1, sq.posted)


def no_record(c, sq):
    c.store(c.uar + 0x800, sq.last)


def record_in_word_0(c, sq):
    sq.set_record(0, sq.posted)
    c.store(c.uar + 0x800, sq.last)


def other_uar(c, sq):
    sq.set_record(1, sq.posted)
    c.store(c.new_uar(non_cached=1)[0] + 0x800, sq.last)


def two_halves(c, sq):
    sq.set_record(1, sq.posted)
    c.store(c.uar + 0x800, sq.last[:4])
    c.store(c.uar + 0x804, sq.last[4:])


def wrong_offset(c, sq):
    sq.set_record(1, sq.posted)
    c.store(c.uar, sq.last)


def wrong_queue(c, sq):
    sq.last = sq.last[:4] + struct.pack(">I", 0x1203)
    sq.doorbell()


def wrong_content(c, sq):
    sq.last = sq.last[:3] + b"\0" + sq.last[4:]
    sq.doorbell()


def overfull(c, sq):
    for _ in range(sq.slots):
        sq.post(ethernet() + c.data(FRAME))
    sq.doorbell()


def not_ready(c, sq):
    sq.move(RDY, RST)
    sq.doorbell()


def unmapped_ring(c, sq):
    sq.doorbell()
    c.call("munmap", sq.ring, 4096)


def unmapped_buffer(c, sq):
    sq.doorbell()
    c.call("munmap", c.memory, 4096)


@pytest.mark.parametrize("mistake, explanation", [
    (no_doorbell, "no doorbell rung"), (no_record, "word 1 of its doorbell record"),
    (record_in_word_0, "word 1 of its doorbell record"), (other_uar, "where the card ignores it"),
    (two_halves, "4-byte store"), (wrong_offset, "holds no doorbell"), (wrong_queue, "does not exist"),
    (wrong_content, "first 8 bytes"), (overfull, "the ring holds 64"), (not_ready, "in state RST"),
    (unmapped_ring, "unmapped while the queue was live"), (unmapped_buffer, "was unmapped")])
def test_silent_mistakes_are_violations_and_send_nothing(card, mistake, explanation):
    c = card()
    sq = Sq(c)
    sq.post(ethernet() + c.data(FRAME))
    mistake(c, sq)
    c.step()
    assert c.sent() == []
    c.finish(explanation)


def test_a_missing_doorbell_shows_when_the_queue_is_destroyed(card):
    c = card()
    sq = Sq(c)
    sq.post(ethernet(FRAME))
    no_doorbell(c, sq)
    sq.destroy()
    c.finish("no doorbell rung when it was destroyed")


def test_fast_doorbells_follow_the_record_alone(card):
    c = card("--doorbells", "fast")
    sq = Sq(c)
    sq.post(ethernet(FRAME))
    no_doorbell(c, sq)
    c.step()
    assert c.sent() == [FRAME]


def test_a_descriptor_may_not_change_after_its_doorbell(card):
    c = card()
    sq = Sq(c)
    sq.post(ethernet(FRAME), signal=0)
    sq.doorbell()
    c.write(sq.ring + 11, b"\x08")
    c.step()
    c.finish("changed after it was posted")


@pytest.mark.parametrize("model, mode, enough", [
    ("cx4lx", 0, 18), ("cx6dx", 1, 18), ("cx6dx", 2, 34), ("cx6dx", 3, 54)])
def test_too_little_inline_loses_the_frame_and_completes_as_if_sent(card, model, mode, enough):
    c = card("--model", model)
    sq = Sq(c, min_inline=mode)
    frame = bytes(ETHER / IP(**V4) / TCP() / FRAME)
    for inline, expected in ((enough, [frame]), (enough - 1, [])):
        assert opcode_of(sq.send(ethernet(frame[:inline]) + c.data(frame[inline:]))[0]) == 0
        assert c.sent() == expected
    assert c.finish(f"need the first {enough}")["ports"][0]["drops"] == {"send_inline": 1}


@pytest.mark.parametrize("ignored", [0, 1])
def test_cq_overrun(card, ignored):
    c = card()
    sq = Sq(c, cq=Cq(c, slots=4, ignore_overrun=ignored))
    for _ in range(5):
        sq.post(b"", opcode=NOP)
    sq.doorbell()
    c.step()
    assert c.finish(None if ignored else "overran")["violation_count"] == 1 - ignored


def test_a_frame_above_the_mtu_is_counted_and_not_sent(card):
    c = card()
    sq = Sq(c)
    for length in (1518, 1519):
        sq.send(ethernet() + c.data(numbered_frame(1, length)))
    assert list(map(len, c.sent())) == [1518]
    assert c.finish()["ports"][0]["drops"] == {"send_oversize": 1}
