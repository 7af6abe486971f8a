"""Configures and builds cmake_project with ninja, and checks that ninja knows each file's headers."""

import itertools
import subprocess
import sys
from pathlib import Path

from outcome import HAS_GPU, Outcome

PROJECT = Path(__file__).resolve().parent / "cmake_project"


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout


outcome = Outcome()
# The program includes PTX for this architecture, and so runs on every later GPU.
run("cmake", "-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CUDA_ARCHITECTURES=75", PROJECT)
run("ninja")
assert "no work to do" in run("ninja", "-n"), run("ninja", "-n", "-d", "explain")
for source in ("main.cpp", "scan.cu"):
    listing = run("ninja", "-t", "deps", f"CMakeFiles/sums.dir/{source}.o")
    headers = [line.strip() for line in listing.splitlines()[1:]]
    assert str(PROJECT / "sums.hpp") in headers, listing
    outcome.add_digest(f"headers of {source}", "\n".join(headers).encode())
outcome.add_code("program", "sums")
if HAS_GPU:
    sums = [int(line) for line in run("./sums").split()]
    assert sums == list(itertools.accumulate(value * value for value in range(128))), sums
    outcome.add("last sum", sums[-1])
outcome.print()
