"""The benchmark's results: how they are printed, saved and merged."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from table import print_columns


@dataclass(frozen=True)
class Line:
    what: str
    figure: str
    target: str = ""
    is_met: bool | None = None


@dataclass
class Result:
    name: str
    title: str
    verdict: str = "pass"  # Or "fail" or "skip". A missed target is no failure.
    reason: str = ""
    log: str = ""
    machine: str = ""
    samples: dict[str, list[float]] = field(default_factory=dict)  # In seconds.
    lines: list[Line] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def seconds(self, name: str) -> float:
        return median(self.samples[name])


def format_seconds(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.3g} ms"
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"


def at_most(what: str, ratio: float, limit: float) -> Line:
    return Line(what, f"{ratio:.2f}×", f"at most {limit}×", ratio <= limit)


def faster(what: str, ratio: float, least: float | None) -> Line:
    figure = f"{ratio:.1f}× faster"
    return Line(what, figure, f"at least {least}×", ratio >= least) if least else Line(what, figure)


def print_results(results: list[Result]) -> None:
    verdicts = {None: "", True: ": met", False: ": MISSED"}
    for result in results:
        print(f"\n== {result.title} ({result.name}); {result.machine}")
        if result.reason:
            print(f"{result.verdict}: {result.reason}", *result.log.splitlines()[-25:], sep="\n")
        print_columns(
            [(line.what, line.figure, line.target + verdicts[line.is_met]) for line in result.lines]
        )
        for note in result.notes:
            print(note)
    met = [line.is_met for result in results for line in result.lines]
    ends = [result.verdict for result in results]
    print(f"\n{met.count(True)} targets met, {met.count(False)} missed")
    print(f"{ends.count('pass')} rows measured, {ends.count('fail')} failed, {ends.count('skip')} skipped")


def save(results: list[Result], path: Path) -> None:
    path.write_text(json.dumps([*map(asdict, results)], indent=2, ensure_ascii=False) + "\n")


def merge(paths: list[Path]) -> list[Result]:
    """Reads saved results. A later file's row replaces an earlier file's, unless it was skipped."""
    merged: dict[str, Result] = {}
    for path in paths:
        try:
            for saved in json.loads(path.read_text()):
                result = Result(**{**saved, "lines": [Line(**line) for line in saved["lines"]]})
                if result.verdict != "skip" or result.name not in merged:
                    merged[result.name] = result
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} was not written by ./run bench --json") from error
    return list(merged.values())
