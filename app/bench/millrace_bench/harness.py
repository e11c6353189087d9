"""Runs the measuring programs."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from . import applications

PORT = "c0de:00:00.0"
RUN_SECONDS = 300
SAMPLES_UNDER_CALLGRIND = 16
BUS_COUNTERS = {"doorbells": "doorbells", "completions": "send_completions",
                "descriptor_bytes": "send_descriptor_bytes"}
APPLICATIONS = {"l3fwd": applications.l3fwd, "openvswitch": applications.switch_tree}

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
    plugin: bool = False  # DPDK, with our driver in it

    @property
    def is_routine(self) -> bool:
        return self.program.startswith("routines-")

    @property
    def uses_dpdk(self) -> bool:
        return self.program.endswith("-dpdk") or self.program in APPLICATIONS


@dataclass
class Harness:
    launcher: Path
    parts: Path
    huge_pages: bool  # reserved ones, for both sides; otherwise both get small pages

    @cached_property
    def dpdk_version(self) -> str:
        """Of the library that DPDK's side loads."""
        try:
            return applications.run(self.parts / "race-dpdk", "--version").split()[-1]
        except applications.Unavailable as error:
            raise BenchError(f"{error}; build Millrace again against the DPDK that is installed now") from error

    def obstacle(self, job: Job) -> str | None:
        """Why this machine or build cannot run the job."""
        if (job.plugin or job.program in APPLICATIONS) and not any(self.parts.glob("plugin-for-*")):
            return "built without the DPDK plug-in"
        if job.program in APPLICATIONS:
            try:
                if not applications.run("dpkg-query", "-Wf${Version}", "libdpdk-dev").startswith(self.dpdk_version[:5]):
                    return f"l3fwd and Open vSwitch are Debian's, which cannot run on DPDK {self.dpdk_version}"
                APPLICATIONS[job.program]()
            except applications.Unavailable as error:
                return str(error)
        elif not (self.parts / job.program).exists():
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
        if job.program in APPLICATIONS:
            result = self._run_application(job, samples)
            return result | {"ticks": result["receive_ticks"]}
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
        device = ",".join(filter(None, [PORT, job.devargs]))
        return self._run(job, [*self._launch(job, options), *wrapper], ["-a", device],
                         [f"{key}={int(value)}" for key, value in settings.items()], huge_pages)

    def _launch(self, job: Job, options: Sequence[str] = ()) -> list[str]:
        return [str(self.launcher), "--manual", "--doorbells", "fast", "--port", "sink", *job.card, *options, "--"]

    @staticmethod
    def _eal(job: Job, huge_pages: bool) -> list[str]:
        memory = ["--in-memory"] if huge_pages else ["--no-huge", "--no-shconf", "-m", str(job.megabytes)]
        return [*memory, "--no-telemetry", *["-d", "plugin.so"] * job.plugin]

    def _run(self, job: Job, before: list[str], device: list[str], settings: list[str], huge_pages: bool) -> Result:
        lcores = ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(last_cpus()[:job.lcores]))
        return self._result(job, [*before, str(self.parts / job.program), "--lcores", lcores,
                                  *self._eal(job, huge_pages), *device, "--", *settings, *job.words], dict(os.environ))

    def _run_application(self, job: Job, samples: int) -> Result:
        metered = [*self._launch(job), "sh", "-c",
                   f'LD_PRELOAD=$LD_PRELOAD:meter.so MILLRACE_SAMPLES={samples} exec "$@"', "sh"]
        eal, cpu = self._eal(job, self.huge_pages), last_cpus()[0]
        if job.program == "l3fwd":
            return self._result(job, [*metered, str(applications.l3fwd()), f"--lcores=0@{cpu}", *eal, "-a", PORT, "--",
                                      "-p", "1", "--config=(0,0,0)"], dict(os.environ))
        with tempfile.TemporaryDirectory() as folder:
            switch = applications.Switch(Path(folder))
            with switch.configured([*eal, "-a", PORT], cpu, [PORT]):
                return self._result(job, [*metered, *switch.daemon], switch.environment,
                                    lambda daemon: switch.add_rules(daemon, "actions=in_port"))

    def _result(self, job: Job, command: list[str], environment: dict[str, str],
                meanwhile: "Callable[[subprocess.Popen[bytes]], None] | None" = None) -> Result:
        # By its name alone, DPDK loads a plug-in from any folder.
        libraries = ":".join(filter(None, [str(self.parts), environment.get("LD_LIBRARY_PATH")]))
        name = " ".join([job.program, *job.words])
        with tempfile.TemporaryFile("w+", errors="replace") as errors, subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors,
                env=environment | {"LD_LIBRARY_PATH": libraries}) as process:
            try:
                if meanwhile:
                    meanwhile(process)
                lines = [line for line in process.communicate(timeout=RUN_SECONDS)[0].splitlines() if line[:1] == b"{"]
            except subprocess.TimeoutExpired as error:
                raise BenchError(f"{name} took over {RUN_SECONDS} s; use fewer --samples") from error
            except applications.Unavailable as error:
                raise BenchError(f"{name}: {error}") from error
            finally:
                process.terminate()
            if process.returncode != 0 or not lines:
                errors.seek(0)
                shutil.copyfileobj(errors, sys.stderr)
                raise BenchError(f"{name} failed with status {process.returncode}, for the reason above")
        result = dict(json.loads(lines[-1]))
        if job.plugin != result.get("paths", "").startswith("net_millrace"):
            raise BenchError(f"{name} ran on the wrong driver: {result['paths']}")
        return result


def last_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0), reverse=True)
