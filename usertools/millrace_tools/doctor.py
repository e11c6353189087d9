"""Everything that would stop a start or cost speed, found without changing anything."""

from __future__ import annotations

import ctypes
import os
import re
import resource
import shlex
from collections.abc import Iterator
from pathlib import Path

from . import pages, routes, sysfs, tuning
from .finding import NOTE, OK, SLOW, STOP, Finding
from .pci import MLX5_DRIVER, Bus, Device

CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK = 12, 13, 14
HOSTS_USER_NAMESPACE = "user:[4026531837]"  # fixed by the kernel
IFF_UP = 1
SMALL_RUN = 64 << 20
DEVICE_NODES = Path("/dev/infiniband")


def in_user_namespace() -> bool:
    return sysfs.link_name(Path("/proc/self/ns/user")) not in (None, HOSTS_USER_NAMESPACE)


def has_capability(number: int) -> bool:
    """On the host: Linux's RDMA stack does not heed what a user namespace grants."""
    match = re.search(r"CapEff:\s*(\w+)", sysfs.read(Path("/proc/self/status")))
    return bool(match and int(match[1], 16) >> number & 1) and not in_user_namespace()


def check_library() -> Finding:
    try:
        ctypes.CDLL("libmlx5.so.1")
    except OSError:
        return Finding(STOP, "rdma-core", "libmlx5 is not installed", "apt-get install ibverbs-providers")
    return Finding(OK, "rdma-core", "libmlx5 is installed")


def check_capabilities() -> Finding:
    if has_capability(CAP_NET_RAW):
        return Finding(OK, "capabilities", "CAP_NET_RAW is held")
    fix = "setcap cap_net_raw,cap_net_admin,cap_ipc_lock+ep PROGRAM  # or run as root"
    if in_user_namespace():
        text = "raw queues need CAP_NET_RAW on the host, and what this user namespace grants does not count"
        fix = f"run outside it (rootful Podman or Docker; hostUsers: true), with: {fix}"
        return Finding(STOP, "capabilities", text, fix)
    return Finding(STOP, "capabilities", "CAP_NET_RAW is not held, and raw queues need it", fix)


def check_memlock() -> Finding:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if limit == resource.RLIM_INFINITY or has_capability(CAP_IPC_LOCK):
        return Finding(OK, "memlock", "any amount of memory may be pinned")
    text = f"only {limit >> 10} kB may be pinned, and all packet buffers must be"
    return Finding(STOP if limit < SMALL_RUN else NOTE, "memlock", text, "ulimit -l unlimited  # or grant CAP_IPC_LOCK")


def check_hugepages(node: int | None) -> Finding:
    node = node if node in pages.nodes() else None
    where, option = ("", "") if node is None else (f" on node {node}", f" -n {node}")
    everywhere = [pages.Pool(None, size) for size in pages.page_sizes()]
    if not any(pool.count("nr") + pool.count("nr_overcommit") for pool in everywhere):
        text = "none are reserved, so Millrace takes transparent huge pages where the kernel has them"
        return Finding(SLOW, "hugepages", text, f"millrace-hugepages{option} -r 1G")
    free = sum(
        pool.page_size
        * (pages.Pool(node, pool.page_size).count("free") + max(pool.count("nr_overcommit") - pool.count("surplus"), 0))
        for pool in everywhere
    )
    text = f"{free >> 20} MB are free{where}"
    if free >= SMALL_RUN:
        return Finding(OK, "hugepages", text)
    default = pages.Pool(node, pages.meminfo("Hugepagesize"))
    wanted = pages.format_size(default.count("nr") * default.page_size + (1 << 30))
    return Finding(NOTE if free else STOP, "hugepages", text, f"millrace-hugepages{option} -r {wanted}")


def check_device_node(name: str) -> Finding:
    path = DEVICE_NODES / name
    try:
        # A device cgroup forbids the opening and nothing else.
        os.close(os.open(path, os.O_RDWR))
    except FileNotFoundError:
        fix = f"udevadm trigger -s infiniband_verbs  # for a container: docker run --device {path}"
        return Finding(STOP, "device node", f"{path} is missing", fix)
    except OSError as error:
        fix = f"chmod a+rw {path}  # for a container: docker run --device {path}"
        return Finding(STOP, "device node", f"{path} cannot be opened: {error.strerror}", fix)
    return Finding(OK, "device node", f"{path} can be opened")


def check_kernel(bus: Bus, device: Device) -> Iterator[Finding]:
    bound = device.driver == MLX5_DRIVER
    if bound:
        yield Finding(OK, "driver", f"bound to {MLX5_DRIVER}")
    else:
        text = f"bound to {device.driver or 'no driver'}, not to {MLX5_DRIVER}"
        yield Finding(STOP, "driver", text, f"millrace-devbind -b {MLX5_DRIVER} {device.address}")
    if members := device.bond_members:
        text = f"{device.master} is one port, on the cables of {' and '.join(each.address for each in members)}"
        yield Finding(OK, "bond", text)
        device = device.leader
    if device.is_dual_port:
        fix = f"mstconfig -d {device.address} set MULTI_PORT_VHCA_EN=0  # and reboot"
        yield Finding(STOP, "port mode", "the card is in dual-port RoCE mode", fix)
        return
    if bound and not device.verbs_device and not device.interfaces and (bus.root / "module" / "mlx5_ib").is_dir():
        fix = "run this check on the host: the port may be in another namespace, or be a bond's second member"
        yield Finding(STOP, "namespace", "it has neither an RDMA device nor an interface here", fix)
        return
    node = bus.verbs_node(device)
    # What a module would have made is the better evidence. Further down a broken chain there is only its name.
    if not (device.verbs_device if bound else (bus.root / "module" / "mlx5_ib").is_dir()):
        yield Finding(STOP, "modules", "mlx5_ib is not loaded, so there is no Verbs device", "modprobe mlx5_ib")
    if not (node if device.verbs_device else (bus.root / "class" / "infiniband_verbs").is_dir()):
        yield Finding(STOP, "modules", "ib_uverbs is not loaded, so the card is out of reach", "modprobe ib_uverbs")
    if node:
        yield Finding(OK, "modules", f"mlx5_ib and ib_uverbs give {device.verbs_device}")
        yield check_device_node(node)


def check_port(device: Device) -> Iterator[Finding]:
    if device.link_layer == "InfiniBand":
        port = int(device.address[-1]) + 1
        fix = f"mstconfig -d {device.address} set LINK_TYPE_P{port}=ETH  # and reboot"
        yield Finding(STOP, "link layer", "the port is in InfiniBand mode, and Millrace needs Ethernet", fix)
    if device.leader.is_switchdev and device.bond_members:
        yield Finding(STOP, "switch mode", "the port is in both switchdev mode and a bond", "use a virtual function")
    elif device.is_switchdev:
        yield Finding(OK, "switch mode", f"switchdev, with {len(device.representors)} representors")
    for interface in device.own_interfaces[:1]:
        flags = sysfs.read_number(interface / "flags")
        if flags is not None and not flags & IFF_UP:
            text = f"{interface.name} is down, and a program needs CAP_NET_ADMIN to bring it up"
            level = NOTE if has_capability(CAP_NET_ADMIN) else STOP
            yield Finding(level, "interface", text, f"ip link set {shlex.quote(interface.name)} up")
    if active := routes.active_through(device):
        text = f"the host uses it through {', '.join(active)}: programs skip it, or with -a can take that traffic"
        yield Finding(NOTE, "routes", text, "use another port, or a virtual function of this one")


def examine(bus: Bus, devices: list[Device]) -> dict[str, list[Finding]]:
    """The findings for "host", and for each device by its address."""
    report = {"host": [check_library(), check_capabilities(), check_memlock()]}
    if not devices:
        fix = "millrace-sim -- COMMAND  # runs it on a simulated card"
        report["host"] += [check_hugepages(None), Finding(STOP, "card", "there is no ConnectX card", fix)]
    for device in devices:
        if not device.is_mlx5:
            text = f"'{device.name}' is not a ConnectX-4 or later"
            report[device.address] = [Finding(STOP, "card", text, "millrace-devbind -s  # lists the cards")]
            continue
        report[device.address] = [
            *check_kernel(bus, device),
            *check_port(device),
            check_hugepages(device.node),
            *tuning.advise(device),
        ]
    return report


def count(report: dict[str, list[Finding]], level: str) -> int:
    return sum(finding.level == level for findings in report.values() for finding in findings)


def as_text(report: dict[str, list[Finding]]) -> Iterator[str]:
    for subject, findings in report.items():
        yield subject
        for finding in findings:
            label = finding.level if finding.level in (OK, NOTE) else finding.level.upper()
            yield f"  {label:<5} {finding.check:<13} {finding.text}"
            if finding.fix:
                yield f"  {'':<5} {'':<13} fix: {finding.fix}"
    yield f"{count(report, STOP)} would stop a start, {count(report, SLOW)} would cost speed"
