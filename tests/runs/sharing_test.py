"""Launchers that run at the same time: one compile for all, and turns when memory is short."""

import os

from fake import COPIES, Gate, fake_nvcc
from harness import KCACHE, run_tests, wait_until, write


def start_ranks(machine, gate, script, count):
    launcher = fake_nvcc(machine, script)[:-1]
    ranks = [machine.start(*launcher, f"{rank}.o", **gate.options) for rank in range(count)]
    gate.await_arrival()
    wait_until(lambda: sum(job["askers"] for job in machine.status()["running"]) == count)
    return ranks


def test_eight_ranks_compile_once(machine):
    gate = Gate()
    ranks = start_ranks(machine, gate, f"{gate.WAITS}; echo said; {COPIES}", 8)
    gate.let_pass()
    assert [rank.communicate()[0] for rank in ranks] == ["said\n"] * 8
    assert {(machine.work / f"{rank}.o").read_text() for rank in range(8)} == {"the text of k.cu\n"}
    assert machine.status()["kinds"]["nvcc"] == {"compiles": 1, "hits": 7, "not_cached": 0}


def test_when_the_holder_is_killed_one_other_rank_compiles(machine):
    gate = Gate()
    command = fake_nvcc(machine, f"{gate.WAITS}; {COPIES}")
    holder = machine.start(*command, **gate.options)
    gate.await_arrival()
    ranks = [machine.start(*command[:-1], f"{rank}.o", **gate.options) for rank in range(3)]
    holder.kill()
    gate.await_arrival()
    gate.let_pass()
    assert [rank.wait() for rank in ranks] == [0] * 3 and not gate.has_arrival()


def test_after_a_failure_all_ranks_go_on_at_once(machine):
    gate = Gate()
    ranks = start_ranks(machine, gate, f"{gate.WAITS}; exit 3", 4)
    gate.let_pass()
    for _ in range(3):
        gate.await_arrival()
    gate.let_pass(3)
    assert [rank.wait() for rank in ranks] == [3] * 4


def start_run(machine, gate, script, number):
    return machine.start(*fake_nvcc(machine, script, f"{number}.cu")[:-1], f"{number}.o", **gate.options)


def test_runs_do_not_wait_for_slots(machine):
    machine.start_daemon("--jobs", "1")
    gate = Gate()
    runs = [start_run(machine, gate, f"{gate.WAITS}; {COPIES}", number) for number in range(3)]
    for _ in runs:
        gate.await_arrival()
    gate.let_pass(3)
    assert [run.wait() for run in runs] == [0] * 3


def test_runs_that_would_not_fit_together_take_turns(machine):
    machine.start_daemon("--run-memory", "600M")
    gate = Gate()
    runs = [start_run(machine, gate, f"{gate.WAITS}; {COPIES}", number) for number in range(3)]
    for waiting in (2, 1, 0):
        gate.await_arrival()
        wait_until(lambda count=waiting: machine.status()["running_counts"]["awaiting_memory"] == count)
        assert not gate.has_arrival()
        gate.let_pass()
    assert [run.wait() for run in runs] == [0] * 3


def test_a_run_that_outgrows_the_memory_is_stopped_and_started_again(machine):
    machine.start_daemon("--run-memory", "150M")
    gates = [Gate(), Gate()]
    # tail holds all that it has read until its input ends.
    holds = "{ head -c 100M /dev/zero; read -r _ <&$PASSES; } | tail -c 100M >/dev/null"
    script = f"echo once; {Gate.WAITS}; {holds}; {COPIES}"
    ptxas = fake_nvcc(machine, script, "0.cu")[1].rename(machine.top / "bin/ptxas")
    runs = []
    for number, gate in enumerate(gates):
        write(machine.work / f"{number}.cu", f"text {number}")
        runs.append(machine.start(KCACHE, ptxas, "-c", f"{number}.cu", "-o", f"{number}.o", **gate.options))
        gate.await_arrival()
    for gate in gates:
        gate.let_pass()
    wait_until(lambda: machine.status()["running_counts"]["awaiting_memory"] == 1)
    gates[0].let_pass()
    assert runs[0].wait() == 0
    gates[1].await_arrival()  # of the second start, so the first can take no pass any more
    gates[1].let_pass(2)
    assert runs[1].communicate() == ("once\n", "") and (machine.work / "1.o").read_text() == "text 1"
    assert machine.status()["memory_stops"] == 1 and os.listdir(machine.temporary) == []


run_tests(globals())
