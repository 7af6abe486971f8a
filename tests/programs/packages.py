"""Finds or installs what a row needs.

The packages folder has a virtual environment for each package set, and a folder "jemalloc" with Debian's
package unpacked in it. A plain folder on PYTHONPATH would not do: numba-cuda needs its .pth file to be run,
and NVIDIA's libraries look for each other only in site-packages.
"""

import json
import re
import shutil
import subprocess
import sys
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

from rows import PackageSet, Row

LIST_VERSIONS = """
import importlib.metadata, json, sys
found = {}
for name in sys.argv[1:]:
    try:
        found[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        pass
print(json.dumps(found))
"""


class NotInstalled(Exception):
    """A row's packages are missing and may not be installed. The row is skipped."""


class InstallError(Exception):
    """An installer failed. The row fails."""


@dataclass(frozen=True)
class Installation:
    python: Path
    library: str  # The name and version of the library under test.
    unpinned: tuple[str, ...]  # Each package whose version is not the pinned one.
    preload: str | None


def parse_pins(packages: PackageSet) -> dict[str, str]:
    return dict(re.sub(r"\[.*\]", "", pin).split("==") for pin in packages.pins)


def installed_versions(python: Path, pins: dict[str, str]) -> dict[str, str]:
    if not python.exists():
        return {}
    listing = subprocess.run([python, "-c", LIST_VERSIONS, *pins], capture_output=True, text=True)
    if listing.returncode != 0:
        return {}
    # A local version, as in torch's 2.11.0+cu130, satisfies the pin.
    return {name: version.split("+")[0] for name, version in json.loads(listing.stdout).items()}


def run_installer(*command: str | Path, folder: Path | None = None) -> None:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise InstallError(f"{' '.join(map(str, command))} failed:\n{done.stdout}")


def install_set(packages: PackageSet, folder: Path) -> None:
    print(f"Installing with pip into {folder}: {' '.join(packages.pins)}", file=sys.stderr)
    # The environment gets no pip of its own, because Debian's Python cannot add one without python3-venv.
    run_installer(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
    if packages.requirements:
        run_installer(*pip, "install", "--quiet", *packages.pins[1:], *packages.requirements)
        run_installer(*pip, "install", "--quiet", "--no-deps", packages.pins[0])
    else:
        run_installer(*pip, "install", "--quiet", *packages.pins)


def find_python(packages: PackageSet, root: Path, is_offline: bool) -> tuple[Path, dict[str, str]]:
    """Returns an interpreter and its versions. Offline, versions other than the pinned ones will do."""
    pins = parse_pins(packages)
    own = root / packages.name / "bin/python"
    found = {python: installed_versions(python, pins) for python in (own, Path(sys.executable))}
    for python, versions in found.items():
        if versions == pins:
            return python, versions
    if not is_offline:
        install_set(packages, root / packages.name)
        return own, installed_versions(own, pins)

    # The library under test keeps its major version, or the rows for CuPy 13 could pass on CuPy 14.
    library = next(iter(pins))
    major = pins[library].split(".")[0]
    for python, versions in found.items():
        if versions.keys() == pins.keys() and versions[library].split(".")[0] == major:
            return python, versions
    raise NotInstalled(f"offline, and {root / packages.name} lacks {packages.pins[0]} or what that needs")


def find_jemalloc(folder: Path, is_offline: bool) -> str:
    pattern = "usr/lib/*/libjemalloc.so.2"
    if found := next(folder.glob(pattern), None) or find_library("jemalloc"):
        return str(found)
    if is_offline or not shutil.which("apt-get"):
        raise NotInstalled(f"libjemalloc.so.2 is neither installed nor in {folder}")
    print(f"Unpacking apt's libjemalloc2 into {folder}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    run_installer("apt-get", "download", "libjemalloc2", folder=folder)
    run_installer("dpkg", "--extract", next(folder.glob("*.deb")), folder)
    return str(next(folder.glob(pattern)))


def provide(row: Row, root: Path, is_offline: bool) -> Installation:
    preload = find_jemalloc(root / "jemalloc", is_offline) if row.needs_jemalloc else None
    python, versions = find_python(row.packages, root, is_offline)
    pins = parse_pins(row.packages)
    library = next(iter(pins))
    unpinned = tuple(f"{name} {version}" for name, version in versions.items() if version != pins[name])
    return Installation(python, f"{library} {versions[library]}", unpinned, preload)
