"""A card in switchdev mode, which the real kernel sets up. Virtual function N is 10.0.0.1N, in the namespace vfN."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import Ether
from scapy.layers.vxlan import VXLAN

import console
from console import Console
from guest_shell import GuestShell
import harness
from harness import BUILD, PREFIX, installed, mac, need, plugin_testpmd, wait_for

sys.path.append(str(next(PREFIX.glob("lib*/**/millrace_bench")).parent))
from millrace_bench import applications  # noqa: E402

pytestmark = pytest.mark.linux
CARD, PEER = "10000:00:00.0", "02:00:00:00:01:00"
PING = "ip netns exec vf0 busybox ping -c 3 -i 0.2 -W 5"
ALL_ANSWERED = " 0% packet loss"


def switchdev(functions):
    return f"""device=/sys/bus/pci/devices/{CARD}
devlink dev eswitch set pci/{CARD} mode switchdev
echo {functions} >$device/sriov_numvfs
ip link set sim0 up
for n in $(seq 0 {functions - 1}); do
    own=$(ls $device/virtfn$n/net)
    representor=$(basename $(dirname $(grep -lx pf0vf$n $device/net/*/phys_port_name)))
    ip link set $representor name rep$n up
    ip netns add vf$n
    ip link set $own netns vf$n
    ip -n vf$n link set $own name own address 02:00:00:00:07:0$n up
    ip -n vf$n address add 10.0.0.1$n/24 dev own
done
ip address add 10.0.0.1/24 dev rep0"""


@pytest.fixture
def shell(sim, tmp_path):
    for program in "devlink", "busybox":
        need(program)
    return GuestShell(sim, tmp_path)


def ours(devargs, *arguments):
    return console.command_line("-i", *arguments, eal=["-a", f"sim0,{devargs}"])


def plugin(devargs, *arguments):
    return plugin_testpmd("-i", *arguments, devargs=devargs)


def next_ip_frame(tap):
    while (frame := tap.receive())[12:14] != b"\x08\0":
        continue
    return Ether(frame)


@pytest.mark.full
def test_the_physical_function_is_an_ordinary_port_and_leaves_the_switch_alone(shell, tap):
    session = Console(shell.start([tap], switchdev(1), ours("", "-a", "--rxq=2", "--txq=2")))
    tap.wait_until_forwarding()
    before = session.xstats(0)["rx_good_packets"]
    frames = [bytes(Ether(src=PEER, dst=mac(0)) / IP(src=f"10.1.0.{n}") / UDP() / bytes(30)) for n in range(50)]
    assert sorted(tap.exchange(frames)) == sorted(frames)
    assert ALL_ANSWERED in shell(f"{PING} 10.0.0.1")
    assert session.xstats(0)["rx_good_packets"] == before + 50
    assert "Switch port: p0, vport 65535" in session.ask("stop", "show port info 0")

    devbind = installed("millrace-devbind")
    assert re.search(r"if=sim0 mode=switchdev\n +`- vf0 10000:00:01.0 .* representor=rep0\n", shell(f"{devbind} -s"))
    assert "switchdev, with 1 representors" in shell(f"{devbind} --check sim0")
    for devargs, cause in [("representor=vf[0-1]", "no virtual function 1"), ("representor=pf1vf0", "another physical"),
                           ("representor=sf0", "sub-functions"), ("representor=[3-1]", "bad range"),
                           ("representor=vf", "malformed"), ("dv_flow_en=0", "needs DevX")]:
        assert cause in shell(f"{installed('millrace-testpmd')} --no-huge --no-telemetry -a 'sim0,{devargs}'")
    assert session.quit()["objects_alive"] == {}


@pytest.mark.parametrize("line", [ours, pytest.param(plugin, marks=pytest.mark.full)])
def test_representors_and_transfer_rules(shell, tap, line):
    command = line("representor=pf0vf[0-1]", "--portlist=1,2", "--rxd=256", "--txd=256")
    session = Console(shell.start([tap], switchdev(2), command, f"ip -n vf0 neighbour flush all; {PING} 10.0.0.1"))
    assert f"{CARD}_representor_vf1" in session.ask("show port info 2")
    session.ask("start")
    assert ALL_ANSWERED in shell(f"{PING} 10.0.0.11")
    session.ask("stop")
    assert [session.xstats(port)["rx_good_packets"] >= 3 for port in range(3)] == [False, True, True]

    def transfer(port, attributes, pattern, actions):
        answer = session.ask(f"flow create {port} transfer {attributes} pattern {pattern} / end "
                             f"actions {actions} / end")
        assert " created" in answer, answer
    transfer(1, "", "eth", "count / port_id id 2")
    transfer(0, "", "represented_port ethdev_port_id is 2", "jump group 3")
    transfer(0, "group 3", "eth / ipv4", "set_ttl ttl_value 7 / represented_port ethdev_port_id 1")
    assert shell(f"{PING} 10.0.0.11").count("ttl=7 ") == 3
    assert int(re.search(r"hits: (\d+)", session.ask("flow query 1 0 count"))[1]) >= 3
    assert "back where they came from" in session.ask("flow create 1 transfer pattern end actions port_id id 1 / end")

    session.ask("flow flush 0", "flow flush 1", "set vxlan ip-version ipv4 vni 42 udp-src 77 udp-dst 4789 "
                f"ip-src 192.0.2.2 ip-dst 192.0.2.1 eth-src {mac(0)} eth-dst {PEER}")
    transfer(0, "", "port_id id is 1 / eth / ipv4", "vxlan_encap / represented_port ethdev_port_id 0")
    transfer(0, "", "eth / ipv4 / udp / vxlan vni is 42", "vxlan_decap / represented_port ethdev_port_id 1")
    shell(f"ip -n vf0 neighbour add 10.0.0.99 lladdr {PEER} dev own")
    tap.send(Ether(src=PEER, dst=mac(0)) / IP(src="192.0.2.1", dst="192.0.2.2") / UDP(dport=4789) /
             VXLAN(flags=8, vni=42) / Ether(src=PEER, dst="02:00:00:00:07:00") /
             IP(src="10.0.0.99", dst="10.0.0.10") / ICMP(id=5) / bytes(30))
    answer = next_ip_frame(tap)
    assert (answer[VXLAN].vni, answer[VXLAN][IP].src, answer[ICMP].type, answer[ICMP].id) == (42, "10.0.0.10", 0, 5)

    shell("kill -9 $(cat /run/program)")
    assert session.run.finish(137)["objects_alive"] == {} and ALL_ANSWERED in session.run.output


@pytest.mark.full
@pytest.mark.parametrize("line", [ours, plugin])
def test_one_poll_of_a_shared_queue_serves_every_representor(shell, tap, line):
    command = line("representor=pf0vf[0-1]", "--portlist=0", "--rxq-share", "--forward-mode=shared_rxq", "-a")
    session = Console(shell.start([tap], switchdev(2), command))
    for number, (count, size) in enumerate([(3, 1000), (5, 1200)]):
        shell(f"ip -n vf{number} neighbour add 10.0.0.99 lladdr {PEER} dev own\n"
              f"ip netns exec vf{number} busybox ping -c {count} -i 0.2 -W 1 -s {size} 10.0.0.99")
        session.wait_for_count(1 + number, "rx_good_bytes", count * size)
    assert session.xstats(1)["rx_good_bytes"] < 5000 and session.xstats(0)["rx_good_bytes"] < 1000
    assert session.quit()["objects_alive"] == {}


@pytest.mark.full
@pytest.mark.parametrize("program", ["test-rte-switch", "test-plugin-switch"])
def test_the_same_in_c(shell, tap, program):
    variable = f"export PLUGIN={harness.plugin()}" if "plugin" in program else ""
    setup = f"{switchdev(2)}\n{variable}\nip netns exec vf0 busybox ping -i 0.2 10.0.0.11 >/dev/null 2>&1 &"
    assert not shell.start([tap], setup, [BUILD / "test/dpdk" / program]).finish()["violations"]


@pytest.mark.full
def test_the_learning_switch_leaves_known_pairs_to_the_card_and_forgets_them(shell, tap):
    command = [BUILD / "app/examples/learning_switch", "--no-huge", "--no-telemetry", "-l", "0-1",
               "-a", "sim0,representor=vf[0-3]", "--", 4000]
    run = shell.start([tap], switchdev(4), command)
    run.wait_for_output("switching between 5 ports")
    for function in 1, 2, 3:
        assert ALL_ANSWERED in shell(f"{PING} 10.0.0.1{function}")
    assert "same" in shell("head -c 2000000 /dev/urandom >/run/sent; "
                           "(sleep 5 | ip netns exec vf3 busybox nc -l -p 9 >/run/got) & sleep 1; "
                           "ip netns exec vf2 busybox nc 10.0.0.13 9 </run/sent; wait; "
                           "cmp /run/sent /run/got && echo same")
    shell(f"ip -n vf1 neighbour add 10.0.0.99 lladdr {PEER} dev own")
    tap.send(Ether(src=PEER, dst="02:00:00:00:07:01") / IP(src="10.0.0.99", dst="10.0.0.11") / ICMP(id=5) / bytes(30))
    assert next_ip_frame(tap)[ICMP].id == 5
    forgotten = r"07:02 to 02:00:00:00:07:03 is forgotten, after (\d+) packets in the card"
    assert int(wait_for(lambda: re.search(forgotten, run.output), lambda: run.output)[1]) > 1000
    shell("kill -INT $(cat /run/program)")
    assert run.finish()["objects_alive"] == {}


@pytest.mark.full
def test_open_vswitch_switches_between_representors_and_has_the_card_take_its_flows(shell, tap):
    try:
        ovs = applications.Switch(Path("/run"))
    except applications.Unavailable as reason:
        pytest.skip(str(reason))
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in ovs.environment.items()
                         if name.startswith("OVS_") or name == "LD_LIBRARY_PATH")
    vsctl, appctl = ovs.find("ovs-vsctl"), f"{ovs.find('ovs-appctl')} --target=/run/control"
    eal = f"--no-huge -m 600 --legacy-mem --no-shconf --no-telemetry -d {harness.plugin()} -a {CARD}"
    ports = "".join(f" -- add-port br0 p{number} -- set Interface p{number} type=dpdk options:n_rxq_desc=256 "
                    f"options:n_txq_desc=256 'options:dpdk-devargs=\"{CARD}{more}\"'"
                    for number, more in enumerate(["", ",representor=vf0", ",representor=vf1"]))
    script = f"""{switchdev(2)}
modprobe tun
export {variables}
{ovs.find("ovsdb-tool")} create /run/conf.db {ovs.find("vswitch.ovsschema")}
unshare -m sh -c 'mount -t tmpfs none /tmp && exec "$@"' sh \\
    {ovs.find("ovsdb-server")} /run/conf.db --remote=punix:/run/db.sock </dev/null &
{vsctl} --retry --no-wait init -- set Open_vSwitch . other_config:dpdk-init=true other_config:hw-offload=true \
    other_config:pmd-cpu-mask=2 other_config:per-port-memory=true 'other_config:dpdk-extra="{eal}"' \
    -- add-br br0 -- set Bridge br0 datapath_type=netdev {ports}"""
    run = shell.start([tap], script, ovs.daemon)
    for step in "EAL ARGS", "DPDK Enabled", "added interface br0":
        run.wait_for_output(step)
    wait_for(lambda: ALL_ANSWERED in shell(f"{PING} 10.0.0.11"), lambda: run.output)
    shell(f"ip -n vf1 neighbour add 10.0.0.99 lladdr {PEER} dev own")
    tap.send(Ether(src=PEER, dst="02:00:00:00:07:01") / IP(src="10.0.0.99", dst="10.0.0.11") / ICMP(id=5) / bytes(30))
    assert next_ip_frame(tap)[ICMP].id == 5

    def polled():
        return int(shell(f"{vsctl} get Interface p1 statistics:rx_packets"))
    before = polled()
    assert ALL_ANSWERED in shell("ip netns exec vf0 busybox ping -c 60 -i 0.1 10.0.0.11")
    flows = shell(f"{appctl} dpctl/dump-flows -m")
    counts = re.findall(r"in_port\(p[12]\).*eth_type\(0x0800\).* packets:(\d+),.*offloaded:yes", flows)
    assert len([count for count in counts if int(count) > 40]) == 2 and polled() < before + 20, flows + run.output
    shell(f"{appctl} exit --cleanup")
    assert not run.finish()["violations"]
