"""The host's huge page pools and mounts."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from . import sysfs
from .cli import Failure

POOLS = Path("/sys/kernel/mm/hugepages")
NODES = Path("/sys/devices/system/node")
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}


def parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,20})(?:([KMG])I?)?B?", text.upper())
    if not match:
        raise Failure(f"'{text}' is not a size", "give a whole number with K, M or G, such as 2G")
    return int(match[1]) * UNITS[match[2] or ""]


def format_size(size: int) -> str:
    return next(f"{size // unit}{letter}" for letter, unit in UNITS.items() if size % unit == 0) if size else "0"


def meminfo(key: str, node: int | None = None) -> int:
    """In bytes."""
    path = Path("/proc/meminfo") if node is None else NODES / f"node{node}" / "meminfo"
    match = re.search(rf"\b{key}: +(\d+) kB", sysfs.read(path))
    return int(match[1]) << 10 if match else 0


@dataclass(frozen=True)
class Pool:
    node: int | None  # None for all nodes together
    page_size: int

    @property
    def folder(self) -> Path:
        parent = POOLS if self.node is None else NODES / f"node{self.node}" / "hugepages"
        return parent / f"hugepages-{self.page_size >> 10}kB"

    def count(self, kind: str) -> int:
        """`kind` is nr, free, surplus or nr_overcommit."""
        return sysfs.read_number(self.folder / f"{kind}_hugepages") or 0


def page_sizes() -> list[int]:
    return sorted(int(name[len("hugepages-"):-len("kB")]) << 10 for name in sysfs.names(POOLS))


def nodes() -> list[int]:
    """Those that have memory. A kernel without NUMA has none."""
    numbers = (int(path.parent.name[len("node"):]) for path in NODES.glob("node*/hugepages"))
    return sorted(node for node in numbers if meminfo("MemTotal", node))


def pools() -> list[Pool]:
    places: list[int | None] = [*nodes()] or [None]
    return [Pool(node, size) for node in places for size in page_sizes()]


def mounts() -> dict[str, int]:
    """The page size of each hugetlbfs mount."""
    found = {}
    for line in Path("/proc/self/mounts").read_text(errors="surrogateescape").split("\n")[:-1]:
        _, folder, kind, options = line.split(" ")[:4]
        if kind == "hugetlbfs":
            size = re.search(r"pagesize=(\w+)", options)
            folder = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), folder)
            found[folder] = parse_size(size[1]) if size else meminfo("Hugepagesize")
    return found
