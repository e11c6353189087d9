"""Runs the port tests on two cabled ports, then races Millrace against DPDK on the wire, and writes one report.

millrace-gen measures from the first port. On the second, each testpmd in turn sends the frames back with one core.
"""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parents[1]
PROGRAMS = Path(os.environ.get("MILLRACE_PREFIX", "/usr/local"), "bin")
DEVICES = Path(os.environ.get("SYSFS_PCI_DEVICES", "/sys/bus/pci/devices"))
MOST_SENDING_CORES = 8
CONTESTANTS = {
    "Millrace": (str(PROGRAMS / "millrace-testpmd"), ""),
    "Millrace, no counters": (str(PROGRAMS / "millrace-testpmd"), ",rx_count_en=0"),
    "DPDK": ("dpdk-testpmd", ""),
    "DPDK, striding": ("dpdk-testpmd", ",mprq_en=1,rxqs_min_mprq=1"),
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.strip()


def run_port_tests(ports: list[str], selection: str, folder: Path) -> list[dict[str, str]]:
    """They also refuse ports that the host uses, before anything is sent."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not full", "-k", selection, "--junitxml", f"{folder}/tests",
               *sorted(map(str, TESTS.glob("e2e/test_port_*.py")))]
    if subprocess.run(command, cwd=TESTS, env=os.environ | {"MILLRACE_TEST_PORTS": ",".join(ports)}).returncode > 1:
        sys.exit("card-report: the port tests could not run, for the reason above")
    cases = []
    for case in ElementTree.parse(folder / "tests").iter("testcase"):
        mark = next((child for child in case if child.tag in ("failure", "error", "skipped")), None)
        verdict = {"outcome": "passed"} if mark is None else {"outcome": mark.tag, "text": mark.text or ""}
        cases.append({"name": case.attrib["name"], **verdict})
    return cases


def cpus_near(port: str) -> list[int]:
    """Those on the card's node first, and among them one thread of each core first."""
    def listed(path: Path) -> list[int]:
        ranges = re.findall(r"(\d+)(?:-(\d+))?", path.read_text() if path.exists() else "")
        return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]

    def rank(cpu: int) -> tuple[bool, bool, int]:
        siblings = listed(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))
        return cpu not in listed(DEVICES / port / "local_cpulist"), cpu != min(siblings, default=cpu), cpu
    return sorted(os.sched_getaffinity(0), key=rank)


def has_huge_pages() -> bool:
    sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    return int(sizes.get("HugePages_Free", 0)) * int(sizes.get("Hugepagesize", 0)) >= 2 << 20


def eal(main: int, workers: list[int], device: str) -> list[str]:
    places = ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate([main, *workers]))
    memory = ["--in-memory"] if has_huge_pages() else ["--no-huge", "--no-shconf", "-m", "512"]
    return [f"--lcores={places}", *memory, "--no-telemetry", "-a", device]


def race(name: str, ports: list[str], settings: list[str], folder: Path) -> dict[str, Any]:
    program, arguments = CONTESTANTS[name]
    main, *others = cpus_near(ports[1])
    address = next((DEVICES / ports[1]).glob("net/*/address")).read_text().strip()
    device = ["stdbuf", "-oL", program, *eal(main, others[:1] or [main], ports[1] + arguments), "--", "-i", "-a",
              "--forward-mode=macswap", "--burst=64", "--rxd=2048", "--txd=2048", "--total-num-mbufs=16383"]
    tester = [str(PROGRAMS / "millrace-gen"), *eal(main, others[1:1 + MOST_SENDING_CORES] or [main], ports[0]), "--",
              "measure", "--to-mac", address, "--json", f"{folder}/race", *settings]
    (folder / "race").unlink(missing_ok=True)
    with subprocess.Popen(device, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as testpmd:
        assert testpmd.stdout is not None
        said = ""
        while not said.endswith("testpmd> ") and (letter := testpmd.stdout.read(1)):
            said += letter
        if said.endswith("testpmd> "):
            subprocess.run(tester)
        said += testpmd.communicate("show port xstats 0\nquit\n")[0]
    figures = (folder / "race").read_text() if (folder / "race").exists() else ""
    return {"name": name, "command": device, "output": said, "measure": json.loads(figures or '{"results": []}')}


def medians(races: list[dict[str, Any]], name: str) -> dict[int, str]:
    """By size. A sign marks a rate that the device may exceed."""
    results = [result for each in races if each["name"] == name for result in each["measure"]["results"]]
    cells = {}
    for size in {result["size"] for result in results}:
        own = [result for result in results if result["size"] == size]
        rate = statistics.median(result["throughput"]["frames_per_second"] if result["throughput"] else 0
                                 for result in own)
        cells[size] = ">=" * any(result["limited_by"] != "device" for result in own) + f"{rate / 1e6:.3f}"
    return cells


def table(races: list[dict[str, Any]]) -> str:
    rows = {name: medians(races, name) for name in CONTESTANTS}
    sizes = sorted({size for row in rows.values() for size in row})
    lines = [f"{'Mpps on one core, by size':<26}" + "".join(f"{size:>11}" for size in sizes)]
    lines += [f"{name:<26}" + "".join(f"{row.get(size, 'failed'):>11}" for size in sizes) for name, row in rows.items()]
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="card-report.sh", description=__doc__)
    parser.add_argument("ports", nargs=2, metavar="PORT", help="a PCI address; the two are joined by a cable")
    parser.add_argument("--out", type=Path, default=Path("millrace-card-report.json"), help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="(%(default)s)")
    parser.add_argument("--tests", default="", metavar="WORDS", help="only these port tests, as for pytest -k")
    for name, default in ("--size", "64,512,1518"), ("--seconds", "2"), ("--loss", "0.001"), ("--rate", "max"):
        parser.add_argument(name, default=default, help="for millrace-gen measure (%(default)s)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    ports = [port.lower() if port.count(":") == 2 else f"0000:{port.lower()}" for port in options.ports]
    settings = [f"--{name}={getattr(options, name)}" for name in ("size", "seconds", "loss", "rate")]
    if options.out.exists() or not os.access(options.out.parent, os.W_OK):
        sys.exit(f"card-report: {options.out} exists or cannot be made; give another --out")
    with tempfile.TemporaryDirectory() as folder:
        tests = run_port_tests(ports, options.tests, Path(folder))
        races: list[dict[str, Any]] = []
        report = {"millrace": output_of("git", "-C", TESTS, "describe", "--always", "--dirty"),
                  "dpdk": output_of("pkg-config", "--modversion", "libdpdk"), "kernel": platform.release(),
                  "cpu": output_of("lscpu"), "huge_pages": has_huge_pages(),
                  "check": output_of(PROGRAMS / "millrace-devbind", "--check", *ports), "tests": tests, "races": races}
        try:
            for name in [*CONTESTANTS] * options.rounds:
                print(f"\n== {name}", flush=True)
                races.append(race(name, ports, settings, Path(folder)))
        finally:
            options.out.write_text(json.dumps({"summary": table(races).splitlines(), **report}, indent=1) + "\n")
    failed = sum(case["outcome"] in ("failure", "error") for case in tests)
    print(f"\n{table(races)}\n\n{failed} port tests failed. Please send us {options.out}.")
    return 1 if failed or not all(each["measure"]["results"] for each in races) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("card-report: interrupted")
