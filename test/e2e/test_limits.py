"""Each row of doc/limits.md, at its figure and one past it, with little memory and little time on the CPU."""
import os
import re
import socket
import struct
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import pytest
from harness import BUILD, DEADLINE, installed, pci, private_network, unsanitized, wait_for

CPU = min(os.sched_getaffinity(0))
# A thread's stack and its malloc arena take address space that is never used.
CAPPED = ["prlimit", f"--as={1 << 30}", f"--stack={1 << 19}", "--cpu=30", "env", "MALLOC_ARENA_MAX=1"]
ON_CARD = [installed("millrace-sim"), "--model", "cx6dx", "--port", "sink", "--"]
TESTPMD = installed("millrace-testpmd")
NULL = "--no-pci --vdev net_null0"


def complaints(command, typed=""):
    """The errors and warnings of a program, which must fail exactly if it gives an error."""
    result = subprocess.run(command, input=typed, text=True, capture_output=True, timeout=5 * DEADLINE)
    assert result.returncode == int(": error: " in result.stderr), result.stderr
    return "\n".join(line for line in result.stderr.splitlines() if re.search(": (error|warning): ", line))


def run_testpmd(options="", eal=None, script=None, typed="", lcores=CPU):
    """On the simulated card, unless `eal` says otherwise."""
    if script is not None:
        Path("script").write_text(script)
        options += " --cmdline-file=script"
    launcher = ON_CARD if eal is None else []
    words = f"-l {lcores} --no-huge {eal or ''} -- -i {options}".split()
    return complaints([*launcher, *CAPPED, TESTPMD, *words], typed)


def option(pattern, eal=None):
    return lambda count: run_testpmd(pattern.format(count), eal)


def library(what, launcher=()):
    eal = ["-l", str(CPU), "--no-huge", "--no-telemetry", *(["-a", pci(0)] if launcher else ["--no-pci"])]
    command = [*launcher, *CAPPED, BUILD / "test/limits/limit-attempt", *eal, "--", what]
    return lambda count: complaints([*command, str(count)])


def sparse_file(name, size, start=b""):
    Path(name).write_bytes(start)
    os.truncate(name, size)
    return name


def capture(length):
    """The start of a file, up to the bytes of its first frame."""
    return struct.pack("<I2H8I", 0xa1b2c3d4, 2, 4, 0, 0, 1 << 20, 1, 0, 0, length, length)


def captured_frame(length):
    name = sparse_file("in", len(capture(0)) + length, capture(length))
    return run_testpmd("--forward-mode=rxonly", f"--no-pci --vdev net_pcap0,rx_pcap={name}", "start\nstop\n")


def repeated_file(size):
    """Its first record is damaged, so that little of it is loaded."""
    name = sparse_file("in", size, capture(1 << 30))
    return run_testpmd(eal=f"--no-pci --vdev net_pcap0,infinite_rx=1,rx_pcap={name}")


def af_packet(arguments, options=""):
    with private_network():
        return run_testpmd(options, f"--no-pci --vdev net_af_packet0,iface=lo,{arguments}")


def command_file(size):
    """Comments, of zero bytes that take no room on the disk."""
    with open(sparse_file("comments", size), "r+b") as file:
        for offset in range(0, size - 1, 1 << 19):
            os.pwrite(file.fileno(), b"\n#", offset)
    return run_testpmd("--cmdline-file=comments", NULL)


def nested_files(depth):
    for level in range(depth + 1):
        Path(str(level)).write_text(f"load {level + 1}" if level < depth else "")
    return run_testpmd("--cmdline-file=0", NULL)


def socket_path():
    return Path(os.environ["RUNTIME_DIRECTORY"], "dpdk/rte/dpdk_telemetry.v2")


def processes(count):
    """Plain files hold the names that the others would have."""
    socket_path().parent.mkdir(parents=True, exist_ok=True)
    for other in range(count - 1):
        Path(f"{socket_path()}:{other}".removesuffix(":0")).touch()
    return run_testpmd(eal=NULL)


def telemetry_clients(count):
    command = [*CAPPED, TESTPMD, "--no-huge", *NULL.split(), "--", "-i"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(count)]
        try:
            for client in clients:
                client.settimeout(DEADLINE)
                wait_for(lambda: client.connect_ex(str(socket_path())) == 0, "the telemetry socket")
                assert client.recv(1024)
            clients[0].send(b"/info")
            return "" if clients[0].recv(1024) else "displaced"
        except ConnectionError:
            return "displaced"
        finally:
            for client in clients:
                client.close()


def tool(name, pattern):
    command = [*ON_CARD, *CAPPED, installed(name), "-l", str(CPU), "--no-huge", "--"]
    return lambda count: complaints([*command, *pattern(count).split()])


def dumps(count):
    command = [*CAPPED, TESTPMD, "--no-huge", *NULL.split(), "--", "-i"]
    with ExitStack() as stack, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as application:
        while b"testpmd>" not in application.stdout.read1():
            pass
        for _ in range(count):
            dump = subprocess.Popen([installed("millrace-dump")], stderr=subprocess.PIPE, text=True)
            line = stack.enter_context(dump).stderr.readline()
        application.communicate()
    return "" if "listening" in line else line


@dataclass
class Trial:
    most: int
    attempt: Callable[[int], str]
    refusal: str = "{most}"  # words of it, in which {most} is the figure and {last} one less
    at_the_limit: str = ""  # what stops the figure itself here, if anything does
    slow: bool = False


NO_MEMORY = "MB"
TRIALS = {
    "Lcores": Trial(1024, lambda count: run_testpmd(eal=NULL, lcores=f"(0-{count - 1})@{CPU}"), "ids up to {last}"),
    "CPUs": Trial(
        8192, lambda count: run_testpmd(eal=NULL, lcores=f"0@{count - 1}"), "CPUs up to {last}", "cannot run on"),
    "Bytes in one allocation": Trial(2**46, library("allocation"), "to 64 TB", NO_MEMORY),
    "Alignment of an allocation": Trial(2**30, library("alignment"), "up to 1 GB", NO_MEMORY),
    "Elements in a ring": Trial(2**31, library("ring"), at_the_limit="no memory"),
    "Packets in a pool": Trial(2**28, option("--total-num-mbufs={}", NULL), at_the_limit=NO_MEMORY),
    "Packets in an lcore's cache": Trial(4096, option("--mbcache={}", NULL)),
    "Bytes in a pool's element": Trial(2**30, library("element"), at_the_limit=NO_MEMORY),
    "Bytes in a packet buffer": Trial(65535, option("--rxd=32 --txd=32 --mbuf-size={}")),
    "Private bytes of a packet": Trial(32768, library("private")),
    "Segments in a chain": Trial(65535, library("chain"), "false"),
    "Ranges registered for DMA": Trial(4096, library("dma_ranges")),
    "Ports": Trial(64, lambda count: run_testpmd(
        "--rxd=32 --txd=32", "--no-pci" + "".join(f" --vdev net_null{port}" for port in range(count)))),
    "Receive queues of a port": Trial(1024, option("--rxd=32 --rxq={}"), slow=True),
    "Send queues of a port": Trial(1024, option("--txd=32 --txq={}"), slow=True),
    "Descriptors in a receive queue": Trial(32768, option("--rxd={}")),
    "Descriptors in a send queue": Trial(32768, option("--txd={}")),
    "MTU": Trial(9978, lambda mtu: run_testpmd(f"--max-pkt-len={mtu + 18}")),
    # A frame has 18 bytes more than the MTU, and the first buffer 128 of headroom.
    "Buffers to a received frame": Trial(
        32, lambda count: run_testpmd(f"--mbuf-size=256 --max-pkt-len={256 * count - 128}"), "even {most} to a frame"),
    "Parts of a split frame": Trial(32, lambda count: run_testpmd("--rxpkts=" + ",".join(["48"] * count))),
    "Segments in a sent packet": Trial(58, library("sent_segments", ON_CARD), "max_segments"),
    "Header bytes of a TSO packet": Trial(192, library("tso_header", ON_CARD)),
    "Entries in the RSS table": Trial(2048, library("rss_table", ON_CARD)),
    "Further MAC addresses": Trial(1024, library("addresses", ON_CARD)),
    "VLANs in the filter": Trial(4096, library("vlans", ON_CARD)),
    "Steering entries for the filter": Trial(32768, library("filter_entries", ON_CARD), slow=True),
    "Packets in a stream ring": Trial(2**31, library("stream_ring", ON_CARD), at_the_limit=NO_MEMORY),
    "Priorities": Trial(4, lambda count: run_testpmd(
        script=f"flow create 0 priority {count - 1} pattern end actions drop / end"), "to {last}"),
    "Priorities in other groups": Trial(65536, lambda count: run_testpmd(
        script=f"flow create 0 group 1 priority {count - 1} pattern end actions drop / end"), "to {last}"),
    "Tags": Trial(5, lambda count: run_testpmd(
        script=f"flow create 0 pattern end actions set_tag index {count - 1} data 1 / drop / end"), "to {last}"),
    "Changes to fields in one rule": Trial(16, lambda count: run_testpmd(
        script=f"flow create 0 egress pattern ipv4 / end actions {'dec_ttl / ' * count}end")),
    "Bytes of headers that a rule adds": Trial(128, library("encap_bytes", ON_CARD)),
    "Entries in a steering table": Trial(65536, library("rules", ON_CARD), "is full; use fewer", slow=True),
    "Entries for ordering multicast rules": Trial(8192, library("multicast_entries", ON_CARD)),
    "Highest mark": Trial(16777213, lambda mark: run_testpmd(
        script=f"flow create 0 pattern end actions mark id {mark} / queue index 0 / end")),
    "Queues of `net_null`": Trial(1024, option("--rxd=1 --txd=1 --burst=1 --mbuf-size=256 --rxq={0} --txq={0}", NULL)),
    "Queues of `net_ring`": Trial(16, option("--rxd=1 --txd=1 --rxq={0} --txq={0}", "--no-pci --vdev net_ring0")),
    "Queues of `net_af_packet`": Trial(256, lambda count: af_packet(
        f"qpairs={count}", f"--disable-device-start --rxd=1 --txd=1 --burst=1 --mbuf-size=16384 --rxq={count}")),
    "Bytes in a ring of `net_af_packet`": Trial(2**31, lambda size: af_packet(
        f"framesz={1 << 20},framecnt={-(-size >> 20)}", "--disable-device-start"), "over 2 GB"),
    "Bytes in a frame of a capture": Trial(262144, captured_frame),
    "Bytes in a file for `infinite_rx`": Trial(2**32, repeated_file, "over 4 GB", "closed before the end"),
    "Packets in a burst": Trial(512, option("--burst={} -a", NULL)),
    "Segments in `txpkts`": Trial(
        255, lambda count: run_testpmd("--tx-first -a --txpkts=42" + ",1" * (count - 1), NULL)),
    "Bytes in a line of standard input": Trial(
        2**20, lambda size: run_testpmd(eal=NULL, typed="quit".ljust(size) + "\n")),
    "Bytes in a line of a command file": Trial(
        2**20, lambda size: run_testpmd(eal=NULL, script="help \\\n" + "quit".ljust(size - 6))),
    "Bytes in a command file": Trial(2**28, command_file, slow=True),
    "Depth of `load`": Trial(16, nested_files, "{most} deep"),
    "Telemetry clients": Trial(64, telemetry_clients, "displaced"),
    "Bytes in a telemetry request": Trial(1024, library("request"), "null"),
    "Bytes in a telemetry reply": Trial(16384, library("reply")),
    "Bytes in an endpoint's name": Trial(128, library("endpoint")),
    "Processes with one `--file-prefix`": Trial(1024, processes),
    "Types for `rte_log_register`": Trial(4096, library("log_types")),
    "Flows of `millrace-gen`": Trial(2**24, tool(
        "millrace-gen", "send --rate max --count 1 --from 10.0.0.0/8 --flows {}".format)),
    "Sizes for `millrace-gen`": Trial(256, tool(
        "millrace-gen", lambda count: "send --rate max --count 1 --size 64" + ",65" * (count - 1))),
    "Streams of `millrace-capture`": Trial(200, tool(
        "millrace-capture", "--udp-port 1-{} --mode raw --ring-mb 1 --seconds 0.1 --out /dev/null".format), slow=True),
    "Dumps attached to an application": Trial(8, dumps),
}


@unsanitized("its shadow memory does not fit the cap")
@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.full] * trial.slow) for name, trial in TRIALS.items()])
def test_the_limit_is_accepted_and_one_more_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    most, trial = TRIALS[name].most, TRIALS[name]
    refusal = trial.refusal.format(most=most, last=most - 1)
    at_the_limit = trial.attempt(most)
    assert trial.at_the_limit in at_the_limit and bool(at_the_limit) == bool(trial.at_the_limit), at_the_limit
    past = trial.attempt(most + 1)
    assert refusal in past and not (trial.at_the_limit and trial.at_the_limit in past), past
