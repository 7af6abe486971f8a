"""A hit is what the real compiler would give now: against that compiler, and against strace."""

import os
import random
import re
import shutil
from pathlib import Path

from harness import CASES, KCACHE, needs, run_tests, without_pids, write

SOURCE = """
#include "near.h"
#include <far.h>
#include <linked/value.h>
#include "twin_a/twin.h"
#include "twin_b/twin.h"
#if __has_include(<maybe.h>)
#include <maybe.h>
#else
#define MAYBE 0
#endif
#ifndef __CUDA_ARCH__
#include "host_only.h"
#endif
#ifndef FROM_FLAGS
#define FROM_FLAGS 0
#endif
#ifndef FROM_FILE
#define FROM_FILE 0
#endif
#ifndef FROM_WRAPPER
#define FROM_WRAPPER 0
#endif
#define ALL NEAR, FAR, LINKED, MAYBE, FROM_FLAGS, FROM_FILE, FROM_WRAPPER, __COUNTER__, SALT
#ifdef __CUDACC__
__device__ int on_device[] = {ALL};
#endif
#ifndef __CUDA_ARCH__
int on_host[] = {ALL, HOST_ONLY};
#endif
"""

# Each setting is 0, 1 or 2. Those in HARMLESS change nothing that the compiler sees.
VISIBLE = (
    "near far shadow maybe host_only link twins source options flags cpath wrapper wrapper_variable"
).split()
HARMLESS = "folder output variable stranger".split()


def put(path, text):
    """An edit keeps the size and the mtime, so that only an exact cache can tell."""
    if text is None:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_text() != text:
        write(path, text, executable=text.startswith("#!"))
        os.utime(path, (1e9, 1e9))


def build_world(machine, settings, is_cuda):
    """Makes the files agree with the settings. Returns the project, its arguments and its variables."""
    s, top = settings, machine.top
    project = machine.temporary / f"project{s['folder']}"
    for folder in (project / "first", top / "bin"):  # an entry may rest on a whole folder's absence
        folder.mkdir(parents=True, exist_ok=True)
    put(project / "main.cu", SOURCE.replace("SALT", str(s["source"])))
    put(project / "near.h", f"#define NEAR {s['near']}\n")
    put(project / "host_only.h", f"#define HOST_ONLY {s['host_only']}\n")
    put(project / "second/far.h", f"#define FAR {s['far']}\n")
    put(project / "first/far.h", f"#define FAR {s['shadow'] + 5}\n" if s["shadow"] else None)
    put(project / "first/maybe.h", "#define MAYBE 1\n" if s["maybe"] == 1 else None)
    put(project / "stranger.txt", str(s["stranger"]))
    put(project / "options", f"-DFROM_FILE={s['options']}\n")
    for number in range(3):
        put(project / f"version{number}/value.h", f"#define LINKED {number}\n")
        put(top / f"cpath{number}/maybe.h", f"#define MAYBE {number + 5}\n")
    (project / "second/linked").unlink(missing_ok=True)
    (project / "second/linked").symlink_to(f"../version{s['link']}")
    for twin, mtime in (("twin_a", 1e9), ("twin_b", 1e9 + min(s["twins"], 1))):
        put(project / twin / "twin.h", "#pragma once\n#if __COUNTER__\n#endif\n")
        os.utime(project / twin / "twin.h", (mtime, mtime))
    for name in ("gcc", "as"):
        extra = f"-DFROM_WRAPPER={s['wrapper']}$WRAPPED" if name == "gcc" else ""
        put(
            top / "bin" / name,
            f'#!/bin/sh\nexec {shutil.which(name)} {extra} "$@"\n' if s["wrapper"] else None,
        )

    output = project / f"out{s['output']}.o"
    arguments = ["-c", project / "main.cu", "-I", project / "first", f"-I{project}/second", "-o", output]
    arguments += ["-MD", "-MF", project / "main.d"]
    arguments += ["--options-file", project / "options"] if is_cuda else ["-x", "c++", "@options"]
    variables = {
        "PATH": f"{top}/bin:{machine.environment['PATH']}",
        "NVCC_APPEND_FLAGS": s["flags"] == 1 and "-DFROM_FLAGS=1",
        "NVCC_PREPEND_FLAGS": s["flags"] == 2 and "-DFROM_FLAGS=2",
        "CPATH": s["cpath"] and top / f"cpath{s['cpath']}",
        "WRAPPED": s["wrapper_variable"],
        "UNRELATED": s["variable"],
    }
    return (
        project,
        output,
        arguments if is_cuda else arguments[-3:-1] + arguments[:-3] + ["@options"],
        variables,
    )


def compare_at_random(machine, compiler, seed, rounds):
    is_cuda = compiler == "nvcc"
    generator = random.Random(seed)
    settings = dict.fromkeys(VISIBLE + HARMLESS, 0)
    seen, history, names = set(), [], []
    for _ in range(rounds):
        # Every visible setting gets its turn. Going back to an earlier world must hit.
        if history and generator.random() < 0.25:
            settings = dict(generator.choice(history))
        else:
            names = names or generator.sample(VISIBLE, len(VISIBLE))
            name = names.pop()
            settings[name] = (settings[name] + generator.choice((1, 2))) % 3
        settings[generator.choice(HARMLESS)] = generator.randrange(3)
        history.append(dict(settings))
        project, output, arguments, variables = build_world(machine, settings, is_cuda)

        results, hits = [], machine.status()["hits"]
        for launcher in ([], [KCACHE]):
            done = machine.run(*launcher, compiler, *arguments, env=variables, cwd=project)
            dependencies = (project / "main.d").read_text().replace("\\\n", " ").split()
            results.append((without_internal_names(output.read_bytes()), dependencies, done.stderr))
            output.unlink()
            (project / "main.d").unlink()
        assert results[0] == results[1], settings
        world = tuple(settings[name] for name in VISIBLE)
        world += (settings["folder"], settings["output"]) if compiler == "clang" else ()  # see @options
        assert world not in seen or machine.status()["hits"] == hits + 1, (settings, machine.reasons())
        seen.add(world)
    assert machine.reasons() == [] and 0 < machine.status()["hits"] < rounds


def without_internal_names(code):
    """nvcc makes these of a hash of the source's path."""
    return re.sub(rb"_[0-9a-f]{8}_7_main_cu", b"", without_pids(code))


def test_nvcc_and_kcache_agree_through_random_changes(machine):
    needs("nvcc")
    compare_at_random(machine, "nvcc", seed=16, rounds=18)


def test_gcc_and_kcache_agree_through_random_changes(machine):
    compare_at_random(machine, "gcc", seed=17, rounds=120)


def test_clang_and_kcache_agree_through_random_changes(machine):
    needs("clang")
    compare_at_random(machine, "clang", seed=18, rounds=30)


# What strace sees and no manifest has. None of it can reach a result.
EXEMPT = re.compile(r"/dev/(urandom|null|tty)$|/proc/|/sys/")
ABSENT = 1


def traced_paths(machine, command, variables):
    trace = machine.top / "trace"
    machine.run("strace", "-f", "-qq", "-e", "trace=%file", "-o", trace, *command, env=variables)
    found = re.findall(r'^\d+ +(\w+)\((?:AT_FDCWD, )?"([^"]+)"', trace.read_text(), re.MULTILINE)
    return {os.path.join(machine.work, path) for call, path in found if call != "getcwd"}


def steps_to(path):
    """The paths that are passed as its links are followed. The manifest has where they end."""
    here, rest = "/", path.split("/")
    while rest:
        here = os.path.normpath(os.path.join(here, rest.pop(0)))
        yield here
        if os.path.islink(here):
            target = os.readlink(here)
            here, rest = "/" if target[0] == "/" else os.path.dirname(here), target.split("/") + rest


def uncovered(machine, paths, manifest, outputs):
    def tidy(path):
        return re.sub(r"/(\./)+|//+", "/", os.path.join(machine.work, path) + "/").rstrip("/")

    def named(kind):
        return {tidy(name[len(kind) :]): state for name, state in manifest.items() if name.startswith(kind)}

    def parents(path):
        return [str(parent) for parent in Path(path).parents]

    files, languages = named("file "), named("locales ")
    known = {*files, *named("link "), *named("listing of "), *languages}
    known |= {"/etc/ld.so.cache"} if named("loader's cache for ") else set()
    known |= {step for path in known for step in steps_to(path)}
    on_the_way = {parent for path in known for parent in parents(path)}
    for path in sorted(map(tidy, paths)):
        is_own = path.startswith(str(machine.temporary)) or path in map(tidy, outputs)
        is_own |= path.endswith(".o.tmp")  # clang writes its output under this name first
        is_absent = not os.path.exists(path) and any(
            files.get(parent) == ABSENT or re.sub(r"[_.@][^/]*$", "", parent) in languages
            for parent in parents(path)
        )
        if not (EXEMPT.match(path) or is_own or path in known or path in on_the_way or is_absent):
            yield path


def check_against_strace(machine, command, outputs, least):
    needs("strace")
    variables = {"KCACHE_EXACT_PATHS": "1", "LANG": "C.UTF-8", "LANGUAGE": "de", "LC_MESSAGES": "de_DE.UTF-8"}
    machine.expect("miss", *command, env=variables)
    manifest = machine.newest_manifest()
    paths = traced_paths(machine, command, variables)
    assert len(paths) > least
    missing = list(uncovered(machine, paths, manifest, outputs))
    assert missing == [], missing
    # The oracle would notice a file that is left out.
    del manifest["file /etc/ld.so.preload"]
    assert list(uncovered(machine, paths, manifest, outputs)) == ["/etc/ld.so.preload"]


def test_the_manifest_covers_all_that_strace_sees(machine):
    nvcc = needs("nvcc")
    shutil.copy(CASES / "saxpy.cu", machine.work)
    write(
        machine.work / "inc/host.cpp", "#include <vector>\n#include <cuda_runtime.h>\nstd::vector<int> v;\n"
    )
    include = Path(nvcc).resolve().parent.parent / "include"
    compile = [nvcc, "-dc", "-lineinfo", "-Iinc", "-include", "cstdio", "saxpy.cu", "-MD", "-MF", "a.d"]
    check_against_strace(machine, [*compile, "-o", "a.o"], ["a.o", "a.d"], 500)
    check_against_strace(machine, [nvcc, "-dlink", "a.o", "-o", "link.o"], ["link.o"], 100)
    machine.run(nvcc, "-ptx", "-lineinfo", "saxpy.cu")
    check_against_strace(machine, [needs("ptxas"), "-lineinfo", "saxpy.ptx", "-o", "a.cubin"], ["a.cubin"], 5)
    check_against_strace(machine, [needs("c++"), f"-I{include}", "-c", "inc/host.cpp"], ["host.o"], 200)
    if clang := shutil.which("clang++"):
        check_against_strace(machine, [clang, f"-I{include}", "-c", "inc/host.cpp"], ["host.o"], 200)


run_tests(globals())
