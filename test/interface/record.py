"""The record of the public interface. As a program, this brings it up to date: see ./update."""
import argparse
import re
import subprocess
import sys
from pathlib import Path

RECORD = Path(__file__).with_name("record.txt")
UPDATE = "test/interface/update"
LIBRARIES = ["libmillrace.so", "libmillrace-dpdk.so", "libmillrace-sim.so"]


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def library(prefix, name):
    return next(prefix.glob(f"lib*/**/{name}"))


def exports(prefix, name):
    """Symbols, each with its version. The simulated card also stands in for calls of the C library."""
    symbols = re.findall(r"^\w+ [^A] (\S+)$", output_of("nm", "-D", "--defined-only", library(prefix, name)), re.M)
    return {symbol for symbol in symbols if name != "libmillrace-sim.so" or symbol.startswith("millrace")}


def describe(prefix, headers):
    """A set of (section, line)."""
    facts = {(header, line) for header, lines in headers.facts.items() for line in lines}
    for name in LIBRARIES:
        soname = re.search(r"soname: \[(.*)\]", output_of("readelf", "-d", library(prefix, name)))[1]
        for symbol, _, version in (each.partition("@@") for each in exports(prefix, name)):
            facts.add((f"{soname} {version}".strip(), symbol))
    return facts


def read():
    facts, section = set(), None
    for line in RECORD.read_text().splitlines()[1:]:
        if line.startswith("["):
            section = line[1:-1]
        elif line:
            facts.add((section, line))
    return facts


def write(facts):
    text = f"The public interface on x86-64, written by {UPDATE}. See doc/install.md.\n"
    for section in sorted({section for section, _ in facts}):
        text += "".join([f"\n[{section}]\n", *sorted(f"{line}\n" for within, line in facts if within == section)])
    RECORD.write_text(text)


def listed(facts, sign):
    return "".join(f"{sign} {section}: {line}\n" for section, line in sorted(facts))


def breaks(recorded, now):
    """A complaint, or nothing."""
    if recorded - now:
        return (f"this breaks programs that were written or built for the recorded interface:\n"
                f"{listed(recorded - now, '-')}{listed(now - recorded, '+')}"
                f"Put back what is marked '-'. For a release with a new soname, run {UPDATE} --allow-breaks")


def main():
    from headers import Headers
    parser = argparse.ArgumentParser(prog=UPDATE, description="Records what has been added to the public interface.")
    parser.add_argument("--allow-breaks", action="store_true", help="also record what has been changed or removed")
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    recorded, now = read(), describe(arguments.prefix, Headers(arguments.prefix / "include"))
    if (complaint := breaks(recorded, now)) and not arguments.allow_breaks:
        sys.exit(f"{UPDATE}: {complaint}")
    write(now)
    print(f"{listed(recorded - now, '-')}{listed(now - recorded, '+')}{RECORD} is up to date")


if __name__ == "__main__":
    main()
