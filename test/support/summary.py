"""Counts the individual tests in meson's testlog.json and pytest's JUnit report, and fails if any did."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def unit_outcomes(log: Path) -> Iterator[str]:
    for line in log.read_text().splitlines():
        program = json.loads(line)
        outcomes = [cunit_outcome(text) for text in re.split(r"^  Test: ", program["stdout"], flags=re.M)[1:]]
        # A program can also fail between tests, as when a sanitizer reports at exit.
        if program["result"] not in ("OK", "SKIP", "EXPECTEDFAIL") and "failed" not in outcomes:
            outcomes.append("failed")
        yield from outcomes or ["skipped" if program["result"] == "SKIP" else "passed"]


def cunit_outcome(text: str) -> str:
    if re.search(r"FAILED$", text, re.M) or not re.search(r"passed$", text, re.M):
        return "failed"
    return "skipped" if re.search(r"skipped \(.*\) passed$", text, re.M) else "passed"


def pytest_outcomes(report: Path) -> Iterator[str]:
    for case in ElementTree.parse(report).iter("testcase"):
        marks = {child.tag for child in case}
        yield "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"


def main(reports: list[Path]) -> int:
    counts: Counter[str] = Counter()
    for report in reports:
        read = unit_outcomes if report.suffix == ".json" else pytest_outcomes
        outcomes = list(read(report)) if report.exists() else []
        if not outcomes:
            print(f"{report} records no test")
        counts.update(outcomes or ["failed"])
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main([Path(word) for word in sys.argv[1:]]))
