"""The races."""

from dataclasses import dataclass, replace

from .harness import Job

COMPRESSED = ("--compress", "always")
FULL = ("--compress", "never")
COLD = ("--evict",)
EVERYDAY = "offloads=1 fast_free=0 mixed_sizes=1 tcp=75 ipv6=25 tagged=10 marked=5 second_pool=5 cloned=3 chained=2"
LRO = "frame_bytes=1514 merged=4 fast_free=0 receive_only=1"
TXONLY = "frame_bytes=1066 generate=1"
WITH_RULES = 256  # megabytes, for the tables that DPDK's first rule makes on small pages
# What people copy from NVIDIA's performance reports.
PASTED = "mprq_en=1,rxqs_min_mprq=1,mprq_log_stride_num=9,txq_inline_mpw=128,rxq_pkt_pad_en=1"


@dataclass(frozen=True)
class Race:
    name: str
    title: str
    ours: Job
    theirs: Job
    counts_instructions: bool = False


def forwarding(name: str, title: str, words: str = "", card: tuple[str, ...] = FULL, *, program: str = "millrace",
               devargs: str = "", megabytes: int = 64, instructions: bool = False) -> Race:
    job = Job(f"race-{program}", tuple(words.split()), card, devargs, megabytes)
    return Race(name, title, job, replace(job, program="race-dpdk"), instructions)


def everyday(name: str, title: str, card: tuple[str, ...]) -> Race:
    """DPDK crashes with these offloads unless its queues may inline, so they may, but not a whole frame."""
    race = forwarding(name, title, EVERYDAY, card, megabytes=WITH_RULES)
    return replace(race, theirs=replace(race.theirs, devargs="txqs_min_inline=0,txq_inline_max=18,txq_inline_mpw=0"))


def plugged(name: str, title: str, program: str, words: str = "", card: tuple[str, ...] = FULL,
            megabytes: int = 64) -> Race:
    job = Job(program, tuple(words.split()), card, megabytes=megabytes)
    return Race(name, title, replace(job, plugin=True), job, program == "race-dpdk")


def stream(name: str, title: str, card: tuple[str, ...]) -> Race:
    return Race(name, title, Job("race-stream", (), card), Job("race-dpdk", ("receive_only=1",), card),
                "--evict" not in card)


def routine(name: str, title: str, lcores: int = 1, work: str = "") -> Race:
    job = Job("routines-millrace", (work or name,), lcores=lcores)
    return Race(name, title, job, replace(job, program="routines-dpdk"))


# DPDK's driver does not free fast with chains or with striding queues.
SECTIONS = {
    "Receive + send": [
        forwarding("compressed", "compressed completions, fast free", card=COMPRESSED, instructions=True),
        forwarding("full", "full completions, fast free", instructions=True),
        forwarding("compat-compressed", "rte_* interface, compressed", card=COMPRESSED, program="compat",
                   instructions=True),
        forwarding("compat-full", "rte_* interface, full", program="compat", instructions=True),
        forwarding("ordinary-free", "ordinary free", "fast_free=0", instructions=True),
        forwarding("offloads", "RSS and checksum offloads", "offloads=1"),
        forwarding("burst-64", "bursts of 64", "burst=64"),
        forwarding("striding", "striding queue", "fast_free=0", devargs=PASTED, megabytes=192, instructions=True),
        forwarding("timestamps", "with timestamps", "timestamps=1"),
        *(forwarding(f"burst-{size}", f"bursts of {size}", f"burst={size}") for size in (1, 4, 8)),
        forwarding("empty", "an empty poll", "burst=0"),
        forwarding("1500", "1500 bytes", "frame_bytes=1500"),
        forwarding("jumbo", "9000 bytes, chained", "frame_bytes=9000 fast_free=0"),
        forwarding("tso", "TSO", "frame_bytes=1514 segment_bytes=730"),
        forwarding("cx4lx", "ConnectX-4 Lx", card=(*FULL, "--model", "cx4lx")),
    ],
    "LRO, split and timed sending": [
        forwarding("lro", "LRO, 4 segments, receive", LRO),
        forwarding("lro-striding", "LRO, striding queue, receive", LRO, devargs="mprq_en=1,rxqs_min_mprq=1",
                   megabytes=192),
        forwarding("split", "split at 64 bytes, receive", "frame_bytes=1514 split_at=64 fast_free=0 receive_only=1"),
        forwarding("split-forward", "split at 64 bytes, receive + send", "frame_bytes=1514 split_at=64 fast_free=0"),
        forwarding("timed", "a time for each packet, send", "on_time=1 send_only=1",
                   (*FULL, "--model", "cx7", "--clock", "free-running")),
    ],
    "With the card's writes uncached": [
        forwarding("cold-compressed", "compressed completions", card=COMPRESSED + COLD),
        forwarding("cold-full", "full completions", card=FULL + COLD),
        forwarding("cold-rewrite", "compressed, headers rewritten", "rewrite=1", COMPRESSED + COLD),
        forwarding("cold", "full, headers rewritten", "rewrite=1", FULL + COLD),
    ],
    "Varied traffic": [
        forwarding("mixed", "mixed sizes", "mixed_sizes=1"),
        forwarding("protocols", "TCP and UDP 3:1, checksum offload", "offloads=1 tcp=75"),
        forwarding("ipv6", "a quarter IPv6, checksum offload", "offloads=1 ipv6=25"),
        forwarding("some-vlans", "a tenth with VLAN tags", "tagged=10"),
        forwarding("vlans", "all with VLAN tags", "tagged=100"),
        forwarding("marks", "a quarter marked", "marked=25", megabytes=WITH_RULES),
        forwarding("two-pools", "half from a second pool", "second_pool=50 fast_free=0"),
        forwarding("clones", "a tenth cloned", "cloned=10 fast_free=0"),
        forwarding("chains", "one in fifty chained", "chained=2 fast_free=0"),
        everyday("everyday", "everyday traffic", FULL),
        everyday("everyday-compressed", "everyday traffic, compressed", COMPRESSED),
        forwarding("everyday-inlined", "everyday traffic, inlined", EVERYDAY, devargs="txqs_min_inline=0",
                   megabytes=WITH_RULES),
        forwarding("everyday-cx4lx", "everyday traffic, ConnectX-4 Lx", EVERYDAY, (*FULL, "--model", "cx4lx"),
                   megabytes=WITH_RULES),
    ],
    "DPDK with the plug-in, against its own driver": [
        plugged("plugin-compressed", "compressed completions, fast free", "race-dpdk", card=COMPRESSED),
        plugged("plugin-full", "full completions, fast free", "race-dpdk"),
        plugged("plugin-ordinary-free", "full completions, ordinary free", "race-dpdk", "fast_free=0"),
        plugged("plugin-empty", "an empty poll", "race-dpdk", "burst=0"),
        plugged("l3fwd", "whole l3fwd, LPM", "l3fwd", card=COMPRESSED, megabytes=400),
        plugged("openvswitch", "whole Open vSwitch, one rule", "openvswitch", card=COMPRESSED, megabytes=256),
    ],
    "Scaling": [
        *(forwarding(f"queues-{count}", f"{count} queues", f"queues={count} buffers={count * 2048 - 1}",
                     megabytes=64 + 6 * count) for count in (4, 16, 64)),
        *(forwarding(f"descriptors-{count}", f"{count} descriptors", f"descriptors={count} buffers={count + 7167}")
          for count in (256, 4096, 8192)),
        forwarding("large-pool", "a pool ten times larger", "buffers=81919", megabytes=256),
    ],
    "Stream ring against DPDK's vector receive": [
        stream("stream-compressed", "stream, compressed completions", COMPRESSED),
        stream("stream-full", "stream, full completions", FULL),
        stream("stream-cold-compressed", "stream, compressed, uncached", COMPRESSED + COLD),
        stream("stream-cold-full", "stream, full, uncached", FULL + COLD),
    ],
    "Against DPDK's txonly": [
        forwarding("txonly", "packets made and sent", TXONLY),
        forwarding("send-stream", "send stream", TXONLY, program="stream"),
        forwarding("gen", "millrace-gen send, 256 flows", "generate=1 burst=64 flows=256", program="gen"),
        forwarding("gen-65536", "millrace-gen send, 65536 flows", "generate=1 burst=64 flows=65536", program="gen"),
    ],
    "Routines": [
        routine("packets", "packet allocate + free, 32 at a time"),
        routine("mempool", "mempool get + put, 32 at a time"),
        routine("pool-shared", "mempool, shared with a busy lcore", lcores=2),
        routine("ring", "ring, 32 at a time"),
        routine("ring-one", "ring, one at a time"),
        routine("ring-across", "ring across two cores", lcores=2),
        routine("toeplitz", "Toeplitz hash of IPv4 and ports"),
        *(routine(f"checksum-{size}", f"checksum of {size} bytes") for size in (20, 40, 64)),
        routine("checksum", "checksum of 1500 bytes", work="checksum-1500"),
    ],
}

RACES = [race for races in SECTIONS.values() for race in races]
