"""Runs the measuring programs."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PORT = "c0de:00:00.0"
RUN_SECONDS = 300
SAMPLES_UNDER_CALLGRIND = 16
BUS_COUNTERS = {"doorbells": "doorbells", "completions": "send_completions",
                "descriptor_bytes": "send_descriptor_bytes"}

Result = dict[str, Any]


class BenchError(Exception):
    """A run that failed, with the cause and the cure."""


@dataclass(frozen=True)
class Job:
    """One program, and what it is to measure. A routine needs no card."""

    program: str
    words: tuple[str, ...] = ()
    card: tuple[str, ...] = ()
    devargs: str = ""
    megabytes: int = 64
    lcores: int = 1

    @property
    def is_routine(self) -> bool:
        return self.program.startswith("routines-")


@dataclass
class Harness:
    launcher: Path
    parts: Path
    huge_pages: bool  # reserved ones, for both sides; otherwise both get small pages

    def obstacle(self, job: Job) -> str | None:
        """Why this machine or build cannot run the job."""
        if not (self.parts / job.program).exists():
            return "built without libdpdk-dev" if job.program.endswith("dpdk") else f"{job.program} is not installed"
        if job.lcores > len(os.sched_getaffinity(0)):
            return "needs two CPUs"
        if job.is_routine and os.uname().machine == "x86_64" and " avx2" not in Path("/proc/cpuinfo").read_text():
            return "needs AVX2"
        return None

    def time(self, job: Job, samples: int) -> Result:
        """The ticks per packet, and what crossed the bus for each."""
        if job.is_routine:
            return self._run(job, [], ["--no-pci"], [], self.huge_pages)
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            result = self.run_on_card(job, ["--report", str(report)], samples=samples)
            port = json.loads(report.read_text())["ports"][0]
        result["ticks"] = result["receive_ticks"] + result["send_ticks"]
        return result | {name: port[counter] / result["packets"] for name, counter in BUS_COUNTERS.items()}

    def count_instructions(self, job: Job) -> float:
        if not shutil.which("valgrind"):
            raise BenchError("counting instructions needs valgrind; install it, or add --no-instructions")
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "profile")
            callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}",
                         "--collect-atstart=no", "--toggle-collect=*::measured_*"]
            result = self.run_on_card(job, wrapper=callgrind, samples=SAMPLES_UNDER_CALLGRIND)
            total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(errors="replace"), re.MULTILINE)
        if not total:
            raise BenchError(f"callgrind saw none of the measured functions; do not strip {job.program}")
        return int(total[1]) / int(result["packets"])

    def run_on_card(self, job: Job, options: Sequence[str] = (), wrapper: Sequence[str] = (),
                    **settings: int) -> Result:
        huge_pages = self.huge_pages and not wrapper
        settings["small_pages"] = not huge_pages
        launch = [str(self.launcher), "--manual", "--doorbells", "fast", "--port", "sink", *job.card, *options, "--"]
        return self._run(job, [*launch, *wrapper], ["-a", ",".join(filter(None, [PORT, job.devargs]))],
                         [f"{key}={int(value)}" for key, value in settings.items()], huge_pages)

    def _run(self, job: Job, before: list[str], device: list[str], settings: list[str], huge_pages: bool) -> Result:
        cpus = sorted(os.sched_getaffinity(0), reverse=True)[:job.lcores]
        memory = ["--in-memory"] if huge_pages else ["--no-huge", "--no-shconf", "-m", str(job.megabytes)]
        command = [*before, str(self.parts / job.program),
                   "--lcores", ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(cpus)), *memory,
                   "--no-telemetry", *device, "--", *settings, *job.words]
        name = " ".join([job.program, *job.words])
        try:
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL,
                                  timeout=RUN_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"{name} took over {RUN_SECONDS} s; use fewer --samples") from error
        lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
        if done.returncode != 0 or not lines:
            raise BenchError(f"{name} failed with status {done.returncode}:\n{done.stderr}")
        return dict(json.loads(lines[-1]))
