#include "daemon/compiler/self_test.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/compiler/files/pch_memory.h"
#include "daemon/compiler/files/virtual_files.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/nvrtc/pch.h"
#include "daemon/compiler/sandbox/sandbox.h"
#include "util/io.h"

enum { PCH_ROOM = 64 << 20, FORK_MEMORY_LIMIT = 1 << 30, FORK_TIMEOUT_S = 60 };

static const char source[] =
    "#include <first.h>\n"
    "#include <link_to_first.h>\n"
    "#if __has_include(<absent.h>) || !__has_include(<link_to_first.h>)\n"
    "#error files are not seen as they are\n"
    "#endif\n"
    "extern \"C\" __global__ void warm(float a, const float *x, float *y, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i < n) y[i] += a * x[i] * gain;\n"
    "}\n";

static bool asked_for_absent;

static void answer(const char *path, struct probed_message *file) {
    bool exists =
        strcmp(path, "self-test/first.h") == 0 || strcmp(path, "self-test/link_to_first.h") == 0;
    asked_for_absent |= strcmp(path, "self-test/absent.h") == 0;
    *file = (struct probed_message){.state = exists ? FILE_REGULAR : FILE_ABSENT,
                                    .device = DEVICE_OF_CLIENT_FILES,
                                    .inode = 1,
                                    .contents = span_text("#pragma once\nconst int gain = 2;\n")};
}

static void add_options(const struct nvrtc_info *info, const char *kind, struct buffer *options) {
    /* Every CUDA 12 and 13 has sm_90. If a later CUDA drops it, the last arch listed is used. */
    struct span arch = span_text("");
    wire_for_each (number, buffer_span(&info->archs)) {
        if (!span_is(arch, "90"))
            arch = number;
    }
    SCOPED_BUFFER(arch_option);
    buffer_printf(&arch_option, "-arch=%s_%s", kind, arch.data);
    wire_list_add(options, buffer_span(&arch_option));
    wire_list_add(options, span_text("-Iself-test"));
}

static struct job_message job_for(const char *name, const char *text,
                                  const struct buffer *options) {
    struct job_message job;
    wire_decode(span_of("", 0), &job_schema, &job);
    job.source = span_text(text);
    job.name = span_text(name);
    job.options = buffer_span(options);
    return job;
}

bool self_test(const struct nvrtc_info *info, struct buffer *problem) {
    SCOPED_BUFFER(options);
    add_options(info, "sm", &options);
    struct job_message job = job_for("self_test.cu", source, &options);
    CLEANUP(job_output_free) struct job_output output = {0};
    virtual_files_begin(&job, answer);
    nvrtc_compile(&job, &output);
    virtual_files_end();
    if (output.cubin.size > 0 && asked_for_absent)
        return true;
    buffer_printf(problem,
                  "NVRTC %s fails kcache's self-test, so its headers cannot be tracked; use "
                  "another toolkit or upgrade kcache (%s; %s)",
                  info->version, buffer_text(&output.problem), buffer_text(&output.log));
    return false;
}

enum step_outcome { STEP_DIED, STEP_HAS_NO_SANDBOX, STEP_FAILED, STEP_PASSED };

/* A trial lies in memory that the forks share with the fork server. */
struct pch_trial {
    int fd;
    struct pch_message sizes;
    enum step_outcome outcome;
};

typedef bool (*pch_step)(const struct job_message *job, struct pch_trial *trial);

static bool make_pch(const struct job_message *job, struct pch_trial *trial) {
    trial->sizes.size = PCH_ROOM;
    pch_make(job, trial->fd, &trial->sizes);
    return trial->sizes.size > 0;
}

static bool use_pch(const struct job_message *job, struct pch_trial *trial) {
    CLEANUP(job_output_free) struct job_output output = {0};
    pch_accept(trial->fd, trial->sizes);
    pch_compile(job, &output);
    return output.failure == FAILURE_NONE && !pch_was_rejected();
}

static bool passes_in_fork(pch_step step, struct job_message job, struct pch_trial *trial) {
    trial->outcome = STEP_DIED;
    pid_t child = fork();
    if (child == 0) {
        alarm(FORK_TIMEOUT_S);
        if (!sandbox_enter(-1, FORK_MEMORY_LIMIT)) {
            trial->outcome = STEP_HAS_NO_SANDBOX;
            _exit(0);
        }
        heap_exit_when_exhausted();
        virtual_files_begin(&job, answer);
        trial->outcome = step(&job, trial) ? STEP_PASSED : STEP_FAILED;
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    return trial->outcome == STEP_PASSED;
}

static bool run_trial(const struct nvrtc_info *info, struct pch_trial *trial,
                      struct buffer *problem) {
    /* A PCH concerns only the front end, and the test needs few of the built-in declarations. */
    SCOPED_BUFFER(options);
    add_options(info, "compute", &options);
    wire_list_add(&options, span_text("--fdevice-syntax-only"));
    wire_list_add(&options, span_text("--minimal"));
    struct job_message preamble =
        job_for(PCH_PROGRAM_MARK ".cu", "#include <first.h>\n;", &options);
    struct job_message user =
        job_for("self_test.cu", "#include <first.h>\nstatic_assert(gain == 2, \"\");\n", &options);
    bool is_made = passes_in_fork(make_pch, preamble, trial);
    if (is_made && passes_in_fork(use_pch, user, trial))
        return true;
    if (trial->outcome == STEP_HAS_NO_SANDBOX)
        buffer_append_text(problem, "the compiler cannot enter its sandbox; kcached needs a kernel "
                                    "and a container profile that allow seccomp filters");
    else if (trial->outcome == STEP_DIED)
        buffer_printf(problem,
                      "NVRTC %s could not start or died while it %s a precompiled header; check "
                      "kcached's limits on memory and processes, or upgrade kcache",
                      info->version, is_made ? "used" : "made");
    else
        buffer_printf(problem,
                      "NVRTC %s cannot %s a precompiled header in kcache's sandbox; upgrade "
                      "kcache, or use another toolkit",
                      info->version, is_made ? "use" : "make");
    return false;
}

bool self_test_pch(const struct nvrtc_info *info, struct buffer *problem) {
    if (!info->has_pch) {
        buffer_printf(problem, "NVRTC %s has no precompiled headers; use CUDA 12.8 or later",
                      info->version);
        return false;
    }
    if (!pch_memory_reserve(false)) {
        buffer_printf(problem,
                      "precompiled headers need %llu GiB of address space; raise kcached's limit "
                      "on virtual memory (ulimit -v, or LimitAS)",
                      PCH_HEAP_BYTES >> 30);
        return false;
    }
    /* ftruncate beyond the limit on file sizes raises this signal, which would end the server. */
    sighandler_t on_large_file = signal(SIGXFSZ, SIG_IGN);
    CLEANUP(fd_close) int fd = memfd_create("self-test", MFD_CLOEXEC);
    struct pch_trial *trial =
        fd >= 0 && ftruncate(fd, PCH_ROOM) == 0
            ? mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
            : MAP_FAILED;
    int error = errno;
    signal(SIGXFSZ, on_large_file);
    if (trial == MAP_FAILED) {
        buffer_printf(problem,
                      "precompiled headers need a file in memory (%s); allow kcached memfd_create, "
                      "and raise its limit on file sizes (ulimit -f, or LimitFSIZE)",
                      strerror(error));
        return false;
    }
    trial->fd = fd;
    bool has_passed = run_trial(info, trial, problem);
    munmap(trial, sizeof *trial);
    return has_passed;
}
