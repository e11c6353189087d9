"""Races millrace-testpmd against dpdk-testpmd from start to exit on two simulated ports, for time and memory."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

RUN_SECONDS = 120
FREE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
PAGES_FOR_DPDK = 512


class StartupError(Exception):
    """A run that failed, with the program's own words."""


@dataclass(frozen=True)
class Cost:
    name: str
    least_ms: float
    median_ms: float
    mebibytes: float


def contestants(programs: Path, huge_pages: bool) -> dict[str, list[str]]:
    cpus = sorted(os.sched_getaffinity(0))
    eal = ["--lcores", f"0@{cpus[0]},1@{cpus[-1]}", "-a", "c0de:00:00.0", "-a", "c0de:00:00.1", "--no-telemetry"]

    def command(program: str, megabytes: int, *options: str) -> list[str]:
        # Without huge pages DPDK takes all of -m at once, so each gets little more than it needs.
        memory = ["--in-memory"] if huge_pages else ["--no-shconf", "--no-huge", "-m", str(megabytes)]
        return [program, *eal, *memory, "--", *options]

    commands = {"millrace-testpmd": command(str(programs / "millrace-testpmd"), 48)}
    if dpdk := shutil.which("dpdk-testpmd"):
        commands["dpdk-testpmd"] = command(dpdk, 704)
        commands["dpdk-testpmd, tuned to start quickly"] = command(
            dpdk, 64, "--total-num-mbufs=8192", "--no-flush-rx", "--disable-link-check")
    return commands


def milliseconds(command: list[str]) -> float:
    """With no input, testpmd starts its ports, starts forwarding, and then stops and exits."""
    start = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    elapsed = time.perf_counter() - start
    if done.returncode != 0 or "Port 1 is closed" not in done.stdout:
        raise StartupError(f"{command[0]} did not start and close two ports:\n{done.stdout}{done.stderr}")
    return elapsed * 1000


def mebibytes(command: list[str]) -> float:
    """The peak of resident memory, plus the huge pages, once it is forwarding."""
    with subprocess.Popen(["stdbuf", "-oL", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, text=True) as testpmd:
        if not any("Press enter to exit" in line for line in testpmd.stdout or ()):
            raise StartupError(f"{command[0]} ended before it began to forward")
        status = Path(f"/proc/{testpmd.pid}/status").read_text()
        testpmd.communicate("\n")
    return sum(map(int, re.findall(r"^(?:VmHWM|HugetlbPages):\s+(\d+)", status, re.MULTILINE))) / 1024


def race_here(commands: dict[str, list[str]], runs: int) -> list[Cost]:
    turns = [[milliseconds(command) for command in commands.values()] for _ in range(runs)]
    return [Cost(name, min(times), statistics.median(times), mebibytes(command))
            for (name, command), times in zip(commands.items(), zip(*turns))]


def has_huge_pages() -> bool:
    return FREE_PAGES.exists() and int(FREE_PAGES.read_text()) >= PAGES_FOR_DPDK


def race(programs: Path, runs: int) -> list[Cost]:
    """Millrace comes first. The timing is done within one launcher, whose own start is not part of it."""
    command = [str(programs / "millrace-sim"), "--", sys.executable, __file__, "--within", f"--runs={runs}",
               str(programs)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=runs * RUN_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise StartupError(f"a run took over {RUN_SECONDS} s") from error
    if done.returncode != 0:
        raise StartupError(done.stderr.strip())
    return [Cost(**each) for each in json.loads(done.stdout)]


def render(costs: list[Cost]) -> str:
    title = f"Start to exit, {'on' if has_huge_pages() else 'without'} reserved pages"
    lines = [f"{title:<40} {'least ms':>9} {'median ms':>9} {'ratio':>6} {'MiB':>6}"]
    lines += [f"{cost.name:<40} {cost.least_ms:9.1f} {cost.median_ms:9.1f} {cost.median_ms / costs[0].median_ms:5.1f}x "
              f"{cost.mebibytes:6.1f}" for cost in costs]
    return "\n".join(lines + ["dpdk-testpmd is not installed, so Millrace ran alone"] * (len(costs) == 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of millrace-sim and millrace-testpmd")
    parser.add_argument("--runs", type=int, default=9, help="turns that each side gets (9)")
    parser.add_argument("--within", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    try:
        if arguments.within:
            costs = race_here(contestants(arguments.programs, has_huge_pages()), arguments.runs)
            print(json.dumps([asdict(cost) for cost in costs]))
        else:
            print(render(race(arguments.programs.resolve(), arguments.runs)))
    except (StartupError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
