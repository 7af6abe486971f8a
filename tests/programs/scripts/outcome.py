"""How a script reports its result and its time to the runner."""

import hashlib
import json
import sys
import time

from elf import read_section

# The runner passes this flag on a machine with no GPU, where a script only compiles.
HAS_GPU = "--no-gpu" not in sys.argv
ARCH_WITHOUT_GPU = 90


class Outcome:
    """Collects checked values. Create it right after the imports, because that starts the clock."""

    def __init__(self):
        self.values = {}
        self.start = time.perf_counter()

    def add(self, name, value):
        """Records a value. The runner allows the row's tolerance for floats, and none for other types."""
        assert name not in self.values, name
        self.values[name] = value

    def add_digest(self, name, data):
        """Records bytes, or a contiguous array, that must be the same to the bit in every run."""
        self.add(name, hashlib.sha256(data).hexdigest()[:16])

    def add_cubin(self, name, cubin, kernel):
        assert cubin.startswith(b"\x7fELF"), f"{name} is not a cubin"
        assert f".text.{kernel}".encode() in cubin, f"{name} has no code for {kernel}"
        self.add_digest(name, cubin)

    def add_code(self, name, path, sections=(".text", ".nv_fatbin")):
        """Records the host and device code of an object, library or program.

        The whole file would not do: nvcc puts the name of a temporary file in the symbol table.
        """
        for section in sections:
            self.add_digest(f"{name} {section}", read_section(path, section))

    def print(self):
        seconds = time.perf_counter() - self.start
        print("outcome:", json.dumps({"seconds": seconds, "values": self.values}), flush=True)
