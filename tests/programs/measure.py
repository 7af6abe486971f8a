"""Runs one row alone, cold and warm, and decides whether it passes."""

import math
import shutil
import signal
import sys
import tempfile
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from packages import Installation, InstallError, NotInstalled, provide
from rows import Row
from trial import Settings, Trial, Value, empty_folders, run_trial

from daemon import DaemonError, read_not_cached, scratch_daemon

# The reference is an untimed run alone. The other runs must repeat its result, and it leaves the page cache
# and the .pyc files equally warm for all of them. "own" is a run alone that finds the library's own cache as
# the run before left it. Every other run starts with that cache empty.
Mode = Literal["reference", "alone", "own", "cold", "warm"]


@dataclass(frozen=True)
class Plan:
    rounds: int = 1
    has_reference: bool = True
    has_kcache: bool = True
    own_runs: int = 0  # In each round, as are the warm runs.
    warm_runs: int = 1


@dataclass
class Measurement:
    row: Row
    installation: Installation | None = None
    verdict: Literal["pass", "fail", "skip"] = "pass"
    reason: str = ""
    log: str = ""  # The output that explains a failure.
    trials: dict[Mode, list[Trial]] = field(default_factory=dict)
    not_cached: list[str] = field(default_factory=list)  # The daemon's reasons.

    def fail(self, reason: str, log: str) -> None:
        self.verdict, self.reason, self.log = "fail", reason, log


def prepare(row: Row, has_gpu: bool, packages: Path, is_offline: bool) -> Measurement:
    if row.needs_gpu and not has_gpu:
        return Measurement(row, verdict="skip", reason="it needs a GPU")
    if row.needs_nvcc and not shutil.which("nvcc"):
        return Measurement(row, verdict="skip", reason="it needs nvcc on PATH")
    try:
        return Measurement(row, provide(row, packages, is_offline))
    except NotInstalled as error:
        return Measurement(row, verdict="skip", reason=str(error))
    except InstallError as error:
        return Measurement(row, verdict="fail", reason="its packages could not be installed", log=str(error))


def is_same(value: Value | None, expected: Value | None, tolerance: float) -> bool:
    if isinstance(value, float) and isinstance(expected, float):
        return math.isclose(value, expected, rel_tol=tolerance)
    return value == expected


def find_fault(trial: Trial, mode: Mode, reference: Trial, tolerance: float) -> str | None:
    if trial.has_timed_out:
        return "it ran out of time"
    if trial.status < 0:
        return f"it was ended by signal {-trial.status} ({signal.strsignal(-trial.status)})"
    if trial.status > 0:
        return f"it exited with status {trial.status}"
    if not trial.values:
        return "it printed no result"
    if mode in ("cold", "warm") and not trial.counts:
        return "kcache printed no summary"
    for name in reference.values | trial.values:
        value, expected = trial.values.get(name), reference.values.get(name)
        if not is_same(value, expected, tolerance):
            return f'"{name}" is {value}, and was {expected} in the reference run'
    return None


def schedule(build: Path, plan: Plan) -> Generator[tuple[Mode, Path | None], None, None]:
    """Yields each run's mode and socket, and keeps that socket's daemon running meanwhile."""
    alone: list[tuple[Mode, None]] = [("alone", None)]
    alone += [("own", None)] * plan.own_runs
    if plan.has_reference:
        yield "reference", None
    for number in range(plan.rounds):
        # The run alone comes first and last by turns, so that a drift in the machine's speed favours neither.
        is_alone_first = not plan.has_kcache or number % 2 == 0
        if is_alone_first:
            yield from alone
        if plan.has_kcache:
            with scratch_daemon(build) as socket:
                yield "cold", socket
                for _ in range(plan.warm_runs):
                    yield "warm", socket
        if not is_alone_first:
            yield from alone


def measure(measurement: Measurement, settings: Settings, plan: Plan) -> None:
    """Adds trials to the measurement until all rounds are done or one run fails."""
    row, trials = measurement.row, measurement.trials
    assert measurement.installation
    plan = replace(plan, has_reference=plan.has_reference and not row.is_long)
    runs = schedule(settings.build, plan)
    # A library's workers can still be writing while the folder is removed.
    scratch = tempfile.TemporaryDirectory(prefix="programs-", ignore_cleanup_errors=True)
    try:
        with scratch as folder, closing(runs):
            for mode, socket in runs:
                if mode != "own":
                    empty_folders(Path(folder))
                trial = run_trial(row, measurement.installation, settings, Path(folder), socket)
                trials.setdefault(mode, []).append(trial)
                print(f"{row.name}, {mode}: {trial.process_seconds:.1f} s\n", end="", file=sys.stderr)
                if socket:
                    measurement.not_cached = read_not_cached(settings.build, socket)
                reference = trials["reference" if plan.has_reference else "alone"][0]
                if fault := find_fault(trial, mode, reference, row.tolerance):
                    return measurement.fail(f"{mode} run: {fault}", trial.stderr)
    except DaemonError as error:
        reason, _, log = str(error).partition("\n")
        measurement.fail(reason, log)
