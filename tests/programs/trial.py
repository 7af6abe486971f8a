"""One run of a row's script, with the libraries' caches in a scratch folder."""

import json
import os
import re
import shutil
import site
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packages import Installation
from rows import Row

from daemon import read_status

SCRIPTS = Path(__file__).resolve().parent / "scripts"
TRACER = SCRIPTS.parent / "tracer.py"
SUMMARY = re.compile(
    r"kcache: (\d+) compiles?, (\d+) hits?, ([\d.]+) s saved"
    r"(?:; (\d+) left to NVRTC itself \(([\d.]+) s\))?(?:; (\d+) not cached .*)?$",
    re.MULTILINE,
)
# Every library keeps its cache under HOME or TMPDIR unless one of these variables moves it or turns it off.
# The pattern also drops kcache's own settings, a drop-in that the shell has, and a ban on .pyc files.
DROPPED_VARIABLES = re.compile(
    r".*CACHE.*|XDG_.*|(TRITON|TORCH)_HOME|LD_(PRELOAD|AUDIT)|PYTHONDONTWRITEBYTECODE"
)

Value = float | int | str


@dataclass(frozen=True)
class Settings:
    build: Path
    has_gpu: bool
    timeout: int


@dataclass(frozen=True)
class Counts:
    compiles: int
    hits: int
    saved_seconds: float | None
    not_cached: int
    not_cached_seconds: float | None


@dataclass(frozen=True)
class CompilerRuns:
    """What tracer.py saw. cicc is the device compiler inside nvcc, and cc1plus the host compiler."""

    triton: int
    cicc: int
    ptxas: int
    cc1plus: int


@dataclass(frozen=True)
class Trial:
    status: int  # Negative for a signal.
    has_timed_out: bool
    process_seconds: float
    work_seconds: float | None  # From after the imports to the checked result, if the script got that far.
    values: dict[str, Value]
    counts: Counts | None
    compiler_runs: CompilerRuns | None
    stderr: str

    @property
    def warnings(self) -> list[str]:
        return re.findall(r"kcache: warning.*", self.stderr)


def parse_counts(stderr: str) -> Counts | None:
    if not (summaries := SUMMARY.findall(stderr)):
        return None
    compiles, hits, saved, left, left_seconds, declined = summaries[-1]
    not_cached = int(left or 0) + int(declined or 0)
    return Counts(
        int(compiles), int(hits), float(saved), not_cached, float(left_seconds) if left_seconds else None
    )


def parse_outcome(stdout: str) -> tuple[float | None, dict[str, Value]]:
    if not (match := re.search(r"^outcome: (\{.*\})$", stdout, re.MULTILINE)):
        return None, {}
    outcome = json.loads(match[1])
    return outcome["seconds"], outcome["values"]


def empty_folders(folder: Path) -> None:
    """Leaves what a new container has: the same paths as the last run had, with nothing in them."""
    for name in ("home", "tmp", "work"):
        if (folder / name).exists():
            shutil.rmtree(folder / name)
        (folder / name).mkdir()


def clean_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not DROPPED_VARIABLES.fullmatch(name)}


def variables_for(row: Row, installation: Installation, folder: Path) -> dict[str, str]:
    variables = clean_variables()
    variables.update(
        row.variables,
        # Builds look for ninja and cmake on PATH.
        PATH=f"{installation.python.parent}:{os.environ['PATH']}",
        HOME=str(folder / "home"),
        TMPDIR=str(folder / "tmp"),
        PWD=str(folder / "work"),
        CUDA_CACHE_PATH=str(folder / "home/.nv/ComputeCache"),
        # Packages from pip install --user must still be found with another HOME.
        PYTHONUSERBASE=site.getuserbase(),
        PYTHONFAULTHANDLER="1",
    )
    if installation.preload:
        variables["LD_PRELOAD"] = installation.preload
    return variables


def wait_for(process: subprocess.Popen[bytes], timeout: int) -> None:
    # Timers enforce the limit, because Popen.wait with a timeout polls, and would add up to 50 ms.
    timers = threading.Timer(timeout, process.terminate), threading.Timer(timeout + 10, process.kill)
    for timer in timers:
        timer.start()
    process.wait()
    for timer in timers:
        timer.cancel()


def command_for(row: Row, python: Path, settings: Settings, is_cached: bool, trace: Path) -> list[str | Path]:
    command: list[str | Path] = [SCRIPTS / row.script, *row.arguments]
    if not settings.has_gpu:
        command.append("--no-gpu")
    if row.ranks > 1:
        command = [SCRIPTS / "ranks.py", str(row.ranks), *command]
    command = [python, *command]
    if is_cached and not row.uses_launcher:
        command = [settings.build / "kcache", "run", "--summary", "--", *command]
    return [sys.executable, "-IS", TRACER, trace, *command] if row.is_traced else command


def counts_between(before: Any, after: Any) -> Counts:
    """Returns the counts of a run that prints no summary, from the daemon's status before and after it."""

    def growth(name: str) -> int:
        return sum(int(kind[name] - before["kinds"][label][name]) for label, kind in after["kinds"].items())

    return Counts(growth("compiles"), growth("hits"), None, growth("not_cached"), None)


def run_trial(
    row: Row, installation: Installation, settings: Settings, folder: Path, socket: Path | None
) -> Trial:
    """Runs the script in the row's scratch folder: alone, or through kcache if there is a socket."""
    variables = variables_for(row, installation, folder)
    trace = folder / "trace"
    trace.unlink(missing_ok=True)
    command = command_for(row, installation.python, settings, bool(socket), trace)
    before = None
    if socket:
        variables["KCACHE_SOCKET"] = str(socket)
        if row.uses_launcher:
            variables["CMAKE_CUDA_COMPILER_LAUNCHER"] = str(settings.build / "kcache")
            before = read_status(settings.build, socket)

    # The output goes to files, because a worker that outlives the script would keep a pipe open.
    with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=variables, cwd=folder / "work", stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        wait_for(process, settings.timeout)
        seconds = time.perf_counter() - start

    stdout, stderr = ((folder / name).read_text(errors="replace") for name in ("stdout", "stderr"))
    work_seconds, values = parse_outcome(stdout)
    has_timed_out = seconds >= settings.timeout
    counts = parse_counts(stderr)
    if socket and before:
        counts = counts_between(before, read_status(settings.build, socket))
    runs = CompilerRuns(**json.loads(trace.read_text())) if trace.exists() else None
    return Trial(process.returncode, has_timed_out, seconds, work_seconds, values, counts, runs, stderr)
