"""Runs third-party programs alone, on a cold kcache and on a warm one, and compares results and times."""

import json
import sys
from dataclasses import asdict
from functools import partial

from figures import row_figures
from machine import find_gpu, run_side_by_side, split_cores
from measure import Plan, measure, prepare
from options import check_build, make_parser
from rows import ROW_NAMED, select_names
from table import print_report
from trial import Settings


def main() -> int:
    parser = make_parser("./run programs", __doc__, list(ROW_NAMED))
    parser.add_argument("--alone", action="store_true", help="run without kcache only, to try a script")
    arguments = parser.parse_intermixed_args()
    try:
        names, core_sets = select_names(arguments.rows, list(ROW_NAMED)), split_cores(arguments.jobs)
    except ValueError as error:
        parser.error(str(error))
    if not arguments.alone:
        check_build(parser, arguments.build)

    gpu = find_gpu()
    # Everything is installed before anything is timed.
    measurements = [
        prepare(ROW_NAMED[name], bool(gpu), arguments.packages, arguments.offline) for name in names
    ]
    settings = Settings(arguments.build, bool(gpu), arguments.timeout)
    plan = Plan(arguments.repeat, has_reference=not arguments.quick, has_kcache=not arguments.alone)
    run_side_by_side(
        [partial(measure, one, settings, plan) for one in measurements if one.installation], core_sets
    )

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
