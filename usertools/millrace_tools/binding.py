"""Moving devices between kernel drivers: all of them, or none."""

from __future__ import annotations

import signal
import time
from dataclasses import dataclass

from . import cli, routes, sysfs
from .cli import Failure
from .pci import MELLANOX, MLX5_DRIVER, USERSPACE_DRIVERS, Bus, Device


@dataclass(frozen=True)
class Move:
    device: Device
    old: str | None
    new: str | None
    old_override: str


def loaded_name(bus: Bus, driver: str) -> str | None:
    """Module names take - and _ alike, while a driver's folder has one spelling."""
    return next((name for name in sysfs.names(bus.drivers) if name.replace("-", "_") == driver.replace("-", "_")), None)


def check_fit(device: Device, driver: str | None) -> None:
    if driver and device.is_mlx5 and driver.replace("-", "_") != MLX5_DRIVER:
        raise Failure(
            f"{device.address} is a {device.name}, which Millrace and DPDK drive through {MLX5_DRIVER}, not {driver}",
            "it is ready as it is" if device.driver == MLX5_DRIVER else f"use -b {MLX5_DRIVER}",
        )
    # The kernel would refuse too, but only after the device had lost its old driver and its addresses.
    if driver == MLX5_DRIVER and device.vendor_id != MELLANOX:
        raise Failure(f"{device.address} is not a ConnectX, so {driver} cannot drive it", "check the address with -s")


def check_idle(device: Device) -> None:
    if active := routes.active_through(device):
        raise Failure(
            f"{device.address} is active: the host uses it through {', '.join(active)}",
            "take those down first, or add --force and lose them",
        )
    if functions := device.virtual_functions:
        raise Failure(
            f"{device.address} has {len(functions)} virtual functions, which would go with it",
            "remove them first, or add --force",
        )


def require_driver(bus: Bus, driver: str, dry_run: bool) -> str:
    if not loaded_name(bus, driver) and bus.is_real:
        cli.call("modprobe", *(["--dry-run"] if dry_run else []), "--", driver)
        if dry_run:
            print(f"would load the module {driver}")
            return driver
    if name := loaded_name(bus, driver):
        return name
    raise Failure(f"the driver {driver} is not loaded", f"check its name, and run modprobe {driver}")


def plan(bus: Bus, devices: list[Device], driver: str | None, force: bool, dry_run: bool) -> list[Move]:
    """Refuses whatever can be seen to fail, before any device is touched."""
    moving = [device for device in devices if device.driver != (driver and (loaded_name(bus, driver) or driver))]
    for device in devices:
        check_fit(device, driver)
    for device in moving:
        if not force:
            check_idle(device)
        if not dry_run:
            bus.check_writable(device.path / "driver_override")
            if device.driver:
                bus.check_writable(bus.drivers / device.driver / "unbind")
    if driver and moving:
        driver = require_driver(bus, driver, dry_run)
        if not dry_run:
            bus.check_writable(bus.drivers / driver / "bind")
    for device in devices:
        if device not in moving:
            print(f"{device.address} is already {f'bound to {device.driver}' if device.driver else 'unbound'}")
    return [Move(device, device.driver, driver, override_of(device)) for device in moving]


def override_of(device: Device) -> str:
    override = sysfs.read(device.path / "driver_override")
    return "" if override == "(null)" else override


def set_override(device: Device, driver: str) -> None:
    if override_of(device) != driver:
        sysfs.write(device.path / "driver_override", driver or "\n")


def await_driver(device: Device, driver: str | None) -> None:
    """A driver may put off its probe until after the write has returned."""
    deadline = time.monotonic() + 2
    while device.driver != driver:
        if time.monotonic() > deadline:
            raise Failure(f"{device.address} is {f'on {device.driver}' if device.driver else 'unbound'}")
        time.sleep(0.01)


def put_on(bus: Bus, device: Device, driver: str | None, override: str) -> None:
    """Leaves the device on `driver`, with `override` as its driver_override."""
    if (current := device.driver) != driver:
        if current:
            sysfs.write(bus.drivers / current / "unbind", device.address)
            await_driver(device, None)
        if driver:
            # Any other driver must know the device by its id: an override would force it on foreign hardware.
            set_override(device, driver if driver in USERSPACE_DRIVERS else override)
            sysfs.write(bus.drivers / driver / "bind", device.address)
            await_driver(device, driver)
    set_override(device, override)


def roll_back(bus: Bus, moves: list[Move]) -> bool:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    complete = True
    for move in reversed(moves):
        try:
            put_on(bus, move.device, move.old, move.old_override)
        except Failure as failure:
            cli.warn(f"{move.device.address} could not be put back on {move.old or 'no driver'}: {failure}")
            complete = False
    return complete


def carry_out(bus: Bus, moves: list[Move]) -> None:
    for count, move in enumerate(moves, start=1):
        try:
            put_on(bus, move.device, move.new, "")
        except (Failure, KeyboardInterrupt) as problem:
            restored = roll_back(bus, moves[:count])
            raise Failure(
                f"cannot move {move.device.address} to {move.new or 'no driver'}: {str(problem) or 'interrupted'}",
                ("every device is back on its old driver, and " if restored else "") + "dmesg may say why",
            ) from problem
