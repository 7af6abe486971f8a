"""The options that ./run programs and ./run bench share."""

import argparse
from pathlib import Path

OUT = Path(__file__).resolve().parents[2] / "out"


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def absolute_path(text: str) -> Path:
    return Path(text).absolute()


def output_path(text: str) -> Path:
    """Refuses at once a path that could not be written after minutes of measuring."""
    if not (path := absolute_path(text)).parent.is_dir():
        raise argparse.ArgumentTypeError(f"{path.parent} is not a folder")
    return path


def make_parser(command: str, description: str | None, names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=command, description=description, epilog=f"The rows are {', '.join(sorted(names))}."
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name, or the start of several names (all rows)")
    add("--build", type=absolute_path, default=OUT / "release", metavar="DIR", help="kcache's (out/release)")
    packages = OUT / "programs"
    add("--packages", type=absolute_path, default=packages, metavar="DIR", help="theirs (out/programs)")
    add("--offline", action="store_true", help="install nothing, and skip rows whose packages are missing")
    add("--repeat", type=count, default=1, metavar="N", help="take the medians of N rounds (1)")
    add("--jobs", type=count, default=1, metavar="N", help="run N rows at a time, each on its own cores (1)")
    add("--timeout", type=count, default=600, metavar="SECONDS", help="time limit of one run (600)")
    add("--quick", action="store_true", help="leave out the untimed first run, which warms the page cache")
    add("--json", type=output_path, metavar="FILE", help="also write the figures to this file")
    return parser


def check_build(parser: argparse.ArgumentParser, build: Path) -> None:
    if not all((build / name).exists() for name in ("kcache", "kcached")):
        parser.error(f"{build} lacks kcache or kcached; ./run build makes them")
