#include "tests/support/launching.h"

#include <stdio.h>
#include <stdlib.h>

enum { SKIPPED = 77, MOST_FLAGS = 16 };

const kcache_launch_options one_thread = KCACHE_LAUNCH_OPTIONS_INIT;

bool is_on_real_gpu(void) {
    return getenv("KCACHE_TEST_GPU") != NULL;
}

bool probe_finds_gpu(void) {
    const struct process *probe = run(WORDS(built("kcached-probe")));
    return probe->status == 0 && probe->out[0] != '\0';
}

bool has_real_gpu(void) {
    scratch_enter(NULL);
    bool has_gpu = probe_finds_gpu();
    scratch_leave(NULL);
    return has_gpu;
}

int launch_tests_run(const struct CMUnitTest *tests, size_t count) {
    if (!is_on_real_gpu() || has_real_gpu())
        return _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
    puts("The gpu suite is skipped: the NVIDIA driver is missing or shows no GPU.");
    return SKIPPED;
}

struct daemon *gpu_daemon_start(const char *const *flags) {
    const char *all[MOST_FLAGS] = {"--device", is_on_real_gpu() ? "0" : "1"};
    for (size_t count = 2; flags && *flags; flags++)
        all[count++] = *flags;
    if (!is_on_real_gpu())
        use_fake_driver();
    return daemon_start("a", all);
}

const kcache_module *module_of(const struct daemon *daemon, const char *source,
                               const char *const *options) {
    kcache_request request = request_for(source, options);
    request.arch = NULL;
    return must_compile(daemon->client, request);
}

const kcache_module *module_of_case(const struct daemon *daemon, const char *name) {
    return module_of(daemon, case_text(name), NULL);
}

void rig_close(struct rig *rig) {
    kcache_gpu_close(rig->gpu);
    *rig = (struct rig){0};
}

static void free_rig(void *rig) {
    rig_close(rig);
    free(rig);
}

struct rig *rig_open(kcache_client *client, uint64_t flags) {
    struct rig *rig = calloc(1, sizeof *rig);
    kcache_gpu_options options = KCACHE_GPU_OPTIONS_INIT;
    require(rig);
    at_end(free_rig, rig);
    options.flags = flags;
    assert_ok(kcache_gpu_open(client, &options, &rig->gpu));
    rig->queue = rig_add_queue(rig);
    return rig;
}

kcache_queue *rig_add_queue(const struct rig *rig) {
    kcache_queue *queue = NULL;
    assert_ok(kcache_queue_open(rig->gpu, &queue));
    return queue;
}

uint64_t buffer_with(const struct rig *rig, const void *data, size_t size) {
    uint64_t address = 0;
    assert_ok(kcache_alloc(rig->gpu, size, &address));
    assert_ok(kcache_queue_upload(rig->queue, address, data, size));
    return address;
}

uint64_t buffer_of_words(const struct rig *rig, size_t count, uint32_t value) {
    uint64_t address = 0;
    assert_ok(kcache_alloc(rig->gpu, count * sizeof value, &address));
    assert_ok(kcache_queue_fill(rig->queue, address, count * sizeof value, &value, sizeof value));
    assert_ok(kcache_queue_sync(rig->queue, 0));
    return address;
}

static uint32_t word_through(kcache_queue *queue, uint64_t address) {
    uint32_t word = 0;
    assert_ok(kcache_queue_download(queue, &word, address, sizeof word));
    return word;
}

uint32_t word_at(const struct rig *rig, uint64_t address) {
    return word_through(rig->queue, address);
}

const char *printed(const struct rig *rig) {
    char *output = NULL;
    assert_ok(kcache_gpu_take_output(rig->gpu, &output, NULL));
    return at_end(free, output);
}

kcache_launch_options sized(uint32_t blocks, uint32_t threads) {
    kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
    options.grid[0] = blocks;
    options.block[0] = threads;
    return options;
}

kcache_code queue_fold(kcache_queue *queue, const kcache_module *module, uint64_t sum,
                       uint32_t value) {
    return kcache_queue_launch(queue, module, "fold", &one_thread,
                               ARG_LIST(KCACHE_ARG(sum), KCACHE_ARG(value)));
}

struct held hold_start(const struct rig *rig, const kcache_module *module) {
    struct held held = {rig, rig_add_queue(rig), buffer_of_words(rig, 2, 0)};
    assert_ok(kcache_queue_launch(rig->queue, module, "hold", &one_thread,
                                  ARG_LIST(KCACHE_ARG(held.flags))));
    WAIT_UNTIL(word_through(held.side, held.flags + sizeof(int)) == 1);
    return held;
}

void hold_release(struct held held) {
    assert_fails(kcache_queue_sync(held.rig->queue, 1), KCACHE_ERROR_TIMEOUT, "1 ms");
    assert_ok(kcache_queue_upload(held.side, held.flags, &(int){1}, sizeof(int)));
    assert_ok(kcache_queue_sync(held.rig->queue, 0));
}

const char *cause_fault(const struct rig *rig, const kcache_module *wild_store) {
    assert_ok(kcache_queue_launch(rig->queue, wild_store, "stray", &one_thread, NULL, 0));
    assert_fails(kcache_queue_sync(rig->queue, 0), KCACHE_ERROR_FAULT, "in flight: stray");
    return text("%s", kcache_last_error()->message);
}

int executor_count(const struct daemon *daemon) {
    return cJSON_GetArraySize(cJSON_GetObjectItem(status_of(daemon->client), "executors"));
}

long executor_figure(const struct daemon *daemon, int index, const char *name) {
    const cJSON *executors = cJSON_GetObjectItem(status_of(daemon->client), "executors");
    return json_number(cJSON_GetArrayItem(executors, index), name);
}

long user_figure(const struct daemon *daemon, const char *name) {
    const cJSON *users = cJSON_GetObjectItem(status_of(daemon->client), "gpu_users");
    return json_number(cJSON_GetArrayItem(users, 0), name);
}
