"""The card as a packet processor, under DPDK's own driver as the witness, millrace-testpmd, and the plug-in.

Each frame passes the ingress rules to a queue, and goes back out through the egress rules. Scapy says what comes."""
import os
import re
from collections import Counter

import pytest
from scapy.contrib.geneve import GENEVE
from scapy.contrib.gtp import GTP_U_Header
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import GRE, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.ipsec import ESP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.layers.vxlan import VXLAN

import console
import harness
from console import Console
from harness import BUILD, STRICT, dpdk_testpmd, mac, padded, plugin_testpmd, wait_for

PEER, FAR, NEAR = "02:00:00:00:01:00", "02:aa:bb:cc:dd:ee", "02:11:22:33:44:55"
DATA = bytes(range(1, 41))
ours = console.command_line
on_our_driver = pytest.mark.parametrize("line", [ours, plugin_testpmd], ids=["millrace", "plugin"])
on_every_driver = pytest.mark.parametrize("line", [dpdk_testpmd, ours, plugin_testpmd],
                                          ids=["dpdk", "millrace", "plugin"])
sends_back = harness.not_on_a_linux_vf("sends nothing to its own address over the wire")


def ether(**fields):
    return Ether(**{"src": PEER, "dst": mac(0), **fields})


def ipv4(**fields):
    return IP(**{"src": "10.0.0.1", "dst": "10.0.0.2", **fields})


def ipv6(**fields):
    return IPv6(**{"src": "2001:db8::1", "dst": "2001:db8::2", **fields})


def udp(**fields):
    return UDP(**{"sport": 1000, "dport": 2000, **fields})


def tcp(**fields):
    return TCP(**{"sport": 1000, "dport": 2000, "seq": 7, "ack": 9, **fields})


def create(rule, port=0):
    """From "ATTRIBUTES: ITEMS => ACTIONS"."""
    return f"flow create {port} " + rule.replace(": ", " pattern ", 1).replace(" => ", " / end actions ") + " / end"


def start(sim, line, wires, *arguments, options=()):
    command = line("-i", *arguments, **({} if line is ours else {"ports": len(wires)}))
    return Console(sim([*options, *console.wires(*(wire.wire for wire in wires))], command))


def make(session, *lines):
    """Rules, and the commands that they need first."""
    for each in lines:
        answer = session.ask(create(each) if " => " in each else each)
        assert " created" in answer or (" => " not in each and not re.search("Bad arg|rror|not found", answer)), \
            f"{each}: {answer}"


UDP4, TCP4, UDP6, TCP6 = (ether() / ip / l4 / DATA for ip in (ipv4(), ipv6()) for l4 in (udp(), tcp()))
OUTER = Ether(src=NEAR, dst=FAR)
OUTER4 = OUTER / IP(src="192.0.2.1", dst="192.0.2.2", id=0)
OUTER_WORDS = f"eth src is {NEAR} dst is {FAR} / ipv4 src is 192.0.2.1 dst is 192.0.2.2"
VXLAN_WORDS = f"udp-src 77 udp-dst 4789 ip-src 192.0.2.1 ip-dst 192.0.2.2 eth-src {NEAR} eth-dst {FAR}"
IN_VXLAN = ether() / ipv4(src="192.0.2.9") / udp(dport=4789) / VXLAN(flags=8, vni=5)
QUEUE = "queue index 0"

# The commands, what goes in, and what comes out. DPDK's driver can do these too.
WITNESSED = {
    "MAC addresses": ([f"ingress: eth => set_mac_src mac_addr {NEAR} / set_mac_dst mac_addr {FAR} / {QUEUE}"],
                      UDP4, OUTER / ipv4() / udp() / DATA),
    "IPv4 and UDP": (["ingress: eth / ipv4 / udp => set_ipv4_src ipv4_addr 203.0.113.7 / set_tp_src port 40000 / "
                      f"set_ipv4_dscp dscp_value 46 / dec_ttl / {QUEUE}"],
                     ether() / ipv4(tos=3) / udp() / DATA,
                     ether() / ipv4(src="203.0.113.7", tos=46 << 2 | 3, ttl=63) / udp(sport=40000) / DATA),
    "no UDP checksum": ([f"ingress: eth / ipv4 / udp => set_ipv4_dst ipv4_addr 1.2.3.4 / {QUEUE}"],
                        ether() / ipv4() / udp(chksum=0) / DATA, ether() / ipv4(dst="1.2.3.4") / udp(chksum=0) / DATA),
    "IPv4 and TCP, sent": (["egress: eth / ipv4 / tcp => set_ipv4_dst ipv4_addr 1.2.3.4 / set_tp_dst port 80 / "
                            "set_ttl ttl_value 9 / inc_tcp_seq value 1000 / dec_tcp_ack value 4"],
                           TCP4, ether() / ipv4(dst="1.2.3.4", ttl=9) / tcp(dport=80, seq=1007, ack=5) / DATA),
    "IPv6 and TCP": (["ingress: eth / ipv6 / tcp => set_ipv6_src ipv6_addr 2001:db8:1:2:3:4:5:6 / "
                      f"set_ipv6_dscp dscp_value 10 / set_ttl ttl_value 3 / {QUEUE}"],
                     TCP6, ether() / ipv6(src="2001:db8:1:2:3:4:5:6", tc=40, hlim=3) / tcp() / DATA),
    "IPv6 and UDP, sent": (["egress: eth / ipv6 / udp => set_ipv6_dst ipv6_addr fd00::77 / dec_ttl"],
                           UDP6, ether() / ipv6(dst="fd00::77", hlim=63) / udp() / DATA),
    "VXLAN on": ([f"set vxlan ip-version ipv4 vni 42 {VXLAN_WORDS}", "egress: eth => vxlan_encap"],
                 UDP4, OUTER4 / UDP(sport=77, dport=4789, chksum=0) / VXLAN(flags=8, vni=42) / UDP4),
    "VXLAN on, over IPv6 and a tag": (
        [f"set vxlan-with-vlan ip-version ipv6 vni 42 udp-src 77 udp-dst 4789 ip-src ::1 ip-dst ::2 vlan-tci 34 "
         f"eth-src {NEAR} eth-dst {FAR}", "egress: eth => vxlan_encap"],
        UDP4, OUTER / Dot1Q(vlan=34) / IPv6(src="::1", dst="::2", hlim=255) / UDP(sport=77, dport=4789, chksum=0) /
        VXLAN(flags=8, vni=42) / UDP4),
    "VXLAN off": ([f"ingress: eth / ipv4 / udp / vxlan vni is 5 => vxlan_decap / {QUEUE}"], IN_VXLAN / TCP6, TCP6),
    "VXLAN off, then an address": (
        [f"ingress: eth / ipv4 / udp / vxlan / eth / ipv4 => vxlan_decap / set_ipv4_src ipv4_addr 9.9.9.9 / {QUEUE}"],
        IN_VXLAN / TCP4, ether() / ipv4(src="9.9.9.9") / tcp() / DATA),
    "GRE in place of Ethernet": (
        ["set raw_decap 0 eth / end_set", f"set raw_encap 1 {OUTER_WORDS} ttl is 64 / gre protocol is 0x0800 / end_set",
         "egress: eth / ipv4 => raw_decap index 0 / raw_encap index 1"], UDP4, OUTER4 / GRE() / UDP4[IP]),
    "Ethernet in place of GRE": (
        ["set raw_decap 0 eth / ipv4 / gre / end_set",
         f"set raw_encap 0 eth src is {NEAR} dst is {FAR} type is 0x86dd / end_set",
         f"ingress: eth / ipv4 / gre / ipv6 => raw_decap index 0 / raw_encap index 0 / {QUEUE}"],
        ether() / ipv4() / GRE() / UDP6[IPv6], OUTER / UDP6[IPv6]),
    "Geneve off": (["set raw_decap 2 eth / ipv4 / udp / geneve / end_set",
                    f"ingress: eth / ipv4 / udp / geneve vni is 7 / eth => raw_decap index 2 / {QUEUE}"],
                   ether() / ipv4() / udp(dport=6081) / GENEVE(vni=7, proto=0x6558) / TCP4, TCP4),
}
# DPDK's driver needs software steering for these.
UNWITNESSED = {
    "a tag on": (["egress: eth => of_push_vlan ethertype 0x88a8 / of_set_vlan_vid vlan_vid 100 / "
                  "of_set_vlan_pcp vlan_pcp 5"], UDP4, ether() / Dot1AD(vlan=100, prio=5) / UDP4[IP]),
    "a tag off": ([f"ingress: eth / vlan => of_pop_vlan / {QUEUE}"], ether() / Dot1Q(vlan=7) / UDP4[IP], UDP4),
    "another VLAN": ([f"ingress: eth / vlan => of_set_vlan_vid vlan_vid 9 / {QUEUE}"],
                     ether() / Dot1Q(vlan=7, prio=2) / UDP4[IP], ether() / Dot1Q(vlan=9, prio=2) / UDP4[IP]),
    "groups, a tag and meta": (
        ["ingress group 70000: eth / ipv4 / udp / meta data is 5 => set_tp_dst port 5 / " + QUEUE,
         "ingress group 900000: tag index is 2 data spec 0x30 data mask 0xf0 / mark id is 8 / eth => "
         "set_meta data 5 mask 0xffffffff / jump group 70000",
         "ingress: eth => mark id 8 / set_tag index 2 data 0x1234 mask 0xff / jump group 900000"],
        UDP4, ether() / ipv4() / udp(dport=5) / DATA),
    "addresses swapped through a tag": (
        ["ingress: eth / ipv4 / udp => modify_field op set dst_type tag src_type ipv4_src width 32 / "
         "modify_field op set dst_type ipv4_src src_type ipv4_dst width 32 / "
         f"modify_field op set dst_type ipv4_dst src_type tag width 32 / {QUEUE}"],
        UDP4, ether() / ipv4(src="10.0.0.2", dst="10.0.0.1") / udp() / DATA),
    "parts of fields": (
        ["ingress: eth / ipv6 / udp => modify_field op set dst_type ipv6_src dst_offset 24 src_type mac_dst width 48 / "
         f"modify_field op set dst_type udp_port_dst src_type value src_value 0035 width 16 / {QUEUE}"],
        UDP6, ether() / ipv6(src="2001:db8:0:2:0:0:100:1") / udp(dport=53) / DATA),
    "an addition": (["ingress: eth / ipv4 => modify_field op add dst_type ipv4_ttl src_type value "
                     f"src_value 03 width 8 / {QUEUE}"],
                    TCP4, ether() / ipv4(ttl=67) / tcp() / DATA),
    "a miss in an egress group": (["egress: eth / ipv4 => dec_ttl / jump group 1",
                                   "egress group 1: eth / ipv6 => drop"],
                                  UDP4, ether() / ipv4(ttl=63) / udp() / DATA),
}


@on_every_driver
@sends_back
def test_rewriting_and_tunnels_give_scapys_bytes(sim, tap, line):
    session = start(sim, line, [tap])
    session.ask("start")
    tap.wait_until_forwarding()
    for name, (commands, given, expected) in (WITNESSED | ({} if line is dpdk_testpmd else UNWITNESSED)).items():
        make(session, "flow flush 0", *commands)
        tap.send(padded(given))
        assert tap.receive().hex() == padded(expected).hex(), name
    assert session.quit()["objects_alive"] == {}


# A pattern, a frame that it takes, and one that it leaves.
MARKED = ether(dst=FAR)
ITEMS = [
    ("eth / ipv4 / esp spi is 1", ipv4() / ESP(spi=1, data=DATA), ipv4() / ESP(spi=2, data=DATA)),
    ("eth / ipv4 / udp / geneve vni is 9 / eth / ipv6", ipv4() / udp(dport=6081) / GENEVE(vni=9, proto=0x6558) / UDP6,
     ipv4() / udp(dport=6081) / GENEVE(vni=8, proto=0x6558) / UDP6),
    ("eth / ipv4 / udp / gtp teid is 77 / ipv4 / tcp", ipv4() / udp(dport=2152) / GTP_U_Header(teid=77) / TCP4[IP],
     ipv4() / udp(dport=2152) / GTP_U_Header(teid=78) / TCP4[IP]),
    ("eth / ipv4 / udp / mpls label is 16", ipv4() / udp(dport=6635) / MPLS(label=16) / UDP4[IP],
     ipv4() / udp(dport=6635) / MPLS(label=17) / UDP4[IP]),
    ("eth / ipv4 / gre / mpls label is 16", ipv4() / GRE(proto=0x8847) / MPLS(label=16) / UDP4[IP],
     ipv4() / GRE(proto=0x8847) / MPLS(label=17) / UDP4[IP]),
]
UNWITNESSED_ITEMS = [
    ("eth / ipv4 proto is 4 / ipv4 src is 10.0.0.1", ipv4(src="1.1.1.1") / UDP4[IP],
     ipv4() / ipv4(src="1.1.1.1") / udp()),
    ("eth / ipv4 proto is 41 / ipv6 hop is 64", ipv4() / TCP6[IPv6], ipv4() / ipv6(hlim=3) / tcp()),
    ("eth / ipv6 / ipv4 / udp", ipv6() / UDP4[IP], ipv6() / UDP6[IPv6]),
    ("eth / ipv6 / udp / esp spi is 1", ipv6() / udp(dport=4500) / ESP(spi=1, data=DATA),
     ipv6() / udp(dport=4500) / ESP(spi=2, data=DATA)),
    ("eth / mpls label is 16", MPLS(label=16) / UDP4[IP], MPLS(label=17) / UDP4[IP]),
    ("eth / vlan vid is 3 / vlan vid is 4 / ipv4", Dot1Q(vlan=3) / Dot1Q(vlan=4) / UDP4[IP],
     Dot1Q(vlan=3) / Dot1Q(vlan=5) / UDP4[IP]),
    ("eth type is 0x88a8 / vlan has_more_vlan is 1", Dot1AD(vlan=3) / Dot1Q() / UDP4[IP], Dot1AD(vlan=3) / UDP4[IP]),
    ("eth / ipv4 / tcp dst spec 1000 dst last 2000 dst mask 0xffff", TCP4[IP], ipv4() / tcp(dport=2001)),
]


@on_every_driver
@sends_back
def test_items(sim, tap, line):
    session = start(sim, line, [tap])
    session.ask("start")
    tap.wait_until_forwarding()
    for pattern, taken, left in ITEMS + ([] if line is dpdk_testpmd else UNWITNESSED_ITEMS):
        make(session, "flow flush 0", f"ingress: {pattern} => set_mac_dst mac_addr {FAR} / {QUEUE}")
        answers = tap.exchange([padded(ether() / taken), padded(ether() / left)])
        assert answers == [padded(MARKED / taken), padded(ether() / left)], pattern


def arrivals(sim, tap, line, rule, frames, *commands):
    """What testpmd says of each: its hash, queue, types and checksum flags."""
    session = start(sim, line, [tap], "--rxq=4", "--txq=4", "--rxd=256", "--enable-rx-cksum", "--enable-rx-timestamp")
    make(session, *commands, rule, "set fwd rxonly", "set verbose 1", "start")
    seen = []
    for frame in frames:
        tap.send(padded(frame))
        text = session.run.wait_for_output("ol_flags:") + session.run.wait_for_output("\n")
        seen.append((*re.search(r"RSS hash=(\w+) - RSS queue=(\w+)", text).groups(),
                     re.findall(r"INNER_\w+", re.search(r"hw ptype:(.*?) - ", text)[1]),
                     re.findall(r"RX_(\w+_CKSUM_GOOD)", text)))
    session.quit()
    return seen


@on_our_driver
@pytest.mark.parametrize("rule, hashes", [
    ("eth / ipv4 / udp / vxlan => rss level 2 types ip udp tcp end", 14),
    ("eth / ipv4 / udp / vxlan / eth => rss level 2 types ip l3-dst-only end", 2),
    ("eth / ipv4 / udp / vxlan / eth => rss level 2 types ip udp tcp l3-src-only l4-dst-only end", 6),
    ("eth / ipv4 / udp => rss types ip udp l3-dst-only l4-src-only end", 1)])
@sends_back
def test_inner_and_partial_hashes_types_and_checksums_are_dpdks(sim, tap, line, rule, hashes):
    frames = [IN_VXLAN / ether() / ip / l4(sport=port, dport=l4 is tcp) / DATA for port in (1, 2) for l4 in (udp, tcp)
              for ip in (ipv4(), ipv4(src="10.9.9.9"), ipv6())]
    frames += [IN_VXLAN / ether() / ipv4() / udp(chksum=1) / DATA, IN_VXLAN / ether() / ipv6() / tcp(chksum=1) / DATA]
    rule = f"ingress: {rule} queues 0 1 2 3 end"
    seen = arrivals(sim, tap, line, rule, frames)
    assert seen == arrivals(sim, tap, dpdk_testpmd, rule, frames)
    assert len({each[0] for each in seen}) >= hashes
    if "vxlan" in rule:
        assert seen[0][2:] == (["INNER_L3_IPV4_EXT_UNKNOWN", "INNER_L4_UDP"], ["L4_CKSUM_GOOD", "IP_CKSUM_GOOD"])
        assert "L4_CKSUM_GOOD" not in seen[-1][3]


@on_every_driver
@sends_back
def test_a_hairpin_on_one_port_rewrites_and_counts(sim, tap, line):
    session = start(sim, line, [tap], "--hairpinq=2", "--hairpin-mode=0x10")
    make(session, f"set vxlan ip-version ipv4 vni 42 {VXLAN_WORDS}", "egress: eth / ipv4 ttl is 63 => vxlan_encap",
         "ingress: eth / ipv4 / udp => count / dec_ttl / rss types udp end queues 1 2 end")
    frames = [ether() / ipv4() / udp(sport=port) / DATA for port in range(200)]
    assert tap.exchange(list(map(bytes, frames))) == [
        bytes(OUTER4 / UDP(sport=77, dport=4789, chksum=0) / VXLAN(flags=8, vni=42) / ether() / ipv4(ttl=63) /
              each[UDP]) for each in frames]
    wait_for(lambda: "hits: 200\n" in session.ask("flow query 0 1 count"), "the count")
    report = session.quit()
    assert report["objects_alive"] == {} and report["ports"][0]["delivered"] == 0


@on_every_driver
def test_a_hairpin_between_two_ports(sim, taps, line):
    wires = taps(2)
    session = start(sim, line, wires, "--hairpinq=1", "--hairpin-mode=0x12")
    for port in 0, 1:
        assert "created" in session.ask(create("ingress: eth / ipv4 => dec_ttl / queue index 1", port))
    for port in 0, 1:
        wires[port].send(ether(dst=mac(port)) / UDP4[IP])
        wires[1 - port].expect(ether(dst=mac(port)) / ipv4(ttl=63) / udp() / DATA)
    assert session.quit()["objects_alive"] == {}


@on_our_driver
@sends_back
def test_an_ingress_rule_has_its_own_ports_hairpin_add_headers(sim, tap, line):
    session = start(sim, line, [tap], "--hairpinq=1")
    make(session, f"set vxlan ip-version ipv4 vni 42 {VXLAN_WORDS}",
         "ingress: eth / ipv4 => vxlan_encap / queue index 1",
         "ingress: eth / ipv6 => of_push_vlan ethertype 0x8100 / of_set_vlan_vid vlan_vid 3 / queue index 1")
    tap.send(UDP4, UDP6)
    tap.expect(OUTER4 / UDP(sport=77, dport=4789, chksum=0) / VXLAN(flags=8, vni=42) / UDP4,
               ether() / Dot1Q(vlan=3) / UDP6[IPv6])
    assert session.quit()["objects_alive"] == {}


@on_our_driver
@sends_back
def test_mirrors_shared_counts_ageing_and_the_dump_at_the_prompt(sim, tap, line):
    session = start(sim, line, [tap], "--rxq=2", "--txq=2")
    make(session, "flow indirect_action 0 create action_id 5 ingress action count / end",
         "set sample_actions 0 queue index 1 / end", "ingress: eth / ipv4 => indirect 5 / jump group 1",
         f"ingress group 1: eth / ipv4 / udp => indirect 5 / sample ratio 1 index 0 / {QUEUE}",
         "ingress group 1: eth / ipv4 / tcp dst is 1 => age timeout 1 / drop", "start")
    tap.send(TCP4, UDP4)
    tap.expect(UDP4, UDP4)
    assert " hits: 3\n" in session.ask("flow indirect_action 0 query 5")
    assert session.xstats(0)["rx_group_misses"] == 1
    wait_for(lambda: "flow aged event" in session.run.output, "the event")
    assert " aged: 1\n" in session.ask("flow query 0 2 age")
    assert re.search(r"Ingress group 1, .* dropped:\n"
                     r".*udp => count in shared counter 0 / sample to queue 1 / queue index 0\n"
                     r" +3 packets.*\n.*tcp dst is 1 => age timeout 1 / drop\n +0 packets, 0 bytes, aged\n",
                     session.ask("flow dump 0 all"))
    assert re.search(r"total aged flows: 1\n.*Flow +\t2\t[01]\t0\ti--.*1 flows destroyed",
                     session.ask("flow aged 0 destroy"), re.S)
    assert "total aged flows: 0" in session.ask("flow aged 0")
    assert session.quit()["objects_alive"] == {}


@on_every_driver
@sends_back
def test_tso_and_inner_checksums_in_geneve(sim, tap, line):
    session = start(sim, line, [tap])
    session.ask("port stop 0", "csum set ip hw 0", "csum set tcp hw 0", "csum set udp hw 0", "csum set outer-ip hw 0",
                "csum parse-tunnel on 0", "tunnel_tso set 500 0", "port start 0", "set fwd csum",
                "csum mac-swap off 0", "start")
    tap.wait_until_forwarding()

    def in_geneve(inner, number=0):
        return ether() / ipv4(id=1 + number) / udp(dport=6081, chksum=0) / GENEVE(vni=7, proto=0x6558) / ether() / inner
    tap.send(in_geneve(ipv4(chksum=1) / udp(chksum=1) / DATA), in_geneve(ipv4() / tcp(flags="A") / bytes(1200)))
    tap.expect(in_geneve(UDP4[IP]), *(in_geneve(ipv4(id=1 + n) / tcp(flags="A", seq=7 + 500 * n) / bytes(size), n)
                                      for n, size in enumerate((500, 500, 200))))
    session.quit()


@harness.simulated_kernel_only("a quiet wire")
@pytest.mark.parametrize("program", ["test-rte-flow", "test-plugin-flow"])
def test_the_same_in_c(sim, program):
    plugin = {"PLUGIN": harness.plugin()} if "plugin" in program else {}
    sim(STRICT, [BUILD / "test/dpdk" / program], env=os.environ | plugin).finish()


def commands_for(run, mark):
    """The firmware commands, by name, that a run has sent since `mark`; and a mark for now."""
    lines = run.trace
    return Counter(line["request"] for line in lines[mark:]), len(lines)


@harness.simulated_kernel_only("a trace without the kernel's own commands")
@pytest.mark.parametrize("model, counted", [("cx6dx", ""), ("cx6dx", "count / "), ("cx4lx", "")])
def test_a_rule_takes_one_command_each_way_and_a_repair_few(sim, tap, tmp_path, model, counted):
    rules = 6000
    session = start(sim, ours, [tap], "--flow-isolate-all", options=["--model", model, "--fault", "rx-error@1"])
    script = tmp_path / "rules"
    script.write_text("".join(create(f"ingress group 1: eth / ipv4 / udp dst is {n} => {counted}{QUEUE}") + "\n"
                              for n in range(rules)))
    make(session, "ingress: eth => jump group 1", "start")
    _, mark = commands_for(session.run, 0)
    assert session.ask(f"load {script}").count(" created") == rules
    made, mark = commands_for(session.run, mark)
    assert made["SET_FLOW_TABLE_ENTRY"] == rules and made.total() < rules + 40
    tap.send(UDP4)
    wait_for(lambda: tap.send(UDP4) or tap.receive(0.05), "the queue's repair")
    requests = [line["request"] for line in session.run.trace[mark:]]
    repair = requests[:len(requests) - requests[::-1].index("MODIFY_RQ")]
    assert len(repair) < 20, repair
    _, mark = commands_for(session.run, mark)
    session.ask("flow flush 0")
    assert commands_for(session.run, mark)[0].total() < rules + 40


@harness.simulated_kernel_only("a trace without the kernel's own commands")
def test_a_rule_for_a_multicast_address_costs_no_more_than_another(sim, tap, tmp_path):
    rules = 1000
    session = start(sim, ours, [tap], "--rxq=4", "--txq=4")
    script = tmp_path / "rules"
    script.write_text("".join(create(f"ingress: eth dst is 01:00:5e:00:{n // 256:02x}:{n % 256:02x} => {QUEUE}") + "\n"
                              for n in range(rules)))
    _, mark = commands_for(session.run, 0)
    assert session.ask(f"load {script}").count(" created") == rules
    made = commands_for(session.run, mark)[0]
    assert made["SET_FLOW_TABLE_ENTRY"] + made["create_matcher_flow"] == 2 * rules > made.total() - 20, made


EAL = ["--no-huge", "--no-telemetry"]
CPUS = ",".join(map(str, sorted(os.sched_getaffinity(0))))


def test_the_nat_example_learns_a_flow_leaves_it_to_hairpin_and_forgets_it(sim, taps):
    inside, outside = taps(2)
    run = sim(console.wires(inside.wire, outside.wire),
              [BUILD / "app/examples/nat", f"--lcores=(0,1)@({CPUS})", *EAL, "--", 20000 if harness.LINUX else 2000])
    run.wait_for_output("translating")
    for transport, port in (udp, 1024), (tcp, 1025):
        outward = ether() / ipv4(dst="8.8.8.8") / transport() / DATA
        translated = ether() / ipv4(src="203.0.113.1", dst="8.8.8.8") / transport(sport=port) / DATA
        inside.send(outward)
        outside.expect(translated)
        assert outside.exchange([bytes(outward)] * 50, source=inside) == [bytes(translated)] * 50
        outside.send(*(ether(dst=mac(1)) / ipv4(src="8.8.8.8", dst="203.0.113.1") /
                       transport(sport=2000, dport=each) / DATA for each in (999, port)))
        inside.expect(ether(dst=mac(1)) / ipv4(src="8.8.8.8", dst="10.0.0.1") /
                      transport(sport=2000, dport=1000) / DATA)
    for _ in range(2):
        run.wait_for_output("has aged, after 50 packets by hairpin")
    inside.send(outward)
    outside.expect(ether() / ipv4(src="203.0.113.1", dst="8.8.8.8") / tcp(sport=1026) / DATA)
    report = run.interrupt()
    assert report["objects_alive"] == {} and [port["delivered"] for port in report["ports"]] == [3, 0]
    assert "2 rx_group_misses" in run.output


def test_the_vxlan_example_spreads_inner_flows_and_answers_in_the_tunnel(sim, tap):
    overlay = "02:42:00:00:00:01"
    run = sim(console.wires(tap.wire), [BUILD / "app/examples/vxlan_endpoint", f"--lcores=(0-3)@({CPUS})", *EAL])
    run.wait_for_output("on 3 queues")
    flows = [ipv4() / udp(sport=port) / DATA for port in range(60)]
    inward = ether() / ipv4(src="192.0.2.1", dst="192.0.2.2") / udp(dport=4789) / VXLAN(flags=8, vni=42)
    outward = Ether(src=mac(0), dst=PEER) / IP(src="192.0.2.2", dst="192.0.2.1", id=0) / \
        UDP(sport=0, dport=4789, chksum=0) / VXLAN(flags=8, vni=42)
    answers = tap.exchange([bytes(inward / Ether(src=FAR, dst=overlay) / flow) for flow in flows])
    expected = {bytes(outward / Ether(src=overlay, dst=FAR) / flow) for flow in flows}
    assert {answer[:34] + bytes(2) + answer[36:] for answer in answers} == expected
    assert len({answer[34:36] for answer in answers}) > 30, "the card chooses the source port by the inner flow"
    run.interrupt()
    counts = [int(count) for count in re.findall(r"queue \d: (\d+) packets", run.output)]
    assert len(counts) == 3 and sum(counts) == 60 and min(counts) > 5
