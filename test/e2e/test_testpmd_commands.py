"""testpmd's options, commands and command files, and what it says about mistakes."""
import difflib
import json
import re
import signal
import subprocess

import pytest

from console import Console, command_line, numbers, wires
from harness import DEADLINE, dpdk_testpmd, installed, numbered_frame, pci, plugin_testpmd, wait_for, write_pcap

PAIR = ["pair", "pair"]


def run(*arguments, **settings):
    return subprocess.run([installed("millrace-sim"), "--", *command_line(*arguments, **settings)], text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=DEADLINE)


SCRIPT = """show port summary all
port stop all
port config all rxq 2
port config all txq 2
port config all rxd 512
port config 0 tx_offload udp_cksum on
csum set ip hw 0
tso set 1000 1
port start all
port config all rss udp
port stop all
port config all txd 512
port start all
show port 0 tx_offload configuration
set promisc all off
set promisc all on
set allmulti 0 on
mac_addr add 0 02:00:00:00:07:07
show port 0 macs
show port 0 rss-hash key
show port 0 rss reta 2 (3)
set eth-peer 0 02:00:00:00:09:09
set burst 16
set txpkts 128
show config txpkts
show config cores
set verbose 0
stop
set fwd rxonly
start tx_first 3
start""".splitlines()
AFTER_TRAFFIC = ["show fwd stats all", "stop", "show port stats all", "show config fwd", "clear port stats all",
                 "show port stats 1", "port stop all"]


def transcript(session):
    """The lines that the script prints, the counters of port 0, and its info."""
    answers = [f"> {line}\n{session.ask(line)}" for line in SCRIPT]
    for port in (0, 1):
        session.wait_for_count(port, "rx_good_packets", 96)
    counters = session.xstats(0)
    info = session.ask("show port info 0")
    answers += [f"> {line}\n{session.ask(line)}" for line in AFTER_TRAFFIC]
    session.run.finish()
    # What differs by design: the rings' inner settings, the pool, and the finer hash types that DPDK lists.
    own = re.compile(r"desc=|threshold|X Offloads=|TX offloads=|mlx5_(net|common):|testpmd: create|rss_hf"
                     r"|ipv4-udp|Checking link")
    lines = "".join(answers).splitlines()
    return [line.rstrip() for line in lines if line.strip() and not own.search(line)], counters, info


def test_one_script_prints_the_same_as_in_dpdk(sim, interactive):
    theirs, their_counters, their_info = transcript(Console(sim(wires(*PAIR), dpdk_testpmd("-i", ports=2))))
    ours, our_counters, our_info = transcript(interactive(PAIR))
    assert ours == theirs, "\n".join(difflib.unified_diff(theirs, ours, "DPDK", "Millrace", lineterm=""))
    basic = list(their_counters)[:8] + ["rx_q0_packets", "rx_q1_bytes", "tx_q0_packets", "tx_q1_bytes"]
    assert {name: our_counters[name] for name in basic} == {name: their_counters[name] for name in basic}
    assert (our_counters["rx_good_bytes"], our_counters["tx_good_bytes"]) == (96 * 128, 96 * 128)

    def labels(info):
        return [label for label in re.findall(r"^(\w[^:\n]*):", info, re.M) if not label.startswith("Switch")]
    assert labels(our_info)[:len(labels(their_info))] == labels(their_info)
    for label in "MAC address", "Link status", "Link speed", "MTU", "Promiscuous mode", "Current number of RX queues":
        assert re.search(f"^{label}: .*$", their_info, re.M)[0] in our_info


def test_and_the_same_on_the_plugin(sim):
    (theirs, _, _), (ours, _, _) = (transcript(Console(sim(wires(*PAIR), line("-i", ports=2))))
                                    for line in (dpdk_testpmd, plugin_testpmd))
    assert ours == [line.replace("mlx5_pci      ", "net_millrace  ") for line in theirs]


@pytest.mark.parametrize("arguments, words", [
    ("--forward-mode=macswp", ["macswp", "did you mean macswap?"]),
    ("--nbcores=1", ["--nbcores", "did you mean --nb-cores?"]),
    ("\u2013\u2013rxq=2", ["typographic dash", "--rxq=2"]),
    ("-rxq=1", ["did you mean --rxq=1?"]),
    ("--rxq=2x", ["--rxq", "'2x'"]),
    ("--no-huge", ["before --"]),
    ("--hairpin-map=0:0:1:0", ["hairpin"]),
    ("--nb-cores=4", ["--nb-cores=4", "5 lcores"]),
    ("--portlist=0,7", ["Invalid port 7"]),
    ("--eth-peer=3,02:00:00:00:00:01", ["Invalid port 3"]),
    ("--eth-peer=0,02:00", ["'02:00'"]),
    ("--tx-ip=10.0.0.1", ["--tx-ip", "198.18.0.1,198.18.0.2"]),
    ("--txpkts=20", ["--txpkts", "42"]),
    ("--rss-udp --disable-rss", ["contradict"]),
    ("--txq=0", ["--txq=0"]),
    ("--rx-offloads=0x20", ["qinq_strip"]),
    ("--total-num-mbufs=1025", ["--total-num-mbufs=1025", "leave it out"]),
    ("--forward-mode=txonly --txpkts=4000 --max-pkt-len=1518", ["--max-pkt-len=4004"]),
    ("--cmdline-file=/nonexistent/commands", ["/nonexistent/commands", "No such file"]),
])
def test_a_bad_option_is_refused_in_one_line(arguments, words):
    result = run(*arguments.split())
    assert result.returncode == 1 and "packet forwarding -" not in result.stdout
    refusal = [line for line in result.stderr.splitlines() if not line.startswith("EAL: ")]
    assert len(refusal) == 1 and all(word in refusal[0] for word in words), result.stderr


def test_published_spellings_work():
    result = run(*"--i -a --forward=mac --nb-core=1 --rxq 3 --txq=3 --rss-u --burst 64 --mbcache=512 --rxd=512"
                 " --socket-num=0 --port-numa-config=(0,0),(1,0) --port-topology=chained --portmask=3 --nb-ports=2"
                 " --txd 512 --no-flush-rx --enable-rx-timestamp --enable-rx-cksum --tx-offloads=0x8000"
                 " --record-core-cycles --record-burst-stats --flow-isolate-all"
                 " --crc-strip --txqflags=0xf01 --hairpinq=0".split())
    assert result.returncode == 0, result.stderr
    assert "mac packet forwarding - ports=2 - cores=1 - streams=6" in result.stdout
    assert "Rx offloads=0x400e Tx offloads=0x8000" in result.stdout and "RX-bursts : " in result.stdout
    assert "--crc-strip is retired" in result.stderr and "--txqflags is retired" in result.stderr


def test_a_mistake_at_the_prompt_gets_a_hint_and_the_prompt_again(interactive):
    session = interactive(PAIR)
    for line, hint in [
        ("show port stat all", "Bad arguments: unexpected 'stat'; did you mean stats?\n  show port stat\n"
                               "            ^^^^"),
        ("set link-down port 1", "run: ip link set sim1 down"),
        ("set fwd macswp", "did you mean macswap?"),
        ("strat", "Command not found: 'strat'; did you mean start?"),
        ("show port stats", "expected one of <port>, all"),
        ("show port stats 4294967296", "Invalid port 4294967296; the ports are 0 1"),
        ("set burst 513", "from 1 to 512"),
        ("port config all rxq 2", "Please stop all ports first"),
        ("csum set ip hw 1", "Please stop port 1 first"),
        ("rx_vlan add 5 0", "vlan set filter on 0"),
        ("set corelist 0", "lcore 0 cannot forward"),
        ("port attach c0de:00:00.0", "open already"),
        ("port config 0 rss-hash-key ipv4 " + "ab" * 52, "give 40 bytes"),
        ("port stop 1", "Done"), ("start", "Not all ports were started"),
        ("csum set sctp hw 1", "sctp_cksum"), ("port start 1", "Done"), ("start", "io packet forwarding"),
        ("port stop all", "Please remove port 0 from forwarding configuration"),
        ("set nbport 1", "Please stop forwarding first"),
    ]:
        assert hint in session.ask(line), line
    session.run.finish(status=1)
    assert re.search(r"Forward statistics for port 1 .*Port 0 is closed.*Bye\.\.\.\n", session.run.output, re.S)


def test_settings_are_shown_as_they_were_made(interactive):
    session = interactive(PAIR, "--rxq=2", lcores=3)
    for lines, question, answer in [
        (["set flow_ctrl rx off tx on 0 0 0 0 mac_ctrl_frame_fwd off autoneg off 0"], "show port 0 flow_ctrl",
         "Rx pause: off\n   Tx pause: on"),
        (["set flow_ctrl tx off 0"], "show port info 0", "Pause frames: rx off, tx off"),
        (["port config mtu 1 1400"], "show port info 1", "MTU: 1400"),
        (["vlan set strip on 0", "vlan set filter on 0", "rx_vlan add 7 0"], "show port info 0", "strip on, filter on"),
        (["mac_addr set 1 02:00:00:00:0a:0b"], "show port summary 1", "1    02:00:00:00:0A:0B"),
        (["mcast_addr add 0 01:00:5e:00:00:09"], "show port 0 mcast_macs", "added: 1\n  01:00:5E:00:00:09"),
        (["port config 0 rss reta (0,1),(1,0)"], "show port 0 rss reta",
         "index=0, queue=1\nRSS RETA configuration: hash index=1, queue=0\n"),
        (["port config all rss symmetric on"], "show port 1 rss-hash key", "6D5A" * 20),
        (["port config 1 rss-hash-key ipv4-tcp " + "0f" * 40], "show port 1 rss-hash key", "ipv4-tcp\nRSS key:\n0F0F"),
        (["set portlist 1,0", "set corelist 2,1"], "show config fwd",
         "Logical Core 2 (socket 0) forwards packets on 2 streams:\n  RX P=1/Q=0"),
        (["set xstats-hide-zero on"], "show port xstats 0", "port 0 \n"),
        (["port detach 1"], "show port summary all", "available ports: 1"),
        ([f"port attach {pci(1)},rxq_cqe_comp_en=0", "port start 1"], "show port info 1", "Devargs: rxq_cqe_comp_en=0"),
        (["port stop all", "port config all rxq 8", "port config all max-pkt-len 9018", "port start all"],
         "show rxq info 1 7", "RX scattered packets: on"),
        (["port stop all", "port config all rxq 3", "port start all", "port config 0 rss reta (70,2),(71,0)"],
         "show port 0 rss reta 128 (0,0xc0)", "index=70, queue=2\nRSS RETA configuration: hash index=71, queue=0\n"),
        (["port config 0 rss-hash-algo symmetric_toeplitz"], "show port 0 rss-hash algorithm", "symmetric_toeplitz"),
        (["mcast_addr flush 0"], "show port 0 mcast_macs", "added: 0"),
        (["port stop 0", "port config 0 rx_offload all on"], "show port 0 rx_offload configuration", "TIMESTAMP"),
        ([], "show port 1 rxq 2 desc used count", "Used desc count = 0"),
        ([], f"show device info {pci(1)}", "Port id: 1"),
        ([], "help set burst", "set burst <packets>\n    how many"),
    ]:
        said = session.ask(*lines)
        assert answer in session.ask(question), said
    session.run.finish()


def test_a_command_file_from_windows_runs_and_a_bad_line_stops_it(tmp_path):
    script = tmp_path / "commands.txt"
    script.write_bytes("\ufeff# set-up\r\nset\tfwd mac\r\n\r\nset burst 7 # few".encode())
    result = run(f"--cmdline-file={script}")
    assert result.returncode == 0 and "mac packet forwarding packets/burst=7" in result.stdout
    for bad, words in [("set fwd macswp", "did you mean macswap?"), ("port stop 9", "Invalid port 9"),
                       (f"load {script}", "load itself")]:
        script.write_text(f"start\n\n{bad}\nset burst 7\n")
        result = run("-i", f"--cmdline-file={script}")
        assert result.returncode == 1 and f"{script}:3: " in result.stderr and words in result.stderr
        assert "burst set to" not in result.stdout and "testpmd>" not in result.stdout


@pytest.mark.parametrize("lcores", [1, 2])
@pytest.mark.parametrize("arguments, ready, ending", [
    ([], "Press enter to exit", "\n"), ([], "Press enter to exit", None), ([], "Press enter to exit", signal.SIGTERM),
    (["-ia"], "testpmd> ", "quit\n"), (["-ia"], "testpmd> ", signal.SIGINT),
    (["--stats-period=0.05"], "Rx-pps:", signal.SIGINT), (["-ia", "--stats-period", ".05"], "Rx-pps:", None),
])
def test_every_ending_reports_and_returns_0(sim, arguments, ready, ending, lcores):
    running = sim(wires("sink"), command_line(*arguments, lcores=lcores))
    running.wait_for_output(ready)
    if ending is None:
        running.process.stdin.close()
    elif isinstance(ending, str):
        running.process.stdin.write(ending.encode())
    else:
        running.process.send_signal(ending)
    for text in "Accumulated forward statistics", "Done.", "Port 0 is closed", "Bye...":
        running.wait_for_output(text)
    running.finish()
    assert "\033" not in running.output


def test_json_is_one_object_a_line_and_nothing_else():
    command = [installed("millrace-sim"), "--port", "gen:count=500,size=100", "--",
               *command_line("--forward-mode=rxonly", "--stats-period=0.05", "--stats-format=json")]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            wait_for(lambda: json.loads(process.stdout.readline())["rx_packets"] == 500, "all the frames")
            record = json.loads(process.stdout.readline())
        finally:
            process.terminate()
        last = [json.loads(line) for line in process.stdout][-1]
    assert record["rx_queues"] == [{"packets": 500, "bytes": 50000, "errors": 0}] and record["rx_pps"] == 0
    assert (last["type"], last["rx_packets"], last["losses"], process.returncode) == ("forward_stats", 500, {}, 0)


def test_stop_gives_each_loss_its_cause_and_a_hint(interactive):
    session = interactive(PAIR, "--rxd=64", "--portlist=0", "--forward-mode=rxonly")
    session.ask("start tx_first 5")
    session.wait_for_count(1, "rx_missed_errors", 96)
    assert re.search(r"Port 1: rx_missed_errors = 96: .*--rxd", session.ask("stop"))
    assert "rx_missed_errors" not in session.ask("start", "stop")


@pytest.mark.removes_card
def test_a_removed_card_ends_it_with_the_counts_and_a_failure(sim):
    running = sim(["--port", "gen", "--fault", "remove@100"], command_line("--stats-period=100"))
    for text in "Port 0: device removal event", "Forward statistics for port 0", "Bye...":
        running.wait_for_output(text)
    running.finish(status=1)


def test_the_pool_grows_with_the_queues(interactive):
    session = interactive(PAIR, eal=["-a", pci(0)])
    assert "new mbuf pool <mb_pool_0_1>" in session.ask(f"port attach {pci(1)}", "port start 1")
    said = session.ask("port stop all", "port config all rxq 4", "port start all", "start tx_first")
    assert int(re.search(r"n=(\d+)", said)[1]) > 8 * 1024
    session.wait_for_count(1, "rx_good_packets", 1000)
    assert session.xstats(1)["rx_mbuf_allocation_errors"] == 0


def test_verbose_describes_each_packet(interactive, tmp_path):
    frames = write_pcap(tmp_path / "in.pcap", [numbered_frame(0, 99)])
    session = interactive([f"pcap:in={frames}"])
    session.ask("set verbose 3", "start")
    wait_for(lambda: "Send queue" in session.run.output, "the packet")
    assert numbers("TX-packets", session.ask("stop")) == [1, 1]
    for verb in "received", "sent":
        assert re.search(rf"port 0/queue 0: {verb} 1 packets\n  src=02:00:00:00:01:00 - dst=02:00:00:00:00:01 - .*"
                         r"type=0x88b5 - length=99 - nb_segs=1.*\n  ol_flags: RTE_MBUF_F_", session.run.output)
