"""Reduces a row's trials to the figures that are reported, and compares those with the targets."""

from dataclasses import astuple, dataclass
from statistics import median

from measure import Measurement, Mode
from trial import CompilerRuns, Counts, Trial

MOST_RATIO = 1.1
TIMED_MODES: tuple[Mode, ...] = ("alone", "own", "cold", "warm")


@dataclass(frozen=True)
class Timing:
    seconds: float  # The median of the rounds.
    ratio: float | None  # To the time alone.
    rounds: list[float]


@dataclass(frozen=True)
class ModeFigures:
    process: Timing
    work: Timing
    counts: Counts | None
    compiler_runs: CompilerRuns | None


@dataclass(frozen=True)
class RowFigures:
    name: str
    library: str | None
    unpinned: tuple[str, ...]
    verdict: str
    reason: str
    tolerance: float
    modes: dict[Mode, ModeFigures]
    missed_targets: list[str]
    not_cached: list[str]
    warnings: list[str]
    stderr_tail: list[str]


def timing_of(rounds: list[float], alone: Timing | None) -> Timing:
    return Timing(median(rounds), median(rounds) / alone.seconds if alone else None, rounds)


def mode_figures(trials: list[Trial], alone: ModeFigures | None) -> ModeFigures:
    process = [trial.process_seconds for trial in trials]
    work = [trial.work_seconds for trial in trials if trial.work_seconds is not None]
    # The counts are the worst round's, because a median would hide a miss that happens only sometimes.
    counts = [trial.counts for trial in trials if trial.counts]
    runs = [trial.compiler_runs for trial in trials if trial.compiler_runs]
    return ModeFigures(
        timing_of(process, alone.process if alone else None),
        timing_of(work, alone.work if alone else None),
        max(counts, key=lambda one: (one.compiles, one.not_cached), default=None),
        max(runs, key=astuple, default=None),
    )


def find_missed_targets(modes: dict[Mode, ModeFigures], speedup: float | None) -> list[str]:
    missed = [
        f"the {mode} {part} takes {timing.ratio:.2f}× as long as alone, over {MOST_RATIO}×"
        for mode, figures in modes.items()
        for part, timing in (("process", figures.process), ("work", figures.work))
        if timing.ratio and timing.ratio > MOST_RATIO
    ]
    if warm := modes.get("warm"):
        if warm.counts and warm.counts.compiles:
            missed.append(f"the warm run's compiles are {warm.counts.compiles}, not 0")
        if (runs := warm.compiler_runs) and (runs.triton or runs.cicc or runs.ptxas):
            missed.append("the warm run compiled device code")
        if speedup and warm.work.ratio and 1 / warm.work.ratio < speedup:
            missed.append(f"the warm work is {1 / warm.work.ratio:.1f}× as fast as alone, under {speedup}×")
    return missed


def row_figures(measurement: Measurement) -> RowFigures:
    row, installation = measurement.row, measurement.installation
    modes: dict[Mode, ModeFigures] = {}
    for mode in TIMED_MODES:
        if finished := [
            trial for trial in measurement.trials.get(mode, []) if trial.work_seconds is not None
        ]:
            modes[mode] = mode_figures(finished, modes.get("alone"))
    warnings = {line for trials in measurement.trials.values() for trial in trials for line in trial.warnings}
    return RowFigures(
        name=row.name,
        library=installation.library if installation else None,
        unpinned=installation.unpinned if installation else (),
        verdict=measurement.verdict,
        reason=measurement.reason,
        tolerance=row.tolerance,
        modes=modes,
        missed_targets=find_missed_targets(modes, row.speedup),
        not_cached=measurement.not_cached,
        warnings=sorted(warnings),
        stderr_tail=measurement.log.splitlines()[-25:],
    )
