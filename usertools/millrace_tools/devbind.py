"""The command line of millrace-devbind."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterable
from typing import Any

from . import binding, doctor, status, tree
from .cli import Failure, Parser, printable
from .finding import STOP
from .pci import Bus, Device

EXAMPLES = """\
examples:
  millrace-devbind -s                      list the devices; a ConnectX on mlx5_core is ready
  millrace-devbind --check                 say what would stop a start or cost speed
  millrace-devbind -b mlx5_core 05:00.0    bring back a card that was bound to vfio-pci
"""


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        description="Show, check and change which kernel driver has a PCI device.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("devices", nargs="*", metavar="DEVICE", help="0000:05:00.0, 05:00.0, 05:00.* or an interface")
    parser.add_argument("-s", "--status", action="store_true", help="list the devices")
    parser.add_argument("--status-dev", action="append", choices=status.GROUPS, help="list a group; may be repeated")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("-b", "--bind", metavar="DRIVER", help="move the devices to this driver, or to 'none'")
    action.add_argument("-u", "--unbind", action="store_const", dest="bind", const="none", help="the same as -b none")
    action.add_argument("--check", action="store_true", help="examine the host and the cards; changes nothing")
    parser.add_argument("--force", action="store_true", help="also move a device that the host is using")
    parser.add_argument("--dry-run", action="store_true", help="say what -b or -u would do")
    parser.add_argument("--json", action="store_true", help="print one JSON object; alone, it implies -s")
    options = parser.parse_intermixed_args(arguments)
    if options.bind is None and not options.check:
        options.status |= options.json
        if not options.status and not options.status_dev:
            parser.error("nothing to do; give -s, --check, -b or -u")
    if options.bind is not None and not (options.bind and options.devices):
        parser.error("-b takes a driver and then devices, and -u takes devices")
    return options


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def move(bus: Bus, devices: list[Device], options: argparse.Namespace) -> list[dict[str, Any]]:
    driver = None if options.bind.lower() == "none" else options.bind
    if driver and (":" in driver or any(path.name == driver for each in bus.devices() for path in each.interfaces)):
        raise Failure(f"'{driver}' is a device, not a driver", "write -b DRIVER DEVICE")
    for device in devices:
        if not status.group_of(device):
            raise Failure(f"{device.address} is no network, baseband or crypto device", "check the address with -s")
    moves = binding.plan(bus, devices, driver, options.force, options.dry_run)
    if not options.dry_run:
        binding.carry_out(bus, moves)
    verb = "would move" if options.dry_run else "moved"
    show(f"{verb} {each.device.address} from {each.old or 'no driver'} to {each.new or 'no driver'}" for each in moves)
    return [{"address": each.device.address, "from": each.old, "to": each.new} for each in moves]


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    bus = Bus()
    named = list(dict.fromkeys(device for word in options.devices for device in bus.find(word)))
    result: dict[str, Any] = {}
    if options.bind:
        with contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
            result.update(moves=move(bus, named, options), dry_run=options.dry_run)
    if options.status or options.status_dev:
        groups = list(dict.fromkeys(options.status_dev or status.GROUPS))
        listed = named if named and not options.bind else bus.devices()
        result["devices"] = [status.describe(bus, device) for device in listed if status.group_of(device) in groups]
        show([] if options.json else status.as_text(result["devices"], groups))
        show([] if options.json or "net" not in groups else tree.as_text(listed))
    if options.check:
        report = doctor.examine(bus, named or [device for device in bus.devices() if device.is_mlx5])
        result["findings"] = [
            {"subject": subject, **dataclasses.asdict(each)} for subject in report for each in report[subject]
        ]
        result["can_start"] = doctor.count(report, STOP) == 0
        show([] if options.json else doctor.as_text(report))
    if options.json:
        print(json.dumps(result, indent=2))
    return 0 if result.get("can_start", True) else 1
