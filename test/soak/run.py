#!/usr/bin/python3
"""Long runs on the simulated card. They need the programs that test/run.sh builds; see doc/testing.md."""
import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(os.environ.get("MILLRACE_BUILD", Path(__file__).resolve().parents[2] / "build"))
MODELS = ["cx4lx", "cx5", "cx6dx", "cx7"]
# A stepped card is the quicker on few cores. One with its own thread races with the driver, as a real one does.
SHARES = [("stepped", "mixed", 5), ("stepped", "always,wrap,errors", 4), ("threaded", "mixed,wrap", 1)]
MEMORY_SLACK = {"heap": 64 << 10, "resident": 16 << 20}
# DPDK touches its heap bit by bit.
DPDK_SLACK = {"heap": 0, "resident": 64 << 20}
# What malloc caches for a thread would count as in use.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


class Failure(Exception):
    pass


def on_card(card, program, *arguments):
    """The program's output, if it and the card were both content."""
    command = [str(word) for word in (BUILD / "app/sim/millrace-sim", *card, "--", BUILD / "test/soak" / program,
                                      *arguments)]
    if not all(map(os.path.exists, (command[0], command[len(card) + 2]))):
        raise Failure(f"{BUILD} lacks the programs; run test/run.sh --unit first, or set MILLRACE_BUILD")
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run([command[0], "--report", report.name, *command[1:]], capture_output=True, text=True,
                              env=os.environ | EXACT_HEAP)
        left = json.load(report)["objects_alive"] if done.returncode == 0 else {}
    if done.returncode != 0 or any(left.values()):
        why = done.stderr[-3000:] if done.returncode != 0 else f"objects were left on the card: {left}\n"
        raise Failure(f"{why}To repeat it: {' '.join(command)}")
    return done.stdout


def conserve(model, driving, compression, seed, packets, faults, plugin):
    card = ["--model", model, "--port", "keep", "--doorbells", "exact", "--awkward", seed, "--compress", compression]
    program = (["conservation-plugin", seed, packets, faults, plugin] if plugin
               else ["conservation", seed, packets, faults])
    totals = Counter(json.loads(on_card(card + ["--manual"] * (driving == "stepped"), *program)))
    for kind, slack in MEMORY_SLACK.items():
        early, late = totals.pop(f"{kind}_bytes_early"), totals.pop(f"{kind}_bytes_late")
        totals[f"{kind}_growth"] = late - early
        # A sanitizer has a heap of its own, and holds freed memory back.
        if late - early > slack + DPDK_SLACK[kind] * bool(plugin) and "ASAN_OPTIONS" not in os.environ:
            raise Failure(f"{model}, seed {seed}: {kind} memory grew from {early} to {late} bytes")
    return totals


def conservation(options):
    whole = len(MODELS) * sum(share for *_, share in SHARES)
    runs = [(model, *kind) for kind in SHARES for model in MODELS]

    def one(index):
        model, driving, compression, share = runs[index]
        totals = conserve(model, driving, compression, options.seed * len(runs) + index,
                          max(1000, -(-options.packets * share // whole)), -(-options.faults * share // whole),
                          options.plugin)
        print(f"{model}, {driving}, compression {compression}: {totals['packets']} packets, {totals['faults']} faults; "
              f"heap {totals.pop('heap_growth'):+} bytes, resident {totals.pop('resident_growth'):+}", flush=True)
        return totals

    pool = ThreadPoolExecutor(options.jobs)
    try:
        totals = sum(pool.map(one, range(len(runs))), Counter())
    finally:
        pool.shutdown(cancel_futures=True)
    for name, value in sorted(totals.items()):
        print(f"{value:14} {name}")


def wrap(options):
    print(on_card(["--manual", "--port", f"gen:count={options.packets}"], "long-haul", options.packets), end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    first = commands.add_parser("conservation", help="random traffic, settings and faults on every card model")
    first.add_argument("--packets", type=int, default=10**9)
    first.add_argument("--faults", type=int, default=10_000)
    first.add_argument("--seed", type=int, default=1)
    first.add_argument("--jobs", type=int, default=os.cpu_count())
    first.add_argument("--plugin", metavar="FILE", help="run on stock DPDK, with this plug-in")
    first.set_defaults(run=conservation)
    second = commands.add_parser("wrap", help="take one pair of queues past 2^32 packets")
    second.add_argument("--packets", type=int, default=2**32 + 2**20)
    second.set_defaults(run=wrap)
    options = parser.parse_args()
    try:
        options.run(options)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
