"""The command line of millrace-bench."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from millrace_tools import cli

from . import startup
from .harness import BenchError, Harness, Job, Result
from .report import Results, as_chart, as_rule_table, as_table
from .table import RACES, Race


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 10000):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 10000")
    return int(text)


def output_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"'{text}' cannot be written; name a file in a folder that exists")
    return path


def parse_arguments(words: list[str]) -> argparse.Namespace:
    names = [race.name for race in RACES]
    parser = cli.Parser(
        prog="millrace-bench", epilog=f"races: {', '.join(names)}",
        description="Races Millrace against DPDK on the simulated card, for the CPU cost of a packet.")
    parser.add_argument("subject", nargs="?", choices=["packets", "startup", "rules"], default="packets",
                        help="the cost of a packet (the default), testpmd from start to exit, or the cost of a rule")
    parser.add_argument("--only", action="append", choices=names, metavar="RACE", help="run just this; may be repeated")
    parser.add_argument("--runs", type=count, default=7, help="turns that each side gets (7)")
    parser.add_argument("--samples", type=count, default=60, help="samples of 128 bursts in a run (60)")
    parser.add_argument("--no-instructions", action="store_true", help="skip callgrind")
    parser.add_argument("--no-dpdk", action="store_true", help="measure Millrace alone")
    parser.add_argument("--json", type=output_file, metavar="FILE", help="write the results here")
    parser.add_argument("--svg", type=output_file, metavar="FILE", help="draw a chart of them here")
    arguments = parser.parse_args(words)
    if arguments.subject != "packets" and (arguments.only or arguments.svg or arguments.no_dpdk):
        parser.error(f"--only, --svg and --no-dpdk are for the packet races; leave them out of '{arguments.subject}'")
    return arguments


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a line for each tenth."""

    def __init__(self, total: int) -> None:
        self.total, self.done = total, 0

    def step(self, job: Job) -> None:
        self.done += 1
        text = f"[{self.done}/{self.total}] {' '.join([job.program, *job.words])}"[:79]
        if sys.stderr.isatty():
            print(f"\r\033[K{text}\r" if self.done < self.total else "\r\033[K", end="", file=sys.stderr, flush=True)
        elif self.done % max(self.total // 10, 10) == 0:
            print(text, file=sys.stderr, flush=True)


def runnable(harness: Harness, races: list[Race], with_dpdk: bool) -> dict[Race, dict[str, Job]]:
    entries, obstacles = {}, set()
    for race in races:
        sides = {"millrace": race.ours} | ({"dpdk": race.theirs} if with_dpdk else {})
        obstacles |= {harness.obstacle(job) for job in sides.values()}
        if not harness.obstacle(race.ours):
            entries[race] = {side: job for side, job in sides.items() if not harness.obstacle(job)}
    for obstacle in sorted(filter(None, obstacles)):
        print(f"millrace-bench: some figures are left out: {obstacle}", file=sys.stderr)
    if not entries:
        raise BenchError("none of these races can run here; choose others with --only")
    return entries


def measure(harness: Harness, entries: dict[Race, dict[str, Job]], arguments: argparse.Namespace) -> Results:
    """All jobs take turns, so that a slow spell of the machine falls on all alike. Each keeps its best run."""
    jobs = list(dict.fromkeys(job for sides in entries.values() for job in sides.values()))
    counted = dict.fromkeys(job for race, sides in entries.items() for job in sides.values()
                            if race.counts_instructions and not arguments.no_instructions)
    progress = Progress(len(jobs) * arguments.runs + len(counted))
    best: dict[Job, Result] = {}
    for job in jobs * arguments.runs:
        progress.step(job)
        result = harness.time(job, arguments.samples)
        best[job] = min(best.get(job, result), result, key=lambda each: float(each["ticks"]))
    for job in counted:
        progress.step(job)
        best[job]["instructions"] = harness.count_instructions(job)
    for race, sides in entries.items():
        if len({best[job].get("result") for job in sides.values()}) != 1:
            raise BenchError(f"the two sides of '{race.name}' computed different results")
    for job in jobs:
        if job.uses_dpdk:
            best[job]["dpdk_version"] = harness.dpdk_version
    return {race.name: {side: best[job] for side, job in sides.items()} for race, sides in entries.items()}


def save(path: Path, text: str) -> None:
    try:
        path.write_text(text)
    except OSError as error:
        raise cli.Failure(f"cannot write {path}: {error.strerror}") from error


def main(programs: Path, parts: Path, words: list[str]) -> int:
    arguments = parse_arguments(words)
    harness = Harness(programs / "millrace-sim", parts, startup.has_huge_pages())
    races = [race for race in RACES if not arguments.only or race.name in arguments.only]
    results: dict[str, Result]
    try:
        if arguments.subject == "startup":
            costs = startup.race(programs, arguments.runs)
            results = {cost.name: asdict(cost) for cost in costs}
            print(startup.render(costs))
        elif arguments.subject == "rules":
            results = {"rules": harness.run_on_card(Job("flow-scaling"))}
            print(as_rule_table(results["rules"], 0), as_rule_table(results["rules"]["in_group_1"], 1), sep="\n\n")
        else:
            results = measure(harness, runnable(harness, races, not arguments.no_dpdk), arguments)
            print(as_table(results))
            print(f"\nBoth sides ran on {'reserved 2 MB' if harness.huge_pages else 'small'} pages.")
        if arguments.json:
            save(arguments.json, json.dumps(results, indent=2) + "\n")
        if arguments.svg:
            save(arguments.svg, as_chart(results))
    except (BenchError, startup.StartupError) as error:
        raise cli.Failure(str(error)) from error
    return 0
