"""Prints the figures for a person to read."""

from collections.abc import Sequence
from dataclasses import astuple

from figures import RowFigures, Timing
from measure import Mode
from trial import CompilerRuns, Counts

MODES: tuple[Mode, ...] = ("alone", "cold", "warm")
HEADINGS = (
    *("Row", "Library", "Verdict", "Match", "Cold counts", "Warm counts", "Ran alone", "Ran warm"),
    *("Process alone", "Cold", "Warm", "Work alone", "Cold", "Warm"),
)
LEGEND = """\
Counts are compiles/hits/not cached. "Ran" is Triton compiles/cicc/ptxas/cc1plus, as ptrace saw them.
Times are in seconds, with the ratio to alone. "Process" is the whole process, and "Work" lasts from after the
imports to the checked result. "Match" is how far results may differ.
A "!" marks a missed target or a warning, which does not fail the row."""


def counts_cell(counts: Counts | None) -> str:
    return f"{counts.compiles}/{counts.hits}/{counts.not_cached}" if counts else "-"


def runs_cell(runs: CompilerRuns | None) -> str:
    return "/".join(map(str, astuple(runs))) if runs else "-"


def timing_cell(timing: Timing | None) -> str:
    if not timing:
        return "-"
    return f"{timing.seconds:.2f}" + (f" ({timing.ratio:.2f}×)" if timing.ratio else "")


def cells_of(row: RowFigures) -> tuple[str, ...]:
    modes = [row.modes.get(mode) for mode in MODES]
    return (
        row.name,
        row.library or "-",
        row.verdict + (" !" if row.missed_targets or row.warnings else ""),
        f"{row.tolerance:.0%}" if row.tolerance else "exact",
        *(counts_cell(mode.counts if mode else None) for mode in modes[1:]),
        *(runs_cell(mode.compiler_runs if mode else None) for mode in modes[::2]),
        *(timing_cell(mode.process if mode else None) for mode in modes),
        *(timing_cell(mode.work if mode else None) for mode in modes),
    )


def notes_of(row: RowFigures) -> list[str]:
    notes = [f"{row.verdict}: {row.reason}"] if row.reason else []
    notes += [f"missed target: {target}" for target in row.missed_targets]
    notes += [f"not cached: {reason}" for reason in row.not_cached]
    notes += row.warnings
    if row.unpinned:
        notes.append(f"not the pinned versions: {', '.join(row.unpinned)}")
    return [f"{row.name}: {note}" for note in notes]


def print_columns(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def print_report(rows: list[RowFigures], machine: str) -> None:
    # The logs come first, so that the table is on the screen at the end.
    for row in rows:
        if row.stderr_tail:
            print(f"\n== {row.name}: {row.reason}", *row.stderr_tail, sep="\n")

    print(f"\n== {machine}")
    print_columns([HEADINGS, *map(cells_of, rows)])
    print(f"\n{LEGEND}\n")
    for row in rows:
        for note in notes_of(row):
            print(note)
    verdicts = [row.verdict for row in rows]
    print(
        f"{verdicts.count('pass')} passed, {verdicts.count('fail')} failed, {verdicts.count('skip')} skipped"
    )
