"""Runs third-party programs alone, on a cold kcache and on a warm one, and compares results and times."""

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from figures import row_figures
from machine import find_gpu, split_cores
from measure import Measurement, measure
from packages import InstallError, NotInstalled, provide
from rows import ROWS, Row, select_rows
from table import print_report
from trial import Settings

OUT = Path(__file__).resolve().parents[2] / "out"


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def absolute_path(text: str) -> Path:
    return Path(text).absolute()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./run programs",
        description=__doc__,
        epilog=f"The rows are {', '.join(sorted(row.name for row in ROWS))}.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name, or the start of several names (all rows)")
    add("--build", type=absolute_path, default=OUT / "release", metavar="DIR", help="kcache's (out/release)")
    packages = OUT / "programs"
    add("--packages", type=absolute_path, default=packages, metavar="DIR", help="theirs (out/programs)")
    add("--offline", action="store_true", help="install nothing, and skip rows whose packages are missing")
    add("--repeat", type=count, default=1, metavar="N", help="take the medians of N rounds (1)")
    add("--jobs", type=count, default=1, metavar="N", help="run N rows at a time, each on its own cores (1)")
    add("--timeout", type=count, default=600, metavar="SECONDS", help="time limit of one run (600)")
    add("--alone", action="store_true", help="run without kcache only, to try a change to a script")
    add("--json", type=absolute_path, metavar="FILE", help="also write the figures to this file")
    return parser


def prepare(row: Row, has_gpu: bool, packages: Path, is_offline: bool) -> Measurement:
    if row.needs_gpu and not has_gpu:
        return Measurement(row, verdict="skip", reason="it needs a GPU")
    try:
        return Measurement(row, provide(row, packages, is_offline))
    except NotInstalled as error:
        return Measurement(row, verdict="skip", reason=str(error))
    except InstallError as error:
        return Measurement(row, verdict="fail", reason="its packages could not be installed", log=str(error))


def measure_all(
    measurements: list[Measurement],
    core_sets: list[list[int]],
    settings: Settings,
    rounds: int,
    is_alone_only: bool,
) -> None:
    free_sets = list(core_sets)
    # Linux keeps an affinity for each thread, and the daemon and scripts that a thread starts inherit it.
    pool = ThreadPoolExecutor(len(core_sets), initializer=lambda: os.sched_setaffinity(0, free_sets.pop()))
    try:
        ready = [measurement for measurement in measurements if measurement.installation]
        for job in [pool.submit(measure, one, settings, rounds, is_alone_only) for one in ready]:
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    try:
        rows, core_sets = select_rows(arguments.rows), split_cores(arguments.jobs)
    except ValueError as error:
        parser.error(str(error))
    if not arguments.alone and not all((arguments.build / name).exists() for name in ("kcache", "kcached")):
        parser.error(f"{arguments.build} lacks kcache or kcached; ./run build makes them")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"{arguments.json.parent} is not a folder")

    gpu = find_gpu()
    # Everything is installed before anything is timed.
    measurements = [prepare(row, bool(gpu), arguments.packages, arguments.offline) for row in rows]
    settings = Settings(arguments.build, bool(gpu), arguments.timeout)
    measure_all(measurements, core_sets, settings, arguments.repeat, arguments.alone)

    figures = sorted(map(row_figures, measurements), key=lambda row: row.name)
    cores = len(core_sets[0])
    hardware = gpu or "No GPU, so kernels are compiled and not run"
    print_report(figures, f"{hardware}; cores for each row: {cores}; rounds: {arguments.repeat}")
    if arguments.json:
        machine = {"gpu": gpu, "cores_per_row": cores, "jobs": arguments.jobs, "rounds": arguments.repeat}
        arguments.json.write_text(json.dumps({**machine, "rows": [*map(asdict, figures)]}, indent=2) + "\n")
    return int(any(row.verdict == "fail" for row in figures))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
