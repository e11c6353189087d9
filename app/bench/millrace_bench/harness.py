"""Runs one side of a race on the simulated card, for its ticks or its instructions."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

PORT = "c0de:00:00.0"
RUN_SECONDS = 300
SAMPLES_UNDER_CALLGRIND = 16


class BenchError(Exception):
    """A run that failed, with the cause and the cure."""


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    card: tuple[str, ...] = ()
    devargs: str = ""
    settings: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Timing:
    receive: float
    send: float
    huge_pages: bool
    paths: str

    @property
    def ticks(self) -> float:
        return self.receive + self.send


@dataclass(frozen=True)
class Side:
    """One contestant: a program, and the launcher that gives it a card."""

    name: str
    program: Path
    launcher: Path

    def time(self, scenario: Scenario, samples: int, small_pages: bool) -> Timing:
        result = json.loads(self._run(scenario, [], samples=samples, small_pages=int(small_pages)))
        return Timing(result["receive_ticks"], result["send_ticks"], result["huge_pages"], result["paths"])

    def count_instructions(self, scenario: Scenario) -> float:
        if not shutil.which("valgrind"):
            raise BenchError("counting instructions needs valgrind; install it, or add --no-instructions")
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "profile")
            callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}",
                         "--collect-atstart=no", "--toggle-collect=*::measured_*"]
            result = json.loads(self._run(scenario, callgrind, samples=SAMPLES_UNDER_CALLGRIND, small_pages=1))
            total = re.search(r"^totals: ([1-9]\d*)", profile.read_text(errors="replace"), re.MULTILINE)
        if not total:
            raise BenchError(f"callgrind saw none of the measured functions; do not strip {self.program}")
        return int(total[1]) / int(result["packets"])

    def _run(self, scenario: Scenario, wrapper: list[str], **settings: int) -> str:
        cpu = max(os.sched_getaffinity(0))
        command = [str(self.launcher), "--manual", "--doorbells", "fast", "--port", "sink", *scenario.card, "--",
                   *wrapper, str(self.program), "--lcores", f"0@{cpu}", "--no-huge", "-m", "256", "--no-shconf",
                   "--no-telemetry", "-a", ",".join(filter(None, [PORT, scenario.devargs])), "--",
                   *(f"{key}={value}" for key, value in {**scenario.settings, **settings}.items())]
        try:
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL,
                                  timeout=RUN_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"{self.name} took over {RUN_SECONDS} s on '{scenario.name}'; use fewer --samples") \
                from error
        results = [line for line in done.stdout.splitlines() if line.startswith("{")]
        if done.returncode != 0 or not results:
            raise BenchError(f"{self.name} failed on '{scenario.name}' with status {done.returncode}:\n{done.stderr}")
        return results[-1]
