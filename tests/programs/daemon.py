"""A daemon with an empty store of its own, so that a row's first run through it is cold."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60


class DaemonError(Exception):
    """The daemon did not start, or did not last. The first line says which, and the rest is its log."""


def wait_until_listening(daemon: subprocess.Popen[bytes], kcache: Path, variables: dict[str, str]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while daemon.poll() is None and time.monotonic() < deadline:
        if subprocess.run([kcache, "status"], env=variables, capture_output=True).returncode == 0:
            return True
        time.sleep(0.05)
    return False


def read_status(build: Path, socket: Path) -> Any:
    variables = {**os.environ, "KCACHE_SOCKET": str(socket)}
    done = subprocess.run(
        [build / "kcache", "status", "--json"], env=variables, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise DaemonError(f"kcached gave no status\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def read_not_cached(build: Path, socket: Path) -> list[str]:
    """Returns a line for each reason that the daemon has recorded for not caching a job."""
    reasons = read_status(build, socket).get("not_cached", [])
    return ["{tool} {name}: {reason} ({count} in all)".format_map(reason) for reason in reasons]


def stop(daemon: subprocess.Popen[bytes]) -> None:
    daemon.terminate()
    try:
        daemon.wait(PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


@contextmanager
def scratch_daemon(build: Path) -> Iterator[Path]:
    """Yields the path of the daemon's socket."""
    # The folder is in /tmp whatever TMPDIR says, because a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="kcache-", dir="/tmp") as scratch:
        socket, store, log = (Path(scratch, name) for name in ("socket", "cache", "log"))
        variables = {**os.environ, "KCACHE_SOCKET": str(socket)}
        with log.open("wb") as sink:
            daemon = subprocess.Popen([build / "kcached", "--cache-dir", store], env=variables, stderr=sink)
        try:
            if not wait_until_listening(daemon, build / "kcache", variables):
                raise DaemonError(f"kcached did not start\n{log.read_text(errors='replace')}")
            yield socket
            if daemon.poll() is not None:
                problem = f"kcached ended with status {daemon.returncode}"
                raise DaemonError(f"{problem}\n{log.read_text(errors='replace')}")
        finally:
            stop(daemon)
