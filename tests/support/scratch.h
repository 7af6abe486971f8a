/* A test's own folder, environment, memory and processes, all gone when it ends. */
#pragma once

#include <sys/types.h>

#include "tests/support/check.h"

int scratch_enter(void **state);
int scratch_leave(void **state);

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)

/* Calls `release(thing)` when the test ends, latest first. Returns `thing`. */
void *at_end(void (*release)(void *), void *thing);

const char *text(const char *format, ...) PRINTF_LIKE(1);

/* Absolute paths in the test's folder, which is also its working directory, and in the build. */
const char *scratch_path(const char *name);
const char *built(const char *name);

/* Creates missing folders, readable by all. */
void write_bytes(const char *path, struct span bytes);
void write_text(const char *path, const char *contents);
/* With a NUL after it. */
struct span read_bytes(const char *path);

/* A file of tests/cases. */
const char *case_path(const char *name);
const char *case_text(const char *name);

struct process {
    pid_t pid; /* 0 once it has ended */
    const char *out_path, *err_path;
    int status; /* its exit status, or 128 and a signal */
    const char *out, *err;
};

/* `argv[0]` is sought in PATH. What is still running when the test ends is killed. */
struct process *process_start(const char *const *argv);
/* A child that exits with what `body` returns. It must not assert. */
struct process *process_fork(int (*body)(const void *), const void *argument);
struct process *process_wait(struct process *process);
struct process *run(const char *const *argv);

/* Of that process, or with 0 of this one. */
size_t open_fd_count(pid_t pid);
size_t occurrences(const char *whole, const char *part);

/* For the programs that the test starts from here on. */
void use_fake_driver(void);

/* Polls. Only a fault reaches the bound, so it is generous. */
#define WAIT_UNTIL(condition)                                                                      \
    for (uint64_t give_up_us = monotonic_us() + 120ULL * 1000 * 1000; !(condition); nap()) {       \
        if (monotonic_us() > give_up_us)                                                           \
            fail_msg("never true: %s", #condition);                                                \
    }
void nap(void);
