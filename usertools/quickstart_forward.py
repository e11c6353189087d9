"""The last step of quickstart.sh: runs millrace-testpmd on the simulated card until the traffic has passed."""

from __future__ import annotations

import contextlib
import ctypes
import ctypes.util
import os
import shlex
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from millrace_tools import cli
from millrace_tools.cli import Failure

GENERATED_FRAMES = 1_000_000
ETHERNET_HEADER, STANDARD_FRAME, CRC = 14, 1514, 4
# The largest MTU, an Ethernet header, and four bytes: a VLAN tag on the wire, or the CRC in --max-pkt-len.
LONGEST_FRAME = 9996
PATIENCE_SECONDS = 60


class Record(ctypes.Structure):
    _fields_ = [("time", ctypes.c_long * 2), ("captured", ctypes.c_uint32), ("length", ctypes.c_uint32)]


def frame_lengths(capture: str) -> Counter[int]:
    """How many frames have each length. Refuses a file that is not whole Ethernet frames."""
    pcap = ctypes.CDLL(ctypes.util.find_library("pcap"))
    pcap.pcap_open_offline.restype = ctypes.c_void_p
    pcap.pcap_geterr.restype = pcap.pcap_datalink_val_to_description_or_dlt.restype = ctypes.c_char_p
    problem = ctypes.create_string_buffer(256)
    file = ctypes.c_void_p(pcap.pcap_open_offline(os.fsencode(capture), problem))
    if not file:
        raise Failure(f"{capture}: {os.fsdecode(problem.value)}", "give a pcap or pcapng file")
    if (link_type := pcap.pcap_datalink(file)) != 1:
        name = os.fsdecode(pcap.pcap_datalink_val_to_description_or_dlt(link_type))
        raise Failure(f"{capture} holds {name} frames", "give one captured on an Ethernet interface")
    lengths: Counter[int] = Counter()
    record, data = ctypes.POINTER(Record)(), ctypes.c_void_p()
    while (status := pcap.pcap_next_ex(file, ctypes.byref(record), ctypes.byref(data))) == 1:
        if record.contents.captured < record.contents.length:
            raise Failure(f"{capture} holds only the start of frame {lengths.total() + 1}", "capture with -s 0")
        lengths[record.contents.captured] += 1
    if status == -1:
        raise Failure(f"{capture} is damaged after frame {lengths.total()}: {os.fsdecode(pcap.pcap_geterr(file))}")
    if not lengths:
        raise Failure(f"{capture} holds no frames")
    return lengths


def forward(command: list[str], expected: int, descriptors: list[int]) -> int:
    """Shows the program's output, all but the periodic statistics, and returns how many frames it sent."""
    sent, last_progress, in_round, stopping = 0, time.monotonic(), False, False
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, pass_fds=descriptors) as testpmd:
        assert testpmd.stdout
        try:
            for line in testpmd.stdout:
                in_round = line.startswith("Port statistics") or (in_round and line[0] in " \n")
                if not in_round:
                    print(line, end="", flush=True)
                elif line.startswith("  TX-packets:") and int(line.split()[1]) > sent:
                    sent, last_progress = int(line.split()[1]), time.monotonic()
                if not stopping and (sent >= expected or time.monotonic() > last_progress + PATIENCE_SECONDS):
                    stopping = True
                    testpmd.send_signal(signal.SIGINT)
        except BaseException:
            testpmd.terminate()
            raise
    if testpmd.returncode != 0:
        raise Failure(f"the run ended with status {testpmd.returncode}")
    return sent


def main(arguments: list[str]) -> int:
    programs, captures = Path(arguments[0]), [os.path.abspath(each) for each in arguments[1:]]
    lengths = frame_lengths(captures[0]) if captures else Counter({64: GENERATED_FRAMES})
    fitting = Counter({size: count for size, count in lengths.items() if ETHERNET_HEADER <= size <= LONGEST_FRAME})
    if not fitting:
        raise Failure(f"no frame has from {ETHERNET_HEADER} to {LONGEST_FRAME} bytes, as a ConnectX needs")
    with contextlib.ExitStack() as files:
        # A comma would end the file's name in the wire's description.
        descriptors = [files.enter_context(open(each, "rb")).fileno() for each in captures if "," in each]
        sources = [f"/dev/fd/{number}" for number in descriptors] or captures
        wire = f"pcap:in={sources[0]}" if sources else f"gen:count={GENERATED_FRAMES}"
        command = [str(programs / "millrace-sim"), "--port", wire, "--port", "sink", "--"]
        command += [str(programs / "millrace-testpmd"), "--no-huge", "--", "--stats-period=0.2"]
        if max(fitting) > STANDARD_FRAME:
            command.append(f"--max-pkt-len={min(max(fitting) + CRC, LONGEST_FRAME)}")
        print(f"\n$ {cli.printable(shlex.join(command))}", flush=True)
        sent = forward(command, fitting.total(), descriptors)

    print(f"\nForwarded {sent} of {lengths.total()} frames from port 0 to port 1 of a simulated ConnectX.")
    if unfit := lengths.total() - fitting.total():
        print(f"{unfit} cannot pass: the card takes frames of {ETHERNET_HEADER} to {LONGEST_FRAME} bytes.")
    print(f"The programs are in {cli.printable(str(programs))}")
    if sent < fitting.total():
        raise Failure(f"{fitting.total() - sent} frames were lost", "the statistics above give the reason")
    return 0


if __name__ == "__main__":
    cli.run(main)
