"""Receive queues and their completions, byte by byte."""
import struct
import time
import zlib

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, GRE, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN
from scapy.utils import checksum

from card_client import (ERR, MKEY, NULL_KEY, RDY, RST, TAG, Cq, Rq, Thing, command, entry, field, opcode_of,
                         syndrome_of)
from harness import numbered_frame

ETHER = Ether(src="02:00:00:00:01:00", dst="02:00:00:00:00:01")
V4, V6 = dict(src="192.0.2.1", dst="192.0.2.2"), dict(src="2001:db8::1", dst="2001:db8::2")
FRAME = numbered_frame(1, 100)
STRIDING = dict(wq_type=3, wqe_bytes=32, strides=10, stride_size=5, slots=4, size=16384)  # 8 strides of 2048 bytes
FILLER = 1 << 31
PORT_ERROR, PORT_ACTIVE, DEVICE_FATAL = 10, 9, 8


def test_header_types_and_checksum_verdicts(card):
    c = card()
    rq = c.receiver(tir=dict(tunnels=1))
    vxlan = IPv6(**V6) / UDP(dport=4789) / VXLAN() / ETHER
    cases = [  # packet; then CQE bytes 0, 28 and 29
        (ARP(hwsrc=ETHER.src, psrc="192.0.2.1"), 0, 1, 0x00),
        (IP(**V4) / UDP(), 0, 7, 0x28), (IP(**V4) / UDP(chksum=0), 0, 7, 0x28), (IP(**V4) / UDP(chksum=1), 0, 3, 0x28),
        (IP(**V4, chksum=1) / TCP(flags="S"), 0, 5, 0x18), (IP(**V4) / TCP(flags="A"), 0, 7, 0x38),
        (Dot1Q() / IPv6(**V6) / TCP(flags="A") / b"x", 0, 7, 0x44), (IPv6(**V6) / UDP(chksum=0), 0, 3, 0x24),
        (IP(**V4, options=b"\1" * 4) / ICMP(), 0, 3, 0x0a), (IP(**V4, flags="MF") / UDP(), 0, 3, 0x88),
        (IPv6(**V6) / IPv6ExtHdrFragment(offset=9) / UDP(), 0, 3, 0x84), (IP(**V4, len=1000) / UDP(), 0, 1, 0x28),
        (vxlan / IP(**V4) / UDP(), 3, 7, 0x28), (vxlan / IP(**V4) / UDP(chksum=1), 3, 3, 0x28),
        (IP(**V4) / GRE() / IPv6(**V6) / TCP(flags="S"), 1, 7, 0x14)]
    c.inject(*(ETHER / case[0] for case in cases))
    completions = rq.cq.poll()
    assert [(cqe.tunnel, cqe.ok, cqe.types) for cqe in completions] == [case[1:] for case in cases]
    assert [cqe.counter for cqe in completions] == list(range(len(cases)))
    assert completions[1].checksum == ~checksum(bytes(cases[1][0])) & 0xffff


def test_a_zeroed_context_strips_the_vlan_tag_until_told_otherwise(card):
    c = card()
    rq = c.receiver(vsd=0)
    tagged = FRAME[:12] + b"\x81\x00\x20\x05" + FRAME[12:]
    c.inject(tagged)
    stripped, = rq.cq.poll()
    rq.move(RDY, RDY, changes=2 | 4, vsd=1, keep_fcs=1)
    c.inject(tagged)
    kept, = rq.cq.poll()
    assert (stripped.types & 1, stripped.vlan, c.read(rq.buffers[0], stripped.count)) == (1, 0x2005, FRAME)
    assert (kept.types & 1, c.read(rq.buffers[1], kept.count)) == (0, tagged + struct.pack("<I", zlib.crc32(tagged)))


def test_scatter_and_a_frame_that_is_too_long(card):
    c = card()
    rq = Rq(c, wqe_bytes=64)
    parts = [c.buffer(64) for _ in range(2)]
    rq.post(*[c.pointer(parts[0], 64) + c.pointer(parts[1], 64) + c.pointer(0, 0, 0x100)] * 2)
    c.rule(rq.tir())
    c.inject(numbered_frame(0, 129), FRAME)
    failed, good = rq.cq.poll()
    assert (syndrome_of(failed), failed.counter, good.counter, rq.get("state")) == (1, 0, 1, RDY)
    assert c.read(parts[0], 64) + c.read(parts[1], 36) == FRAME


def test_a_protection_error_stops_the_queue_until_it_is_reset(card):
    c = card()
    rq = Rq(c)
    rq.post(c.pointer(c.memory, 2048, c.register(c.memory, 4096, access=0)[1]))
    rq.fill(2)
    c.rule(rq.tir())
    c.inject(FRAME, count=2)
    assert [syndrome_of(cqe) for cqe in rq.cq.poll()] == [4, 5, 5]
    rq.move(ERR, RST)
    rq.posted = 0
    rq.fill(1)
    rq.move(RST, RDY)
    c.inject(FRAME)
    assert [(opcode_of(cqe), cqe.counter) for cqe in rq.cq.poll()] == [(2, 0)]
    assert c.finish()["ports"][0]["drops"] == {"receive_error": 1, "queue_not_ready": 1}


def test_an_empty_queue_counts_its_drops(card):
    c = card()
    counter = Thing(c, command(0x771))
    rq = c.receiver(buffers=2, counter=counter.number)
    c.inject(FRAME, count=5)
    assert len(rq.cq.poll()) == 2
    assert field(counter.query(command(0x773, 32, {"id": (0xf8, 8)}, id=counter.number), 256), 0x180, 32) == 3


def test_striding_packs_frames_and_closes_a_descriptor_with_a_filler(card):
    c = card()
    assert c.shell("ip link set sim0 mtu 9000") == 0 or pytest.skip("needs a kernel interface")
    rq = c.receiver(**STRIDING)
    frames = [numbered_frame(n, length) for n, length in enumerate([2048, 2049, 8192, 8000, 8192, 60])]
    c.inject(*frames)
    assert [(cqe.wqe_id, cqe.counter, cqe.count) for cqe in rq.cq.poll()] == [
        (0, 0, 1 << 16 | 2048), (0, 1, 2 << 16 | 2049), (0, 3, 4 << 16 | 8192), (0, 7, FILLER | 1 << 16),
        (1, 0, 4 << 16 | 8000), (1, 4, 4 << 16 | 8192), (2, 0, 1 << 16 | 60)]
    assert c.read(rq.buffers[0] + 2048, 2049) == frames[1] and c.read(rq.buffers[1] + 8192, 8192) == frames[4]
    c.fault("filler@1")
    c.inject(FRAME)
    assert [(cqe.wqe_id, cqe.count) for cqe in rq.cq.poll()] == [(2, FILLER | 7 << 16), (3, 1 << 16 | 100)]


def test_a_repeated_block_key_splits_headers_from_payloads(card):
    c = card()
    headers, payloads = c.buffer(8 * 14), c.buffer(8 * 86)
    entries = [(14, 14, c.lkey, headers), (86, 86, c.lkey, payloads), (0, 1948, NULL_KEY, 0)]
    key = Thing(c, command(0x200, 272, MKEY, mode=2, write=1, qpn=0xffffff, variant=5, pd=c.pdn, length=16384,
                           list_room=4, list_size=4)
                + struct.pack(">IIIHH", 2048, 0x400, 8, 0, 3) + b"".join(struct.pack(">HHIQ", *e) for e in entries))
    rq = Rq(c, **{name: value for name, value in STRIDING.items() if name != "size"})
    rq.post(bytes(16) + c.pointer(0, 16384, key.number << 8 | 5))
    c.rule(rq.tir())
    frames = [numbered_frame(n, 100 + n) for n in range(8)]
    c.inject(*frames)
    assert [opcode_of(cqe) for cqe in rq.cq.poll()] == [2] * 8
    assert c.read(headers, 8 * 14) == FRAME[:14] * 8
    assert c.read(payloads, 8 * 86) == b"".join(frame[14:100] for frame in frames)


def minis(cq, title, count):
    arrays = b"".join(cq.slot(title + max(first, 1)) for first in range(0, count, 8))
    return [arrays[8 * n:8 * n + 8] for n in range(count)]


def test_one_step_makes_one_basic_session_and_leaves_skipped_slots_alone(card):
    c = card("--compress", "always")
    rq = c.receiver(cq=Cq(c, compress=1))
    before = rq.cq.slot(2)
    c.inject(*(numbered_frame(n, 60 + n) for n in range(32)))
    c.step()
    title = entry(rq.cq.slot(0))
    assert (title.op_own, title.count, title.counter) == (0x2c, 32, 0)
    assert minis(rq.cq, 0, 32) == [struct.pack(">II", 0, 60 + n) for n in range(32)]
    assert [n for n in range(33) if rq.cq.slot(n) != before] == [0, 1, 8, 16, 24]


@pytest.mark.parametrize("values, second", [
    (dict(mini_format=1), "{sum} 0000 00010064"), (dict(mini_format=3), "{sum} 0001 00010064"),
    (dict(mini_format=2), "3456 0001 12010064"), (dict(mini_format_ext=1), "2807 0001 00010064")])
def test_mini_formats_on_a_striding_queue(card, values, second):
    c = card("--compress", "always")
    rq = Rq(c, cq=Cq(c, compress=1, **values), **{name: value for name, value in STRIDING.items() if name != "size"})
    rq.fill(size=16384)
    c.rule(rq.tir(), (TAG, 0x123456))
    frame = bytes(ETHER / IP(**V4) / UDP() / bytes(58))
    c.inject(frame, count=10)
    c.step()
    assert [entry(rq.cq.slot(n))[1:10:8] for n in (0, 8)] == [(0, 8), (1, 2)]  # a session stays in its descriptor
    assert minis(rq.cq, 0, 8)[1] == bytes.fromhex(second.format(sum=f"{~checksum(frame[14:]) & 0xffff:04x}"))


def test_frames_that_differ_in_the_title_do_not_share_a_session(card):
    c = card("--compress", "always")
    rq = c.receiver(cq=Cq(c, compress=1))
    c.inject(*[ETHER / IP(**V4) / UDP()] * 2, ETHER / IP(**V4) / UDP(chksum=1), *[ETHER / IP(**V4) / TCP()] * 3)
    c.step()
    assert [(entry(rq.cq.slot(n)).op_own, entry(rq.cq.slot(n)).count) for n in (0, 2, 3)] == [
        (0x2c, 2), (0x20, 60), (0x2c, 3)]


def test_the_enhanced_layout_keeps_its_title_across_steps(card):
    c = card("--model", "cx7", "--compress", "always")
    rq = c.receiver(cq=Cq(c, slots=16, compress=1, enhanced=1))
    c.inject(FRAME, count=10)
    c.step()
    rq.cq.set_record(0, 10)
    c.inject(FRAME, count=8)
    c.step()
    assert [rq.cq.slot(n)[62:].hex() for n in (1, 8, 10, 0)] == ["006c", "001c", "005c", "011d"]
    assert rq.cq.slot(8)[:24] == struct.pack(">6I", 0, 100, 0, 100, 0, 0)


@pytest.mark.parametrize("mode, length", [("always", 4), ("always,wrap", 10)])
def test_sessions_cross_the_ring_end_only_when_asked(card, mode, length):
    c = card("--compress", mode)
    rq = c.receiver(cq=Cq(c, slots=16, compress=1))
    for _ in range(12):
        c.inject(FRAME)
        rq.cq.poll()
    c.inject(FRAME, count=10)
    c.step()
    assert entry(rq.cq.slot(12)).count == length


@pytest.mark.parametrize("mode, op_own", [("always", 0xe0), ("always,errors", 0xec)])
def test_errors_are_compressed_only_when_asked(card, mode, op_own):
    c = card("--compress", mode, "--fault", "rx-error@1")
    rq = c.receiver(cq=Cq(c, compress=1))
    c.inject(FRAME)
    c.step()
    assert [(cqe.op_own, syndrome_of(cqe)) for cqe in map(entry, map(rq.cq.slot, (0, 1)))] == [(0xe0, 2), (op_own, 5)]


def not_preset(c):
    c.receiver(cq=Cq(c, preset=False))
    c.inject(FRAME)


def session_not_invalidated(c):
    rq = c.receiver(cq=Cq(c, slots=4, compress=1))
    for index, count in ((4, 4), (5, 1), (5, 1)):
        c.inject(FRAME, count=count)
        c.step()
        rq.cq.set_record(0, index)
        if count == 4:
            c.write(rq.cq.ring + 64 + 63, b"\x41")  # as an eighth frame of 65 bytes would leave it


def record_counts_segments(c):
    c.receiver(wqe_bytes=32).set_record(0, 128)
    c.inject(FRAME)


def reposted_early(c):
    rq = c.receiver()
    c.inject(FRAME)
    c.step()
    c.write(rq.ring + 16, c.pointer(c.memory, 512))
    c.inject(FRAME)


def cq_too_small(c):
    c.receiver(cq=Cq(c, slots=4))
    c.inject(FRAME, count=5)


def cq_unmapped(c):
    c.call("munmap", c.receiver().cq.ring, 4096)
    c.inject(FRAME)


def armed_on_another_uar(c):
    Cq(c).arm(0, uar=c.new_uar(non_cached=1)[0])


def sequence_advanced_without_an_event(c):
    Cq(c).arm(1)


def armed_without_the_record(c):
    c.store(c.uar + 0x20, struct.pack(">II", 1, Cq(c).number))


@pytest.mark.parametrize("mistake, explanation", [
    (not_preset, "slot 0 of cq"), (session_not_invalidated, "slot 1 of cq"), (record_counts_segments, "not segments"),
    (reposted_early, "changed after it was posted"), (cq_too_small, "overran"), (cq_unmapped, "unmapped while"),
    (armed_on_another_uar, "where the card ignores it"), (sequence_advanced_without_an_event, "sequence number 1"),
    (armed_without_the_record, "not in its doorbell record")])
def test_silent_mistakes_are_violations(card, mistake, explanation):
    c = card("--compress", "always")
    mistake(c)
    c.step()
    c.finish(explanation)


def subscribe(c, cq, event, omit_data):
    channel = c.make("mlx5dv_devx_create_event_channel", c.context, omit_data)
    c.succeed("mlx5dv_devx_subscribe_devx_event", channel, cq.handle, 2, struct.pack("H", event), 77)
    return c.unpack("i", channel)[0]


@pytest.mark.parametrize("doorbells", ["exact", "fast"])
def test_one_event_for_each_arming(card, doorbells):
    c = card("--doorbells", doorbells)
    rq = c.receiver()
    fd = subscribe(c, rq.cq, 0, omit_data=1)

    def event_after(frames):
        c.inject(FRAME, count=frames)
        c.step()
        return c.take(fd)
    assert event_after(1) is None
    for sequence in range(6):
        rq.cq.poll()
        rq.cq.arm(sequence & 3)
        assert [event_after(frames) for frames in (0, 2, 1)] == [None, struct.pack("Q", 77), None]
    rq.cq.arm(6 & 3)
    assert event_after(0), "entries that were waiting raise the event at once"


def test_overrun_raises_the_cq_error_event(card):
    c = card()
    rq = c.receiver(cq=Cq(c, slots=4))
    fd = subscribe(c, rq.cq, 4, omit_data=0)
    c.inject(FRAME, count=5)
    assert len(rq.cq.poll()) == 4
    event = c.take(fd)
    assert (len(event), event[9], field(event[40:44], 0, 32), event[51]) == (72, 4, rq.cq.number, 1)
    c.finish("overran")


def test_link_flap_and_removal_are_events(card):
    c = card("--fault", "link-flap@1", "--fault", "remove@2")
    rq = c.receiver()
    c.inject(FRAME)
    assert len(rq.cq.poll()) == 1
    time.sleep(0.25)
    c.step()
    assert c.async_events() == [PORT_ERROR, PORT_ACTIVE]
    c.inject(FRAME, count=3)
    assert len(rq.cq.poll()) == 1
    assert c.async_events()[-1] == DEVICE_FATAL
    assert c.integer("mlx5dv_devx_obj_destroy", rq.handle) == 5


@pytest.mark.parametrize("model, khz", [("cx5", 156250), ("cx6dx", 1000000)])
def test_free_running_timestamps_agree_with_the_clock_register_and_page(card, model, khz):
    c = card("--model", model)
    rq = c.receiver(ts_format=0)
    query = c.place(struct.pack("QQQ", 0, 0, 1 << 8) + bytes(256))
    c.succeed("mlx5dv_query_device", c.context, query)
    register, = c.unpack("P", query + 88)

    def ticks():
        while (high := c.load(register, 4), low := c.load(register + 4, 4))[0] != c.load(register, 4):
            pass
        return int.from_bytes(high + low, "big")
    began, first = time.time_ns(), ticks()
    c.inject(FRAME)
    stamp = rq.cq.poll()[0].time
    last, ended = ticks(), time.time_ns()
    assert first < stamp < last <= first + (ended - began) * khz / 1e6
    c.succeed("mlx5dv_get_clock_info", c.context, c.scratch)
    nanoseconds, cycles, _, multiplier, shift = c.unpack("QQQII", c.scratch)
    assert began - 1e6 < nanoseconds + ((stamp - cycles) * multiplier >> shift) < ended + 1e6


def test_real_time_stamps_are_seconds_and_nanoseconds(card):
    began = time.time()
    c = card("--clock", "real-time,rollover=1")
    rq = c.receiver(ts_format=2)
    c.inject(FRAME)
    seconds, nanoseconds = divmod(rq.cq.poll()[0].time, 1 << 32)
    assert int(began) < seconds <= time.time() + 1 and nanoseconds < min(1e9, (time.time() - began) * 1e9)


def test_an_awkward_card_pads_buffers_and_sets_the_drop_byte(card):
    c = card("--awkward", "3")
    rq = Rq(c, pad=1)
    buffer, = rq.fill(1)
    c.rule(rq.tir(), (TAG, 5))
    c.inject(FRAME)
    tag = rq.cq.poll()[0].tag
    assert tag & 0xffffff == 5 and tag >> 24
    assert c.read(buffer, 129) == FRAME + b"\xa5" * 28 + b"\0"
