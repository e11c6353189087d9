"""Which interfaces the host depends on."""

from __future__ import annotations

import functools
import ipaddress
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from . import sysfs
from .cli import Failure
from .pci import Device

NLMSG_ERROR, NLMSG_DONE, RTM_GETROUTE = 2, 3, 26
NLM_F_REQUEST_DUMP = 0x301
RTA_DST, RTA_OIF, RTA_MULTIPATH = 1, 4, 9
MESSAGE, ROUTE, ATTRIBUTE, NEXT_HOP = map(struct.Struct, ("=IHHII", "=8BI", "=HH", "=HBBi"))


def records(data: bytes, header: struct.Struct) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """Netlink's records all begin with their length, and are padded to four bytes."""
    start = 0
    while start + header.size <= len(data):
        fields = header.unpack_from(data, start)
        yield fields, data[start + header.size:start + fields[0]]
        start += (max(fields[0], header.size) + 3) & ~3


def dump_routes(family: int) -> Iterator[dict[int, bytes]]:
    """Of every table: /proc/net/route would miss policy routing and VRFs."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        request = MESSAGE.pack(MESSAGE.size + ROUTE.size, RTM_GETROUTE, NLM_F_REQUEST_DUMP, 1, 0)
        kernel.send(request + ROUTE.pack(family, *[0] * 8))
        while True:
            for (_, kind, *_), body in records(kernel.recv(1 << 16), MESSAGE):
                if kind == NLMSG_DONE:
                    return
                if kind == NLMSG_ERROR:
                    raise Failure("the kernel would not list its routes, so no interface is known to be idle")
                if body[0] == family:  # a kernel without IPv6 answers with all that it has
                    yield {fields[1]: value for fields, value in records(body[ROUTE.size:], ATTRIBUTE)}


@functools.cache
def routed_interfaces() -> set[str]:
    indices = set()
    for route in (*dump_routes(socket.AF_INET), *dump_routes(socket.AF_INET6)):
        if RTA_DST in route:
            destination = ipaddress.ip_address(route[RTA_DST])
            if destination.is_link_local or destination.is_multicast:
                continue  # every interface that is up has these
        if RTA_OIF in route:
            indices.add(struct.unpack("=i", route[RTA_OIF])[0])
        indices.update(fields[3] for fields, _ in records(route.get(RTA_MULTIPATH, b""), NEXT_HOP))
    return {name for index, name in socket.if_nameindex() if index in indices}


def stacked_on(interface: Path) -> set[Path]:
    """The interface, and each bond, bridge or VLAN above it."""
    found, pending = set(), [interface.resolve()]
    while pending:
        path = pending.pop()
        if path not in found:
            found.add(path)
            pending += [(path / name).resolve() for name in sysfs.names(path) if name.startswith(("upper_", "master"))]
    return found


def active_through(device: Device) -> list[str]:
    """The interfaces with a route that would break without the device."""
    stack = {path.name for interface in device.interfaces for path in stacked_on(interface)}
    return sorted(stack & routed_interfaces())
