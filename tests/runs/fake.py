"""A shell script in the place of nvcc, for the tests that need a compiler to behave in some way."""

import os

from harness import KCACHE, write

COPIES = 'cat "$2" >"$4"'


def fake_nvcc(machine, script=COPIES, source="k.cu"):
    """Returns the command that runs it through the launcher. $2 is the input, and $4 the output."""
    nvcc = machine.top / "bin/nvcc"
    if not nvcc.exists() or script not in nvcc.read_text():
        write(nvcc, f"#!/bin/bash\n{script}\n", executable=True)
    if not (machine.work / source).exists():
        write(machine.work / source, f"the text of {source}\n")
    return [KCACHE, nvcc, "-c", source, "-o", "k.o"]


class Gate:
    """Lets a test hold a script at WAITS, through descriptors that no manifest sees."""

    WAITS = "echo >&$ARRIVALS; read -r _ <&$PASSES"

    def __init__(self):
        self.arrivals, arriving = os.pipe()
        passing, self.passes = os.pipe()
        self.options = {"pass_fds": (arriving, passing), "env": {"ARRIVALS": arriving, "PASSES": passing}}

    def await_arrival(self):
        assert os.read(self.arrivals, 1) == b"\n"

    def has_arrival(self):
        os.set_blocking(self.arrivals, False)
        try:
            return os.read(self.arrivals, 1) == b"\n"
        except BlockingIOError:
            return False
        finally:
            os.set_blocking(self.arrivals, True)

    def let_pass(self, count=1):
        os.write(self.passes, b"\n" * count)
