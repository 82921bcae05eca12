"""Runs the cases that are named, or all of them, and prints their tables as Markdown."""

import argparse
import compileall
import os
from functools import partial
from pathlib import Path

import mel_jupyter
from benchmarks.speed import browser, cases, long_run, start, turns, wide
from benchmarks.speed.bench import Bench

MEASURES = (long_run.cpu, long_run.paced, start.start, long_run.record, long_run.prompt, long_run.prefix)
CASES = {measure.__name__: measure for measure in (*MEASURES, turns.turns, browser.latency)}
CASES |= {name: partial(wide.measure, case) for name, case in cases.CASES.items()}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--host", action="append", choices=wide.HOSTS, help="for the cases at two sizes")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}. The cases are: {', '.join(CASES)}")
    for name in [name for name in os.environ if name.startswith(("MEL_", "JPY_"))]:
        del os.environ[name]
    # An installed package has its bytecode. A checkout may not.
    compileall.compile_dir(Path(mel_jupyter.__file__).parent, quiet=1)
    with Bench(given.host or list(wide.HOSTS)) as bench:
        for name in given.cases or CASES:
            CASES[name](bench)
    for columns, rows in bench.tables.items():
        print("", *(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows)), sep="\n")


main()
