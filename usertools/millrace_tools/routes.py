"""Which interfaces the host depends on."""

from __future__ import annotations

import functools
import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import sysfs
from .cli import Failure
from .pci import Device

NLMSG_ERROR, NLMSG_DONE, RTM_GETLINK, RTM_GETROUTE, RTM_GETNEXTHOP = 2, 3, 18, 26, 106
NLM_F_REQUEST_DUMP = 0x301
IFLA_IFNAME, IFLA_LINK, IFLA_MASTER, IFLA_LINK_NETNSID = 3, 5, 10, 37
RTA_DST, RTA_OIF, RTA_MULTIPATH, RTA_NH_ID = 1, 4, 9, 30
NHA_ID, NHA_GROUP, NHA_OIF = 1, 2, 5
MESSAGE, ATTRIBUTE, LINK, ROUTE = map(struct.Struct, ("=IHHII", "=HH", "=BxHiII", "=8BI"))
NEXT_HOP, NEXT_HOP_OBJECT, GROUP_MEMBER = map(struct.Struct, ("=HBBi", "=4BI", "=I4x"))


class Link(NamedTuple):
    name: str
    master: int
    lower: int


def records(data: bytes, header: struct.Struct) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """Netlink's records all begin with their length, and are padded to four bytes."""
    start = 0
    while start + header.size <= len(data):
        fields = header.unpack_from(data, start)
        yield fields, data[start + header.size:start + fields[0]]
        start += (max(fields[0], header.size) + 3) & ~3


def dump(request: int, header: struct.Struct) -> Iterator[tuple[tuple[int, ...], dict[int, bytes]]]:
    """All that the kernel has of one kind, each as its header and its attributes."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(MESSAGE.pack(MESSAGE.size + header.size, request, NLM_F_REQUEST_DUMP, 1, 0) + bytes(header.size))
        while True:
            for (_, kind, *_), body in records(kernel.recv(1 << 16), MESSAGE):
                if kind in (NLMSG_DONE, NLMSG_ERROR):
                    if any(body[:4]):
                        raise Failure("the kernel would not list its routes, so no interface is known to be idle")
                    return
                attributes = {fields[1]: value for fields, value in records(body[header.size:], ATTRIBUTE)}
                yield header.unpack_from(body), attributes


def number(attributes: dict[int, bytes], kind: int) -> int:
    return int.from_bytes(attributes.get(kind, b""), sys.byteorder)


@functools.cache
def links() -> dict[int, Link]:
    """By index."""
    return {
        header[2]: Link(
            os.fsdecode(link[IFLA_IFNAME].rstrip(b"\0")),
            number(link, IFLA_MASTER),
            0 if IFLA_LINK_NETNSID in link else number(link, IFLA_LINK),
        )
        for header, link in dump(RTM_GETLINK, LINK)
    }


def interfaces_of_next_hops(objects: set[int]) -> set[int]:
    known = {number(each, NHA_ID): each for _, each in dump(RTM_GETNEXTHOP, NEXT_HOP_OBJECT)}
    groups = b"".join(each.get(NHA_GROUP, b"") for name, each in known.items() if name in objects)
    members = {member for (member,) in GROUP_MEMBER.iter_unpack(groups)}
    return {number(each, NHA_OIF) for name, each in known.items() if name in objects or name in members}


@functools.cache
def routed_interfaces() -> set[str]:
    """In any table: /proc/net/route would miss policy routing and VRFs."""
    indices, objects = set(), set()
    for (family, *_), route in dump(RTM_GETROUTE, ROUTE):
        if family not in (socket.AF_INET, socket.AF_INET6):
            continue
        if RTA_DST in route:
            destination = ipaddress.ip_address(route[RTA_DST])
            if destination.is_link_local or destination.is_multicast:
                continue  # every interface that is up has these
        indices.add(number(route, RTA_OIF))
        indices.update(fields[3] for fields, _ in records(route.get(RTA_MULTIPATH, b""), NEXT_HOP))
        if RTA_NH_ID in route:
            objects.add(number(route, RTA_NH_ID))
    if objects:
        indices |= interfaces_of_next_hops(objects)
    return {link.name for index, link in links().items() if index in indices}


def above(name: str, folder: Path) -> tuple[set[str], set[str]]:
    """Its master, if any, and the VLANs and the like on top of it.

    Netlink does not name what lies under a tunnel, and a container's sysfs may be another namespace's: both are read.
    """
    masters = set(filter(None, [sysfs.link_name(folder / "master")]))
    uppers = {entry.removeprefix("upper_") for entry in sysfs.names(folder) if entry.startswith("upper_")}
    for index, link in links().items():
        if link.name == name and link.master in links():
            masters.add(links()[link.master].name)
        # The two ends of a veth name each other.
        if (lower := links().get(link.lower)) and lower.name == name and lower.lower != index:
            uppers.add(link.name)
    return masters, uppers


def active_through(device: Device) -> list[str]:
    """The masters, and the interfaces with a route, that would break without the device."""
    interfaces = [path for function in (device, *device.sub_functions) for path in function.interfaces]
    active, stack, pending = set(), set(), [(path.name, path) for path in interfaces]
    while pending:
        name, folder = pending.pop()
        if name not in stack:
            stack.add(name)
            masters, uppers = above(name, folder)
            active |= masters
            pending += [(upper, folder / f"upper_{upper}") for upper in masters | uppers]
    return sorted(active | (stack & routed_interfaces()))
