"""The races, and how one is run and shown."""

from collections.abc import Callable
from dataclasses import dataclass

from .harness import Scenario, Side, Timing

COMPRESSED = ("--compress", "always")
FULL = ("--compress", "never")

SCENARIOS = [
    Scenario("compressed", "compressed completions, fast free", COMPRESSED),
    Scenario("full", "full completions, fast free", FULL),
    Scenario("ordinary-free", "full completions, ordinary free", FULL, settings={"fast_free": 0}),
]


@dataclass(frozen=True)
class Cost:
    timing: Timing
    instructions: float | None


def race(scenario: Scenario, sides: list[Side], runs: int, samples: int, count_instructions: bool,
         progress: Callable[[str], None]) -> dict[str, Cost]:
    """The sides take turns, so that a slow spell of the machine falls on both; each keeps its best run."""
    small_pages = not all(side.time(scenario, 1, small_pages=False).huge_pages for side in sides)
    timings: dict[str, list[Timing]] = {side.name: [] for side in sides}
    for run in range(runs):
        for side in sides:
            progress(f"{scenario.name}: {side.name}, run {run + 1} of {runs}")
            timings[side.name].append(side.time(scenario, samples, small_pages))
    costs = {}
    for side in sides:
        progress(f"{scenario.name}: {side.name}, instructions")
        costs[side.name] = Cost(min(timings[side.name], key=lambda timing: timing.ticks),
                                side.count_instructions(scenario) if count_instructions else None)
    return costs


def compare(ours: float | None, theirs: float | None) -> str:
    cells = [f"{value:.1f}" if value else "-" for value in (ours, theirs)]
    ratio = f"{theirs / ours:.2f}x" if ours and theirs else "-"
    return f"{cells[0]:>10}{cells[1]:>8}{ratio:>8}"


def render(results: list[tuple[Scenario, dict[str, Cost]]]) -> str:
    columns = f"{'Millrace':>10}{'DPDK':>8}{'ratio':>8}"
    lines = [f"{'Receive + send, per packet':<40}{'ticks':>26}{'instructions':>26}", f"{'':<40}{columns}{columns}"]
    for scenario, costs in results:
        ours, theirs = costs["millrace"], costs.get("dpdk")
        lines.append(f"{scenario.title:<40}" + compare(ours.timing.ticks, theirs.timing.ticks if theirs else None)
                     + compare(ours.instructions, theirs.instructions if theirs else None))
    return "\n".join(lines)
