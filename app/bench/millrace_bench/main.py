"""The command line of millrace-bench."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from .harness import BenchError, Side
from .table import SCENARIOS, race, render


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 10000):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 10000")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Races Millrace's mlx5 driver against DPDK's on the simulated card, for the CPU cost of a packet.")
    parser.add_argument("--only", action="append", choices=[scenario.name for scenario in SCENARIOS],
                        help="run just this race; may be repeated")
    parser.add_argument("--runs", type=count, default=7, help="turns that each side gets (7)")
    parser.add_argument("--samples", type=count, default=300, help="samples of 128 bursts in a run (300)")
    parser.add_argument("--no-instructions", action="store_true", help="skip callgrind")
    parser.add_argument("--json", type=argparse.FileType("a"), metavar="FILE", help="write the results here too")
    return parser.parse_args()


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def main(programs: Path, parts: Path) -> int:
    arguments = parse_arguments()
    sides = [Side(name, parts / f"race-{name}", programs / "millrace-sim") for name in ("millrace", "dpdk")]
    if not sides[1].program.exists():
        print("millrace-bench: built without libdpdk-dev, so Millrace runs alone", file=sys.stderr)
        sides.pop()
    try:
        results = [(scenario, race(scenario, sides, arguments.runs, arguments.samples, not arguments.no_instructions,
                                   show_progress))
                   for scenario in SCENARIOS if not arguments.only or scenario.name in arguments.only]
    except (BenchError, OSError) as error:
        print(f"millrace-bench: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        show_progress("")
    print(render(results))
    if arguments.json:
        if arguments.json.seekable():
            arguments.json.truncate(0)
        json.dump({scenario.name: {name: {**asdict(cost), "ticks": cost.timing.ticks} for name, cost in costs.items()}
                   for scenario, costs in results}, arguments.json, indent=2)
    return 0
