"""Each kind of wait lets other threads run, ends on Ctrl-C, and leaves its objects usable."""

import array
import contextlib
import os
import signal
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import kcache
from doubles import DLPack
from support import HOLD, ONE, SAXPY, Daemon, raises, unique, wait_until


@contextlib.contextmanager
def signal_within(function_name, number=signal.SIGINT):
    """Signals the process once the main thread is in that function. That needs the GIL to be free."""

    def send():
        main, sightings = threading.main_thread().ident, []

        def is_waiting():
            frame = sys._current_frames()[main]
            sightings.append(frame.f_code.co_name == function_name)
            return sightings[-3:] == [True] * 3

        wait_until(is_waiting)
        os.kill(os.getpid(), number)

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        yield
        sender.result()


def interrupt(function_name, function, *args, **keywords):
    with signal_within(function_name):
        raises(KeyboardInterrupt, "", function, *args, **keywords)


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_ctrl_c_ends_a_wait_for_the_daemon():
    with Daemon() as daemon, daemon.client() as client:
        source = unique(SAXPY)
        with stopped(daemon):
            interrupt("compile", kcache.compile, source, client=client)
            interrupt(
                "compile_many", kcache.compile_many, [source, SAXPY], return_exceptions=True, client=client
            )
            interrupt("open_module", kcache.open_module, "0" * 32, client=client)
            interrupt("status", kcache.status, client=client)
            interrupt("entries", kcache.entries, client=client)
            interrupt("__init__", kcache.Executor, client=client)
        assert kcache.compile(source, client=client).cubin


def test_a_time_out_ends_a_wait():
    with Daemon() as daemon, stopped(daemon):
        error = raises(kcache.Error, "", lambda: kcache.status(client=daemon.client(timeout=0.01)))
    assert error.code == "timeout"


@contextlib.contextmanager
def lease_held_elsewhere(key):
    has_lease, may_finish = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kcache.get_or_make, key, lambda: (has_lease.set(), may_finish.wait(), "theirs")[2])
        has_lease.wait()
        try:
            yield may_finish
        finally:
            may_finish.set()


def test_ctrl_c_ends_a_wait_for_a_keyed_result():
    key = uuid.uuid4().hex
    with lease_held_elsewhere(key):
        interrupt("look_up_or_make", kcache.get_or_make, key, lambda: "mine")
    assert kcache.get_or_make(key, lambda: "mine") == "theirs"


def test_a_handler_that_returns_may_use_kcache_and_ends_no_wait():
    key, client = uuid.uuid4().hex, kcache.Client()
    with lease_held_elsewhere(key) as may_finish:

        def handler(*_):
            assert kcache.compile(SAXPY, client=client).cubin
            client.close()  # The waiting call still needs it.
            may_finish.set()

        signal.signal(signal.SIGUSR1, handler)
        with signal_within("look_up_or_make", signal.SIGUSR1):
            assert kcache.get_or_make(key, lambda: "mine", client=client) == "theirs"


def test_ctrl_c_ends_a_wait_for_a_kernel():
    module, flags = kcache.compile(SAXPY + HOLD), DLPack([0, 0], "int32")
    interrupt("wait_for", module["hold"], flags, **ONE)
    flags.write([1, 1])
    flags.read()
    with kcache.Executor(exclusive=True) as gpu:
        interrupt("_wait_and_download", gpu.run, module["hold"], array.array("i", [0, 0]), **ONE)
        interrupt("_wait_and_download", gpu.synchronize)
        interrupt("_free_unused", gpu.run, module["hold"], array.array("i", [1, 1]), **ONE)
