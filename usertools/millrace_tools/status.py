"""The device list, in the layout of dpdk-devbind.py or as JSON."""

from __future__ import annotations

from typing import Any

from . import routes, sysfs
from .pci import MLX5_DRIVER, USERSPACE_DRIVERS, Bus, Device

# By the word for --status-dev: the title, and the PCI base class. DPDK knows the last six by lists of device ids,
# and Millrace drives none of those.
GROUPS = {
    "net": ("Network", 0x02),
    "baseband": ("Baseband", 0x12),
    "crypto": ("Crypto", 0x10),
    "dma": ("DMA", None),
    "event": ("Eventdev", None),
    "mempool": ("Mempool", None),
    "compress": ("Compress", None),
    "misc": ("Misc (rawdev)", None),
    "regex": ("Regex", None),
}


def group_of(device: Device) -> str | None:
    return next((word for word, (_, base_class) in GROUPS.items() if base_class == device.base_class), None)


def unused_drivers(bus: Bus, device: Device) -> list[str]:
    loaded = [name for name in USERSPACE_DRIVERS if (bus.drivers / name).is_dir()]
    return [name for name in ([MLX5_DRIVER] if device.is_mlx5 else loaded) if name != device.driver]


def obstacle(bus: Bus, device: Device) -> str | None:
    if device.driver != MLX5_DRIVER:
        return f"needs {MLX5_DRIVER}"
    if device.is_dual_port:
        return "in dual-port RoCE mode"
    if device.leader.is_switchdev and device.bond_members:
        return "in both switchdev mode and a bond"
    if not device.leader.verbs_device:
        return "needs mlx5_ib"
    if not bus.verbs_node(device.leader):
        return "needs ib_uverbs"
    return "in InfiniBand mode" if device.link_layer == "InfiniBand" else None


def describe(bus: Bus, device: Device) -> dict[str, Any]:
    problem = obstacle(bus, device) if device.is_mlx5 else None
    active = routes.active_through(device)
    return {
        "address": device.address,
        "group": group_of(device),
        "name": device.name,
        "vendor_id": f"{device.vendor_id:04x}",
        "device_id": f"{device.device_id:04x}",
        "driver": device.driver,
        "unused_drivers": unused_drivers(bus, device),
        "interfaces": [path.name for path in device.interfaces],
        "active": bool(active),
        "active_through": active,
        "numa_node": device.node,
        "mlx5": device.is_mlx5,
        "ready": device.is_mlx5 and not problem,
        "problem": problem,
        "verbs_device": device.verbs_device,
        "link_layer": device.link_layer,
        "virtual_functions": device.virtual_functions,
        "max_virtual_functions": sysfs.read_number(device.path / "sriov_totalvfs") or 0,
        "physical_function": device.physical_function,
        "bond": device.master if device.bond_members else None,
        "switchdev": device.is_switchdev,
        "representors": device.representors,
    }


def mlx5_fields(facts: dict[str, Any]) -> list[str]:
    fields = [
        f"{label}={facts[key]}"
        for label, key in (
            ("verbs", "verbs_device"), ("link", "link_layer"), ("numa", "numa_node"), ("pf", "physical_function")
        )
        if facts[key] is not None
    ]
    if not facts["physical_function"]:
        fields.append(f"vfs={len(facts['virtual_functions'])}/{facts['max_virtual_functions']}")
    return fields + ["ready" if facts["ready"] else f"({facts['problem']}: see --check)"]


def line(facts: dict[str, Any]) -> str:
    fields = [facts["address"], f"'{facts['name']} {facts['device_id']}'"]
    if facts["group"] == "net" and facts["driver"] not in (None, *USERSPACE_DRIVERS):
        fields.append(f"if={','.join(facts['interfaces'])}")
    if facts["driver"]:
        fields.append(f"drv={facts['driver']}")
    fields.append(f"unused={','.join(facts['unused_drivers'])}")
    if facts["mlx5"]:
        fields += mlx5_fields(facts)
    return " ".join(fields + ["*Active*"] * facts["active"])


def section_of(facts: dict[str, Any]) -> int:
    hidden_from_kernel = facts["driver"] in USERSPACE_DRIVERS
    if facts["ready"] or (hidden_from_kernel and not facts["mlx5"]):
        return 0
    return 1 if facts["driver"] and not hidden_from_kernel else 2


def as_text(devices: list[dict[str, Any]], groups: list[str]) -> list[str]:
    sections: list[tuple[str, list[str]]] = []
    for group in groups:
        title = GROUPS[group][0]
        members = [facts for facts in devices if facts["group"] == group]
        if not members:
            sections.append((f"No '{title}' devices detected", []))
        headings = ("{} devices using DPDK-compatible driver", "{} devices using kernel driver", "Other {} devices")
        for number, heading in enumerate(headings):
            if lines := [line(facts) for facts in members if section_of(facts) == number]:
                sections.append((heading.format(title), lines))
    return [text for heading, lines in sections for text in ("", heading, "=" * len(heading), *lines)]
