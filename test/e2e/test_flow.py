"""Flow rules: through the C++ interface, at testpmd's prompt, against DPDK, and beside the kernel."""
import json
import os
import re
import socket
import struct
import subprocess
from collections import defaultdict

import pytest
from scapy.contrib.igmp import IGMP
from scapy.layers.inet import GRE, ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

import harness
from harness import DEADLINE, installed, mac, padded, pci, unsanitized, wait_for

PEER = "02:00:00:00:01:00"
QUEUES = ["--rxq=4", "--txq=4", "--rxd=1024", "--txd=64"]


def our_testpmd(*arguments, devargs=""):
    cpus = sorted(os.sched_getaffinity(0))
    return [installed("millrace-testpmd"), f"--lcores=0@{cpus[0]},1@{cpus[-1]}", "--no-huge", "--no-telemetry",
            "-a", pci(0) + devargs, "--", "--no-flush-rx", *arguments]


def create(rule, priority=0):
    return f"flow create 0 ingress priority {priority} pattern {rule}".replace(" => ", " / end actions ") + " / end"


def ether(**fields):
    return Ether(**{"src": PEER, "dst": mac(0), **fields})


def ipv4(**fields):
    return IP(**{"src": "10.0.0.1", "dst": "10.0.0.2", **fields})


def ipv6(**fields):
    return IPv6(**{"src": "2001:db8::1", "dst": "2001:db8::2", **fields})


@pytest.mark.parametrize("model, devargs, seeds", [
    ("cx6dx", "", 12), ("cx4lx", "", 4), ("cx5", ",dv_flow_en=0", 4),
    pytest.param("cx7", "", 200, marks=pytest.mark.full)])
def test_the_library(model, devargs, seeds):
    seeds = 2 if harness.LINUX else seeds
    run = subprocess.run(
        [*harness.launcher("--manual", "--port", "keep", "--model", model), *harness.EVERY_FRAME,
         harness.BUILD / "test/flow/flow_test"],
        env={**os.environ, "FLOW_TEST_DEVICE": pci(0) + devargs, "FLOW_TEST_SEEDS": str(seeds)},
        text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=10 * DEADLINE)
    assert run.returncode == 0 and "skip" not in run.stdout.lower(), run.stdout


def test_only_the_ports_own_rss_table_has_room_to_grow(sim):
    run = sim(["--port", "sink"], our_testpmd("-i", *QUEUES))
    run.type(create("eth / ipv4 / udp => queue index 1"), create("eth / ipv4 / tcp => rss queues 2 3 end"))
    run.finish()
    sizes = [line["fields"]["rqt_max_size"] for line in run.trace if line["request"] == "CREATE_RQT"]
    assert sizes[sizes.index(2048):] == [2048, 1, 2], "Linux makes its own before those"


@pytest.mark.full
@unsanitized("it hides the size of the heap")
def test_the_memory_of_a_rule_does_not_grow_with_their_number(sim):
    program, = harness.PREFIX.glob("lib*/**/millrace/flow-scaling")
    run = sim(["--manual", "--trace", os.devnull], [program, "--no-huge", "--no-telemetry"])
    run.finish()
    result = json.loads(run.output[run.output.index("{"):])
    assert [row["rules"] for row in result["per_rule"]] == [1000, 2000, 5000, 10000]
    assert result["in_group_1"]["per_rule"][-1]["rules"] == 100_000
    assert result["heap_ratio"] < 1.05 and result["in_group_1"]["heap_ratio"] < 1.05


def test_the_prompt_speaks_as_dpdk_does(sim):
    run = sim([], our_testpmd("-i", *QUEUES))
    for line, answer in [
        (create("eth / ipv4 / udp dst is 9 => queue index 1", 2), "Flow rule #0 created"),
        ("flow create 0 group 0 ingress pattern void / end actions count / drop / end", "Flow rule #1 created"),
        (create("eth => flag / queue").replace("create", "validate"), "flow rule 1 has the same pattern"),
        (create("vlan => flag / queue").replace("create", "validate"), "Flow rule validated"),
        ("flow list 0",
         "ID\tGroup\tPrio\tAttr\tRule\n1\t0\t0\ti--\t=> COUNT DROP\n0\t0\t2\ti--\tETH IPV4 UDP => QUEUE\n"),
        ("flow query 0 1 count", "COUNT:\n hits_set: 1\n bytes_set: 1\n hits: 0\n bytes: 0\n"),
        ("flow destroy 0 rule 1 rule 7", "Flow rule #1 destroyed"),
        ("flow flush 0", "has no flow rule 7"),
        (create("eth => drop"), "Flow rule #0 created"),
        ("flow isolate 0 true", "Ingress traffic on port 0 is now restricted to the defined flow rules"),
        ("flow isolate 0 0", "is not restricted anymore"),
        ("flow flush 5", "Invalid port 5"),
        (create("eth / ipv4 / udp dts is 9 => drop"), "'dts'"),
        (create("eth / ipv4 / udp dst 9 => drop"), "'9'; expected one of is, spec, mask, prefix, last"),
        (create("udp dst is 65536 => drop"), "65535"),
        (create("ipv4 dst is 10.0.0 => drop"), "10.0.0"),
        (create("ipv4 dst prefix 33 => drop"), "32"),
        ("flow create 0 ingress pattern end actions", "ends too soon; expected one of end, queue, rss"),
        (create("eth => rss key abc"), "two hexadecimal digits"),
        (create("eth => rss key abcd"), "give 40 bytes"),
        (create("eth => queue index 4"), "action 1 (queue) names queue 4"),
        (create("eth => drop", 4), "there is no priority 4"),
        (create("ipv4 ttl spec 1 ttl last 9 => drop"), "cannot match a range of ttl"),
        (create("ipv4 fragment_offset is 8 => drop"), "can tell fragments from whole packets"),
        (create("ipv4 packet_id is 8 => drop"), "ipv4 cannot match packet_id"),
        (create("eth / ipv4 / sctp => drop"), "the item sctp is not supported"),
        (create("eth => meter mtr_id 1"), "the action meter is not supported"),
        (create("eth => set_tp_src port 1 / queue"), "(set_tp_src) needs tcp or udp in the pattern"),
        (create("eth => rss level 2"), "the pattern names no tunnel"),
        (create("eth => raw_encap index 1 / queue"), "first type: set raw_encap 1"),
        (create("eth => sample ratio 2 index 0 / queue"), "give ratio 1"),
        (create("eth => modify_field op set dst_type vxlan_vni"), "does not support vxlan_vni"),
        (create("eth => modify_field dst_type mac_src width 49 / drop"), "it has 48 bits"),
        ("flow create 0 ingress egress pattern end actions drop / end", "cannot be both"),
        ("flow dump 0 all /nowhere/dump", "writing /nowhere/dump"),
        ("flow create 0 transfer pattern end actions drop / end", "transfer rules need switchdev mode"),
    ]:
        run.type(line)
        run.wait_for_output(answer)
    run.type("quit")
    run.finish(None)
    assert run.output.count(" created") == 3


KEY = "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"
TUNNEL = ether() / ipv4() / UDP(sport=1, dport=4789)
# Each rule, with a frame that it must take. No two of one priority overlap, or DPDK's choice would be luck.
RULES = [
    (0, "eth / ipv4 fragment_offset spec 1 fragment_offset last 0x3fff fragment_offset mask 0x3fff",
     "count / queue index 3", fragment(ether() / ipv4() / UDP() / bytes(100), 64)[1]),
    (0, "eth / ipv6 has_frag_ext is 1", "queue index 2", ether() / ipv6() / IPv6ExtHdrFragment(m=1) / UDP()),
    (1, "eth / vlan vid is 202 / ipv4 / udp", "queue index 1", ether() / Dot1Q(vlan=202) / ipv4() / UDP()),
    (1, "eth / ipv4 / udp / vxlan vni is 100 / eth / ipv4 / icmp type is 8", "queue index 2",
     TUNNEL / VXLAN(vni=100) / ether() / ipv4() / ICMP()),
    (1, "eth / ipv4 / udp / vxlan vni spec 64 vni mask 0xffffc0 / eth type is 0x0806", "queue index 3",
     TUNNEL / VXLAN(vni=100) / ether() / ARP(hwsrc=PEER, psrc="10.0.0.1")),
    (1, "eth / ipv4 / gre k_bit is 1 / gre_key value is 7 / ipv6 / tcp dst is 80", "queue index 1",
     ether() / ipv4() / GRE(key_present=1, key=7) / ipv6() / TCP()),
    (1, "eth / ipv4 / tcp flags spec 2 flags mask 0x12", "queue index 2", ether() / ipv4() / TCP(flags="S")),
    (1, "eth / ipv4 ttl is 9 tos spec 0x20 tos mask 0xfc / icmp", "queue index 3",
     ether() / ipv4(ttl=9, tos=0x21) / ICMP()),
    (1, "eth / ipv6 tc is 4 flow is 0x12345 hop is 3 / icmp6 type is 128", "queue index 1",
     ether() / ipv6(tc=4, fl=0x12345, hlim=3) / ICMPv6EchoRequest()),
    (2, "eth / ipv4 / gre protocol is 0x880b", "queue index 3", ether() / ipv4() / GRE(proto=0x880b) / bytes(20)),
    (2, "eth / ipv4 / tcp src is 22", "count / drop", ether() / ipv4() / TCP(sport=22, flags="A")),
    (2, "eth / ipv4 src spec 131.151.0.0 src prefix 16 / udp", f"rss types ipv4-udp end key {KEY} queues 3 1 2 end",
     ether() / ipv4(src="131.151.1.1") / UDP()),
    (2, "eth / ipv6 dst spec 2000:: dst prefix 3 / udp", "flag / rss queues 1 2 end", ether() / ipv6() / UDP()),
    (2, "eth / ipv4 proto is 2", "queue index 1", ether() / ipv4(dst="224.0.0.22") / IGMP()),
    (2, "eth type is 0x0806", "queue index 2", ether() / ARP(hwsrc=PEER, psrc="10.0.0.1")),
    (2, "eth type is 0x88a8 / vlan pcp is 3 inner_type is 0x9000", "queue index 1",
     ether() / Dot1AD(prio=3, type=0x9000)),
    (3, "eth src spec 02:00:00:00:00:00 src mask 02:00:00:00:00:00", "rss types tcp ip end queues 0 1 2 3 end",
     ether() / ipv4() / TCP(flags="A")),
]
RECEIVED = re.compile(r"src=(\S+) - dst=(\S+) .*type=(\S+) - length=(\d+) .*?(FDIR matched (?:ID=\w+)?|(?=- [hs]w p))"
                      r".*Receive queue=(\w+)")


def sort_frames(run, tap, frames):
    """What each queue received, in order, and what the rules counted."""
    ends = [padded(ether(type=0x88b0 + queue)) for queue in range(4)]
    for number, (priority, pattern, actions, _) in enumerate(RULES):
        mark = "" if "drop" in actions or "flag" in actions else f"mark id {number} / "
        run.type(create(f"{pattern} => {mark}{actions}", priority))
    run.type(*(create(f"eth type is {0x88b0 + queue} => queue index {queue}") for queue in range(4)),
             "set fwd rxonly", "set verbose 1", "start", "show port stats 0")
    assert run.wait_for_output("NIC statistics").count(" created") == len(RULES) + 4, run.output
    tap.send(*frames, *ends)
    wait_for(lambda: len(re.findall(r"type=0x88b[0-3] .*queue=", run.output)) == 4, lambda: run.output[-2000:])
    run.type(*(f"flow query 0 {number} count" for number, rule in enumerate(RULES) if "count" in rule[2]), "quit")
    run.finish()
    queues = defaultdict(list)
    for *frame, queue in RECEIVED.findall(run.output):
        queues[queue].append(frame)
    return queues, re.findall(r" (?:hits|bytes): (\d+)", run.output)


@harness.not_on_a_linux_vf("is refused a VLAN mask by DPDK")
@pytest.mark.parametrize("mode", [[], ["--flow-isolate-all"]], ids=["promiscuous", "isolated"])
@pytest.mark.parametrize("line", [our_testpmd, harness.plugin_testpmd])
def test_frames_go_where_dpdk_sends_them(sim, tap, line, mode):
    spread = [ether() / ip / l4(sport=number, dport=5000) for number in range(100, 116) for l4 in (UDP, TCP)
              for ip in (ipv4(src=f"131.151.0.{number}"), ipv6(src=f"2001:db8::{number}"))]
    frames = [padded(frame) for frame in [rule[3] for rule in RULES] + spread + harness.capture_frames(longest=9014)]
    options = ["-i", *QUEUES, "--max-pkt-len=9018", "--mbuf-size=9344", "--total-num-mbufs=5500", *mode]
    ours, our_counts = sort_frames(sim(["--port", tap.wire], line(*options)), tap, frames)
    theirs, their_counts = sort_frames(sim(["--port", tap.wire], harness.dpdk_testpmd(*options)), tap, frames)
    marks = {frame[-1] for received in ours.values() for frame in received}
    assert marks == {"", "FDIR matched "} | {f"FDIR matched ID={number:#x}" for number, rule in enumerate(RULES)
                                             if "drop" not in rule[2] and "flag" not in rule[2]}
    assert len(our_counts) == 4 and "0" not in our_counts and our_counts == their_counts
    for queue in theirs:
        assert ours[queue] == theirs[queue], f"queue {queue}"


def test_a_rule_hands_frames_to_the_kernel(sim, tap):
    run = sim(["--port", tap.wire], our_testpmd("-i"))
    run.type(create("eth dst is ff:ff:ff:ff:ff:ff => count / send_to_kernel"),
             create("ipv4 / udp dst is 22 => send_to_kernel"), create("eth => drop", 1), "flow list 0")
    run.wait_for_output("=> DROP")
    with run.network():
        kernel = harness.PacketSocket("sim0")
    wanted = [ether(dst="ff:ff:ff:ff:ff:ff", type=0x88b5), ether() / ipv4() / UDP(dport=22)]
    tap.send(*map(padded, [ether(dst="fe:ff:ff:ff:ff:ff"), wanted[0], ether() / ipv4() / UDP(dport=23), wanted[1]]))
    kernel.expect(*wanted)
    kernel.close()
    run.type("flow query 0 0 count", "quit")
    run.wait_for_output("hits: 1\n")
    run.finish()


def ping(prober, sequence):
    prober.sendto(bytes(ICMP(id=7, seq=sequence)), ("10.0.0.2", 0))
    assert struct.unpack_from(">B3xHH", prober.recv(100), 20) == (0, 7, sequence)


@pytest.mark.parametrize("devargs", ["", ",dv_flow_en=0"], ids=["devx", "verbs"])
def test_the_kernel_keeps_its_traffic_while_rules_come_and_go(sim, tap, devargs):
    rounds, block = 30, os.urandom(20000)
    run = sim(["--port", tap.wire], our_testpmd("-i", "--flow-isolate-all", *QUEUES, devargs=devargs))
    run.type(create("eth / ipv4 dst is 10.0.0.2 / udp dst is 9999 => queue index 3", 1), "set fwd rxonly", "start",
             "flow list 0")
    run.wait_for_output("=> QUEUE")
    with run.network():
        harness.ip("address", "add", "10.0.0.2/24", "dev", "sim0")
        listener = socket.create_server(("10.0.0.2", 5000))
    harness.ip("address", "add", "10.0.0.1/24", "dev", tap.name)
    with listener, socket.create_connection(("10.0.0.2", 5000), DEADLINE) as client, \
            socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as prober, \
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stream, listener.accept()[0] as server:
        prober.settimeout(DEADLINE)
        server.settimeout(DEADLINE)
        transfer = server.makefile("rb")
        for number in range(rounds):
            # The multicast rule has the stream's own rule cut up and put together again.
            run.type(create(f"eth dst is 01:00:5e:00:00:{number:02x} => drop"),
                     create(f"ipv4 / udp src is {number + 1} => rss queues 0 1 end"), "flow destroy 0 rule 1 rule 2")
            for sequence in range(5):
                for _ in range(6):
                    stream.sendto(b"data", ("10.0.0.2", 9999))
                client.sendall(block)
                ping(prober, sequence)
                assert transfer.read(len(block)) == block
            run.wait_for_output("Flow rule #2 destroyed")

    def all_received():
        run.type("show port stats 0")
        return re.search(rf"RX-packets: {rounds * 30} +RX-missed: 0 ", run.wait_for_output("RX-bytes"))
    wait_for(all_received, lambda: run.output[-1000:])
    run.type("quit")
    counts, = run.finish()["ports"]
    assert counts["delivered"] == rounds * 30 and counts["to_kernel"] == counts["rx_frames"] - rounds * 30
