"""Check and time the kernels beside cuBLAS, print the results and save them."""

import argparse
import dataclasses
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from gemmlab import runtime
from gemmlab.measuring import benchmark, host_time, results, suites, tables
from gemmlab.measuring.contenders import compile_ahead
from gemmlab.measuring.progress import progress
from gemmlab.measuring.random_suites import RANDOM
from gemmlab.measuring.results import Measurement

SAVE_SECONDS = 2  # the most work that killing the process can lose
HOST_SUITES = {"host": host_time.calls, "tools": host_time.tools}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suites", nargs="*", help=f"any of {', '.join(tables.TITLES)} (default: all but tools)")
    add(
        "--random",
        type=int,
        metavar="N",
        help="shapes for each random suite; alone, runs only those",
    )
    add("--seed", type=int, metavar="S", help="for the random shapes (default: a fresh one)")
    add("--output", type=Path, default=Path("gemmlab-bench.json"), help="default: %(default)s")
    add("--show", type=Path, metavar="FILE", help="print saved results, and measure nothing")
    add("--report", action="store_true", help="put the recorded results into README.md and docs/")
    parser.epilog = (
        "All suites but tools need a GPU. Results are added to OUTPUT. A wrong result fails the "
        "command, and a slow one does not."
    )


def run(args: argparse.Namespace) -> int:
    if args.report:
        from gemmlab.cli.docs_tables import write_tables

        print("Wrote", ", ".join(map(str, write_tables(Path()))))
        return 0
    if args.show:
        return _show(results.load(args.show))

    names = _chosen_suites(args)
    seed = secrets.randbelow(10**6) if args.seed is None else args.seed
    cases = {name: suites.FIXED[name]() for name in names if name in suites.FIXED}
    for name in RANDOM.keys() & names:
        cases[name] = suites.random_cases(name, args.random, seed)
    machine = benchmark.as_results([])
    results.append(args.output, machine)  # find out now if the results cannot be saved
    _print_machine(machine)
    compile_ahead((case.problem, case.contenders) for suite in cases.values() for case in suite)

    status = 0
    for name in names:
        batch, saved_at = dataclasses.replace(machine, measurements=[]), time.monotonic()
        try:
            for m in HOST_SUITES[name]() if name in HOST_SUITES else _measure(name, cases[name]):
                batch.measurements.append(m)
                if time.monotonic() - saved_at > SAVE_SECONDS:
                    results.append(args.output, batch)
                    saved_at = time.monotonic()
        finally:
            results.append(args.output, batch)
            status |= _print_suite(name, batch.measurements)
    print(f"\nSaved in {args.output}")
    return status


def _show(saved: results.Results) -> int:
    _print_machine(saved)
    if not saved.measurements:
        print("\nThere are no measurements in this file.")
    names = dict.fromkeys([*tables.TITLES, *(m.suite for m in saved.measurements)])
    return max(_print_suite(name, saved.measurements) for name in names)


def _chosen_suites(args: argparse.Namespace) -> list[str]:
    default = RANDOM if args.random else [name for name in tables.TITLES if name != "tools"]
    names = list(dict.fromkeys(args.suites or default))
    if unknown := [name for name in names if name not in tables.TITLES]:
        raise ValueError(f"the suites are {', '.join(tables.TITLES)}, not {', '.join(unknown)}")
    if (args.random is not None and args.random < 1) or (args.seed or 0) < 0:
        raise ValueError("--random must be at least 1, and --seed at least 0")
    if names != ["tools"] and runtime.backend_name() != "gpu":
        raise ValueError(
            "timing kernels needs a GPU (see `gemmlab doctor`). Without one, run `gemmlab bench "
            f"tools`, or read an H100's results with --show {results.RECORDED / 'bench.json'}"
        )
    return names


def _measure(suite: str, cases: list[suites.Case]) -> Iterator[Measurement]:
    for case in progress(cases, suite):
        runnable = {
            label: contender
            for label, contender in case.contenders.items()
            if contender.runs_on_gpu(contender.problem(case.problem))
        }
        try:
            found = benchmark.measure_suite(suite, case.problem, runnable)
        except MemoryError as error:
            print(f"Skipped {case.problem}: {error}")
        else:
            yield from found


def _print_machine(saved: results.Results) -> None:
    print(f"{saved.gpu}; {', '.join(' '.join(pair) for pair in saved.versions.items())}")


def _print_suite(suite: str, measurements: list[Measurement]) -> int:
    """Returns 1 if a result was wrong or a kernel failed."""
    found = [m for m in measurements if m.suite == suite]
    if found:
        print(f"\n{tables.TITLES.get(suite, suite or 'Measured by charts')}")
        if suite in RANDOM:
            print(tables.shapes_table(found), end="\n\n")
        print(tables.suite_table(suite, found), flush=True)
    failed = [m for m in found if m.failure]
    for m in failed:
        print(f"\n{m.label} FAILED on {m.problem}:\n{m.failure}")
    return int(bool(failed))
