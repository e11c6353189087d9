"""How cards, bonds, functions and representors hang together, for --status."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import sysfs
from .pci import Device


class Node(NamedTuple):
    text: str
    children: list[Node]


def interfaces(device: Device) -> str:
    return ",".join(path.name for path in device.own_interfaces) or "none here"


def physical_function(device: Device) -> Node:
    representors = {re.sub(r"^pf\d+(?=vf)", "", function): name for function, name in device.representors.items()}
    children = []
    for link in sorted(device.path.glob("virtfn*"), key=lambda path: int(path.name.removeprefix("virtfn"))):
        function, label = Device(link.resolve()), link.name.replace("virtfn", "vf")
        text = f"{label} {function.address} if={interfaces(function)} drv={function.driver or 'none'}"
        children.append(Node(text + (f" representor={representors.pop(label)}" if label in representors else ""), []))
    children += [Node(f"{each.address} if={interfaces(each)} drv={each.driver or 'none'}", [])
                 for each in device.sub_functions]
    children += [Node(f"{function} representor={name}", []) for function, name in representors.items()]
    mode = "switchdev" if device.is_switchdev else "legacy"
    return Node(f"{device.address} if={interfaces(device)} mode={mode}", children)


def card(ports: list[Device]) -> Node:
    children = []
    for port in ports:
        if not port.bond_members:
            children.append(physical_function(port))
        elif port == next(each for each in ports if each in port.bond_members):
            mode = sysfs.read(port.own_interfaces[0] / "master/bonding/mode").partition(" ")[0] or "unknown"
            members = [physical_function(member) for member in port.bond_members]
            children.append(Node(f"hardware bond {port.master} mode={mode}", members))
    return Node(f"{ports[0].address[:-2]} '{ports[0].name}'", children)


def branches(nodes: list[Node]) -> Iterator[str]:
    for number, node in enumerate(nodes, start=1):
        yield ("`- " if number == len(nodes) else "|- ") + node.text
        yield from (("   " if number == len(nodes) else "|  ") + line for line in branches(node.children))


def as_text(devices: list[Device]) -> list[str]:
    """Only the cards that are more than plain ports, of which the list above says all."""
    ports = [device for device in devices if device.is_mlx5 and not device.physical_function]
    lines = []
    for _, group in itertools.groupby(ports, lambda port: port.address[:-2]):
        own = list(group)
        if any(port.bond_members or port.virtual_functions or port.sub_functions or port.is_switchdev for port in own):
            root = card(own)
            lines += [root.text, *branches(root.children)]
    heading = "Bonds, functions and representors"
    return ["", heading, "=" * len(heading), *lines] if lines else []
