"""Capture files of the shapes that real tools write, for everything that reads them."""
import struct
import subprocess

from harness import need, numbered_frame

FRAMES = [numbered_frame(number, 60 + number) for number in range(200)]
COMPRESSORS = {"gzip": "gunzip", "bzip2": "bunzip2", "xz": "unxz", "zstd": "unzstd"}


def pcap(frames, order="<", magic=0xa1b2c3d4, snapshot=262144):
    records = (struct.pack(order + "4I", 1, 2, len(frame[:snapshot]), len(frame)) + frame[:snapshot]
               for frame in frames)
    return struct.pack(order + "I2H4I", magic, 2, 4, 0, 0, snapshot, 1) + b"".join(records)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    return struct.pack(order + "2I", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def section(order="<"):
    return block(0x0a0d0d0a, struct.pack(order + "I2Hq", 0x1a2b3c4d, 1, 0, -1), order)


def interface(order="<", link_type=1, snapshot=0):
    return block(1, struct.pack(order + "2HI", link_type, 0, snapshot), order)


def packets(frames, order="<", number=0):
    return b"".join(block(6, struct.pack(order + "5I", number, 0, 1, len(frame), len(frame)) + frame, order)
                    for frame in frames)


def pcapng(frames, order="<"):
    return section(order) + interface(order) + packets(frames, order)


def merged(folder):
    (folder / "one").write_bytes(pcap(FRAMES[:100], snapshot=65535))
    (folder / "other").write_bytes(pcap(FRAMES[100:], magic=0xa1b23c4d))
    return subprocess.check_output([need("mergecap"), "-a", "-I", "none", "-w", "-", "one", "other"], cwd=folder)


# Each gives a file that holds FRAMES.
PCAPNG_SHAPES = {
    "mergecap": merged,
    "sections": lambda _: pcapng(FRAMES[:50], "<") + section() + pcapng(FRAMES[50:], ">"),
    "late-interface": lambda _: pcapng(FRAMES[:9]) + interface(snapshot=1514) + packets(FRAMES[9:], number=1),
    "idle-interface": lambda _: section() + interface(link_type=113) + interface() + packets(FRAMES, number=1),
    "other-blocks": lambda _: pcapng(FRAMES[:198]) + block(10, bytes(20 << 20))
    + block(3, struct.pack("<I", len(FRAMES[198])) + FRAMES[198])
    + block(2, struct.pack("<2H4I", 0, 7, 0, 1, len(FRAMES[199]), len(FRAMES[199])) + FRAMES[199]),
}
# FRAMES, and three more that are not Ethernet.
MIXED_LINKS = pcapng(FRAMES[:5]) + interface(link_type=113) + packets(FRAMES[:3], number=1) + packets(FRAMES[5:])


def compressed(program):
    return subprocess.check_output([need(program), "-c"], input=pcap(FRAMES))


def timed_frames(path):
    """(nanoseconds, frame) for each record of a little-endian pcap."""
    content, at, records = path.read_bytes(), 24, []
    unit = 1 if content[:4] == struct.pack("<I", 0xa1b23c4d) else 1000
    while at < len(content):
        seconds, part, length = struct.unpack_from("<3I", content, at)
        records.append((seconds * 10 ** 9 + part * unit, content[at + 16:at + 16 + length]))
        at += 16 + length
    return records
