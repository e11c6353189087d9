"""PCI devices, from sysfs alone."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import sysfs
from .cli import Failure

MLX5_DRIVER = "mlx5_core"
# These take any device that they are given, and hide it from the kernel.
USERSPACE_DRIVERS = ("vfio-pci", "igb_uio", "uio_pci_generic")

MELLANOX = 0x15B3
MLX5_NAMES = {
    0x1013: "ConnectX-4",
    0x1014: "ConnectX-4 Virtual Function",
    0x1015: "ConnectX-4 Lx",
    0x1016: "ConnectX-4 Lx Virtual Function",
    0x1017: "ConnectX-5",
    0x1018: "ConnectX-5 Virtual Function",
    0x1019: "ConnectX-5 Ex",
    0x101A: "ConnectX-5 Ex Virtual Function",
    0x101B: "ConnectX-6",
    0x101C: "ConnectX-6 Virtual Function",
    0x101D: "ConnectX-6 Dx",
    0x101E: "ConnectX Family Virtual Function",
    0x101F: "ConnectX-6 Lx",
    0x1021: "ConnectX-7",
    0x1023: "ConnectX-8",
    0x1025: "ConnectX-9",
    0x1027: "ConnectX-10",
    0xA2D2: "BlueField integrated ConnectX-5",
    0xA2D3: "BlueField integrated ConnectX-5 Virtual Function",
    0xA2D6: "BlueField-2 integrated ConnectX-6 Dx",
    0xA2DC: "BlueField-3 integrated ConnectX-7",
    0xA2DF: "BlueField-4 integrated ConnectX-8",
}


@functools.cache
def names_of_vendor(vendor: int) -> dict[int, str]:
    """From the pci.ids file, where there is one."""
    database = sysfs.read(Path("/usr/share/misc/pci.ids")) or sysfs.read(Path("/usr/share/hwdata/pci.ids"))
    found = {}
    for line in database.partition(f"\n{vendor:04x}  ")[2].splitlines()[1:]:
        if not line.startswith(("\t", "#")):
            break
        if not line.startswith(("\t\t", "#")):
            found[int(line[1:5], 16)] = line[5:].strip()
    return found


@dataclass(frozen=True)
class Device:
    path: Path

    @property
    def address(self) -> str:
        return self.path.name

    @property
    def vendor_id(self) -> int:
        return sysfs.read_number(self.path / "vendor") or 0

    @property
    def device_id(self) -> int:
        return sysfs.read_number(self.path / "device") or 0

    @property
    def base_class(self) -> int:
        return (sysfs.read_number(self.path / "class") or 0) >> 16

    @property
    def driver(self) -> str | None:
        return sysfs.link_name(self.path / "driver")

    @property
    def node(self) -> int | None:
        node = sysfs.read_number(self.path / "numa_node")
        return None if node == -1 else node

    @property
    def is_mlx5(self) -> bool:
        return self.vendor_id == MELLANOX and (self.device_id in MLX5_NAMES or self.driver == MLX5_DRIVER)

    @property
    def name(self) -> str:
        if self.is_mlx5 and self.device_id in MLX5_NAMES:
            return MLX5_NAMES[self.device_id]
        return names_of_vendor(self.vendor_id).get(self.device_id, "Device")

    @property
    def interfaces(self) -> list[Path]:
        # Virtio puts a device of its own in between.
        return sorted([*self.path.glob("net/*"), *self.path.glob("virtio*/net/*")])

    @property
    def master(self) -> str | None:
        return next(filter(None, (sysfs.link_name(path / "master") for path in self.interfaces)), None)

    @property
    def verbs_device(self) -> str | None:
        return next(iter(sysfs.names(self.path / "infiniband")), None)

    @property
    def link_layer(self) -> str | None:
        return next((sysfs.read(path) for path in sorted(self.path.glob("infiniband/*/ports/*/link_layer"))), None)

    @property
    def bond_members(self) -> list[Device]:
        """Of its hardware bond. They share the first one's Verbs device, which udev may have renamed."""
        if self.driver != MLX5_DRIVER or not self.master:
            return []
        neighbours = map(Device, sorted(self.path.parent.iterdir()))
        ports = [each for each in neighbours if each.driver == MLX5_DRIVER and each.master == self.master]
        shared = len(ports) > 1 and sum(bool(port.verbs_device) for port in ports) == 1
        return sorted(ports, key=lambda port: not port.verbs_device) if shared else []

    @property
    def leader(self) -> Device:
        """The function that a program opens for this one."""
        return next(iter(self.bond_members), self)

    @property
    def representors(self) -> dict[str, str]:
        """Their interfaces, by what each stands for, as in pf0vf1."""
        named = {sysfs.read(path / "phys_port_name"): path.name for path in self.interfaces}
        return {function: name for function, name in named.items() if re.match(r"(c\d+)?pf", function)}

    @property
    def own_interfaces(self) -> list[Path]:
        return [path for path in self.interfaces if path.name not in self.representors.values()]

    @property
    def is_dual_port(self) -> bool:
        """In this RoCE mode, the second function has an auxiliary device and the first has both Verbs ports."""
        marker = "mlx5_core.multiport.*"
        two_ports = len(list(self.path.glob("infiniband/*/ports/*"))) == 2
        return any(self.path.glob(marker)) or (two_ports and any(self.path.parent.glob(f"*/{marker}")))

    @property
    def is_switchdev(self) -> bool:
        """Its representors then show as further ports, and as interfaces named after a function."""
        several_ports = len(list(self.path.glob("infiniband/*/ports/*"))) > 1
        return bool(self.representors) or (several_ports and not self.is_dual_port)

    @property
    def virtual_functions(self) -> list[str]:
        return sorted(filter(None, map(sysfs.link_name, self.path.glob("virtfn*"))))

    @property
    def sub_functions(self) -> list[Device]:
        return [Device(path) for path in sorted(self.path.glob("mlx5_core.sf.*"))]

    @property
    def physical_function(self) -> str | None:
        return sysfs.link_name(self.path / "physfn")


class Bus:
    """The real PCI bus, or the one under $SYSFS_PATH or $SYSFS_PCI_DEVICES."""

    def __init__(self) -> None:
        root, folder = os.environ.get("SYSFS_PATH"), os.environ.get("SYSFS_PCI_DEVICES")
        self.is_real = not root and not folder
        self.folder = Path(os.path.abspath(folder or f"{root or '/sys'}/bus/pci/devices"))
        laid_out_as_sysfs = self.folder.parts[-3:] == ("bus", "pci", "devices")
        self.root = Path(root) if root else self.folder.parents[2] if laid_out_as_sysfs else self.folder.parent
        self.drivers = self.folder.parent / "drivers"

    def devices(self) -> list[Device]:
        return [Device(self.folder / name) for name in sysfs.names(self.folder)]

    def find(self, word: str) -> list[Device]:
        """By full or short address, which may hold wildcards, or by an interface, a Verbs device or a hardware bond."""
        found = [
            device
            for device in self.devices()
            if any(fnmatch.fnmatchcase(device.address, domain + word.lower()) for domain in ("", "0000:"))
            or word in (device.verbs_device, *(path.name for path in device.interfaces))
            or (word == device.master and device.bond_members)
        ]
        if not found:
            raise Failure(f"there is no device '{word}'", "millrace-devbind -s lists them")
        return found

    def verbs_node(self, device: Device) -> str | None:
        """The name in /dev/infiniband."""
        for path in sorted(self.root.glob("class/infiniband_verbs/uverbs*")):
            if sysfs.read(path / "ibdev") == device.verbs_device:
                return path.name
        return None

    def check_writable(self, path: Path) -> None:
        if not path.resolve().is_relative_to(self.root.resolve()):
            raise Failure(f"{path} leads out of {self.root}", "nothing outside the given sysfs tree is written")
        sysfs.check_writable(path)
