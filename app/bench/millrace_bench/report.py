"""The results as a table, and as a chart."""

from html import escape

from .harness import BUS_COUNTERS, Result
from .table import SECTIONS, Race

# For each race by name, and then each side by name.
Results = dict[str, dict[str, Result]]

TITLE_WIDTH = 38


def pair(sides: dict[str, Result], figure: str) -> tuple[float | None, float | None]:
    return sides["millrace"].get(figure), sides.get("dpdk", {}).get(figure)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1}f}"


def compare(ours: float | None, theirs: float | None) -> str:
    ratio = f"{theirs / ours:.2f}x" if ours and theirs else "-"
    return f"{number(ours):>10}{number(theirs):>8}{ratio:>8}"


def finished(results: Results) -> list[tuple[str, list[Race]]]:
    sections = [(heading, [race for race in races if race.name in results]) for heading, races in SECTIONS.items()]
    return [(heading, races) for heading, races in sections if races]


def peer(results: Results) -> str:
    versions = {side.get("dpdk_version") for sides in results.values() for side in sides.values()}
    return " ".join(["DPDK", *filter(None, versions)])


def as_table(results: Results) -> str:
    columns = f"{'Millrace':>10}{'DPDK':>8}"
    lines = [f"{'Per packet, against ' + peer(results):<{TITLE_WIDTH}}{'ticks':>26}{'instructions':>26}",
             " " * TITLE_WIDTH + f"{columns}{'ratio':>8}" * 2]
    bus = []
    for heading, races in finished(results):
        lines.append(heading)
        for race in races:
            sides, title = results[race.name], f"  {race.title}".ljust(TITLE_WIDTH)
            counted = compare(*pair(sides, "instructions")) if "instructions" in sides["millrace"] else ""
            lines.append(title + compare(*pair(sides, "ticks")) + counted)
            if sides["millrace"].get("doorbells"):
                bus.append(title + "".join(compare(*pair(sides, name))[:len(columns)] for name in BUS_COUNTERS))
    if bus:
        lines += ["", "Across the bus, per packet sent".ljust(TITLE_WIDTH)
                  + "".join(f"{name.replace('_', ' '):>{len(columns)}}" for name in BUS_COUNTERS),
                  " " * TITLE_WIDTH + columns * len(BUS_COUNTERS), *bus]
    return "\n".join(lines)


def as_rule_table(result: Result, group: int) -> str:
    lines = [f"{'Rules':>8}{'create, ns':>14}{'destroy, ns':>14}{'heap, bytes':>14}   (for each, in group {group})"]
    lines += ["{rules:>8}{create_ns:>14}{destroy_ns:>14}{heap_bytes:>14}".format_map(row) for row in result["per_rule"]]
    ratios = "".join(f"{result[name + '_ratio']:>13.2f}x" for name in ("create", "destroy", "heap"))
    return "\n".join([*lines, f"{'growth':>8}{ratios}"])


def as_chart(results: Results) -> str:
    """One bar for each race: Millrace's ticks, against a bar of full length for DPDK's."""
    left, full, step = 270, 320, 20
    shapes, y = [], 44

    def label(x: float, text: str, style: str = "") -> None:
        shapes.append(f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>')

    for heading, races in finished(results):
        y += step + 6
        label(12, heading, 'font-weight="bold"')
        for race in races:
            ours, theirs = pair(results[race.name], "ticks")
            if not ours or not theirs:
                continue
            y += step
            label(left - 8, race.title, 'text-anchor="end"')
            for share, colour in ((1.0, "#d5d9de"), (min(ours / theirs, 1.0), "#1f6fb2")):
                shapes.append(f'<rect x="{left}" y="{y - 11}" width="{full * share:.1f}" height="13" fill="{colour}"/>')
            label(left + full + 8, f"{theirs / ours:.1f}x", 'font-weight="bold"')
            label(left + full + 54, f"{number(ours)} against {number(theirs)}")
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{y + 16}" font-family="sans-serif" '
        'font-size="12" fill="#1c2128">', '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-size="15" font-weight="bold">CPU ticks per packet: Millrace in blue, as a share of '
        f"{escape(peer(results))} in grey</text>",
        '<text x="12" y="42">On the simulated card. Shorter is better.</text>', *shapes, "</svg>\n"])
