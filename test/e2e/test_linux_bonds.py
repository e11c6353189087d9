"""A forwarder on a hardware bond of the card's two ports, which the real kernel sets up."""

import re
import threading
import time

import pytest
from scapy.contrib.lacp import LACP, SlowProtocol
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

import console
from console import Console
from guest_shell import GuestShell
from harness import dpdk_testpmd, installed, mac, need, plugin_testpmd, wait_for

pytestmark = pytest.mark.linux
PEER = "02:00:00:00:01:00"
SLOW_PROTOCOLS = b"\x88\x09"
ENSLAVE = """ip link add bond0 type bond miimon 50 mode %s
for port in sim0 sim1; do ip link set $port down; ip link set $port master bond0; done
ip link set bond0 up"""
SETUP = f"""{ENSLAVE}
until [ -e /sys/class/infiniband/mlx5_bond_0 ]; do sleep 0.1; done
sleep 0.5"""
# Debian's kernel cannot put tc's rules into the card. So the way in is the kernel's, and the way out a transfer rule.
WITH_A_FUNCTION = f"""for pf in 0 1; do devlink dev eswitch set pci/10000:00:00.$pf mode switchdev; done
echo 1 >/sys/bus/pci/devices/10000:00:00.0/sriov_numvfs
representor=$(basename $(dirname $(grep -lx pf0vf0 /sys/class/net/*/phys_port_name)))
ip link set $representor up
ip link set $(ls /sys/bus/pci/devices/10000:00:01.0/net) address {mac(0)} up
(echo flow create 0 transfer pattern port_id id is 1 / eth / ipv4 / end actions port_id id 0 / end; sleep 1000) |
    {installed("millrace-testpmd")} --no-huge -a sim0,representor=0 -- -i --flow-isolate-all >/run/pf 2>&1 &
until grep -q created /run/pf; do kill -0 $!; sleep 0.1; done
{ENSLAVE}
until dmesg | grep -q 'lag map'; do sleep 0.1; done
tc qdisc add dev bond0 ingress
tc filter add dev bond0 ingress protocol ip matchall action mirred egress redirect dev $representor"""


class PeerSwitch:
    """The far end of both cables. It answers LACP, and keeps the other frames."""

    def __init__(self, cables):
        self.cables, self.frames, self.ending = cables, ([], []), False
        self.threads = [threading.Thread(target=self.serve, args=[number], daemon=True) for number in (0, 1)]
        for thread in self.threads:
            thread.start()

    def serve(self, number):
        in_use_with_a_short_timeout = 0x3f
        while not self.ending:
            frame = self.cables[number].receive(0.05)
            if frame and frame[12:14] == SLOW_PROTOCOLS:
                asked = Ether(frame)[LACP]
                fields = ("system_priority", "system", "key", "port_priority", "port_number", "state")
                answer = LACP(version=1, actor_system=PEER, actor_key=1, actor_port_number=number + 1,
                              actor_state=in_use_with_a_short_timeout,
                              **{f"partner_{field}": getattr(asked, f"actor_{field}") for field in fields})
                self.cables[number].send(Ether(src=PEER, dst="01:80:c2:00:00:02") / SlowProtocol(subtype=1) / answer)
            elif frame and frame[12:14] == b"\x08\0":
                self.frames[number].append(frame)

    def exchange(self, cable, count=40):
        """How many come back by each cable."""
        before = [len(each) for each in self.frames]
        self.cables[cable].send(*flows(count))
        wait_for(lambda: sum(map(len, self.frames)) == sum(before) + count, lambda: f"{count} frames after {before}")
        return [len(each) - earlier for each, earlier in zip(self.frames, before)]


def flows(count):
    return [bytes(Ether(src=PEER, dst=mac(0)) / IP(src=f"10.0.0.{n}") / UDP(dport=9) / bytes(30)) for n in range(count)]


@pytest.fixture
def bond(sim, taps, tmp_path):
    switch, shell = PeerSwitch(taps(2)), GuestShell(sim, tmp_path)

    def start(mode, line, setup=SETUP, name="bond0"):
        arguments = ["-i", "-a", "--rxq=2", "--txq=2", "--rxd=512"]
        command = line(*arguments, eal=["-a", name]) if line is console.command_line else line(*arguments, ports=2)
        return Console(shell.start(switch.cables, setup % mode, command)), switch, shell

    yield start
    switch.ending = True
    for thread in switch.threads:
        thread.join()


def is_aggregated(shell):
    """Whether both members have heard from the partner within the last three seconds."""
    return shell("cat /sys/class/net/sim?/bonding_slave/ad_actor_oper_port_state").split() == ["63", "63"]


def fail(member):
    """A script that ends when the kernel has moved that member's queues."""
    remapped = f"dmesg | grep 'lag map' | tail -n 1 | grep -q '1:{2 - member} port 2:{2 - member}'"
    return f"ip link set sim{member} down; until {remapped}; do sleep 0.05; done"


def restore(member):
    status = f"/sys/class/net/sim{member}/bonding_slave/mii_status"
    return f"ip link set sim{member} up; until grep -q up {status}; do sleep 0.05; done"


@pytest.mark.parametrize("line", [
    pytest.param(dpdk_testpmd, id="dpdk", marks=pytest.mark.full),
    pytest.param(console.command_line, id="millrace"),
    pytest.param(plugin_testpmd, id="plugin", marks=pytest.mark.full)])
def test_both_cables_carry_traffic_and_lacp_stays_with_the_kernel(bond, line):
    session, switch, shell = bond("802.3ad lacp_rate fast", line)
    assert "Number of available ports: 1" in session.ask("show port summary all")
    wait_for(lambda: is_aggregated(shell), "the aggregation")
    wait_for(lambda: all(switch.exchange(0)), "frames by both cables")
    assert all(switch.exchange(1))
    if line is not dpdk_testpmd:
        time.sleep(4)
        assert is_aggregated(shell)
        assert re.search(r"Link speed: 200 Gbps", session.ask("show port info 0"))
        counts = session.xstats(0)
        assert counts["rx_good_packets"] == sum(map(len, switch.frames))
        assert counts["rx_phy_packets"] == counts["member0_rx_phy_packets"] + counts["member1_rx_phy_packets"]
        assert min(counts["member0_rx_phy_packets"], counts["member1_rx_phy_packets"]) >= 40
        shell(fail(0))
        assert switch.exchange(1) == [0, 40]
    session.quit()


@pytest.mark.full
def test_a_virtual_function_on_a_bond_uses_both_cables_and_follows_a_failover(bond):
    for program in "devlink", "tc":
        need(program)
    session, switch, shell = bond("balance-xor", console.command_line, WITH_A_FUNCTION, "10000:00:01.0")
    session.ask("show port info 0")
    wait_for(lambda: all(switch.exchange(0)), "frames by both cables")
    assert all(switch.exchange(1))
    shell(fail(0))
    assert switch.exchange(1) == [0, 40]
    counts = session.xstats(0)
    assert counts["tx_good_packets"] == counts["rx_good_packets"] == sum(map(len, switch.frames))
    assert not session.quit()["violations"]


@pytest.mark.full
@pytest.mark.parametrize("mode", ["802.3ad lacp_rate fast", "active-backup"])
def test_every_packet_is_counted_through_failovers(bond, mode):
    session, switch, shell = bond(mode, console.command_line)
    traffic = flows(4)

    def feed():
        for cable in switch.cables:
            cable.send(*traffic)
        time.sleep(0.01)

    for number in range(100):
        shell(f"{fail(number % 2)}; {restore(number % 2)}", feed)

    def balances():
        counts = session.xstats(0)
        left = sum(map(len, switch.frames))
        return left == counts["tx_good_packets"] == counts["rx_good_packets"] - counts["tx_errors"] and counts
    counts = wait_for(balances, lambda: f"{list(map(len, switch.frames))} to agree with {session.xstats(0)}")
    assert all(switch.frames) and counts["tx_errors"] == counts["tx_dropped_link_down"] > 0
    assert sum(switch.exchange(0)) == 40 and "Link status: up" in session.ask("show port info 0")
    delivered = sum(port["delivered"] for port in session.quit()["ports"])
    assert delivered == counts["rx_good_packets"] + 40
