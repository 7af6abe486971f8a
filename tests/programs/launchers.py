"""The benchmark's rows of one nvcc command: a hit beside ccache's and sccache's, and a miss beside nvcc."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from results import Line, Result, at_most, faster, format_seconds
from scripts.elf import read_section
from trial import clean_variables

from daemon import PATIENCE_SECONDS, DaemonError, read_status, scratch_daemon, stop

CASES = Path(__file__).resolve().parents[1] / "cases"
LAUNCHER, DROPIN = "kcache nvcc", "nvcc under kcache run"
HIT_TURNS, SLOW_HIT_TURNS = 41, 5
# How many times faster than each peer's hit kcache's should be.
HIT_TARGETS = {"ccache": 2, "sccache": 200}
MOST_FOR_A_MISS = 1.05


class BenchError(Exception):
    """A command failed, or did not do what was being timed."""


@dataclass(frozen=True)
class Tool:
    """One way to run nvcc."""

    name: str
    launcher: tuple[str | Path, ...]
    variables: dict[str, str]
    count_hits: Callable[[], int] = lambda: 0


def output_of(variables: dict[str, str], *command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(
        command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise BenchError(f"{Path(command[0]).name} exited with status {done.returncode}\n{done.stderr}")
    return done.stdout


def time_compile(tool: Tool, source: Path, *options: str) -> float:
    source.with_suffix(".o").unlink(missing_ok=True)
    command = (*tool.launcher, str(shutil.which("nvcc")), "-arch=sm_90", *options, "-c", source.name)
    start = time.perf_counter()
    output_of(tool.variables, *command, "-o", source.with_suffix(".o").name, folder=source.parent)
    return time.perf_counter() - start


@contextmanager
def scratch_copy(case: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as folder:
        Path(folder, "work").mkdir()
        yield Path(shutil.copy2(CASES / case, Path(folder, "work")))


@contextmanager
def kcache_tools(build: Path) -> Iterator[list[Tool]]:
    with scratch_daemon(build) as socket:
        variables = {**clean_variables(), "KCACHE_SOCKET": str(socket)}
        # A program pays for kcache run once, and not for each nvcc, so only its variables are taken.
        listing = output_of(variables, build / "kcache", "run", "--", "env", "-0")
        under_run = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)

        def count_hits() -> int:
            return int(read_status(build, socket)["hits"])

        yield [
            Tool(LAUNCHER, (build / "kcache",), variables, count_hits),
            Tool(DROPIN, (), under_run, count_hits),
        ]


def ccache_tool(program: str, folder: Path) -> Tool:
    variables = {**clean_variables(), "CCACHE_DIR": str(folder / "ccache"), "CCACHE_CONFIGPATH": "/dev/null"}

    def count_hits() -> int:
        lines = output_of(variables, program, "--print-stats").splitlines()
        return int(dict(line.split() for line in lines)["direct_cache_hit"])

    return Tool("ccache", (program,), variables, count_hits)


@contextmanager
def sccache_tool(program: str, folder: Path) -> Iterator[Tool]:
    socket, settings = folder / "sccache.socket", folder / "sccache.toml"
    settings.touch()  # The user's own settings may name a remote cache.
    variables = clean_variables()
    variables.update(
        SCCACHE_DIR=str(folder / "sccache"), SCCACHE_SERVER_UDS=str(socket), SCCACHE_CONF=str(settings)
    )

    def count_hits() -> int:
        stats = json.loads(output_of(variables, program, "--show-stats", "--stats-format=json"))["stats"]
        return sum(map(int, stats["cache_hits"]["counts"].values()))

    server = subprocess.Popen(
        [program], env={**variables, "SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
    )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not socket.exists():
            if server.poll() is not None or time.monotonic() > deadline:
                raise BenchError("sccache's server did not start")
            time.sleep(0.05)
        yield Tool("sccache", (program,), variables, count_hits)
    finally:
        stop(server)


def time_hit(tool: Tool, source: Path, code: bytes) -> float:
    hits = tool.count_hits()
    seconds = time_compile(tool, source)
    if tool.count_hits() == hits:
        raise BenchError(f"{tool.name} had no hit")
    if read_section(source.with_suffix(".o"), ".nv_fatbin") != code:
        raise BenchError(f"{tool.name} gave other device code than its own miss did")
    return seconds


def time_hits(result: Result, tools: list[Tool], source: Path) -> None:
    code = {}
    for tool in tools:
        time_compile(tool, source)
        code[tool.name] = read_section(source.with_suffix(".o"), ".nv_fatbin")
    for turn in range(HIT_TURNS):
        for tool in tools if turn % 2 else reversed(tools):
            if tool.name != "sccache" or turn % (HIT_TURNS // (SLOW_HIT_TURNS - 1)) == 0:
                result.samples.setdefault(tool.name, []).append(time_hit(tool, source, code[tool.name]))
    result.lines += [Line(tool.name, format_seconds(result.seconds(tool.name))) for tool in tools]
    for peer, target in HIT_TARGETS.items():
        for name in (LAUNCHER, DROPIN) if peer in result.samples else ():
            ratio = result.seconds(peer) / result.seconds(name)
            result.lines.append(faster(f"{name} against {peer}", ratio, target))


def measure_hit(name: str, build: Path, ccache: str | None, sccache: str | None) -> Result:
    result = Result(name, "A hit of nvcc -c cub_sort.cu")
    for peer, program in (("ccache", ccache), ("sccache", sccache)):
        version = program and output_of(clean_variables(), program, "--version").splitlines()[0]
        result.notes.append(version or f"{peer} is not installed, and was skipped")
    with recording_failure(result), scratch_copy("cub_sort.cu") as source, ExitStack() as stack:
        tools = stack.enter_context(kcache_tools(build))
        if ccache:
            tools.append(ccache_tool(ccache, source.parents[1]))
        if sccache:
            tools.append(stack.enter_context(sccache_tool(sccache, source.parents[1])))
        time_hits(result, tools, source)
    return result


def measure_miss(name: str, build: Path, case: str, turns: int) -> Result:
    result = Result(name, f"A miss of nvcc -c {case}")
    with recording_failure(result), scratch_copy(case) as source, kcache_tools(build) as ours:
        tools = [Tool("nvcc", (), clean_variables()), *ours]
        time_compile(tools[0], source)  # Warms the page cache.
        for turn in range(turns):
            for place in range(len(tools)):
                tool = tools[(turn + place) % len(tools)]
                seconds = time_compile(tool, source, f"-DTURN={turn}{place}")
                result.samples.setdefault(tool.name, []).append(seconds)
        # A compile that was not stored would be no miss, and would look too cheap.
        for tool in ours:
            time_compile(tool, source, f"-DTURN=0{tools.index(tool)}")
        if (hits := ours[0].count_hits()) != len(ours):
            raise BenchError(f"repeating {len(ours)} of the misses gave {hits} hits")
        result.lines += [Line(tool.name, format_seconds(result.seconds(tool.name))) for tool in tools]
        for tool in ours:
            ratio = result.seconds(tool.name) / result.seconds("nvcc")
            result.lines.append(at_most(f"{tool.name} against nvcc", ratio, MOST_FOR_A_MISS))
    return result


@contextmanager
def recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (BenchError, DaemonError) as error:
        result.verdict = "fail"
        result.reason, _, result.log = str(error).partition("\n")
