"""Each option and command of DPDK's testpmd does here what it does there, or is refused by name."""
import itertools
import re
import subprocess

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1Q, Ether

from console import Console, command_line, numbers, wires
from harness import DEADLINE, TOP, dpdk_testpmd, mac, padded, plugin_testpmd, read_pcap, write_pcap

OPTIONS = """
auto-start bitrate-stats burst cmdline-file cmdline-file-noecho coremask disable-crc-strip disable-device-start
disable-flow-flush disable-link-check disable-rss display-xstats enable-drop-en enable-hw-qinq-strip enable-hw-vlan
enable-hw-vlan-extend enable-hw-vlan-filter enable-hw-vlan-strip enable-lro enable-rss enable-rx-cksum
enable-rx-timestamp enable-scatter eth-link-speed eth-peer eth-peers-configfile flow-isolate-all flowgen-clones
flowgen-flows forward-mode geneve-parsed-port hairpin-map hairpin-mode hairpinq help hot-plug interactive
latencystats mask-event max-lro-pkt-size max-pkt-len mbcache mbuf-size mlockall mp-alloc mp-anon multi-rx-mempool
nb-cores nb-ports no-flush-rx no-iova-contig no-lsc-interrupt no-mlockall no-numa no-rmv-interrupt
noisy-forward-mode noisy-lkup-memory noisy-lkup-num-reads noisy-lkup-num-reads-writes noisy-lkup-num-writes
noisy-tx-sw-buffer-flushtime noisy-tx-sw-buffer-size num-procs numa port-numa-config port-topology portlist portmask
print-event proc-id record-burst-stats record-core-cycles ring-numa-config rss-ip rss-level-inner rss-level-outer
rss-udp rx-mq-mode rx-offloads rxd rxfreet rxhdrs rxht rxoffs rxpkts rxpt rxq rxq-share rxwt socket-num stats-period
total-num-mbufs tx-first tx-ip tx-offloads tx-udp txd txfreet txht txonly-flows txonly-multi-flow txpkts txpt txq
txrst txwt vxlan-gpe-port
""".split()
RULE = "flow create 0 ingress pattern eth / ipv4 / udp / end actions queue index 3 / end"


def run(*arguments, typed=""):
    command = command_line(*arguments, eal=["--no-pci", "--no-telemetry", "--vdev=net_null0", "--vdev=net_null1"])
    return subprocess.run(command, input=typed, text=True, timeout=DEADLINE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)


@pytest.fixture(params=[command_line, dpdk_testpmd, plugin_testpmd])
def either(request, sim):
    """A test with this runs on DPDK's testpmd too, which shows that what it expects is right, and on the plug-in."""
    def start(names, *arguments):
        return Console(sim(wires(*names), request.param("-i", "--rxd=256", "--txd=256", *arguments)))
    return start


def test_no_option_is_taken_for_a_typo():
    said = {name: run(f"--{name}", "--end-here").stdout for name in OPTIONS}
    assert all("error: " in text for text in said.values())
    assert [name for name, text in said.items() if f"unknown option --{name}" in text or "ambiguous" in text] == []


def test_no_command_is_taken_for_a_typo():
    forms = (TOP / "test/testpmd/dpdk_commands.txt").read_text().splitlines()[1:]
    lines = [" ".join(words) for form in forms for words in itertools.product(*(w.split("|") for w in form.split()))]
    script = "".join(f"{line}\n" + "stop\n" * line.startswith("start") for line in lines if "verbose" not in line)
    answers = run("-i", typed=script).stdout.split("testpmd> ")
    assert len(answers) > len(lines) > 1000
    assert [each for each in answers if re.search("Bad arguments|Command not found", each)] == []


@pytest.mark.parametrize("arguments, says", [
    ("--latencystats=0", "--latencystats needs DPDK's metrics library"),
    ("--bitrate-stats=0", "--bitrate-stats needs DPDK's metrics library"),
    ("--forward-mode=noisy", "noisy is a forwarding mode of DPDK's"),
    ("--rxhdrs=eth", "splitting by protocol"),
    ("--rxpkts=64,0", "cannot split"),
    ("--txtimes=0,5", "the time between bursts"),
    ("--eth-link-speed=25000", "ethtool"),
    ("--num-procs=2", "secondary processes"),
    ("--enable-rss --disable-rss", "contradict"),
    ("--port-numa-config=0,0,1", "(0,0),(1,1)"),
    ("--eth-peer=0,02:00:00:00:00:01 --eth-peer=0,02:00:00:00:00:02", "given twice for port 0"),
    ("--forward-mode=flowgen --txpkts=45", "give 46 at least"),
])
def test_an_option_is_refused_by_name(arguments, says):
    result = run(*arguments.split())
    assert result.returncode == 1 and says in result.stdout, result.stdout


@pytest.mark.parametrize("line, says", [
    ("show port meter cap 0", "show port meter is DPDK's command for metering, which Millrace lacks"),
    ("flow group 0", "flow group is DPDK's command for the miss action"),
    ("set fwd noisy", "set fwd noisy is DPDK's command for"),
    ("port config all rss sctp", "port config all rss sctp is DPDK's command for that kind of hash"),
])
def test_a_command_is_refused_by_name(line, says):
    result = run("-i", typed=line)
    assert result.returncode == 1 and says in result.stdout


@pytest.mark.parametrize("arguments", [
    "--port-numa-config=0,0,1,0 --socket-num=0", "--port-numa-config=0,0,1,0,2,0,3,0", "--port-numa-config=(0,0)(1,0)",
    "--burst=0", "--num-procs=1 --proc-id=0", "--txpt=1 --txht=2 --mask-event=all --print-event=intr_lsc"])
def test_a_published_line_runs(arguments):
    result = run(*arguments.split())
    assert result.returncode == 0 and "io packet forwarding - ports=2" in result.stdout, result.stdout


def test_a_published_script_runs():
    result = run("-i", typed="port stop all\nport config all drop-en on\nport config all txfreet 32\nport start all\n"
                             "set burst tx delay 10 retry 3\nhelp config\nset default\ndevice detach net_null1\n")
    assert result.returncode == 0 and "retry 3 has no effect" in result.stdout, result.stdout
    assert "set fwd io|" in result.stdout and "show port stats" not in result.stdout
    assert "Port 1 is closed\nDone\nDevice is detached" in result.stdout


def test_peers_come_from_a_file_as_it_was_saved(tmp_path):
    peers = tmp_path / "peers"
    peers.write_bytes("\ufeff02:00:00:00:0a:01\r\n\r\n02:00:00:00:0A:02 \r\n02:00:00:00:0a:03".encode())
    said = run(f"--eth-peers-configfile={peers}").stdout
    assert re.findall(r"TX P=(\d).*peer=(\S+)", said) == [("1", "02:00:00:00:0A:02"), ("0", "02:00:00:00:0A:01")]
    peers.write_text("02:00:00:00:0a:01\nnonsense\n")
    result = run(f"--eth-peers-configfile={peers}")
    assert result.returncode == 1 and f"{peers}:2: 'nonsense'" in result.stdout


def test_chosen_xstats_have_a_rate_and_an_unknown_one_is_named(either):
    session = either(["gen:count=100"], "--display-xstats=rx_good_bytes,rx_good_packets,nosuch", "-a")
    assert "No xstat 'nosuch' on port 0" in session.greeting
    session.wait_for_count(0, "rx_good_packets", 100)
    assert re.search(r"\n {31}Value {12}Rate \(since last show\)\n  rx_good_bytes +\d+ +0\n"
                     r"  rx_good_packets {19}100 {15}0\n", session.ask("show port stats 0"))


def test_the_queue_count_falls_and_rises(either):
    session = either(["sink"], "--rxq=4", "--txq=4")
    usual = session.ask("show port 0 rss-hash key").split("key:")[1]
    session.ask("port config 0 rss reta (0,3)", "port config 0 rss-hash-key ipv4 " + "0f" * 40, RULE)
    for count in 2, 8, 3:
        session.ask("port stop all", f"port config all rxq {count}", f"port config all txq {count}", "port start all")
        size = 512 if count == 3 else count
        info = session.ask("show port info 0")
        assert numbers("Current number of .X queues", info) == [count, count]
        assert numbers("Redirection table size", info) == [size]
        table = session.ask(f"show port 0 rss reta {min(size, 8)} (255)")
        assert re.findall(r"queue=(\d)", table) == [str(index % count) for index in range(min(size, 8))]
        assert usual in session.ask("show port 0 rss-hash key") and "QUEUE" not in session.ask("flow list 0")


def test_the_whole_rss_table_is_four_entries_for_four_queues(either, tap):
    session = either([tap.wire], "--rxq=4", "--txq=4", "--forward-mode=rxonly", "-a")
    assert "The reta size of port 0 is 4" in session.ask("port config 0 rss reta (0,3),(1,3),(2,3),(3,3)")
    session.ask("port config 0 rss reta (0,0),(4,0)")
    for host in range(64):
        tap.send(padded(Ether(src=mac(9), dst=mac(0)) / IP(src=f"10.0.0.{host}", dst="10.1.0.1") / UDP()))
    session.wait_for_count(0, "rx_good_packets", 64)
    assert session.xstats(0)["rx_q3_packets"] == 64
    assert "queue=" not in session.ask("show port 0 rss reta 8 (255)")


def test_the_default_hash_is_all_that_the_card_has(either):
    said = either(["sink"], "--rxq=2", "--txq=2").ask("port config all rss default", "show port 0 rss-hash")
    assert "ipv4-tcp" in said and "ipv6-udp" in said


@pytest.mark.parametrize("option, hashed", [("--enable-rss", True), ("--rss-ip", False)])
def test_a_single_queue_hashes_when_asked(interactive, option, hashed):
    session = interactive(["gen:count=1"], option)
    said = session.ask("set verbose 1", "start")
    session.wait_for_count(0, "tx_good_packets", 1)
    assert ("RSS hash=" in session.run.output) == hashed, said


def test_stopping_a_port_removes_its_rules(either):
    session = either(["sink"], "--rxq=4", "--txq=4")
    assert session.ask(RULE, "port stop all", "port start all", RULE).count("Flow rule #0 created") == 2


def test_unless_that_is_disabled(interactive):
    session = interactive(["sink"], "--rxq=4", "--disable-flow-flush")
    assert "=> QUEUE" in session.ask(RULE, "port stop all", "port start all", "flow list 0")


def test_addresses_that_make_no_sense_are_refused(either):
    session = either(["sink"])
    session.ask("mcast_addr add 0 01:00:5e:00:00:01")
    for line in ["mac_addr add 0 00:00:00:00:00:00", f"mac_addr remove 0 {mac(0)}", f"mcast_addr add 0 {mac(7)}",
                 "mcast_addr remove 0 01:00:5e:00:00:02", "mcast_addr add 0 01:00:5e:00:00:01"]:
        assert session.ask(line).strip(), line
    said = session.ask(f"mac_addr add 0 {mac(0)}", "show port 0 macs", "show port 0 mcast_macs")
    assert numbers("address added", said) == [1, 1]


def test_every_vlan_can_be_let_in_and_shut_out(interactive, tap):
    session = interactive([tap.wire], "--enable-hw-vlan-filter", "--forward-mode=rxonly", "-a")
    tagged = [padded(Ether(src=mac(9), dst=mac(0)) / Dot1Q(vlan=vlan)) for vlan in (1, 2000, 4095)]
    assert session.ask("set promisc 0 off", "rx_vlan add all 0") == ""
    tap.send(*tagged)
    session.wait_for_count(0, "rx_good_packets", 3)
    session.ask("rx_vlan rm all 0")
    tap.send(*tagged, Ether(src=mac(9), dst=mac(0), type=0x88b5) / bytes(986))
    session.wait_for_count(0, "rx_good_bytes", 1180)
    assert session.xstats(0)["rx_good_packets"] == 4


def test_a_deferred_queue_waits_for_its_own_start(interactive):
    session = interactive(["sink"], "--forward-mode=txonly", "--txq=2", "--disable-device-start")
    session.ask("port 0 txq 1 deferred_start on", "port start 0", "start")
    session.wait_for_count(0, "tx_q0_packets", 100)
    assert session.xstats(0)["tx_q1_packets"] == 0
    session.ask("port 0 txq 1 start")
    session.wait_for_count(0, "tx_q1_packets", 100)


@pytest.mark.parametrize("arguments", ["", "--txpkts=1518", "--flowgen-clones=2 --flowgen-flows=7"])
def test_flowgen_sends_the_frames_that_dpdk_sends(sim, tmp_path, arguments):
    def first_frames(line, name):
        out, nothing = tmp_path / name, write_pcap(tmp_path / "in", [])
        session = Console(sim(["--port", f"pcap:in={nothing},out={out}"],
                              line("-i", "--forward-mode=flowgen", *arguments.split())))
        session.ask("start tx_first")
        session.wait_for_count(0, "tx_good_packets", 128)
        session.run.finish()
        return [(len(frame), frame[:42]) for frame in read_pcap(out)[:128]]
    assert first_frames(command_line, "ours") == first_frames(dpdk_testpmd, "theirs")
