/*
 * Times a CuPy script under the drop-in, beside the same script without it. Any arguments go to the
 * daemon: with a --toolkit whose NVRTC is not CuPy's, the script's processes do the compiling.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/measure.h"
#include "tests/support/dropin.h"
#include "tests/support/launching.h"

enum { COPIES = 16, COLD_TURNS = 3, WARM_TURNS = 5 };

static const char *const *daemon_flags;

static struct daemon *start_cold_daemon(void) {
    static int count;
    return gpu_daemon_start(joined(WORDS("--cache-dir", text("store-%d", count++)), daemon_flags));
}

/* NVRTC has a cache of its own too. With no name, both start empty. */
static struct process *start_script(bool is_served, const char *caches) {
    static int count;
    caches = scratch_path(caches ? caches : text("caches-%d", count++));
    const char *const *command = WORDS("env", text("CUPY_CACHE_DIR=%s/cupy", caches),
                                       text("CUDA_CACHE_PATH=%s/nvidia", caches), "python3",
                                       test_source("bench/cupy_kernels.py"));
    return process_start(is_served ? joined(WORDS(built("kcache"), "run", "--"), command)
                                   : command);
}

static double seconds_for(size_t copies, bool is_served, const char *caches) {
    struct process *processes[COPIES];
    double started = now_us();
    for (size_t i = 0; i < copies; i++)
        processes[i] = start_script(is_served, caches);
    for (size_t i = 0; i < copies; i++) {
        expect(process_wait(processes[i]), 0);
        assert_lacks(processes[i]->err, "kcache");
    }
    return (now_us() - started) / 1e6;
}

/* Of every process on the machine, so that the daemon and all compilers count. */
static double busy_seconds(void) {
    char *rest = (char *)read_bytes("/proc/stat").data + strlen("cpu");
    double ticks = 0;
    enum { IDLE = 3, WAITING_FOR_IO = 4, COLUMNS = 7 };
    for (int column = 0; column < COLUMNS; column++) {
        double count = strtod(rest, &rest);
        ticks += column == IDLE || column == WAITING_FOR_IO ? 0 : count;
    }
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

static double print_row(const char *name, double plain, double served) {
    printf("  %-42s %10.2f %10.2f s\n", name, plain, served);
    return served / plain;
}

static void compare(void) {
    struct buffer plain = {0}, served = {0};
    struct daemon *daemon = NULL;
    long kernels = 0;
    seconds_for(1, false, "warm");
    printf("\nCuPy under the drop-in\n  %-42s %10s %10s\n", "", "without", "with");
    for (int turn = 0; turn < COLD_TURNS; turn++) {
        if (daemon)
            daemon_stop(daemon);
        daemon = start_cold_daemon();
        samples_add(&plain, seconds_for(1, false, NULL));
        samples_add(&served, seconds_for(1, true, NULL));
        kernels = status_count(daemon, "compiles");
    }
    double cold =
        print_row("one cold copy", samples_take_median(&plain), samples_take_median(&served));
    for (int turn = 0; turn < WARM_TURNS; turn++) {
        samples_add(&plain, seconds_for(1, false, "warm"));
        samples_add(&served, seconds_for(1, true, NULL));
    }
    double warm = print_row("one copy, on its own cache or the daemon's",
                            samples_take_median(&plain), samples_take_median(&served));

    daemon_stop(daemon);
    daemon = start_cold_daemon();
    double before_floor = busy_seconds();
    seconds_for(COPIES, false, "warm");
    double busy[3] = {busy_seconds()}, elapsed[2];
    for (int is_served = 0; is_served < 2; is_served++) {
        elapsed[is_served] = seconds_for(COPIES, is_served, NULL);
        busy[is_served + 1] = busy_seconds();
    }
    print_row("16 cold copies at once", elapsed[0], elapsed[1]);
    double cpu = print_row("their CPU time", busy[1] - busy[0], busy[2] - busy[1]);

    printf("  %-42s %10.2f %10s s\n", "the same on a warm cache, compiling nothing",
           busy[0] - before_floor, "");

    puts("\nTargets, with to without");
    print_target("compiles for 16 cold copies", (double)status_count(daemon, "compiles"), AT_MOST,
                 (double)kernels, "");
    print_target("their CPU time", cpu, AT_MOST, 1.0 / 3, "x");
    print_target("a warm daemon to CuPy's own warm cache", warm, AT_MOST, 1.3, "x");
    print_target("one cold copy", cold, AT_MOST, 1.1, "x");
}

int main(int argc, char **argv) {
    (void)argc;
    daemon_flags = (const char *const *)argv + 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("KCACHE_TEST_GPU", "1", 1);
    setenv("OMP_NUM_THREADS", "1",
           1); /* as torchrun does; else NumPy starts a spinning thread a core */
    bool has_gpu = has_real_gpu();
    use_default_pchs(true);
    scratch_enter(NULL);
    if (has_gpu && run(WORDS("python3", "-c", "import cupy"))->status == 0)
        compare();
    else
        puts("\nThe drop-in is skipped: it needs a GPU, and CuPy for python3.");
    return scratch_leave(NULL);
}
