"""The real nvcc, ptxas and host compiler: what a hit restores, and when an entry moves."""

import os
import pty
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import CASES, KCACHE, Skipped, needs, run_tests, without_pids, write

WARNS = '#include <cassert>\n#include "n.h"\n__global__ void k(int *p) { int unused; assert(p); *p = N; }\n'


def cuda_include():
    return Path(needs("nvcc")).resolve().parent.parent / "include"


def project(machine, source, name="k.cu"):
    folder = machine.new_folder()
    write(folder / "n.h", "#define N 7\n")
    return write(folder / name, source)


def test_a_hit_has_the_askers_paths_in_its_log_and_dependency_file(machine):
    nvcc = needs("nvcc")
    for outcome, name in (("miss", "a"), ("hit", "longer")):
        source = project(machine, WARNS)
        command = [nvcc, "-c", "-MD", source, "-o", source.with_name(f"{name}.o")]
        cached = machine.expect(outcome, *command)
    dependencies = source.with_name("longer.d").read_text()
    assert sorted(path.name for path in source.parent.iterdir()) == ["k.cu", "longer.d", "longer.o", "n.h"]
    assert cached.stderr == machine.run(*command).stderr and f"{source}(3)" in cached.stderr
    assert dependencies == source.with_name("longer.d").read_text()


def test_the_launcher_and_the_dropin_share_entries_with_default_output_names(machine):
    needs("nvcc")
    shutil.copy(CASES / "saxpy.cu", machine.work)
    for mode, name in (("--cubin", "saxpy.cubin"), ("-ptx", "saxpy.ptx"), ("-fatbin", "saxpy.fatbin")):
        machine.run(KCACHE, "nvcc", mode, "saxpy.cu")
        first = (machine.work / name).read_bytes()
        (machine.work / name).unlink()
        machine.expect("hit", "sh", "-c", f"exec {shutil.which('nvcc')} {mode} saxpy.cu")
        assert (machine.work / name).read_bytes() == first
    assert machine.status()["kinds"]["nvcc"]["hits"] == 3


def test_code_that_uses_its_path_does_not_move(machine):
    nvcc = needs("nvcc")
    for use in ("sizeof(__FILE__)", "__builtin_FILE()[*p]"):
        for _ in range(2):
            source = project(machine, f"__global__ void k(int *p) {{ *p = {use}; }}")
            machine.expect("miss", nvcc, "-ptx", source, "-o", "k.ptx")
        machine.expect("hit", nvcc, "-ptx", source, "-o", "other.ptx")


def test_relocatable_code_does_not_move_and_its_device_link_is_cached(machine):
    nvcc = needs("nvcc")
    for _ in range(2):
        machine.expect("miss", nvcc, "-dc", project(machine, WARNS), "-o", "k.o")
    machine.expect("miss", nvcc, "-dlink", "k.o", "-o", "a.o")
    machine.expect("hit", nvcc, "-dlink", "k.o", "-o", "b.o")
    write(machine.work / "objects", "k.o\n")
    for outcome in ("miss", "hit"):
        machine.expect(outcome, nvcc, "-dlink", "--options-file", "objects", "-o", "listed.o")
    machine.run(nvcc, "-dlink", "k.o", "-o", "c.o")
    assert without_pids((machine.work / "b.o").read_bytes()) == without_pids(
        (machine.work / "c.o").read_bytes()
    )


def test_an_object_whose_anonymous_namespace_the_linker_sees_does_not_move(machine):
    text = "namespace { __global__ void k() {} }\nstatic auto *volatile used = k;\n"
    for name in ("a.o", "b.o"):
        machine.expect("miss", needs("nvcc"), "-c", project(machine, text), "-o", name)
    machine.run("ld", "-r", "a.o", "b.o")


def test_a_generated_name_and_another_venv_hit_unless_paths_are_exact(machine):
    nvcc = needs("nvcc")

    def compile(outcome, name, venv, **options):
        include = machine.top / venv / "lib/site-packages/package/include"
        write(include / "n.h", "#define N 7\n")
        source = write(machine.temporary / name, WARNS)
        arguments = ["--cubin", "-lineinfo", f"-I{include}", source, "-o", f"{source}.cubin"]
        assert f"{source}(3)" in machine.expect(outcome, nvcc, *arguments, **options).stderr

    compile("miss", "tmpabcd1234.cu", "one")
    compile("hit", "tmpwxyz_678.cu", "two")
    compile("miss", "tmpwxyz_678.cu", "two", env={"KCACHE_EXACT_PATHS": "1"})


def test_ptxas_hits_under_any_name_and_writes_into_a_file_that_is_open(machine):
    ptxas = needs("ptxas")
    machine.run(needs("nvcc"), "-ptx", CASES / "saxpy.cu")
    machine.run(ptxas, "saxpy.ptx")
    for outcome in ("miss", "hit"):
        source = shutil.copy(machine.work / "saxpy.ptx", machine.new_folder() / f"tempfile-{outcome}")
        with tempfile.NamedTemporaryFile(dir=machine.temporary) as output:
            output.write(b"an earlier result")
            output.flush()
            assert "registers" in machine.expect(outcome, ptxas, source, "-v", "-o", output.name).stderr
            output.seek(0)
            machine.run(ptxas, "saxpy.ptx", "-v")
            assert output.read() == (machine.work / "elf.o").read_bytes()


def test_what_is_written_to_a_full_disk_is_not_stored(machine):
    ptxas, disk = needs("ptxas"), machine.new_folder()
    machine.run(needs("nvcc"), "-ptx", CASES / "saxpy.cu")
    if machine.run("mount", "-t", "tmpfs", "-o", "size=4k", "full", disk, check=False).returncode != 0:
        raise Skipped("this suite is skipped in part: only root can mount a small disk")
    try:
        (disk / "filler").write_bytes(bytes(4096))
        machine.cached(ptxas, "saxpy.ptx", "-o", disk / "k.cubin", check=False)
    finally:
        machine.run("umount", disk)
    machine.expect("miss", ptxas, "saxpy.ptx", "-o", "k.cubin")


def test_line_tables_have_the_time_of_a_source_when_paths_are_exact(machine):
    ptxas, exact = needs("ptxas"), {"KCACHE_EXACT_PATHS": "1"}
    shutil.copy(CASES / "saxpy.cu", machine.work)
    machine.run(needs("nvcc"), "-ptx", "-lineinfo", "saxpy.cu")
    machine.expect("miss", ptxas, "-lineinfo", "saxpy.ptx", env=exact)
    machine.expect("hit", ptxas, "-lineinfo", "saxpy.ptx", env=exact)
    os.utime(machine.work / "saxpy.cu", (1e9, 1e9))
    machine.expect("miss", ptxas, "-lineinfo", "saxpy.ptx", env=exact)


def test_a_link_runs_as_it_is_but_its_ptxas_is_cached(machine):
    write(machine.work / "app.cu", "__global__ void k() {}\nint main() { return 3; }\n")
    command = [needs("nvcc"), "app.cu", "-o", "app", "-cudart", "static", f"-L{cuda_include()}/../lib"]
    assert machine.cached(*command).counts == (1, 0, 1)
    assert machine.run("./app", check=False).returncode == 3
    assert machine.reasons() == ["it links a program or a library; compile with -c first"]


def test_a_host_compiler_is_cached_only_with_a_cuda_include_folder(machine):
    write(machine.work / "h.cpp", "int f() { return 1; }\n")
    assert machine.cached("c++", "-c", "h.cpp", "-I/usr/include").counts == (0, 0, 0)
    machine.expect("miss", "c++", "-c", "h.cpp", "-isystem", cuda_include())
    machine.expect("hit", "c++", "-c", "h.cpp", "-isystem", cuda_include())


def test_host_code_moves_with_an_assert_but_not_with_its_path(machine):
    include = f"-I{cuda_include()}"
    for body, second in (
        ("assert(x); return 0;", "hit"),
        ('__assert_fail("as in glibc 2.38", __builtin_FILE (), 1, "f");', "hit"),
        ("assert(x); return __builtin_FILE()[x];", "miss"),
        ("__builtin_strcpy((char *)(long)x, __builtin_FILE()); return 0;", "miss"),
        ("return __FILE__[9] + sizeof __FILE__;", "miss"),
    ):
        for outcome in ("miss", second):
            source = project(machine, f"#include <cassert>\nint f(int x) {{ {body} }}\n", "h.cpp")
            machine.expect(outcome, "c++", "-O2", include, "-c", source)


def test_a_path_that_the_source_spells_out_does_not_move_with_its_root(machine):
    first, second = project(machine, "", "h.cpp"), project(machine, "", "h.cpp")
    for source in (first, second):
        source.write_text(f'#include "{first.parent}/n.h"\nint n = N;\n')
    machine.expect("miss", KCACHE, "c++", "-c", first)
    write(first.with_name("n.h"), "#define N 8\n")
    machine.expect("miss", KCACHE, "c++", "-c", second)

    # Here the folder is in the key as it is, since its name has a space.
    for source, number in ((first, 1), (second, 2)):
        source.write_text("#include <n.h>\nint n = N;\n")
        write(second.parent / "my inc/n.h", "#define N 1\n")
        write(first.parent / "my inc/n.h", f"#define N {number}\n")
        machine.expect("miss", KCACHE, "c++", "-c", source, f"-I{first.parent}/my inc")

    # Here the header is beneath the second root, and is reached from the first.
    for source, number in ((first, 1), (second, 2)):
        source.write_text('#include "inc/n.h"\nint n = N;\n')
        write(source.parent / "inc/n.h", f"#define N {number}\n")
        machine.expect("miss", KCACHE, "c++", "-c", source, f"-I{first.parent}/inc")


def test_an_include_folder_that_was_dropped_as_a_repeat_is_checked(machine):
    write(machine.work / "h.c", "#include <v.h>\nint v = V;\n")
    for number in (1, 2):
        write(machine.work / f"v{number}/v.h", f"#define V {number}\n")
    for target in ("v1", "v2"):
        (machine.work / "current").unlink(missing_ok=True)
        (machine.work / "current").symlink_to(target)
        machine.expect("miss", KCACHE, "cc", "-c", "h.c", "-Icurrent", "-isystem", "v1")
    for folder in ("v1", "v2"):
        command = [KCACHE, "cc", "-c", machine.work / "h.c", "-isystem", machine.work / "v1"]
        machine.expect("miss", *command, cwd=machine.work / folder, env={"CPATH": "."})


def test_a_relative_options_file_does_not_tie_an_entry_to_its_folder(machine):
    source = write(machine.work / "h.c", "int v = V;\n")
    for outcome, folder, value in (("miss", "a", 1), ("hit", "b", 1), ("miss", "c", 2)):
        options = write(machine.top / folder / "options", f"-DV={value}\n")
        machine.expect(outcome, KCACHE, "cc", "-c", source, "@options", cwd=options.parent)


def test_a_hit_never_overwrites_an_input(machine):
    source = write(machine.work / "h.c", "int v;\n")
    machine.expect("miss", KCACHE, "cc", "-c", "h.c", "-o", "h.o")
    assert machine.run(KCACHE, "cc", "-c", "h.c", "-o", "h.c", check=False).returncode == 1
    assert source.read_text() == "int v;\n"


def test_paths_in_other_forms_do_not_move(machine):
    for option in ("-ffile-prefix-map=/tmp=T", "-ggdb3"):
        for _ in range(2):
            source = project(
                machine, "const char *file = __FILE__;\n" if "map" in option else "int v;", "h.c"
            )
            machine.expect("miss", KCACHE, "cc", "-c", source, option)
    machine.expect("not cached", KCACHE, "cc", "-c", "-x", "c-header", source, "-o", "h.gch")


def test_clang_does_not_move_what_it_makes_of_a_path(machine):
    clang = needs("clang++")
    write(machine.work / "options", "-g\n")
    names_lambda = "template <class F> auto n(F) { return __PRETTY_FUNCTION__; }\n"
    names_lambda += "#include <cassert>\nauto f(int x) { assert(x); return n([] {}); }\n"
    for text, options in ((names_lambda, []), ("int v;", ["@options"])):
        for _ in range(2):
            machine.expect("miss", KCACHE, clang, "-c", project(machine, text, "h.cpp"), *options)


def test_a_hit_does_not_hide_a_failure(machine):
    write(machine.work / "h.c", "#include <v.h>\n")
    write(machine.work / "second/v.h", "int v;\n")
    (machine.work / "first").mkdir()
    command = [KCACHE, "cc", "-c", "h.c", "-Ifirst", "-Isecond"]
    machine.expect("miss", *command)
    (machine.work / "first/v.h").symlink_to("v.h")
    assert "symbolic links" in machine.run(*command, check=False).stderr
    write(machine.work / "d.c", '#pragma GCC dependency "h.c"\n')
    machine.expect("not cached", KCACHE, "cc", "-c", "d.c")


def test_the_target_of_a_dependency_file_is_the_askers(machine):
    write(machine.work / "h.c", "int v;\n")
    for target in (None, "{}", "./{}", "fixed", "a.o a.s"):
        for name in ("a.o", "bb.o"):
            output = "./" + name if target == "./{}" else name
            command = ["cc", "-c", "h.c", "-MMD", "-MP", "-MF", "h.d", "-o", output]
            command += ["-MT", target.format(name)] if target else []
            machine.run(KCACHE, *command)
            cached = (machine.work / "h.d").read_text()
            machine.run(*command)
            assert cached == (machine.work / "h.d").read_text(), command
    assert machine.status()["hits"] >= 3


def test_the_date_is_not_cached_unless_it_is_fixed(machine):
    write(machine.work / "h.c", "const char *built = __DATE__ __TIME__; /* not __TIMESTAMP__ */\n")
    machine.expect("not cached", KCACHE, "cc", "-c", "h.c")
    assert "set SOURCE_DATE_EPOCH" in machine.reasons()[0]
    for outcome, epoch in (("miss", "1"), ("hit", "1"), ("miss", "100000")):
        machine.expect(outcome, KCACHE, "cc", "-c", "h.c", env={"SOURCE_DATE_EPOCH": epoch})


def test_diagnostics_keep_their_colours_on_a_terminal_alone(machine):
    write(machine.work / "h.c", "#warning look\n")
    for _ in range(2):
        reader, terminal = pty.openpty()
        machine.run(KCACHE, "cc", "-c", "h.c", stderr=terminal, env={"TERM": "xterm"})
        assert b"\x1b[" in os.read(reader, 4096)
        os.close(reader)
        os.close(terminal)
        assert "\x1b[" not in machine.run(KCACHE, "cc", "-c", "h.c", env={"TERM": "xterm"}).stderr
    assert machine.status()["hits"] == 2


def test_ninja_has_nothing_left_to_do_after_a_hit_and_sees_an_edit(machine):
    rule = f"rule nvcc\n command = {needs('nvcc')} -MD -MF $out.d -c $in -o $out\n"
    rule += " depfile = $out.d\n deps = gcc\n"
    for outcome in ("miss", "hit"):
        source = project(machine, WARNS)
        write(source.with_name("build.ninja"), f"{rule}build k.o: nvcc {source}\n")
        machine.expect(outcome, needs("ninja"), cwd=source.parent)
    assert "no work to do" in machine.run("ninja", cwd=source.parent).stdout
    os.utime(source.with_name("n.h"), (4e9, 4e9))
    assert "k.cu" in machine.run("ninja", "-n", cwd=source.parent, stderr=subprocess.STDOUT).stdout


run_tests(globals())
