"""millrace-dump on running applications, with tshark as the judge of its files."""
import mmap
import os
import random
import re
import signal
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest
from applications import build, eal
from console import Console, command_line
from harness import (BUILD, DEADLINE, capture_frames, installed, mac, need, numbered_frame, read_pcap, wait_for,
                     write_pcap)
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

DUMP = installed("millrace-dump")
ETHER = Ether(src=mac(5), dst=mac(0))
FRAMES = [numbered_frame(number, 60 + 7 * number) for number in range(200)]


@pytest.fixture
def dump():
    """dump(option, ...) returns the process, once it is attached."""
    started = []

    def start(*options, stdout=subprocess.PIPE):
        started.append(subprocess.Popen([DUMP, *map(str, options)], stdout=stdout, stderr=subprocess.PIPE, text=True))
        assert "listening on" in (line := started[-1].stderr.readline()), line
        return started[-1]
    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "dump.pcapng"


def ended(process, interrupt=False):
    """Its output, and its counts of captured and missed packets."""
    if interrupt:
        process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=DEADLINE)
    assert process.returncode == 0, errors
    return output, *map(int, re.search(r"(\d+) packets captured\n(\d+) packets missed", errors).groups())


def fields(path, *names, **options):
    words = [word for name in names for word in ("-e", f"frame.{name}")]
    return [line.split("\t") for line in subprocess.run([need("tshark"), "-n", "-r", path, "-T", "fields", *words],
                                                        check=True, text=True, stdout=subprocess.PIPE,
                                                        **options).stdout.splitlines()]


C_FORWARDER = """
    #include <rte_eal.h>
    #include <rte_ethdev.h>
    int main(int argc, char** argv) {
        if (rte_eal_init(argc, argv) < 0) return 1;
        struct rte_mempool* pool = rte_pktmbuf_pool_create("pool", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
        const struct rte_eth_conf settings = {0};
        for (int port = 0; port < 2; ++port) {
            if (rte_eth_dev_configure(port, 1, 1, &settings) || rte_eth_rx_queue_setup(port, 0, 1024, 0, NULL, pool) ||
                rte_eth_tx_queue_setup(port, 0, 1024, 0, NULL) || rte_eth_dev_start(port)) return 1;
        }
        for (struct rte_mbuf* packets[32];;) rte_eth_tx_burst(1, 0, packets, rte_eth_rx_burst(0, 0, packets, 32));
    }"""


@pytest.mark.parametrize("kind", ["c++", "dpdk", "software"])
def test_the_file_has_the_wires_frames_with_port_queue_way_and_time(sim, network, taps, dump, file, tmp_path, kind):
    left, right = taps(2)
    card, command = ["--port", left.wire, "--port", right.wire], [BUILD / "app/examples/forward", *eal()[:-1]]
    if kind == "dpdk":
        (tmp_path / "forward.c").write_text(C_FORWARDER)
        command[0] = build(tmp_path / "forward.c", tmp_path / "forward", "millrace-dpdk")
    if kind == "software":
        command += ["--no-pci", "--vdev=net_af_packet0,iface=sim0", "--vdev=net_af_packet1,iface=sim1"]
    sim(card, command)
    right.wait_until_forwarding(left)
    before = time.time()
    process = dump("-w", file, "-c", 2 * len(FRAMES), "ether", "proto", "0x88b5")
    assert right.exchange(FRAMES, source=left) == FRAMES and ended(process)[1:] == (2 * len(FRAMES), 0)
    rows = fields(file, "interface_name", "packet_flags_direction", "interface_queue", "time_epoch")
    for wanted in ["port 0", "0x00000001", "0"], ["port 1", "0x00000002", "0"]:
        assert [frame for frame, row in zip(read_pcap(file), rows) if row[:3] == wanted] == FRAMES
    times = [before - 0.1, *(float(row[3]) for row in rows), time.time() + 0.1]
    assert times == sorted(times)


SHOWN = [
    (IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=5, dport=53) / bytes(30),
     "IP 10.0.0.1.5 > 10.0.0.2.53: UDP, length 30"),
    (Dot1Q(vlan=7) / IPv6(src="fd00::1", dst="fd00::2") / TCP(sport=1, dport=80, flags="SA", seq=3, ack=4, window=9),
     "vlan 7, IP6 fd00::1.1 > fd00::2.80: Flags [S.], seq 3, ack 4, win 9, length 0"),
    (IP(src="10.0.0.1", dst="10.0.0.2") / ICMP() / bytes(20), "IP 10.0.0.1 > 10.0.0.2: ICMP echo request, length 20"),
    (ARP(psrc="10.0.0.1", pdst="10.0.0.2", hwsrc=mac(5)) / bytes(18), "ARP, Request who-has 10.0.0.2 tell 10.0.0.1")]


@pytest.mark.parametrize("options, wanted", [
    (["-Q", "in"], [0, 1, 2, 3]), (["-nQout", "-i0", "udp port 53 or arp"], [0, 3]),
    (["vlan", "7", "and", "tcp", "-Q", "in"], [1]), (["--direction=out", "icmp[icmptype] == icmp-echo"], [2])])
def test_a_line_for_each_packet_that_the_filter_takes(interactive, tap, dump, options, wanted):
    interactive([tap.wire], "-a")
    process = dump(*options)
    tap.exchange([ETHER / layers for layers, _ in SHOWN])
    way = "In " if "in" in options else "Out"
    assert [re.sub(r"^\d\d:\d\d:\d\d\.\d{6} ", "", line) for line in ended(process, True)[0].splitlines()] == [
        f"port 0 queue 0 {way} {SHOWN[each][1]}" for each in wanted]


def test_any_frame_cut_anywhere_gets_one_line(sim, dump, tmp_path):
    whole = [bytes(ETHER / layers) for layers, _ in SHOWN] + capture_frames()[::7]
    frames = [frame[:length] for frame in whole for length in {*range(14, min(len(frame), 100), 3), len(frame)}]
    port = f"--vdev=net_pcap0,rx_pcap={write_pcap(tmp_path / 'in', frames)}"
    session = Console(sim([], command_line("-i", "--forward-mode=rxonly", eal=["--no-pci", port])))
    process = dump("-c", len(frames))
    session.ask("start")
    assert len(ended(process)[0].splitlines()) == len(frames)


def test_chains_and_stripped_tags_are_as_on_the_wire(interactive, tap, dump, file):
    interactive([tap.wire], "-a", "--max-pkt-len=9000", "--enable-scatter", "--enable-hw-vlan-strip",
                "--rxq=4", "--txq=4")
    frames = [bytes(ETHER / Dot1Q(vlan=n) / IP(src=f"10.0.0.{n}", dst="10.0.1.1") / random.Random(n).randbytes(200 * n))
              for n in range(1, 40)]
    process = dump("-w", file, "-Q", "in", "-c", len(frames), "vlan and ip")
    tap.send(*frames)
    ended(process)
    assert sorted(read_pcap(file)) == sorted(frames)
    assert {queue for queue, in fields(file, "interface_queue")} == set("0123")


def test_a_pipe_to_tshark_with_a_snap_length(interactive, tap, dump):
    interactive([tap.wire], "-a")
    process = dump("-w", "-", "-s", 64, "-c", 20, "-Q", "out")
    tap.send(*FRAMES[:20])
    assert fields("-", "len", "cap_len", stdin=process.stdout) == [[str(len(each)), str(min(len(each), 64))]
                                                                   for each in FRAMES[:20]]


def test_files_rotate_and_each_stands_alone(interactive, tap, dump, file):
    interactive([tap.wire], "-a")
    frames = [numbered_frame(number, 1400) for number in range(3000)]
    process = dump("-w", file, "-C", 1, "-W", 2, "-Q", "in", "-c", len(frames))
    tap.exchange(frames)
    assert ended(process)[1:] == (3000, 0)
    files = sorted(file.parent.glob("dump*"))
    kept = [frame for each in files for frame in read_pcap(each)]
    assert [each.name for each in files] == ["dump_00003.pcapng", "dump_00004.pcapng"] and kept == frames[-len(kept):]
    assert 998000 < files[0].stat().st_size <= 10 ** 6 and len(fields(files[1], "len")) == len(read_pcap(files[1]))


def test_a_stopped_tool_holds_nothing_up_and_counts_what_it_missed(sim, dump, file):
    session = Console(sim(["--port", "gen:count=50000,size=1000", "--port", "sink"], command_line("-i")))
    process = dump("-w", file, "-Q", "out")
    process.send_signal(signal.SIGSTOP)
    session.ask("start")
    session.wait_for_count(1, "tx_good_packets", 50000)
    process.send_signal(signal.SIGCONT)
    _, captured, missed = ended(process, True)
    assert captured + missed == 50000 and missed > 40000 and len(read_pcap(file)) == captured


def test_it_follows_restarts_and_ends_with_the_application(interactive, tap, dump, file):
    session = interactive([tap.wire], "-a")
    process = dump("-w", file, "-Q", "in")
    tap.exchange(FRAMES[:10])
    session.ask("stop", "port stop 0", "port config all rxq 2", "port config all txq 2", "port start 0", "start")
    tap.exchange(FRAMES[10:20])
    session.quit()
    assert ended(process)[1:] == (20, 0) and read_pcap(file) == FRAMES[:20]


def test_packets_of_queues_that_came_too_late_for_a_ring_count_as_missed(interactive, tap, dump, file):
    session = interactive([tap.wire], "--rxd=64", "--txd=64", "--total-num-mbufs=20000")
    process = dump("-w", file, "-Q", "in")
    session.ask("port stop 0", "port config all rxq 32", "port config all txq 32", "port start 0", "start")
    tap.exchange([ETHER / IP(src=f"10.0.0.{n}", dst="10.0.1.1") for n in range(100)], window=16)
    _, captured, missed = ended(process, True)
    assert captured + missed == 100 and 0 < missed < 100


def holdings(pid):
    return len(os.listdir(f"/proc/{pid}/fd")), Path(f"/proc/{pid}/maps").read_text().count("millrace-dump")


def connect(folder):
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.settimeout(DEADLINE)
    client.connect(f"{folder}/dpdk/rte/dpdk_telemetry.v2")
    return client, int(re.search(rb'"pid": ?(\d+)', client.recv(1024))[1])


def test_a_forwarder_loses_nothing_while_the_tool_is_killed_200_times(interactive, tap, runtime_folder):
    session = interactive([tap.wire], "-a")
    client, pid = connect(runtime_folder)
    before, attached, chance = holdings(pid), [], random.Random(1)

    def attach_and_kill():
        for turn in range(200):
            with subprocess.Popen([DUMP, "-w", os.devnull], stderr=subprocess.PIPE) as process:
                if turn % 2 == 0:
                    attached.append(b"listening on" in process.stderr.readline())
                time.sleep(chance.random() * 0.02)
                process.kill()
    (killer := threading.Thread(target=attach_and_kill)).start()
    rounds = 0
    while killer.is_alive():
        assert tap.exchange(FRAMES) == FRAMES
        rounds += 1
    assert attached == [True] * 100 and session.xstats(0)["tx_good_packets"] == rounds * len(FRAMES)
    wait_for(lambda: holdings(pid) == before, lambda: f"{holdings(pid)} to be {before}")
    assert session.quit()["ports"][0]["drops"] == {}
    client.close()


def request(*instructions, port=0xffffffff, snap_length=0xffffffff):
    return b"\0dump v1" + struct.pack("=4I", port, snap_length, 1, 1) + b"".join(
        struct.pack("=HBBI", *each) for each in instructions)


def attach(folder, message):
    """The connection, the reply, and the descriptors with it."""
    client, _ = connect(folder)
    client.send(message)
    return client, *socket.recv_fds(client, 16384, 1)[:2]


RETURN_ALL = (0x06, 0, 0, 0xffff)


def test_no_request_harms_the_application(interactive, tap, runtime_folder):
    session = interactive([tap.wire], "-a")
    endless, by_zero, off_the_end = (0x05, 0, 0, 0xffffffff), (0x34, 0, 0, 0), (0x15, 9, 9, 0)
    for message in (request()[:-1], request() + b"x", request(endless, RETURN_ALL), request(by_zero, RETURN_ALL),
                    request(off_the_end, RETURN_ALL), request((0x02, 0, 0, 16), RETURN_ALL), request((0x00, 0, 0, 0)),
                    request(*[RETURN_ALL] * 4097), request().replace(b"v1", b"v2")):
        client, _, descriptors = attach(runtime_folder, message)
        client.close()
        assert descriptors == [], message[:40]
    chance, accepted = random.Random(2), 0
    for _ in range(300):
        program = [(chance.choice([0, 1, 2, 3, 4, 5, 7]) | chance.randrange(24) << 3, 0, chance.randrange(2),
                    chance.choice([0, 1, 15, 31, 59, 2 ** 31, 2 ** 32 - 1, 2 ** 32 - 4096])) for _ in range(2)]
        client, _, descriptors = attach(runtime_folder, request(*program, RETURN_ALL, RETURN_ALL,
                                                                snap_length=chance.choice([0, 1, 2 ** 32 - 1])))
        for descriptor in descriptors:
            assert tap.exchange(FRAMES[:3]) == FRAMES[:3]
            os.close(descriptor)
            accepted += 1
        client.close()
    assert accepted > 5
    session.quit()


def test_the_shared_memory_cannot_be_changed(interactive, runtime_folder):
    interactive(["sink"], "-a")
    client, _, (descriptor,) = attach(runtime_folder, request())
    for change in (lambda: os.pwrite(descriptor, b"x", 0), lambda: os.ftruncate(descriptor, 0),
                   lambda: mmap.mmap(descriptor, 4096)):
        with pytest.raises(PermissionError):
            change()
    os.close(descriptor)
    client.close()


@pytest.mark.parametrize("options, words", [
    ("-i 4", "-D lists"), ("udp prot 53", "udp prot 53"), ("-Q both", "inout"), ("-X", "| tcpdump -r -"),
    ("-W 3 -w x", "add -C or -G"), ("--file-prefix none", "--file-prefix rte"), ("-w /nowhere/x", "/nowhere/x"),
    ("-w /dev/full", "No space")])
def test_bad_input_is_refused_and_no_file_is_lost(interactive, tmp_path, options, words):
    interactive(["sink"], "-a")
    (tmp_path / "x").write_text("precious")
    done = subprocess.run([DUMP, *["-w", "x"] * ("-w" not in options), *options.split()], text=True,
                          capture_output=True, timeout=DEADLINE, cwd=tmp_path)
    assert done.returncode == 1 and words in done.stderr and (tmp_path / "x").read_text() == "precious"
