"""The launcher does what the compiler does alone, whatever that compiler or the daemon does."""

import os
import signal

from fake import COPIES, Gate, fake_nvcc
from harness import KCACHE, Skipped, needs, run_tests, wait_until, write


def test_a_hit_restores_the_file_and_both_streams(machine):
    command = fake_nvcc(machine, f"{COPIES}; echo out; printf 'e\\0rr' >&2")
    machine.expect("miss", *command)
    (machine.work / "k.o").write_text("stale, and longer than the result is")
    (machine.work / "k.o").chmod(0o600)
    hit = machine.expect("hit", *command)
    assert (hit.stdout, hit.stderr) == ("out\n", "e\0rr")
    assert (machine.work / "k.o").read_text() == "the text of k.cu\n"
    assert (machine.work / "k.o").stat().st_mode & 0o777 == 0o600
    (machine.work / "k.o").unlink()
    machine.expect("hit", *command, umask=0o027)
    assert (machine.work / "k.o").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(machine.work)) == ["k.cu", "k.o"] and os.listdir(machine.temporary) == []


def test_an_entry_outlives_the_daemon_and_travels_in_a_bundle(machine):
    command = fake_nvcc(machine)
    machine.expect("miss", *command)
    machine.start_daemon()
    machine.expect("hit", *command)
    machine.run(KCACHE, "export", machine.top / "bundle")
    machine.run(KCACHE, "clear")
    machine.run(KCACHE, "import", machine.top / "bundle")
    machine.expect("hit", *command)


def test_a_failure_passes_through_and_is_not_stored(machine):
    command = fake_nvcc(machine, "echo wrong >&2; exit 42")
    for _ in range(2):
        failed = machine.expect("miss", *command, check=False)
        assert (failed.returncode, failed.stderr) == (42, "wrong\n")
    assert machine.reasons() == []
    assert machine.run(*fake_nvcc(machine, "kill -SEGV $$"), check=False).returncode == -signal.SIGSEGV


def test_a_signal_reaches_the_compiler_and_nothing_is_stored(machine):
    gate = Gate()
    command = fake_nvcc(machine, f"trap 'echo caught; {COPIES}; exit 0' TERM; {gate.WAITS}; {COPIES}")
    for number, status, said in ((signal.SIGTERM, 0, "caught\n"), (signal.SIGHUP, -signal.SIGHUP, "")):
        child = machine.start(*command, **gate.options)
        gate.await_arrival()
        child.send_signal(number)
        assert (child.communicate()[0], child.returncode) == (said, status)
    assert os.listdir(machine.temporary) == [] and machine.status()["entries"] == 0


def test_the_compiler_dies_with_a_launcher_that_is_killed(machine):
    gate = Gate()
    child = machine.start(*fake_nvcc(machine, f"echo $$ >pid; {gate.WAITS}"), **gate.options)
    gate.await_arrival()
    child.kill()
    wait_until(lambda: not os.path.exists(f"/proc/{(machine.work / 'pid').read_text().strip()}/exe"))


def test_a_file_that_changes_during_the_run_is_not_stored(machine):
    gate = Gate()
    write(machine.work / "n.h", "1")
    command = fake_nvcc(machine, f'cat n.h late.h >"$4" 2>/dev/null; {gate.WAITS}')
    for name in ("n.h", "late.h"):
        child = machine.start(*command, **gate.options)
        gate.await_arrival()
        write(machine.work / name, "2")
        gate.let_pass()
        assert child.wait() == 0 and f"{name} changed during the run" in machine.reasons()
    assert machine.status()["entries"] == 0


def test_what_cannot_be_repeated_runs_each_time_with_its_reason(machine):
    write(machine.work / "static.c", "int main(void) { return 0; }")
    machine.run(needs("cc"), "-static", "static.c", "-o", "true")
    os.mkfifo(machine.work / "fifo")
    for script, reason in (
        ("echo >>counter", "it also writes counter"),
        ("date >/dev/null", "it runs date, which kcache cannot watch"),
        ("./true", "it runs a program that cannot be watched"),
        ("env -i /bin/true", "it runs a program that cannot be watched"),
        ("echo $RANDOM", "a script uses $RANDOM"),
        ("env >/dev/null", "a script lists all variables"),
        ("echo ${!A@}", "a script reads variables whose names it computes"),
        ("cat /proc/uptime", "it reads /proc/uptime, which is not a plain file"),
        ("exec 9<>fifo", "it reads fifo, which is not a plain file"),
        ("exit 0", "it did not write k.o"),
    ):
        for _ in range(2):
            machine.expect("not cached", *fake_nvcc(machine, f"{script}; {COPIES}"))
        assert any(said.startswith(reason) for said in machine.reasons()), (reason, machine.reasons())
    assert (machine.work / "counter").read_text() == "\n\n"


def test_what_is_not_understood_runs_as_it_always_did(machine):
    launcher = fake_nvcc(machine, 'printf "%s\\n" "$* $TMPDIR"; cat')[:2]
    (machine.work / "link.o").symlink_to("elsewhere.o")
    for arguments, reason in (
        ("k.cu -o app", "it links a program or a library; compile with -c first"),
        ("-E k.cu", "-E makes no object, cubin, fatbin or PTX"),
        ("-c k.cu --keep", "--keep keeps temporary files"),
        ("-c k.cu --dryrun", "--dryrun prints what the compiler does, or how long it takes"),
        ("-c -x cu -", "it reads its input from a descriptor"),
        ("-c missing.cu", "its command line names no file to compile"),
        ("-c k.cu -o /dev/stdout", "its output /dev/stdout is not a plain file"),
        ("-c k.cu -o link.o", "its output link.o is not a plain file"),
    ):
        done = machine.expect("not cached", *launcher, *arguments.split(), stdin=None, input="piped")
        assert done.stdout == f"{arguments} {machine.temporary}\npiped", done.stdout
        assert reason in machine.reasons()
    assert machine.cached(*launcher, "--version").counts == (0, 0, 0)


def test_outputs_appear_whole_or_not_at_all(machine):
    script = 'echo "$4: $2" >"$7" || exit 5; ' + COPIES
    command = [*fake_nvcc(machine, script), "-MD", "-MF"]
    machine.expect("miss", *command, "k.d")
    (machine.work / "k.o").unlink()
    assert machine.cached(*command, "absent/k.d", check=False).returncode == 5
    assert sorted(os.listdir(machine.work)) == ["k.cu", "k.d"]
    assert machine.reasons() == ["its outputs cannot be written"]


def test_a_reader_of_the_old_output_is_not_disturbed(machine):
    command = fake_nvcc(machine)
    machine.expect("miss", *command)
    gate = Gate()
    write(machine.work / "k.o", "old")
    reader = machine.start("bash", "-c", f"exec <k.o; {gate.WAITS}; cat", **gate.options)
    gate.await_arrival()
    machine.expect("hit", *command)
    gate.let_pass()
    assert reader.communicate()[0] == "old"


def test_only_the_variables_that_the_run_reads_count(machine):
    command = fake_nvcc(machine, 'echo "${FLAVOUR-none}" >"$4"')
    machine.expect("miss", *command)
    machine.expect("hit", *command, env={"OTHER": "1", "PATH": "/opt/none:" + machine.environment["PATH"]})
    machine.expect("miss", *command, env={"FLAVOUR": "a-secret"})
    assert "variable FLAVOUR" in machine.newest_manifest()
    command = fake_nvcc(machine, '[[ -v FAST ]]; echo $? $((LEVEL + 1)) >"$4"')
    for variables in ({}, {"FAST": "1"}, {"LEVEL": "1"}):
        machine.expect("miss", *command, env=variables)


def test_a_script_that_asks_for_the_working_directory_does_not_move(machine):
    command = [*fake_nvcc(machine, 'pwd | tr / : >"$4"')[:3], machine.work / "k.cu", "-o", "k.o"]
    for _ in range(2):
        machine.expect("miss", *command, cwd=machine.new_folder())


def test_under_a_tight_limit_the_compiler_runs_unwatched(machine):
    for limit in ("-v 400000", "-f 1000"):
        limited = ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *fake_nvcc(machine)]
        if "-v" not in limit or "libasan" not in machine.run("ldd", KCACHE).stdout:
            machine.expect("not cached", *limited)
    assert "raise ulimit" in machine.reasons()[0]


def test_a_library_that_now_comes_first_is_a_miss(machine):
    command = fake_nvcc(machine)
    libraries = {"LD_LIBRARY_PATH": f"{machine.top}/lib:{machine.environment.get('LD_LIBRARY_PATH', '/opt')}"}
    machine.expect("miss", *command)
    machine.expect("hit", *command, env=libraries)
    (machine.top / "lib").mkdir()
    machine.expect("hit", *command, env=libraries)
    libc = next(
        name[5:] for name, state in machine.newest_manifest().items() if state == 2 and "/libc.so" in name
    )
    (machine.top / "lib/libc.so.6").symlink_to(libc)
    machine.expect("miss", *command, env=libraries)


def test_paths_that_need_escapes_stay_in_the_key(machine):
    launcher = fake_nvcc(machine, 'echo "$2" >&2; ' + COPIES)[:2]
    for outcome, folder in (("miss", "a b"), ("hit", "a b"), ("miss", "a $c\n")):
        source = write(machine.temporary / folder / "k.cu", "text")
        assert machine.expect(outcome, *launcher, "-c", source, "-o", "k#.o").stderr == f"{source}\n"


def test_without_a_daemon_the_compiler_runs_with_one_warning(machine):
    command = fake_nvcc(machine)
    machine.stop_daemon()
    said = machine.run(*command).stderr
    assert said.startswith("kcache: warning: compiling without the cache: ") and said.count("\n") == 1
    assert machine.run(*command, env={"KCACHE_QUIET": "1"}).stderr == ""
    assert (machine.work / "k.o").read_text() == "the text of k.cu\n"


def test_a_run_outlives_a_daemon_that_is_killed(machine):
    gate = Gate()
    child = machine.start(*fake_nvcc(machine, f"{gate.WAITS}; {COPIES}"), **gate.options)
    gate.await_arrival()
    machine.daemon.kill()
    machine.daemon.wait()
    machine.daemon = None
    gate.let_pass()
    assert child.wait() == 0 and (machine.work / "k.o").read_text() == "the text of k.cu\n"


def test_a_daemon_that_the_launcher_starts_holds_none_of_its_descriptors(machine):
    command = fake_nvcc(machine)
    own = {"KCACHE_SOCKET": None, "XDG_RUNTIME_DIR": machine.top, "XDG_CACHE_HOME": machine.top / "own"}
    machine.environment |= own | {"KCACHE_SYSTEM_DIR": machine.top / "none"}
    reader, writer = os.pipe()  # as make's jobserver is
    try:
        machine.run(*command, pass_fds=[writer])
        os.close(writer)
        assert os.read(reader, 1) == b"" and machine.status()["compiles"] == 1
    finally:
        pid = machine.status()["pid"]
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not os.path.exists(f"/proc/{pid}/exe"))


def test_a_compiler_that_is_missing_is_named(machine):
    failed = machine.run(KCACHE, "nvcc", "-c", "k.cu", env={"PATH": "/none"}, check=False)
    assert failed.returncode == 127 and "cannot run nvcc" in failed.stderr and "PATH" in failed.stderr
    (machine.work / "nvcc").symlink_to(KCACHE)
    assert "kcache /PATH/TO/nvcc" in machine.run("./nvcc", "-c", "k.cu", check=False).stderr


def test_an_object_of_200_mb_fits(machine):
    command = fake_nvcc(machine, 'head -c 199999983 /dev/zero | cat - "$2" >"$4"')
    machine.expect("miss", *command)
    (machine.work / "k.o").unlink()
    machine.start_daemon()
    machine.expect("hit", *command)
    with open(machine.work / "k.o", "rb") as output:
        assert output.seek(-17, os.SEEK_END) == 199999983 and output.read() == b"the text of k.cu\n"


def test_no_temporary_file_is_left_on_an_overlay_of_two_file_systems(machine):
    """There a file has another device number than its folder."""
    if machine.run("unshare", "--mount", "true", check=False).returncode != 0:
        raise Skipped("this suite is skipped in part: only root can mount an overlay")
    write(machine.work / "h.c", "int v;\n")
    script = """mkdir lower top merged && mount -t tmpfs top top && mkdir top/upper top/work &&
        mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work,xino=off both merged || exit 77
        TMPDIR=$PWD/merged "$0" cc -c h.c && ls merged"""
    result = machine.run("unshare", "--mount", "sh", "-c", script, KCACHE, check=False)
    if result.returncode == 77:
        raise Skipped("this suite is skipped in part: there is no overlayfs")
    assert (result.returncode, result.stdout, machine.status()["compiles"]) == (0, "", 1)


run_tests(globals())
