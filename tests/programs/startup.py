"""The benchmark's rows of whole jobs: how long a new container waits, and how often eight ranks compile."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from figures import row_figures
from measure import Measurement, Mode, Plan, find_fault, measure
from results import Line, Result, at_most, faster, format_seconds
from trial import CompilerRuns, Settings, Trial, empty_folders, run_trial

from daemon import DaemonError, scratch_daemon

RANKS = 8
# The runs that compile nothing are short, and so are repeated.
SHORT_RUNS = 3
MODE_TITLES: dict[Mode, str] = {
    "alone": "Cold, without kcache",
    "cold": "Cold kcache",
    "own": "Its own cache warm",
    "warm": "Warm kcache, own cache empty",
}


@dataclass(frozen=True)
class Job:
    row: str
    title: str
    most_of_own: float | None = None  # The target's ratio to the library's own warm cache.
    speedup: float | None = None  # The target's ratio to a cold start.
    needs_gpu: bool = False  # Beyond its row's need: CuPy uses its own cache only to load a kernel.


JOBS = (
    Job("torch-transformer-compile", "torch.compile, a small transformer"),
    Job("jax", "JAX, an attention block"),
    Job("torch-extension", "PyTorch's load_inline", speedup=15),
    Job("flashinfer", "FlashInfer, decode attention", speedup=15),
    Job("triton", "Triton, tuned over 24 shapes", most_of_own=1.3),
    Job("cupy14-nvcc-kernels", "CuPy's nvcc back end, 4 kernels", most_of_own=1.3, needs_gpu=True),
    Job("tvm-ffi-cuda", "tvm-ffi, a CUDA module", speedup=15),
)
# The frameworks that build with ninja take a lock, and so compile once for a host's ranks by themselves.
RANKED_JOBS = tuple(job for job in JOBS if job.row in ("triton", "cupy14-nvcc-kernels"))


def describe(runs: CompilerRuns | None) -> str:
    if not runs:
        return "not counted, as ptrace is forbidden"
    return f"{runs.triton} Triton, {runs.cicc} cicc, {runs.ptxas} ptxas, {runs.cc1plus} cc1plus"


def device_compiles(runs: CompilerRuns) -> tuple[int, int, int]:
    return runs.triton, runs.cicc, runs.ptxas


def result_of(name: str, title: str, measurement: Measurement) -> Result:
    result = Result(name, title, measurement.verdict, measurement.reason, measurement.log)
    if installation := measurement.installation:
        result.notes.append(", ".join((installation.library, *installation.unpinned)))
    return result


def add_targets(result: Result, job: Job, alone: CompilerRuns | None, warm: CompilerRuns | None) -> None:
    seconds = result.seconds("warm")
    result.lines.append(faster("Warm kcache against cold", result.seconds("alone") / seconds, job.speedup))
    if job.most_of_own:
        ratio = seconds / result.seconds("own")
        result.lines.append(at_most("Warm kcache against its own cache", ratio, job.most_of_own))
    result.lines.append(Line("Compilers run when cold", describe(alone)))
    is_met = not any(device_compiles(warm)) if warm else None
    result.lines.append(Line("Compilers run on a warm kcache", describe(warm), "no device code", is_met))


def measure_start(name: str, job: Job, measurement: Measurement, settings: Settings, plan: Plan) -> Result:
    if measurement.installation:
        measure(measurement, settings, replace(plan, own_runs=SHORT_RUNS, warm_runs=SHORT_RUNS))
    result = result_of(name, job.title, measurement)
    if result.verdict != "pass":
        return result
    figures = row_figures(measurement)
    for mode, title in MODE_TITLES.items():
        result.samples[mode] = figures.modes[mode].work.rounds
        result.samples[f"{mode} process"] = figures.modes[mode].process.rounds
        times = (format_seconds(result.seconds(key)) for key in (mode, f"{mode} process"))
        result.lines.append(Line(title, "{} ({} with the imports)".format(*times)))
    add_targets(result, job, figures.modes["alone"].compiler_runs, figures.modes["warm"].compiler_runs)
    if counts := figures.modes["warm"].counts:
        result.notes.append(
            f"kcache's own counts when warm: {counts.compiles} compiles, {counts.hits} hits, "
            f"{counts.not_cached} not cached"
        )
    result.notes += [f"not cached: {reason}" for reason in figures.not_cached] + figures.warnings
    return result


def run_ranks(measurement: Measurement, settings: Settings, ranks: int, socket: Path | None) -> Trial:
    assert measurement.installation
    with tempfile.TemporaryDirectory(prefix="programs-", ignore_cleanup_errors=True) as folder:
        empty_folders(Path(folder))
        row = replace(measurement.row, ranks=ranks)
        return run_trial(row, measurement.installation, settings, Path(folder), socket)


def measure_ranks(name: str, job: Job, measurement: Measurement, settings: Settings) -> Result:
    result = result_of(name, f"{RANKS} cold ranks: {job.title}", measurement)
    if not measurement.installation:
        return result
    one, alone = (run_ranks(measurement, settings, ranks, None) for ranks in (1, RANKS))
    try:
        with scratch_daemon(settings.build) as socket:
            shared = run_ranks(measurement, settings, RANKS, socket)
    except DaemonError as error:
        return replace(result, verdict="fail", reason="kcached failed", log=str(error))

    trials = {"One rank": one, f"{RANKS} ranks": alone, f"{RANKS} ranks on a cold kcache": shared}
    for title, trial in trials.items():
        if fault := find_fault(trial, "cold" if trial is shared else "alone", one, measurement.row.tolerance):
            return replace(result, verdict="fail", reason=f"{title}: {fault}", log=trial.stderr)
        assert trial.work_seconds is not None
        result.samples[title] = [trial.work_seconds]
        result.lines.append(
            Line(title, f"{format_seconds(trial.work_seconds)}; {describe(trial.compiler_runs)}")
        )
    if one.compiler_runs and shared.compiler_runs:
        is_once = device_compiles(shared.compiler_runs) == device_compiles(one.compiler_runs)
        result.lines[-1] = replace(result.lines[-1], target="each kernel compiled once", is_met=is_once)
    result.notes += shared.warnings
    return result
