"""A sysfs tree that reacts to writes as the kernel does.

`python3 fake_sysfs.py TOOL ARGUMENT...` runs a Python tool, unchanged, on the tree at $SYSFS_PATH. The reaction comes
within the tool's own write, so that a refusal is that write's error.
"""

import errno
import os
import runpy
import shutil
import signal
import sys
from pathlib import Path

VENDOR_OF_DRIVER = {"mlx5_core": "0x15b3", "ixgbe": "0x8086", "nvme": "0x144d", "vfio-pci": None, "igb_uio": None}


def put(folder, **attributes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in attributes.items():
        (folder / name).write_text(f"{value}\n")
    return folder


class Sysfs:
    def __init__(self, root):
        self.root = Path(root)
        self.drivers = self.root / "bus/pci/drivers"

    def path(self, address):
        return self.root / "bus/pci/devices" / address

    def add(self, address, driver, vendor="0x15b3", device="0x101d", kind="0x020000", **attributes):
        """The attribute `failing_probe` names drivers whose probe fails, and `interrupt` one that brings SIGTERM."""
        for name in VENDOR_OF_DRIVER:
            put(self.drivers / name, bind="", unbind="")
        defaults = {"vendor": vendor, "device": device, "class": kind, "numa_node": 0, "driver_override": "(null)"}
        folder = put(self.root / "devices/pci0000:00" / address, **{**defaults, **attributes})
        put(self.path(address).parent)
        self.path(address).symlink_to(folder)
        if driver:
            self.attach(address, driver)
        return folder

    def attach(self, address, driver):
        folder = self.path(address).resolve()
        (folder / "driver").symlink_to(self.drivers / driver)
        number = address[-1]
        if driver == "ixgbe":
            put(folder / f"net/ix{number}")
        if driver == "mlx5_core":
            put(folder / f"net/cx{number}")
            put(folder / f"infiniband/mlx5_{number}/ports/1", link_layer="Ethernet")
            put(self.root / f"class/infiniband_verbs/uverbs9{number}", ibdev=f"mlx5_{number}")

    def stack(self, lower, upper):
        """Puts a virtual interface on top of the one in the folder `lower`, and returns its folder."""
        folder = put(self.root / "devices/virtual/net" / upper)
        (lower / f"upper_{upper}").symlink_to(folder)
        return folder

    def driver(self, address):
        link = self.path(address) / "driver"
        return link.resolve().name if link.exists() else None

    def attribute(self, address, name):
        path = self.path(address) / name
        return path.read_text().strip() if path.exists() else ""

    def snapshot(self):
        return {
            path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_text()
            for path in self.root.rglob("*")
        }

    def bind(self, driver, address):
        override = self.attribute(address, "driver_override")
        by_id = VENDOR_OF_DRIVER[driver] == self.attribute(address, "vendor")
        if not (by_id if override == "(null)" else override == driver):
            return errno.ENODEV
        if self.driver(address):
            return errno.EBUSY
        if driver in self.attribute(address, "failing_probe").split():
            return errno.EINVAL
        self.attach(address, driver)
        if driver == self.attribute(address, "interrupt"):
            os.kill(os.getpid(), signal.SIGTERM)

    def unbind(self, driver, address):
        if self.driver(address) != driver:
            return errno.ENODEV
        (self.path(address) / "driver").unlink()
        for name in ("net", "infiniband"):
            shutil.rmtree(self.path(address) / name, ignore_errors=True)

    def write(self, file, data):
        path = Path(os.readlink(f"/proc/self/fd/{file}"))
        assert path.is_relative_to(self.root), path
        text = data.decode().strip()
        if path.name == "driver_override":
            path.write_text(f"{text or '(null)'}\n")
        else:
            path.write_text("\n")
            if error := {"bind": self.bind, "unbind": self.unbind}[path.name](path.parent.name, text):
                raise OSError(error, os.strerror(error))
        return len(data)


if __name__ == "__main__":
    os.write = Sysfs(os.environ["SYSFS_PATH"]).write
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
