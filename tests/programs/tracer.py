"""tracer.py FILE COMMAND...: runs a command, and writes to the file how many compilers really ran.

The counts come from the kernel, through ptrace, and so do not rest on kcache's word. kcache takes over a
compiler's process by executing another program in it. A compiler has therefore run only if some process
ended while it was still that compiler. Processes stop only for a fork, an exec or a signal, not for each
system call. Where ptrace is forbidden, the command still runs, and no file is written.
"""

import ctypes
import json
import os
import signal
import sys

PTRACE_CONT, PTRACE_SEIZE = 7, 0x4206
TRACE_FORK_VFORK_CLONE_EXEC = 0x2 | 0x4 | 0x8 | 0x10
EVENT_EXEC = 4
WAIT_FOR_THREADS_TOO = 0x40000000
COMPILERS = {"cicc": "cicc", "cc1plus": "cc1plus", "ptxas": "ptxas", "ptxas-blackwell": "ptxas"}

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long] * 4


def start(command: list[str]) -> tuple[int, bool]:
    """Returns the command's pid, and whether it is traced."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.close(writer)
        os.read(reader, 1)  # Returns once the parent has attached and closed its end.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
        os.execv(command[0], command)
    is_traced = ptrace(PTRACE_SEIZE, pid, 0, TRACE_FORK_VFORK_CLONE_EXEC) == 0
    os.close(writer)
    return pid, is_traced


def identify(pid: int) -> tuple[str | None, bool]:
    """Returns the compiler that the process is, if any, and whether it is the last stage of Triton's."""
    try:
        path = os.readlink(f"/proc/{pid}/exe")
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            arguments = file.read().split(b"\0")
    except OSError:  # It was killed meanwhile.
        return None, False
    compiler = None if b"--version" in arguments else COMPILERS.get(os.path.basename(path))
    return compiler, compiler == "ptxas" and any(word.startswith(b"--gpu-name=") for word in arguments)


def follow(root: int) -> tuple[int, dict[str, int]]:
    """Lets the traced processes run until the root ends. Returns its wait status and the counts."""
    counts = dict.fromkeys(("triton", *COMPILERS.values()), 0)
    running: dict[int, str | None] = {}
    while True:
        pid, status = os.waitpid(-1, WAIT_FOR_THREADS_TOO)
        if not os.WIFSTOPPED(status):
            if compiler := running.pop(pid, None):
                counts[compiler] += 1
            if pid == root:
                return status, counts
            continue
        event = status >> 16
        if event == EVENT_EXEC:
            running[pid], is_tritons = identify(pid)
            # Triton starts ptxas only after all its other stages, so this counts even if kcache answers.
            counts["triton"] += is_tritons and is_started_by_python(pid)
        ptrace(PTRACE_CONT, pid, 0, 0 if event else os.WSTOPSIG(status))


def is_started_by_python(pid: int) -> bool:
    """False for the ptxas that kcache starts on a miss, which would count the same kernel twice."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            parent = file.read().rpartition(")")[2].split()[1]
        return os.path.basename(os.readlink(f"/proc/{parent}/exe")).startswith("python")
    except OSError:
        return False


def main() -> int:
    root, is_traced = start(sys.argv[2:])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: os.kill(root, received))
    status, counts = follow(root)
    if is_traced:
        with open(sys.argv[1], "w") as file:
            json.dump(counts, file)
    if os.WIFSIGNALED(status):
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        signal.raise_signal(os.WTERMSIG(status))
    return os.WEXITSTATUS(status)


if __name__ == "__main__":
    sys.exit(main())
