"""What the kernel and the firmware refuse, and what they answer."""
import errno
import struct
from contextlib import contextmanager

import pytest

from card_client import (BAD_INPUT_LENGTH, BAD_OP, BAD_PARAM, BAD_RESOURCE, BAD_STATE, COUNT, DROP, ERR, MKEY, MODIFY,
                         RDY, RQ, RST, TAG, TIS, TO_KERNEL, TO_QUEUE, Cq, Refused, Rq, Sq, Thing, command, field)
from harness import LINUX, numbered_frame, simulated_kernel_only


@contextmanager
def refused(error=errno.EREMOTEIO, status=0):
    with pytest.raises(Refused) as caught:
        yield
    assert (caught.value.error, caught.value.status) == (error, status)
    assert bool(caught.value.syndrome) == bool(status)


def test_each_entry_point_has_its_own_opcodes(card):
    c = card()
    rq = Rq(c)
    for opcode in (0x802, 0x301, 0x109, 0x755, 0x805, 0x816, 0x90b):  # the last two belong to other entry points
        with refused(errno.EINVAL):
            c.general(command(opcode))
    for opcode in (0x802, 0x301, 0x100, 0x909):
        with refused(errno.EINVAL):
            Thing(c, command(opcode, 272))
    with refused(errno.EINVAL):
        rq.modify(command(0x90b, 272, MODIFY, number=rq.number))
    with refused(errno.EINVAL):
        rq.query(command(0x909, 272, MODIFY, number=rq.number))
    with refused(status=BAD_OP):
        Thing(c, command(0x700, 272))


def test_a_command_names_the_object_of_its_handle(card):
    c = card()
    one, other = Rq(c), Rq(c)
    with refused(errno.EINVAL):
        one.modify(command(0x909, 272, RQ, number=other.number, current=RDY, state=RST))
    with refused(errno.EINVAL):
        one.cq.query(command(0x90b, 16, MODIFY, number=one.cq.number))


STRIDING = dict(wq_type=3, wqe_bytes=32)
WRONG_QUEUES = [
    (Cq, dict(writable=False), BAD_PARAM),
    (Cq, dict(log_size=9), BAD_PARAM),  # larger than its umem
    (Cq, dict(log_size=23), BAD_PARAM),
    (Cq, dict(log_size=4, ring_offset=64), BAD_PARAM),
    (Cq, dict(record_offset=0x7f0000001000), BAD_PARAM),  # a pointer, not an offset
    (Cq, dict(record_offset=4), BAD_PARAM),
    (Cq, dict(uar=0), BAD_RESOURCE),
    (Cq, dict(umem=0), BAD_RESOURCE),
    (Cq, dict(compress=1, enhanced=1), BAD_PARAM),
    (Cq, dict(compress=1, mini_format_ext=2), BAD_PARAM),
    (Rq, dict(state=RDY), BAD_PARAM),
    (Rq, dict(slots=65536), BAD_PARAM),
    (Rq, dict(wqe_bytes=1024), BAD_PARAM),
    (Rq, dict(log_stride=3), BAD_PARAM),
    (Rq, dict(wq_type=0), BAD_PARAM),
    (Rq, dict(ts_format=2), BAD_PARAM),
    (Rq, dict(pd=1), BAD_RESOURCE),
    (Rq, dict(cqn=1), BAD_RESOURCE),
    (Rq, dict(counter=9), BAD_RESOURCE),
    (Rq, dict(wq_type=3), BAD_PARAM),  # no room for the striding header
    (Rq, dict(STRIDING, strides=9, stride_size=7), BAD_PARAM),  # 4 strides
    (Rq, dict(STRIDING, strides=10), BAD_PARAM),  # 8 strides of 64 bytes
    (Sq, dict(log_stride=4), BAD_PARAM),
    (Sq, dict(wq_type=0), BAD_PARAM),
    (Sq, dict(tis_count=2), BAD_PARAM),
    (Sq, dict(slots=65536), BAD_PARAM),
    (Sq, dict(tis=1), BAD_RESOURCE),
    (Sq, dict(uar=0), BAD_RESOURCE),
]


def test_wrong_queues_are_refused(card):
    c = card()
    outcomes = []
    for kind, values, _ in WRONG_QUEUES:
        try:
            kind(c, **values)
            outcomes.append((kind, values, "accepted"))
        except Refused as refusal:
            outcomes.append((kind, values, refusal.status))
    assert outcomes == WRONG_QUEUES
    Rq(c, slots=32768), Sq(c, slots=32768), Rq(c, **STRIDING, strides=10, stride_size=5), Sq(c, tis_count=0)
    with refused(errno.ENOENT):
        Cq(c, eqn=200)
    if not LINUX:  # which sets a queue's "umem valid" bits past the end of so short a command, on its own stack
        with refused(status=BAD_INPUT_LENGTH):
            Thing(c, command(0x908, 64))


@pytest.mark.parametrize("options, kind, values", [
    (["--model", "cx4lx"], Rq, dict(STRIDING, strides=15, stride_size=5)),
    (["--model", "cx4lx"], Cq, dict(compress=1, mini_format=3)),
    (["--model", "cx5"], Cq, dict(compress=1, mini_format=2)),
    (["--clock", "real-time"], Rq, dict(ts_format=0)),
    (["--deny", "net-raw"], Sq, {}),
])
def test_what_one_card_lacks_another_has(card, options, kind, values):
    kind(card(), **values)
    with refused(status=BAD_PARAM):
        kind(card(*options), **values)


def test_wrong_tables_and_keys_are_refused(card):
    c = card()
    rq = Rq(c)
    for make in (lambda: c.rqt([rq] * 3), lambda: c.rqt([rq] * 4096), lambda: c.rqt([rq] * 4, max_size=2),
                 lambda: c.tir(rqn=rq.number, hash=2, inner=3)):
        with refused(status=BAD_PARAM):
            make()
    for make in (lambda: c.rqt([rq.cq]), lambda: c.tir(indirect=1, table=rq.number), lambda: rq.tir(domain=5),
                 lambda: Thing(c, command(0x912, 192, TIS))):
        with refused(status=BAD_RESOURCE):
            make()

    def key(total=64, size=64, lkey=c.lkey, **values):
        entries = struct.pack(">IIIHHHHIQ32x", total, 0x400, 4, 0, 1, 64, size, lkey, c.memory)
        values = dict(mode=2, qpn=0xffffff, pd=c.pdn, length=256, list_room=4, list_size=4) | values
        return Thing(c, command(0x200, 272, MKEY, **values) + entries)
    key()
    for wrong in (dict(total=60), dict(size=0, total=0), dict(length=257), dict(qpn=0), dict(mode=0),
                  dict(list_room=2, list_size=2)):
        with refused(status=BAD_PARAM):
            key(**wrong)
    with refused(status=BAD_RESOURCE):
        key(lkey=c.lkey + 1)


def test_objects_belong_to_their_context(card):
    c = card()
    foreign = Cq(c)
    c.open()
    with refused(status=BAD_RESOURCE):
        Rq(c, cq=foreign)


@pytest.mark.parametrize("kind", [Rq, Sq])
def test_queue_states(card, kind):
    queue = kind(card(), ready=False)
    with refused(status=BAD_STATE):
        queue.move(RDY, RDY)
    with refused(status=BAD_PARAM):
        queue.move(RST, ERR)
    queue.move(RST, RDY)
    queue.move(RDY, RDY)
    queue.move(RDY, ERR)
    assert queue.get("state") == ERR
    with refused(status=BAD_PARAM):
        queue.move(ERR, RDY)
    queue.move(ERR, RST)
    assert queue.get("state") == RST


def test_destroy_order(card):
    c = card()
    rq = Rq(c)
    table = c.rqt([rq])
    tir = c.tir(indirect=1, table=table.number)
    matcher = c.matcher({})
    flow = c.flow(matcher, {}, (TO_QUEUE, tir))
    errors = []
    steps = [lambda: c.destroy_flow(flow), tir.destroy, table.destroy, rq.destroy, rq.cq.destroy,
             lambda: c.succeed("mlx5dv_devx_umem_dereg", rq.cq.umem_handle)]
    # The kernel keeps track of its own objects, and leaves those of DevX to the firmware.
    for action in (*steps[1:], c.domain.destroy, lambda: c.succeed("ibv_dealloc_pd", c.pd)):
        with pytest.raises(Refused) as caught:
            action()
        errors.append(caught.value.error)
    assert errors == [errno.EINVAL] * 6 + [errno.EBUSY]
    with refused(errno.EBUSY):
        c.succeed("mlx5dv_destroy_flow_matcher", matcher)
    for step in steps:
        step()
    c.succeed("ibv_close_device", c.context)
    alive = c.finish()["objects_alive"]
    left = {"pd": 1, "umem": 1, "mkey": 1, "transport_domain": 1, "matcher": 1, "uar": 1}
    assert alive == ({} if LINUX else left), "only Linux has cleaned up before the report"


def test_registration(card):
    c = card("--deny", f"memlock={10 << 20}")
    gone, read_only, large = c.allocate(4096), c.allocate(4096, rights=1), c.allocate(3 << 20)
    c.call("munmap", gone, 4096)
    c.register(read_only, 4096, access=0)
    for error, action in [(errno.EFAULT, lambda: c.register(gone, 4096)), (errno.EFAULT, lambda: c.umem(read_only, 64)),
                          (errno.EINVAL, lambda: c.register(large, 0)),
                          (errno.EINVAL, lambda: c.register(large, 64, access=2)),
                          (errno.ENOMEM, lambda: c.register(large, 3 << 20))]:
        with refused(error):
            action()
    c.succeed("ibv_dereg_mr", c.mr)
    c.register(large, 3 << 20)


def test_wrong_rules_are_refused(card):
    c = card()
    tir = Rq(c).tir()
    counter = Thing(c, command(0x939))
    late = c.matcher({}, priority=16)
    c.rule(tir, (TAG, 1), protocol=6)
    for error, action in [
        (errno.ENOMEM, lambda: c.flow(late, {}, (TO_QUEUE, tir))),
        (errno.EINVAL, lambda: c.rule(tir, vid=(3, 1))),
        (errno.EINVAL, lambda: c.rule((COUNT, counter))),
        (errno.EINVAL, lambda: c.rule(tir, (TAG, 1 << 24))),
        (errno.EINVAL, lambda: c.rule(counter)),
        (errno.EEXIST, lambda: c.rule((DROP, 0), protocol=6)),
        (errno.EEXIST, lambda: c.rule(tir, (TAG, 2), protocol=6)),
    ]:
        with refused(error):
            action()
    c.rule((TO_KERNEL, 0), priority=15)
    c.flow(c.matcher({"vni": 1}, criteria=1), {}, (TO_QUEUE, tir))


def test_denied_rights(card):
    with refused(errno.EINVAL):
        card("--deny", "devx", opened=False).open_context()
    c = card("--deny", "net-raw")
    with refused(errno.EPERM):
        c.rule((DROP, 0))


@pytest.mark.parametrize("denied, other", [
    ("uar-bf", 1), pytest.param("uar-nc", 0, marks=simulated_kernel_only("a mapping that Linux always grants"))])
def test_a_denied_doorbell_mapping_leaves_the_other(card, denied, other):
    c = card("--deny", denied, opened=False)
    c.context = c.open_context()
    c.new_uar(other)
    with refused(errno.EOPNOTSUPP):
        c.new_uar(1 - other)


def test_command_and_registration_faults(card):
    c = card()
    c.fault("command@2,every=2")
    c.fault("registration@1")
    for _ in range(2):
        Thing(c, command(0x816))
        with refused(status=0x0f):
            Thing(c, command(0x816))
    with refused(errno.ENOMEM):
        c.umem(c.memory, 64)
    c.umem(c.memory, 64)
    if not LINUX:  # there, the card cannot tell the kernel's registrations from a program's
        c.fault("registration@1")
        with refused(errno.ENOMEM):
            c.register(c.memory, 64)
        c.register(c.memory, 64)
    assert c.finish()["faults"] == {"command": 2, "registration": 1 if LINUX else 2}


@pytest.mark.parametrize("model, inline, empw, few_strides, stride_index, enhanced, khz, clocks", [
    ("cx4lx", 1, 0, 0, 0, 0, 156250, 0), ("cx5", 0, 1, 1, 1, 0, 156250, 0),
    ("cx6dx", 0, 1, 1, 1, 0, 1000000, 0), ("cx7", 0, 1, 1, 1, 1, 1000000, 2)])
def test_models_differ(card, model, inline, empw, few_strides, stride_index, enhanced, khz, clocks):
    c = card("--model", model)
    general, ethernet, vport = c.capabilities(0), c.capabilities(1), c.general(command(0x754), 272)[16:]
    assert [field(general, *place) for place in ((0x3a0, 1), (0x5bc, 1), (0x5b0, 1), (0x4e0, 32), (0x442, 2))] == [
        few_strides, stride_index, enhanced, khz, clocks]
    assert [field(general, *place) for place in ((0x3db, 5), (0xc8, 8), (0x290, 16), (0x201, 1))] == [15, 22, 1024, 1]
    assert [field(ethernet, 0x12, 2), field(vport, 5, 3), field(ethernet, 0x1a, 1)] == [2 - inline, inline, empw]
    assert field(vport, 0x7b0, 48) == 0x020000000001


def test_vport_counters(card):
    c = card()
    c.receiver()
    c.inject(numbered_frame(1, 100), b"\xff" * 70, b"\xff" * 70, b"\x01" * 80)
    c.step()
    reply = c.general(command(0x770, 32), 528)
    assert [(field(reply, at, 64), field(reply, at + 64, 64)) for at in (0x480, 0x380, 0x580)] == [
        (1, 104), (2, 148), (1, 84)]


def test_trace_decodes_commands_and_refusals(card):
    c = card()
    rq = Rq(c, user_index=77, ready=False)
    with refused(status=BAD_STATE):
        rq.move(RDY, ERR)
    created, modified = [each for each in c.run.trace if each["request"].endswith("_RQ")][-2:]
    assert (created["request"], created["created"]) == ("CREATE_RQ", rq.number)
    assert created["fields"].items() >= {"user_index": 77, "vsd": 1, "wq.log_wq_sz": 6, "cqn": rq.cq.number}.items()
    assert (modified["request"], modified["status"]) == ("MODIFY_RQ", BAD_STATE)
    assert "is in RST" in modified["reason"]
