"""What NVIDIA's performance reports set on a host, and the command for each."""

from __future__ import annotations

import array
import ctypes
import fcntl
import os
import re
import shlex
import socket
import struct
from collections.abc import Iterator

from . import pages, sysfs
from .finding import NOTE, OK, SLOW, Finding
from .pci import Device

# By the first number, which names the card. These are the oldest that DPDK's mlx5 driver supports.
OLDEST_FIRMWARE = {12: (21, 1000), 14: (21, 1000), 16: (21, 1000), 20: (27, 90), 22: (27, 90), 24: (28, 1002),
                   26: (27, 90), 28: (33, 2028), 32: (36, 3126), 40: (44, 1036)}
CAPABILITY_LIST, PCI_EXPRESS_CAPABILITY, DEVICE_CONTROL = 0x34, 0x10, 8
GOOD_READ_REQUEST = 1024
SIOCETHTOOL, ETHTOOL_GDRVINFO, ETHTOOL_GPAUSEPARAM = 0x8946, 0x03, 0x12
MLX5DV_CONTEXT_FLAGS_DEVX = 1
USUAL_MTU = 1500


def check_pcie(device: Device) -> Iterator[Finding]:
    def figure(name: str) -> float:
        match = re.match(r"[0-9]+(\.[0-9]+)?", sysfs.read(device.path / name))
        return float(match[0]) if match else 0

    width, best_width = figure("current_link_width"), figure("max_link_width")
    speed, best_speed = figure("current_link_speed"), figure("max_link_speed")
    if not width or not speed:
        return  # a virtual function has no link of its own
    text = f"x{width:g} at {speed:g} GT/s"
    if width >= best_width and speed >= best_speed:
        yield Finding(OK, "PCIe", text)
    else:
        fix = f"dmidecode -t slot  # and move the card to one with x{best_width:g} at {best_speed:g} GT/s"
        yield Finding(SLOW, "PCIe", f"{text}, and the card can do x{best_width:g} at {best_speed:g} GT/s", fix)
    yield from check_read_request(device)


def check_read_request(device: Device) -> Iterator[Finding]:
    try:
        space = (device.path / "config").read_bytes()
    except OSError:
        return
    if len(space) < 256:
        yield Finding(NOTE, "MaxReadReq", "only root may read it", f"sudo millrace-devbind --check {device.address}")
        return
    at = space[CAPABILITY_LIST] & ~3
    for _ in range(48):  # as many as there is room for, so that a loop in the list ends
        if at and space[at] == PCI_EXPRESS_CAPABILITY and at + DEVICE_CONTROL + 1 < len(space):
            size = 128 << (space[at + DEVICE_CONTROL + 1] >> 4 & 7)
            if size >= GOOD_READ_REQUEST:
                yield Finding(OK, "MaxReadReq", f"{size} bytes")
            else:
                text = f"{size} bytes, so the card fetches what it sends in small pieces"
                yield Finding(SLOW, "MaxReadReq", text, f"setpci -s {device.address} CAP_EXP+8.w=3000:7000")
            return
        at = at and space[at + 1] & ~3


def check_numa(device: Device) -> Iterator[Finding]:
    cpu_list = sysfs.read(device.path / "local_cpulist") or sysfs.read(pages.NODES / f"node{device.node}" / "cpulist")
    if device.node is None or not cpu_list:
        return
    ranges = re.findall(r"(\d+)(?:-(\d+))?", cpu_list)
    near = {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}
    ours = os.sched_getaffinity(0)
    if ours <= near:
        yield Finding(OK, "NUMA", f"every CPU of this process is on the card's node {device.node}")
    else:
        text = f"{len(ours - near)} of this process's {len(ours)} CPUs are off the card's node {device.node}"
        yield Finding(NOTE if ours & near else SLOW, "NUMA", text, f"PROGRAM -l {cpu_list}  # or some of those")


def check_firmware(device: Device) -> Iterator[Finding]:
    version = sysfs.read(device.path / f"infiniband/{device.verbs_device}/fw_ver")
    if not (numbers := re.match(r"(\d+)\.(\d+)\.(\d+)", version)):
        return
    card, *release = map(int, numbers.groups())
    oldest = OLDEST_FIRMWARE.get(card, (0, 0))
    if tuple(release) >= oldest:
        yield Finding(OK, "firmware", version)
    else:
        text = f"{version} is older than {card}.{oldest[0]}.{oldest[1]:04}, and lacks features and speed"
        yield Finding(SLOW, "firmware", text, f"mlxfwmanager --online -u -d {device.address}")


def opens_with_devx(name: str) -> bool | None:
    """None if it does not open at all, which other findings explain."""
    try:
        verbs, mlx5 = ctypes.CDLL("libibverbs.so.1"), ctypes.CDLL("libmlx5.so.1")
    except OSError:
        return None
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_get_device_name.restype = ctypes.c_char_p
    mlx5.mlx5dv_open_device.restype = ctypes.c_void_p
    count = ctypes.c_int()
    found = verbs.ibv_get_device_list(ctypes.byref(count))
    for device in map(ctypes.c_void_p, found[: count.value] if found else []):
        for flags in (MLX5DV_CONTEXT_FLAGS_DEVX, 0) if verbs.ibv_get_device_name(device) == name.encode() else ():
            if context := mlx5.mlx5dv_open_device(device, struct.pack("IQ", flags, 0)):
                verbs.ibv_close_device(ctypes.c_void_p(context))
                return bool(flags)
    return None


def check_devx(device: Device) -> Iterator[Finding]:
    allowed = opens_with_devx(device.verbs_device) if device.verbs_device else None
    if allowed:
        yield Finding(OK, "DevX", "the card allows it")
    elif allowed is not None:
        text = "the card refuses it, so the driver goes through Verbs and has fewer features"
        yield Finding(SLOW, "DevX", text, f"mstconfig -d {device.address} set UCTX_EN=1  # and reboot")


def ethtool(interface: str, command: int) -> bytes:
    """Empty if the kernel refuses."""
    reply = array.array("B", struct.pack("I252x", command))
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
            fcntl.ioctl(any_socket, SIOCETHTOOL, struct.pack("16sP16x", os.fsencode(interface), reply.buffer_info()[0]))
    except OSError:
        return b""
    return reply.tobytes()


def check_pause(device: Device, interface: str) -> Iterator[Finding]:
    # In another namespace, the name may be another interface's.
    bus_info = ethtool(interface, ETHTOOL_GDRVINFO)[100:132].rstrip(b"\0")
    if bus_info != device.address.encode() or not (reply := ethtool(interface, ETHTOOL_GPAUSEPARAM)):
        return
    if any(struct.unpack_from("8x2I", reply)):
        text = "they are on, so either end can slow the link while no counter shows a drop"
        yield Finding(NOTE, "pause frames", text, f"ethtool -A {shlex.quote(interface)} rx off tx off")
    else:
        yield Finding(OK, "pause frames", "they are off")


def check_link(device: Device) -> Iterator[Finding]:
    for interface in device.own_interfaces[:1]:
        name = shlex.quote(interface.name)
        carrier, speed, mtu = (sysfs.read_number(interface / each) for each in ("carrier", "speed", "mtu"))
        if carrier == 0:
            yield Finding(NOTE, "link", "there is no carrier", f"ethtool {name}  # says why; check the cable")
        elif speed and speed > 0:
            yield Finding(OK, "link", f"up at {speed / 1000:g} Gb/s")
        if mtu and mtu <= USUAL_MTU:
            text = f"{mtu}, so jumbo frames are dropped unless the program raises it"
            yield Finding(NOTE, "MTU", text, f"ip link set {name} mtu 9000  # if the network carries them")
        elif mtu:
            yield Finding(OK, "MTU", str(mtu))
        if not device.physical_function:
            yield from check_pause(device, interface.name)


def advise(device: Device) -> Iterator[Finding]:
    for check in check_pcie, check_numa, check_firmware, check_devx, check_link:
        yield from check(device)
