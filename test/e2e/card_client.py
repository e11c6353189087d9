"""A small mlx5 driver for testing the card, which can be told to get anything wrong.

It runs in the test, and works stock rdma-core through card_puppet.py. Its field offsets are in bits, from Linux's
mlx5_ifc.h, and share nothing with drivers/mlx5/prm.
"""
import pickle
import socket
import struct
import sys
from collections import namedtuple
from pathlib import Path

from harness import DEADLINE, VIOLATION_STATUS

RST, RDY, ERR = 0, 1, 3
SEND, TSO, EMPW, NOP = 0x0a, 0x0e, 0x29, 0
BAD_OP, BAD_PARAM, BAD_RESOURCE, BAD_STATE, BAD_INPUT_LENGTH = 2, 3, 5, 9, 0x50
TO_QUEUE, DROP, TAG, COUNT, TO_KERNEL = 5, 1, 4, 6, 7  # enum mlx5dv_flow_action_type
NULL_KEY = 0x700


def layout(start, /, **fields):
    return {name: (start + offset, width) for name, (offset, width) in fields.items()}


WQ = layout(0x280, wq_type=(0, 4), pad=(5, 2), pd=(0x48, 24), uar=(0x68, 24), record_offset=(0x80, 64),
            hw_counter=(0xc0, 32), log_stride=(0x10c, 4), log_size=(0x11b, 5), strides=(0x134, 4),
            stride_size=(0x13d, 3), record_umem=(0x140, 32), umem=(0x160, 32), ring_offset=(0x180, 64))
MODIFY = layout(0, current=(0x40, 4), number=(0x48, 24), changes=(0x80, 64))
QUEUE = MODIFY | WQ | layout(0x100, state=(8, 4), ts_format=(0x1a, 2), user_index=(0x28, 24), cqn=(0x48, 24))
RQ = QUEUE | layout(0x100, keep_fcs=(2, 1), vsd=(3, 1), flush=(0xd, 1), counter=(0x60, 8))
SQ = QUEUE | layout(0x100, flush=(3, 1), multi_packet=(4, 1), min_inline=(5, 3), tis_count=(0x100, 16),
                    tis=(0x168, 24))
CQ = layout(0x80, ignore_overrun=(0xe, 1), compress=(0x11, 1), mini_format=(0x12, 2), enhanced=(0x1e, 2),
            record_umem=(0x20, 32), mini_format_ext=(0x5c, 2), log_size=(0x63, 5), uar=(0x68, 24), eqn=(0xa0, 32),
            record_offset=(0x1c0, 64), ring_offset=(0x200, 64), umem=(0x240, 32))
TIS = layout(0x100, domain=(0x128, 24))
RQT = MODIFY | layout(0x100, max_size=(0xb0, 16), size=(0xd0, 16))
TIR = MODIFY | layout(0x100, indirect=(0x20, 4), rqn=(0xe8, 24), symmetric=(0x100, 1), tunnels=(0x102, 1),
                      table=(0x108, 24), hash=(0x120, 4), self_lb_en=(0x126, 2), domain=(0x128, 24),
                      key=(0x140, 320), outer=(0x280, 32), inner=(0x2a0, 32))
MKEY = layout(0x80, write=(0x14, 1), read=(0x15, 1), mode=(0x16, 2), qpn=(0x20, 24), variant=(0x38, 8), pd=(0x68, 24),
              start=(0x80, 64), length=(0xc0, 64), list_room=(0x1a0, 32), list_size=(0x280, 32))
HEADERS = dict(ethertype=(0x30, 16), dmac=(0x40, 48), vid=(0x74, 12), protocol=(0x80, 8), tagged=(0x90, 1),
               fragment=(0x92, 1), version=(0x93, 4), tcp_dport=(0xb0, 16), udp_dport=(0xf0, 16),
               source6=(0x100, 128), destination4=(0x1e0, 32))
MATCH = (HEADERS | layout(0x200, gre_key=(0x80, 32), vni=(0xa0, 24)) | layout(0x800, icmp_type=(0x100, 8))
         | layout(0x400, **{"inner_" + name: place for name, place in HEADERS.items()}))

Entry = namedtuple("Entry", "tunnel wqe_id hash hash_type checksum ok types vlan user_index count time tag counter "
                            "lap op_own")


class Refused(Exception):
    def __init__(self, error, status=0, syndrome=0):
        super().__init__(f"errno {error}, status {status:#x}")
        self.error, self.status, self.syndrome = error, status, syndrome


def pack(size, places, values):
    number = 0
    for name, value in values.items():
        offset, width = places[name]
        assert 0 <= value < 1 << width, name
        number |= value << (size * 8 - offset - width)
    return number.to_bytes(size, "big")


def field(data, offset, width):
    return int.from_bytes(data, "big") >> (len(data) * 8 - offset - width) & (1 << width) - 1


def command(opcode, size=16, places=None, /, **values):
    return pack(size, (places or {}) | {"opcode": (0, 16), "op_mod": (0x30, 16)}, values | {"opcode": opcode})


def entry(data):
    return Entry(*struct.unpack(">BxH8xIB3xH6xBBHI8xIQIHBB", data))


def opcode_of(cqe):
    return cqe.op_own >> 4


def syndrome_of(cqe):
    return cqe.time & 0xff if opcode_of(cqe) in (13, 14) else None


class Thing:
    """A DevX object."""

    def __init__(self, card, request):
        self.card = card
        self.handle, reply = card.exchange("mlx5dv_devx_obj_create", card.context, request, 16)
        self.number = field(reply, 0x40, 32)  # all but a flow counter's start with a zero byte

    def modify(self, request):
        self.card.exchange("mlx5dv_devx_obj_modify", self.handle, request, 16)

    def query(self, request, size=272):
        return self.card.exchange("mlx5dv_devx_obj_query", self.handle, request, size)[1]

    def destroy(self):
        self.card.succeed("mlx5dv_devx_obj_destroy", self.handle)


class Ring(Thing):
    """A queue, with its ring and doorbell record in one umem."""

    def __init__(self, card, opcode, places, ring_bytes, values, writable=False):
        self.ring = card.allocate(ring_bytes + 64)
        self.record = self.ring + ring_bytes
        self.umem_handle, umem = card.umem(self.ring, ring_bytes + 64, writable)
        values = dict(umem=umem, record_umem=umem, record_offset=ring_bytes) | values
        super().__init__(card, command(opcode, 272, places, **values))

    def set_record(self, word, value):
        self.card.write(self.record + 4 * word, struct.pack(">I", value))


class Cq(Ring):
    def __init__(self, card, slots=256, preset=True, writable=True, **values):
        self.slots, self.index = slots, 0
        values = dict(log_size=slots.bit_length() - 1, uar=card.uar_page, eqn=card.eqn) | values
        super().__init__(card, 0x400, CQ, slots * 64, values, writable)
        if preset:
            card.write(self.ring, (bytes(62) + b"\xff\xf1") * slots)

    def slot(self, index):
        return self.card.read(self.ring + index % self.slots * 64, 64)

    def poll(self):
        """Steps the card, and takes all its entries, which must be full ones."""
        self.card.step()
        found = []
        while opcode_of(cqe := entry(self.slot(self.index))) != 15 and cqe.op_own & 1 == self.index // self.slots & 1:
            found.append(cqe)
            self.index += 1
        self.set_record(0, self.index)
        return found

    def arm(self, sequence, uar=None):
        self.set_record(1, sequence << 28 | self.index)
        self.card.store((uar or self.card.uar) + 0x20, struct.pack(">II", sequence << 28 | self.index, self.number))


class WorkQueue(Ring):
    def move(self, current, state, **values):
        self.modify(command(self.OPCODE + 1, 272, self.PLACES, number=self.number, current=current, state=state,
                            **values))

    def get(self, name):
        return field(self.query(command(self.OPCODE + 3, 16, MODIFY, number=self.number)), *self.PLACES[name])


class Rq(WorkQueue):
    OPCODE, PLACES = 0x908, RQ

    def __init__(self, card, cq=None, slots=64, wqe_bytes=16, ready=True, **values):
        self.cq, self.slots, self.wqe_bytes, self.posted = cq or Cq(card), slots, wqe_bytes, 0
        super().__init__(card, self.OPCODE, RQ, slots * wqe_bytes, dict(
            wq_type=1, log_size=slots.bit_length() - 1, log_stride=wqe_bytes.bit_length() - 1, pd=card.pdn, vsd=1,
            flush=1, cqn=self.cq.number, ts_format=1) | values)
        if ready:
            self.move(RST, RDY)

    def post(self, *descriptors):
        for descriptor in descriptors:
            self.card.write(self.ring + self.posted % self.slots * self.wqe_bytes, descriptor)
            self.posted += 1
        self.set_record(0, self.posted & 0xffff)

    def fill(self, count=None, size=2048):
        """Posts buffers, and returns their addresses."""
        buffers = [self.card.buffer(size) for _ in range(count or self.slots)]
        self.post(*(bytes(self.wqe_bytes - 16) + self.card.pointer(each, size) for each in buffers))
        return buffers

    def tir(self, **values):
        return self.card.tir(rqn=self.number, **values)


class Sq(WorkQueue):
    OPCODE, PLACES = 0x904, SQ

    def __init__(self, card, cq=None, slots=64, ready=True, **values):
        self.cq, self.slots, self.posted, self.last = cq or Cq(card), slots, 0, None
        self.tis = Thing(card, command(0x912, 192, TIS, domain=card.domain.number))
        super().__init__(card, self.OPCODE, SQ, slots * 64, dict(
            wq_type=1, log_size=slots.bit_length() - 1, log_stride=6, pd=card.pdn, uar=card.uar_page, flush=1,
            multi_packet=1, tis_count=1, tis=self.tis.number, cqn=self.cq.number, ts_format=1) | values)
        if ready:
            self.move(RST, RDY)

    def post(self, body, opcode=SEND, signal=2, index=None, number=None, segments=None):
        """Writes a descriptor, wrapping at the ring's end. `body` is all after the control segment."""
        self.last = struct.pack(">II", (self.posted if index is None else index) << 8 | opcode,
                                (number or self.number) << 8 | (1 + len(body) // 16 if segments is None else segments))
        descriptor = self.last + struct.pack(">3xB4x", signal << 2) + body
        for start in range(0, len(descriptor), 64):
            self.card.write(self.ring + self.posted % self.slots * 64, descriptor[start:start + 64])
            self.posted += 1

    def doorbell(self):
        self.set_record(1, self.posted & 0xffff)
        self.card.store(self.card.uar + 0x800, self.last)

    def send(self, body, **options):
        self.post(body, **options)
        self.doorbell()
        return self.cq.poll()


def whole_segments(data):
    return data.ljust(-(-len(data) // 16) * 16, b"\0")


def ethernet(inline=b"", checksums=0, mss=0, vlan=None):
    tail = struct.pack(">H", len(inline)) + inline if vlan is None else struct.pack(">HH", 0x8000, vlan)
    return whole_segments(struct.pack(">4xBxH4x", checksums, mss) + tail)


def inline_data(data):
    return whole_segments(struct.pack(">I", 1 << 31 | len(data)) + data)


class Card:
    """Port 0 of a card that is stepped by hand, on a `keep` wire and with exact doorbells unless told otherwise."""

    def __init__(self, sim, options, wrapper=(), opened=True):
        ours, theirs = socket.socketpair()
        ours.settimeout(DEADLINE)
        with ours, theirs:
            wire = [] if "--port" in options else ["--port", "keep"]
            doorbells = [] if "--doorbells" in options else ["--doorbells", "exact"]
            puppet = [*wrapper, sys.executable, "-S", Path(__file__).with_name("card_puppet.py")]
            self.run = sim(["--manual", *doorbells, *wire, *options], puppet, channel=theirs)
            self.channel = ours.makefile("rwb")
        self.scratch = self.allocate(1 << 20)
        if opened:
            self.open()

    def __getattr__(self, name):
        if name not in ("read", "write", "store", "load", "take"):
            raise AttributeError(name)
        return lambda *arguments: self.ask(name, *arguments)

    def ask(self, *request):
        pickle.dump(request, self.channel)
        self.channel.flush()
        assert self.channel.peek(1), f"the program has ended:\n{self.run.output}"
        return pickle.load(self.channel)

    def call(self, function, *arguments):
        return self.ask("call", function, *arguments)[0]

    def integer(self, function, *arguments):
        """For a function that returns an int."""
        return (self.call(function, *arguments) + (1 << 31)) % (1 << 32) - (1 << 31)

    def make(self, function, *arguments):
        """For a function that returns a pointer, or sets errno."""
        result, error = self.ask("call", function, *arguments)
        if not result:
            raise Refused(error)
        return result

    def succeed(self, function, *arguments):
        if error := self.integer(function, *arguments):
            raise Refused(error)

    def unpack(self, form, address):
        return struct.unpack(form, self.read(address, struct.calcsize(form)))

    def place(self, data):
        """Copies bytes to memory that is not registered."""
        address = self.make("malloc", len(data))
        self.write(address, data)
        return address

    def allocate(self, size, rights=3):
        return self.call("mmap", 0, size, rights, 0x22, -1, 0)

    def open_context(self):
        devices = self.make("ibv_get_device_list", 0)
        while self.read(self.call("ibv_get_device_name", device := self.unpack("P", devices)[0]), 6) != b"mlx5_0":
            devices += 8
        return self.make("mlx5dv_open_device", device, struct.pack("IQ", 1, 0))

    def open(self):
        self.context = self.open_context()
        self.pd, self.pdn = self.new_pd()
        self.uar, self.uar_page = self.new_uar()
        self.succeed("mlx5dv_devx_query_eqn", self.context, 0, self.scratch)
        self.eqn, = self.unpack("I", self.scratch)
        self.domain = Thing(self, command(0x816))
        self.memory = self.free_memory = self.allocate(8 << 20)
        self.mr, self.lkey = self.register(self.memory, 8 << 20)

    def new_pd(self):
        pd = self.make("ibv_alloc_pd", self.context)
        self.succeed("mlx5dv_init_obj", self.place(bytes(96) + struct.pack("PP", pd, self.scratch) + bytes(64)), 1 << 6)
        return pd, self.unpack("I", self.scratch)[0]

    def new_uar(self, non_cached=0):
        """Its address and its page number."""
        return self.unpack("8xPI", self.make("mlx5dv_devx_alloc_uar", self.context, non_cached))

    def register(self, address, size, access=1, pd=None):
        mr = self.make("ibv_reg_mr", pd or self.pd, address, size, access)
        return mr, self.unpack("36xI", mr)[0]

    def umem(self, address, size, writable=True):
        handle = self.make("mlx5dv_devx_umem_reg", self.context, address, size, int(writable))
        return handle, self.unpack("I", handle)[0]

    def buffer(self, content):
        """Registered memory: so many bytes, or a copy of these."""
        address = self.free_memory
        self.free_memory += -(-(content if isinstance(content, int) else len(content)) // 64) * 64
        if not isinstance(content, int):
            self.write(address, content)
        return address

    def pointer(self, address, length, lkey=None):
        return struct.pack(">IIQ", length, lkey or self.lkey, address)

    def data(self, content):
        return self.pointer(self.buffer(content), len(content))

    def exchange(self, function, target, request, reply_size):
        self.write(self.scratch, bytes(reply_size))
        result, error = self.ask("call", function, target, request, len(request), self.scratch, reply_size)
        reply = self.read(self.scratch, reply_size)
        if (result == 0) if function.endswith("create") else result & 0xffffffff:
            raise Refused(error, reply[0], field(reply, 0x20, 32))
        return result, reply

    def general(self, request, reply_size=16):
        return self.exchange("mlx5dv_devx_general_cmd", self.context, request, reply_size)[1]

    def capabilities(self, page):
        return self.general(command(0x100, op_mod=page << 1 | 1), 4112)[16:]

    def tir(self, **values):
        return Thing(self, command(0x900, 272, TIR, **dict(domain=self.domain.number) | values))

    def rqt(self, queues, **values):
        return Thing(self, self.rqt_command(0x916, queues, **values))

    def rqt_command(self, opcode, queues, **values):
        return (command(opcode, 272, RQT, **dict(max_size=len(queues), size=len(queues)) | values)
                + b"".join(struct.pack(">I", queue.number) for queue in queues))

    def match(self, values):
        return self.place(struct.pack("N", 320) + pack(320, MATCH, values))

    def matcher(self, masks, priority=0, criteria=None):
        if criteria is None:
            criteria = sum({1 << MATCH[name][0] // 512 for name in masks})
        return self.make("mlx5dv_create_flow_matcher", self.context,
                         struct.pack("IIHBPQI", 0, 0, priority, criteria, self.match(masks), 0, 0))

    def flow(self, matcher, values, *actions):
        packed = b"".join(struct.pack("IQ", kind, getattr(what, "handle", what)) for kind, what in actions)
        return self.make("mlx5dv_create_flow", matcher, self.match(values), len(actions), packed)

    def rule(self, *actions, priority=0, **values):
        """Matches each field in full, unless it is given as (value, mask). An action may be just a TIR."""
        pairs = {name: value if isinstance(value, tuple) else (value, (1 << MATCH[name][1]) - 1)
                 for name, value in values.items()}
        return self.flow(self.matcher({name: mask for name, (_, mask) in pairs.items()}, priority),
                         {name: value for name, (value, _) in pairs.items()},
                         *(each if isinstance(each, tuple) else (TO_QUEUE, each) for each in actions))

    def destroy_flow(self, flow):
        """ibv_destroy_flow is inline, and calls through the table in front of the context."""
        self.succeed(self.unpack("P", self.context - 96)[0], flow)

    def receiver(self, buffers=None, size=2048, tir=None, **values):
        """A ready queue that gets every frame."""
        queue = Rq(self, **values)
        queue.buffers = queue.fill(buffers, size)
        queue.rule = self.rule(queue.tir(**tir or {}))
        return queue

    def step(self):
        self.call("millrace_sim_step")

    def inject(self, *frames, count=1):
        for frame in map(bytes, frames):
            assert self.integer("millrace_sim_inject", 0, frame, len(frame), count) == count

    def fault(self, text):
        self.succeed("millrace_sim_fault", text.encode())

    def sent(self):
        """The frames that have left since the last call."""
        frames = []
        while length := self.integer("millrace_sim_collect", 0, self.scratch, 1 << 16):
            frames.append(self.read(self.scratch, length))
        return frames

    def shell(self, line):
        """Runs a command beside the program, and returns its exit status."""
        return self.integer("system", line.encode()) >> 8

    def async_events(self):
        fd, = self.unpack("i", self.context + 268)
        return [struct.unpack("QI4x", event)[1] for event in iter(lambda: self.take(fd), None)]

    def finish(self, violation=None):
        """Ends the program, which must have made no violation, or this one. Returns the report."""
        self.channel.close()
        report = self.run.finish(VIOLATION_STATUS if violation else 0)
        assert not violation or violation in report["violations"][0] and violation in self.run.output
        return report
