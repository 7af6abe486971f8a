"""A cluster on one machine: nodes that have their own temporary folders, and share a home on FUSE."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, CASES, KCACHE, Skipped, needs, wait_until

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE, MS_READ_ONLY_AGAIN = 0x20000, 0x1000, 0x4000, 0x40000, 0x1021
libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, flags, kind=None):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None) != 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def has_ended(pid):
    return not os.path.exists(f"/proc/{pid}/exe")


class Node:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.environment = dict(cluster.environment)
        self.folders = {path: cluster.top / name / path[1:] for path in ("/tmp", "/var/tmp", "/dev/shm")}
        self.read_only = []
        for folder in self.folders.values():
            folder.mkdir(parents=True)

    def enter(self):
        """Runs in the child. The build and the cluster's folder stay visible, even from beneath /tmp."""
        assert libc.unshare(CLONE_NEWNS) == 0
        kept = {path: os.open(path, os.O_PATH) for path in (self.cluster.top, BUILD)}
        own = {path: os.open(folder, os.O_PATH) for path, folder in self.folders.items()}
        for path, fd in (*own.items(), *kept.items()):
            os.makedirs(path, exist_ok=True)
            mount(f"/proc/self/fd/{fd}", path, MS_BIND | MS_REC * (path in kept))
        for path in self.read_only:
            mount("", path, MS_READ_ONLY_AGAIN)

    def start(self, *command, env=None):
        environment = self.environment | {name: str(value) for name, value in (env or {}).items()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.cluster.top, "env": environment, "text": True, "preexec_fn": self.enter}
        return subprocess.Popen(command, **options, **pipes)

    def run(self, *command, status=0, env=None):
        process = self.start(*command, env=env)
        out, errors = process.communicate(timeout=300)
        assert process.returncode == status, (command, process.returncode, out, errors)
        return errors if status else out

    def compile(self, *options, env=None):
        """Returns where the result came from."""
        return json.loads(self.run(*self.cluster.compile, "--json", "--", *options, env=env))["origin"]

    def status(self, env=None):
        return json.loads(self.run(KCACHE, "status", "--json", env=env))

    def stop_daemon(self, how=signal.SIGTERM, env=None):
        pid = self.status(env)["pid"]
        os.kill(pid, how)
        wait_until(lambda: has_ended(pid))

    def outside(self, path):
        """Where this process finds a path of the node's."""
        base = next(base for base in self.folders if path.startswith(base + "/"))
        return self.folders[base] / path[len(base) + 1 :]


class Cluster:
    def __init__(self):
        needs("bindfs")
        if not os.access("/dev/fuse", os.W_OK) or libc.unshare(CLONE_NEWNS) != 0:
            raise Skipped("this suite is skipped: only root can mount the folders of a cluster")
        mount("", "/", MS_REC | MS_PRIVATE)
        self.top = Path(tempfile.mkdtemp(prefix="kcache-test-", dir="/var/tmp"))
        self.home, self.server = self.top / "home", self.top / "server"
        self.home.mkdir()
        self.server.mkdir()
        self.bindfs = subprocess.Popen(["bindfs", "-f", "--no-allow-other", self.server, self.home])
        wait_until(lambda: os.path.ismount(self.home))
        kept = ("PATH", "LD_LIBRARY_PATH", "UBSAN_OPTIONS")
        self.environment = {name: os.environ[name] for name in kept if name in os.environ}
        toolkit = subprocess.check_output([BUILD / "kcached", "--find-toolkit"], text=True).split("\n")[0]
        self.environment |= {"HOME": str(self.home), "CUDA_HOME": toolkit, "KCACHE_SYSTEM_DIR": "/none"}
        self.compile = (KCACHE, "compile", shutil.copy(CASES / "saxpy.cu", self.top), "--arch", "sm_90")
        self.settings = self.home / ".config/kcache/kcached.env"
        self.first, self.second = Node(self, "first"), Node(self, "second")

    def daemons(self):
        """A daemon is no child of its client's, but it has this cluster's home in its environment."""
        for process in Path("/proc").glob("[0-9]*"):
            try:
                is_ours = f"\0HOME={self.home}\0".encode() in (process / "environ").read_bytes()
                if is_ours and (process / "exe").readlink() == BUILD / "kcached":
                    yield int(process.name)
            except OSError:
                continue

    def close(self):
        for pid in list(self.daemons()):
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda pid=pid: has_ended(pid))
        self.bindfs.terminate()
        self.bindfs.wait()
        logs = "".join(log.read_text() for log in self.top.rglob("*.sock.log"))
        shutil.rmtree(self.top)
        assert "Sanitizer" not in logs and "runtime error" not in logs, logs
