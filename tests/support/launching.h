/* For the tests of launches. They run on the fake driver, or with KCACHE_TEST_GPU on a real GPU. */
#pragma once

#include "tests/support/daemon.h"

bool is_on_real_gpu(void);
bool probe_finds_gpu(void);
/* The same, outside a test. */
bool has_real_gpu(void);

/* The exit status. */
int launch_tests_run(const struct CMUnitTest *tests, size_t count);

/* As daemon_start("a", flags), with a GPU. */
struct daemon *gpu_daemon_start(const char *const *flags);

/* For the daemon's GPU. */
const kcache_module *module_of(const struct daemon *daemon, const char *source,
                               const char *const *options);
const kcache_module *module_of_case(const struct daemon *daemon, const char *name);

/* A gpu with one queue. It is closed when the test ends, if not before. */
struct rig {
    kcache_gpu *gpu;
    kcache_queue *queue;
};

struct rig *rig_open(kcache_client *client, uint64_t flags);
void rig_close(struct rig *rig);
kcache_queue *rig_add_queue(const struct rig *rig);

uint64_t buffer_with(const struct rig *rig, const void *data, size_t size);
uint64_t buffer_of_words(const struct rig *rig, size_t count, uint32_t value);
uint32_t word_at(const struct rig *rig, uint64_t address);
const char *printed(const struct rig *rig);

kcache_launch_options sized(uint32_t blocks, uint32_t threads);

#define ARG_LIST(...) (kcache_arg[]){__VA_ARGS__}, COUNT_OF(((kcache_arg[]){__VA_ARGS__}))
#define VALUE(type, value)                                                                         \
    { &(type){value}, sizeof(type) }

extern const kcache_launch_options one_thread;

/* Kernels of launch.cu. `fold` leaves folded(sum, value). */
kcache_code queue_fold(kcache_queue *queue, const kcache_module *module, uint64_t sum,
                       uint32_t value);
static inline uint32_t folded(uint32_t sum, uint32_t value) {
    return sum * 31 + value;
}

/* Returns when `hold` is running on the rig's queue. It runs until it is released. */
struct held {
    const struct rig *rig;
    kcache_queue *side;
    uint64_t flags;
};
struct held hold_start(const struct rig *rig, const kcache_module *module);
void hold_release(struct held held);

/* Ends the executor with wild_store.cu's kernel. Returns the error's message. */
const char *cause_fault(const struct rig *rig, const kcache_module *wild_store);

/* From the status. The executor must be there. */
int executor_count(const struct daemon *daemon);
long executor_figure(const struct daemon *daemon, int index, const char *name);
long user_figure(const struct daemon *daemon, const char *name);

#define assert_fails(call, wanted, part)                                                           \
    do {                                                                                           \
        kcache_code got = (call);                                                                  \
        if (got != (wanted))                                                                       \
            fail_msg("%s gave %s: %s", #call, kcache_code_name(got),                               \
                     got ? kcache_last_error()->message : "");                                     \
        assert_contains(kcache_last_error()->message, part);                                       \
    } while (0)
