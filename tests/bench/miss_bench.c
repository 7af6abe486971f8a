/*
 * Times nvrtcCompileProgram in a program that misses under the drop-in, beside the same program
 * alone: with the daemon's NVRTC and with the newest as the program's own, on an idle machine and
 * beside two busy processes for each core.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/process.h"
#include "tests/bench/measure.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"
#include "tests/support/dropin.h"
#include "tests/support/scratch.h"
#include "util/threads.h"

enum { CUB_KERNELS = 20 };

static const char *const *include_options;
static int serial;

static void find_includes(const struct daemon *daemon) {
    const cJSON *folders = cJSON_GetObjectItem(
        cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "include_dirs");
    include_options = joined(WORDS("option=-arch=sm_90"), (const char *const[]){NULL});
    for (const cJSON *folder = folders->child; folder->next /* not the stand-ins */;
         folder = folder->next)
        include_options = joined(include_options, WORDS(text("option=-I%s", folder->valuestring)));
}

/* A new source each time. Unless it `shares_headers`, a new macro also keeps any PCH from applying.
 */
static const char *const *new_kernel(const char *name, bool shares_headers) {
    const char *path = text("k%d.cu", ++serial);
    write_text(path, text("%s\n__global__ void added_%d() {}\n", case_text(name), serial));
    return joined(joined(WORDS(text("file=%s", path)), include_options),
                  WORDS(text("option=-DSERIAL=%d", shares_headers ? 0 : serial), "time"));
}

/* The seconds that one process spends in NVRTC on these kernels, less the first `skipped`. */
static double seconds_for(const char *library, const char *const *kernels, bool is_served,
                          int skipped) {
    const char *const *command =
        joined(WORDS("env", text("CUDA_CACHE_PATH=%s", scratch_path(text("nv%d", ++serial))),
                     built("tests/nvrtc-user"), library),
               kernels);
    struct process *process =
        run(is_served ? joined(WORDS(built("kcache"), "run", "--"), command) : command);
    double sum = 0;
    for (char *rest = (char *)expect(process, 0); rest[0] && rest[1]; skipped--) {
        double seconds = strtod(rest, &rest);
        sum += skipped > 0 ? 0 : seconds;
    }
    assert_string_equal(process->err, "");
    return sum;
}

static void compare_misses(const char *library, const char *label, const char *name, int count,
                           int skipped, int turns) {
    struct buffer times[2] = {0};
    for (int turn = 0; turn < 2 * turns; turn++) {
        const char *const *kernels = new_kernel(name, false);
        for (int i = 1; i < count; i++)
            kernels = joined(kernels, new_kernel(name, false));
        samples_add(&times[turn % 2],
                    seconds_for(library, kernels, turn % 2, skipped) / (count - skipped));
    }
    double alone = samples_take_median(&times[0]), served = samples_take_median(&times[1]);
    print_target(text("%s, %.0f ms alone", label, alone * 1e3), served / alone, AT_MOST, 1.15, "x");
}

/* In a session of its own, as Linux shares the cores among sessions first. */
static int spin(const void *unused) {
    (void)unused;
    setsid();
    while (getppid() != 1) {
        for (volatile int i = 0; i < 100 * 1000 * 1000; i++) {
        }
    }
    return 0;
}

static void compare_idle_and_busy(const char *library, const char *whose) {
    for (int is_busy = 0; is_busy < 2; is_busy++) {
        struct buffer spinners = {0};
        for (unsigned i = 0; is_busy && i < 2 * usable_cores(); i++)
            buffer_append(&spinners, span_of(&process_fork(spin, NULL)->pid, sizeof(pid_t)));
        printf("\nA miss with %s, %s\n", whose, is_busy ? "beside busy processes" : "idle");
        compare_misses(library, "a process's first saxpy", "saxpy.cu", 1, 0, 9);
        compare_misses(library, "a later saxpy", "saxpy.cu", 9, 1, 3);
        compare_misses(library, "cub_sort with no PCH", "cub_sort.cu", 1, 0, 3);
        for (size_t at = 0; at < spinners.size; at += sizeof(pid_t))
            kill(*(pid_t *)(spinners.data + at), SIGKILL);
        buffer_free(&spinners);
    }
}

static void compare_pch(const char *library) {
    const char *const *kernels = new_kernel("cub_sort.cu", true);
    for (int i = 1; i < CUB_KERNELS; i++)
        kernels = joined(kernels, new_kernel("cub_sort.cu", true));
    double served = seconds_for(library, kernels, true, 0);
    double later = seconds_for(library, new_kernel("cub_sort.cu", true), true, 0);
    double alone = seconds_for(library, kernels, false, 0);
    printf("\nKernels behind cub_sort's headers with the newest NVRTC, %.0f ms each alone\n",
           alone / CUB_KERNELS * 1e3);
    print_target("20 in one process, times faster", alone / served, AT_LEAST, 2.5, "x");
    print_target("one more in a new process", alone / CUB_KERNELS / later, AT_LEAST, 2.5, "x");
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const char *newest = argc > 1 ? argv[1] : NULL;
    use_default_pchs(true);
    scratch_enter(NULL);
    struct daemon *daemon = daemon_start("a", NULL);
    find_includes(daemon);
    compare_idle_and_busy(own_nvrtc(daemon), "the daemon's NVRTC");
    if (newest) {
        compare_idle_and_busy(newest, "the newest NVRTC as the program's own");
        compare_pch(newest);
    }
    return scratch_leave(NULL);
}
