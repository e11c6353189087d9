#!/usr/bin/python3
"""Races Millrace's mlx5 driver against DPDK's on the simulated card, for the CPU cost of a packet."""

import os
import sys
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent
PARTS = PROGRAMS / os.path.relpath("@BENCH_DIR@", "@BIN_DIR@")

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.path[:0] = [str(PARTS), str(PROGRAMS.parent / "share" / "millrace")]
    from millrace_bench.main import main
    from millrace_tools import cli
    cli.run(lambda words: main(PROGRAMS, PARTS, words))
