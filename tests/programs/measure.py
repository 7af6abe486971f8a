"""Runs one row alone, cold and warm, and decides whether it passes."""

import math
import signal
import sys
import tempfile
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packages import Installation
from rows import Row
from trial import Settings, Trial, Value, run_trial

from daemon import DaemonError, scratch_daemon

# The reference is an untimed run alone. The other runs must repeat its result, and it leaves the page cache
# and the .pyc files equally warm for all of them.
Mode = Literal["reference", "alone", "cold", "warm"]


@dataclass
class Measurement:
    row: Row
    installation: Installation | None = None
    verdict: Literal["pass", "fail", "skip"] = "pass"
    reason: str = ""
    log: str = ""  # The output that explains a failure.
    trials: dict[Mode, list[Trial]] = field(default_factory=dict)

    def fail(self, reason: str, log: str) -> None:
        self.verdict, self.reason, self.log = "fail", reason, log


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


def schedule(
    build: Path, rounds: int, is_alone_only: bool, has_untimed_run: bool
) -> Generator[tuple[Mode, Path | None], None, None]:
    """Yields each run's mode and socket, and keeps that socket's daemon running meanwhile."""
    if has_untimed_run:
        yield "reference", None
    for number in range(rounds):
        # The run alone comes first and last by turns, so that a drift in the machine's speed favours neither.
        is_alone_first = is_alone_only or number % 2 == 0
        if is_alone_first:
            yield "alone", None
        if not is_alone_only:
            with scratch_daemon(build) as socket:
                yield "cold", socket
                yield "warm", socket
        if not is_alone_first:
            yield "alone", None


def measure(measurement: Measurement, settings: Settings, rounds: int, is_alone_only: bool) -> None:
    """Adds trials to the measurement until all rounds are done or one run fails."""
    row, trials = measurement.row, measurement.trials
    assert measurement.installation
    runs = schedule(settings.build, rounds, is_alone_only, not row.is_long)
    # A library's workers can still be writing while the folder is removed.
    scratch = tempfile.TemporaryDirectory(prefix="programs-", ignore_cleanup_errors=True)
    try:
        with scratch as folder, closing(runs):
            for mode, socket in runs:
                trial = run_trial(row, measurement.installation, settings, Path(folder), socket)
                trials.setdefault(mode, []).append(trial)
                print(f"{row.name}, {mode}: {trial.process_seconds:.1f} s\n", end="", file=sys.stderr)
                reference = trials["alone" if row.is_long else "reference"][0]
                if fault := find_fault(trial, mode, reference, row.tolerance):
                    return measurement.fail(f"{mode} run: {fault}", trial.stderr)
    except DaemonError as error:
        reason, _, log = str(error).partition("\n")
        measurement.fail(reason, log)
