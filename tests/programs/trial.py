"""One run of a row's script, with every cache of the libraries empty."""

import json
import os
import re
import shutil
import site
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from packages import Installation
from rows import Row

SCRIPTS = Path(__file__).resolve().parent / "scripts"
SUMMARY = re.compile(
    r"kcache: (\d+) compiles?, (\d+) hits?, ([\d.]+) s saved"
    r"(?:; (\d+) left to NVRTC itself(?: \(([\d.]+) s\))?)?$",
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
    saved_seconds: float
    not_cached: int
    not_cached_seconds: float | None


@dataclass(frozen=True)
class Trial:
    status: int  # Negative for a signal.
    has_timed_out: bool
    process_seconds: float
    work_seconds: float | None  # From after the imports to the checked result, if the script got that far.
    values: dict[str, Value]
    counts: Counts | None
    stderr: str

    @property
    def warnings(self) -> list[str]:
        return re.findall(r"kcache: warning.*", self.stderr)


def parse_counts(stderr: str) -> Counts | None:
    if not (summaries := SUMMARY.findall(stderr)):
        return None
    compiles, hits, saved, left, left_seconds = summaries[-1]
    return Counts(
        int(compiles), int(hits), float(saved), int(left or 0), float(left_seconds) if left_seconds else None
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


def variables_for(row: Row, installation: Installation, folder: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not DROPPED_VARIABLES.fullmatch(name)}
    variables.update(
        row.variables,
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


def run_trial(
    row: Row, installation: Installation, settings: Settings, folder: Path, socket: Path | None
) -> Trial:
    """Runs the script in the row's scratch folder: alone, or under kcache run if there is a socket."""
    empty_folders(folder)
    variables = variables_for(row, installation, folder)
    command: list[str | Path] = [installation.python, SCRIPTS / row.script, *row.arguments]
    if not settings.has_gpu:
        command.append("--no-gpu")
    if socket:
        variables["KCACHE_SOCKET"] = str(socket)
        command = [settings.build / "kcache", "run", "--summary", "--", *command]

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
    return Trial(
        process.returncode, has_timed_out, seconds, work_seconds, values, parse_counts(stderr), stderr
    )
