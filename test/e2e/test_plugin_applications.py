"""Debian's Open vSwitch and DPDK's l3fwd, unmodified, on our driver and on DPDK's."""
import contextlib
import re
import sys

import pytest
from applications import CPUS
from console import wires
from harness import PREFIX, dpdk_eal, mac, numbered_frame, pci, plugin, simulated_kernel_only, wait_for
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

sys.dont_write_bytecode = True
sys.path.append(str(next(PREFIX.glob("lib*/**/millrace_bench")).parent))
from millrace_bench import applications  # noqa: E402

pytestmark = simulated_kernel_only("the host's cache folder and sockets")
PEER, ROUTER = "02:00:00:00:aa:01", "02:00:00:00:aa:02"
RULES = [f"ip,in_port=1,actions=mod_dl_dst:{ROUTER},mod_nw_src:203.0.113.9,dec_ttl,mod_vlan_vid:5,output:2",
         "priority=0,in_port=1,actions=output:2"]


def prepared(make):
    try:
        return make()
    except applications.Unavailable as reason:
        pytest.skip(str(reason))


def flows(count, length):
    """Frames of 100 flows. Their last bytes cancel out in a checksum, and tell them apart."""
    models = [bytes(Ether(src=PEER, dst=mac(0)) / IP(src=f"10.0.0.{flow}", dst="10.1.0.1") / (UDP if flow % 2 else TCP)(
        sport=flow, dport=9) / (bytes(length + 2 * flow) + b"\xff\xff\0\0")) for flow in range(100)]
    return [models[number % 100][:-4] + (number << 16 | 0xffff - number).to_bytes(4, "big") for number in range(count)]


@pytest.fixture
def switch(sim, taps, runtime_folder):
    """switch(driver) runs Open vSwitch between two taps, and gives it with those."""
    @contextlib.contextmanager
    def start(driver, **settings):
        eal = [*dpdk_eal(ports=2, megabytes=600)[1:], *["-d", plugin()] * (driver == "net_millrace")]
        (folder := applications.Path(runtime_folder, driver)).mkdir()
        ovs = prepared(lambda: applications.Switch(folder))
        near, far = taps(2)
        with ovs.configured(eal, CPUS[-1], [pci(0), pci(1)], **settings):
            daemon = sim(wires(near.wire, far.wire), ovs.daemon, env=ovs.environment)
            daemon.wait_for_output("added interface br0")
            ovs.add_rules(daemon.process, *RULES)
            far.wait_until_forwarding(near)
            for port in "p0", "p1":
                assert driver in ovs.call("ovs-vsctl", "get", "Interface", port, "status:driver_name")
            yield ovs, near, far
            ovs.call("ovs-appctl", "exit", "--cleanup")
            assert not daemon.finish()["violations"]
    return start


def test_open_vswitch_rewrites_to_the_same_bytes_and_survives_changes(switch):
    frames, long_frames, results = flows(10_000, 18), flows(300, 2500), {}
    for driver in "mlx5_pci", "net_millrace":
        with switch(driver) as (ovs, near, far):
            before = far.exchange(frames, source=near)
            ovs.call("ovs-vsctl", *"set Interface p0 mtu_request=3000 options:n_rxq=3".split(),
                     *"-- set Interface p1 mtu_request=3000".split())
            far.wait_until_forwarding(near)
            results[driver] = before, sorted(far.exchange(long_frames, source=near))
            counts = ovs.call("ovs-vsctl", "get", "Interface", "p0", "statistics")
            assert re.search(r"rx_dropped=0\b", counts)
            assert "3000" in ovs.call("ovs-vsctl", "get", "Interface", "p0", "mtu")
            wait_for(lambda: re.search(r"rx_q2_packets=[1-9]",
                                       ovs.call("ovs-vsctl", "get", "Interface", "p0", "statistics")),
                     "the third queue's count")
    assert results["net_millrace"] == results["mlx5_pci"]
    last = Ether(results["net_millrace"][0][-1])
    assert (last.dst, last.vlan, last[IP].src, last[IP].ttl) == (ROUTER, 5, "203.0.113.9", 63)


def test_open_vswitch_has_the_card_mark_a_flow(switch):
    with switch("net_millrace", **{"hw-offload": "true"}) as (ovs, near, far):
        frames = flows(2, 18)[1:] * 50
        expected = far.exchange(frames[:1], source=near) * 50

        def found_by_mark():
            assert far.exchange(frames, source=near) == expected
            return re.search(r"phwol hits: [1-9]", ovs.call("ovs-appctl", "dpif-netdev/pmd-stats-show"))
        wait_for(found_by_mark, "packets that come with the flow's mark")
        assert "offloaded:partial" in ovs.call("ovs-appctl", "dpctl/dump-flows", "-m")


@pytest.mark.parametrize("lookup", ["lpm", "fib"])
def test_l3fwd_routes_to_the_same_bytes(sim, taps, lookup):
    program, results = prepared(applications.l3fwd), []
    frames = [bytes(Ether(src=PEER, dst=mac(0)) / network / UDP(sport=number) / bytes(20 + number))
              for number in range(500)
              for network in (IP(dst="198.18.1.7"), IPv6(src="2001:db8::1", dst="2001:200:0:1::7"))]
    for driver in [], ["-d", plugin()]:
        near, far = taps(2)
        eal = dpdk_eal(*driver, ports=2, lcores=1, megabytes=400)
        router = sim(wires(near.wire, far.wire), ["stdbuf", "-oL", program, *eal, "--", "-p", "3",
                                                  "--config=(0,0,0),(1,0,0)", f"--lookup={lookup}"])
        router.wait_for_output("entering main loop")
        near.send(numbered_frame(0))  # which has no route, and so comes back
        near.take(1)
        results.append(far.exchange(frames, source=near))
        assert router.interrupt()["objects_alive"] == {}
    assert results[0] == results[1] and Ether(results[1][0]).src == mac(1)
