"""Two cabled ports, driven through test/ethdev/agent: simulated ones, or those that MILLRACE_TEST_PORTS names."""

import contextlib
import errno
import functools
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import port_guest
import pytest
from harness import BUILD, LINUX, MODELS, STRICT, launcher, pci, wait_for
from host import run

PHYSICAL = os.environ.get("MILLRACE_TEST_PORTS")
SIMULATED_PORTS = [pci(0), pci(1)]


@dataclass(frozen=True)
class Card:
    model: str  # or "physical"
    verbs: bool = False

    def __str__(self):
        return f"{self.model}-{'verbs' if self.verbs else 'devx'}"


def on_cards(*usual, others=True):
    """Runs a test on the `usual` cards, such as "cx5-verbs"; with `others`, a full run adds every model through
    DevX, and the oldest and newest through Verbs."""
    every = [Card(model, verbs) for model in (["physical"] if PHYSICAL else MODELS) for verbs in (False, True)]
    if PHYSICAL:
        chosen = [card for card in every if others or any(name.endswith("verbs") == card.verbs for name in usual)]
    else:
        chosen = [card for card in every if str(card) in usual]
        rest = [card for card in every if card not in chosen and (not card.verbs or card.model in ("cx4lx", "cx7"))]
        chosen += [pytest.param(card, marks=pytest.mark.full) for card in rest if others]
    return pytest.mark.parametrize("card", chosen, ids=str)


every_card = on_cards("cx6dx-devx", "cx4lx-verbs")
both_backends = on_cards("cx6dx-devx", "cx6dx-verbs", others=False)
one_card = on_cards("cx6dx-devx", others=False)


def simulated_only(need):
    return pytest.mark.skipif(bool(PHYSICAL), reason=f"needs the simulated card, for {need}")


def ip(*words):
    result = run("ip", "-json", *words)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout or "[]")


def uses_of(interface):
    """Every interface that is up has a link-local IPv6 address and its routes, so those do not count."""
    (link,) = ip("address", "show", "dev", interface)
    uses = [f"the address {each['local']}" for each in link["addr_info"] if not each["local"].startswith("fe80:")]
    for family in ("-4", "-6"):
        for route in ip(family, "route", "show", "table", "all"):
            devices = [hop.get("dev") for hop in (route, *route.get("nexthops", []))]
            if interface in devices and not route["dst"].startswith(("fe80:", "ff00:")):
                uses.append(f"a route to {route['dst']}")
    uses += [f"{link['master']} as its master"] if "master" in link else []
    return uses + [f"{other['ifname']} on top of it" for other in ip("link") if other.get("link") == interface]


def objection_to(address):
    folder = Path(os.environ.get("SYSFS_PCI_DEVICES", "/sys/bus/pci/devices"), address)
    if not folder.exists():
        return f"there is no PCI device {address}; millrace-devbind --status lists them"
    interfaces = {path.name for path in folder.glob("net/*")} & {link["ifname"] for link in ip("link")}
    if not interfaces:
        return f"{address} has no interface in this network namespace, so it is not known to be idle"
    for interface in interfaces:
        if uses := uses_of(interface):
            return f"{address} ({interface}) has {uses[0]}; the tests take over their ports, so name idle ones"
    return None


@functools.cache
def physical_ports():
    """Ends the whole run if the host uses either. They come in the order of their port numbers."""
    names = PHYSICAL.lower().split(",")
    ports = sorted({name if name.count(":") == 2 else f"0000:{name}" for name in names})
    if len(names) != 2 or len(ports) != 2 or not all(re.fullmatch(r"\w+:\w\w:\w\w\.\d", port) for port in ports):
        pytest.exit("MILLRACE_TEST_PORTS: give two PCI addresses, as in 0000:05:00.0,0000:05:00.1", returncode=2)
    for objection in filter(None, map(objection_to, ports)):
        pytest.exit(f"MILLRACE_TEST_PORTS: {objection}", returncode=2)
    return ports


@contextlib.contextmanager
def mtus_put_back():
    """A port leaves a raised MTU in place, and physical ones outlast the test."""
    bus = Path(os.environ.get("SYSFS_PCI_DEVICES", "/sys/bus/pci/devices"))
    names = [path.name for port in (physical_ports() if PHYSICAL else []) for path in bus.glob(f"{port}/net/*")]
    before = {name: ip("link", "show", "dev", name)[0]["mtu"] for name in names}
    try:
        yield
    finally:
        for name, mtu in before.items():
            assert run("ip", "link", "set", "dev", name, "mtu", str(mtu)).returncode == 0


class Refusal(Exception):
    """A millrace::Error."""

    def __init__(self, message, number=None):
        super().__init__(message)
        self.number = number


@contextlib.contextmanager
def refused(*words):
    with pytest.raises(Refusal) as caught:
        yield
    for word in words:
        assert word in str(caught.value)


def request_line(operation, values):
    def text(value):
        if isinstance(value, (list, tuple, range)):
            return ",".join(map(str, value))
        return value.hex() if isinstance(value, bytes) else int(value) if isinstance(value, int) else value

    return " ".join([operation, *(f"{key}={text(value)}" for key, value in values.items())]) + "\n"


class Port:
    """A name that is no method here is an operation of the agent, on this port."""

    def __init__(self, rig, number):
        self.rig, self.number, self.strays = rig, number, []
        self.info = SimpleNamespace(**self.open())

    def __getattr__(self, operation):
        return functools.partial(self.rig.ask, operation, port=self.number)

    def send(self, packets=(), **how):
        """Sends what is staged, and then `packets`; see Rig.stage."""
        self.rig.stage(packets)
        return self.rig.ask("send", port=self.number, **how)

    def receive(self, count, **how):
        """Exactly `count` of the tests' frames; for 0, those that are there."""
        answer = self.rig.ask("receive", port=self.number, count=count, **how)
        self.strays += packets_of(answer["strays"])
        assert count in (0, len(answer["frames"])), f"{len(answer['frames'])} of {count} came: {self.counters()}"
        return packets_of(answer["frames"])

    def counters(self):
        """The extended statistics, less the frames that were not the tests'."""
        counters = self.xstats()
        for stray in self.strays:
            for name in ("rx_good", f"rx_q{stray.queue}"):
                counters[f"{name}_packets"] -= 1
                counters[f"{name}_bytes"] -= len(stray.frame)
        return counters

    def drops(self):
        return {name: count for name, count in self.counters().items() if "_dropped_" in name and count}

    def drain(self, queue=0):
        def drained():
            self.cleanup(queue=queue)
            return self.in_flight(queue=queue) == 0

        wait_for(drained, "sends to complete")

    def wait_for_event(self, kind, count=1, meanwhile=lambda: None):
        def happened():
            meanwhile()
            return [event for event in self.events() if event["kind"] == kind]

        wait_for(lambda: len(happened()) >= count, lambda: f"{kind} after {self.events()}")
        return happened()[count - 1]

    def kernel_view(self):
        (link,) = json.loads(self.rig.shell(f"ip -json -details link show dev {self.info.interface}"))
        return link


def packets_of(described):
    return [SimpleNamespace(**dict(each, frame=bytes.fromhex(each["frame"]))) for each in described]


class Rig:
    """Port 0 is `sender` and port 1 `receiver`. A name that is no method here is an operation of the agent."""

    def __init__(self, process, log, agent):
        self.process, self.log_path, self.agent = process, log, agent
        self.has_host = False
        self.left_its_mark = False  # on the card or the kernel, for a later test to trip over

    def __getattr__(self, operation):
        return functools.partial(self.ask, operation)

    def log(self):
        return self.log_path.read_text()

    def exchange(self, lines):
        self.left_its_mark |= any(re.match("fault|shell (?!ip -json|ip link set pf)", line) for line in lines)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write("".join(lines).encode())
        answers = [json.loads(self.process.stdout.readline() or "null") for _ in lines]
        for answer in answers:
            if answer is None:
                raise Refusal(f"the agent ended with status {self.process.wait()}: {self.log()}")
            if "error" in answer:
                raise Refusal(answer["error"], answer["errno"])
        return [answer["result"] for answer in answers]

    def ask(self, operation, **values):
        answer = self.exchange([request_line(operation, values)])[0]
        if self.has_host and (operation in ("start", "set_filter", "set_promiscuous") or "to" in values):
            # A host follows its function's filter a moment later, or at once when told its trust again.
            self.shell(f"ip link set pf{values['port']} vf 0 trust on")
        return answer

    def shell(self, command):
        return self.exchange([f"shell {command}\n"])[0]

    def stage(self, packets):
        """Each packet is a frame's bytes, or a dict with `frame` and fields of the packet's header."""
        fields = [packet if isinstance(packet, dict) else {"frame": packet} for packet in packets]
        self.exchange([request_line("stage", each) for each in fields])

    def start(self, **config):
        """The sender gets the settings for sending, the receiver the rest; it is promiscuous unless told not."""
        sending = {key: value for key, value in config.items() if key.startswith("tx_") or key == "mtu"}
        receiving = {key: value for key, value in config.items() if not key.startswith("tx_")}
        for port, settings in ((self.sender, {"rx_queues": 0, **sending}), (self.receiver, receiving)):
            port.stop()
            port.configure(**{"promiscuous": True, **settings})
            port.start()
        self.wait_for_link()
        return self.sender, self.receiver

    def cable_end(self, port):
        """The interface that takes the port's link down with it."""
        return f"pf{port.number}" if self.has_host else port.info.interface

    def wait_for_link(self):
        wait_for(lambda: self.sender.link()["up"] and self.receiver.link()["up"], "the link; is there a cable?")

    def carry(self, packets, count=None, **how):
        """Sends on one port, and returns what the other receives."""
        assert self.sender.send(packets) == len(packets)
        return self.receiver.receive(len(packets) if count is None else count, **how)

    def close(self):
        for port in (self.sender, self.receiver):
            port.close()
        self.release()
        assert self.buffers_out() == {"send": 0, "receive": 0}
        self.process.stdin.close()
        assert self.process.wait(timeout=120) == 0, self.log()


def command_for(card, arguments, sim):
    if PHYSICAL:
        ports, start = physical_ports(), []
        assert not sim, "mark this test simulated_only"
        arguments += ",dv_flow_en=0" * card.verbs
    else:
        ports = ["mlx5_0", "mlx5_1"]
        start = launcher("--model", card.model, *STRICT, *sim.split(), *["--deny", "devx"] * card.verbs)
    named = [word for port in ports for word in ("-a", f"{port},{arguments.strip(',')}".rstrip(","))]
    return start, [BUILD / "test/ethdev/port-agent", "--no-huge", "--no-telemetry", *named]


@contextlib.contextmanager
def rig_of_its_own(start, agent, killed):
    with tempfile.TemporaryDirectory() as folder, mtus_put_back():
        log, report = Path(folder, "log"), Path(folder, "report.json")
        start = start and [*start[:-1], "--report", report, "--"]
        with log.open("w") as errors:
            process = subprocess.Popen(
                start + agent, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
            )
        process.stdout = open(os.dup(process.stdout.fileno()), "rb")  # buffered, for readline
        try:
            yield Rig(process, log, agent)
        finally:
            process.stdin.close()  # upon which the agent puts the ports back as it found them
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=60)
            process.terminate()
            process.stdout.close()
            print(log.read_text())
        assert not start or killed or json.loads(report.read_text())["objects_alive"] == {}


@contextlib.contextmanager
def rig_in_a_shared_guest(start, agent):
    turn = port_guest.Turn(start, agent)
    rig = Rig(turn, turn.log, agent)
    try:
        yield rig
    finally:
        turn.close()
        turn.wait()
        print(rig.log())
        turn.end(reusable=not rig.left_its_mark)


@contextlib.contextmanager
def cabled(card, arguments="", sim="", packets=2048, buffer_bytes=2176, killed=False):
    """Opens both ports with these device arguments. At the end every buffer must be back, and the card content."""
    start, agent = command_for(card, arguments, sim)
    shares = LINUX and start and not sim and not killed
    with rig_in_a_shared_guest(start, agent) if shares else rig_of_its_own(start, agent, killed) as rig:
        rig.has_host = LINUX == "vf" and "--vf" not in sim and "netdev" not in sim
        try:
            rig.make_pool(packets=packets, buffer_bytes=buffer_bytes)
            rig.sender, rig.receiver = Port(rig, 0), Port(rig, 1)
            yield rig
            rig.close()
        except Refusal as refusal:
            if PHYSICAL and refusal.number == errno.ENOTSUP:
                pytest.skip(str(refusal))
            raise
