/*
 * The fuzz target for a queue's ring. The functions that commands.c calls are replaced here by
 * checks that no command reaches memory or kernels that the client does not hold.
 */
#include "daemon/executor/commands.h"
#include "daemon/executor/instance.h"
#include "daemon/executor/issue.h"
#include "daemon/executor/parent.h"
#include "daemon/executor/shutdown.h"
#include "tests/fuzz/target.h"

enum { SLAB_START = 0x10000, SLAB_BYTES = 0x1000, HOST_BYTES = 64, ARGS_BYTES = 12 };

static struct queue_memory memory;
static char host_bytes[HOST_BYTES];
static struct pinned host = {.start = host_bytes, .size = HOST_BYTES};
static struct stream stream;
static struct session session = {.lock = PTHREAD_MUTEX_INITIALIZER, .hosts = {[1] = &host}};
static struct queue the_queue = {
    .session = &session, .state.memory = &memory, .borrower.stream = &stream};

static int use_gpu(uint64_t address, uint64_t count, size_t unit) {
    uint64_t offset = address - SLAB_START;
    hold(offset < SLAB_BYTES && count <= (SLAB_BYTES - offset) / unit && address % unit == 0);
    return 0;
}

static int upload(uint64_t address, const void *bytes, size_t size, void *handle) {
    (void)handle;
    hold(lies_within(span_of(bytes, size), span_of(host_bytes, sizeof host_bytes)) ||
         lies_within(span_of(bytes, size), span_of(memory.staging, sizeof memory.staging)));
    return use_gpu(address, size, 1);
}

static int download(void *bytes, uint64_t address, size_t size, void *handle) {
    return upload(address, bytes, size, handle);
}

static int copy(uint64_t target, uint64_t source, size_t size, void *handle) {
    (void)handle;
    return use_gpu(target, size, 1) | use_gpu(source, size, 1);
}

static int fill_8(uint64_t address, unsigned char value, size_t count, void *handle) {
    (void)handle;
    return use_gpu(address, count, sizeof value);
}

static int fill_16(uint64_t address, unsigned short value, size_t count, void *handle) {
    (void)handle;
    return use_gpu(address, count, sizeof value);
}

static int fill_32(uint64_t address, unsigned value, size_t count, void *handle) {
    (void)handle;
    return use_gpu(address, count, sizeof value);
}

static int record_event(void *event, void *handle) {
    (void)event, (void)handle;
    return 0;
}

struct setup_message setup;
struct driver cuda = {.cuMemcpyHtoDAsync_v2 = upload,
                      .cuMemcpyDtoHAsync_v2 = download,
                      .cuMemcpyDtoDAsync_v2 = copy,
                      .cuMemsetD8Async = fill_8,
                      .cuMemsetD16Async = fill_16,
                      .cuMemsetD32Async = fill_32,
                      .cuEventRecord = record_event};

bool check_driver_result(int result, const char *action, struct problem *problem) {
    (void)action, (void)problem;
    return result == 0;
}

void issue_launch(struct queue *queue, const struct launch_command *launch,
                  const struct kernel *kernel) {
    hold(kernel == queue->session->instances[1]->kernels);
    hold(launch->args_size == ARGS_BYTES && launch->header.size >= sizeof *launch + ARGS_BYTES);
}

void issue_batch(struct queue *queue) {
    (void)queue;
}

void issue_marker(struct queue *queue) {
    (void)queue;
}

void issue_record(struct queue *queue, const struct kernel *kernel, uint64_t deadline_ms) {
    (void)queue, (void)kernel, (void)deadline_ms;
}

static void give_session_resources(void) {
    struct instance *instance = must_alloc(sizeof *instance + sizeof(struct kernel));
    instance->kernel_count = 1;
    instance->kernels[0] = (struct kernel){"k", .args_size = ARGS_BYTES};
    session.instances[1] = instance;
    hold(ranges_add(&session.slabs, (struct range){SLAB_START, SLAB_BYTES, NULL}));
}

/* The input is what a client submits. It is placed so that it wraps around the ring's end. */
static bool check_ring(struct span input) {
    struct queue *queue = &the_queue;
    uint64_t start = RING_BYTES - input.size / 16 * 8, end = start + input.size;
    bool has_performed = false;
    if (!session.instances[1])
        give_session_resources();
    ring_write(memory.ring, RING_BYTES, start, input.data, input.size);
    queue->consumed = start;
    queue->state.is_timing = false;
    for (uint64_t at = start; at < end && command_take(queue, end - at); at = queue->consumed) {
        struct problem problem = {0};
        hold(queue->consumed > at && queue->consumed <= end);
        hold(memcmp(queue->command, input.data + (at - start), queue->consumed - at) == 0);
        bool is_performed = command_perform(queue, &problem);
        hold(is_performed == (problem.code == FAILURE_NONE && !problem.text[0]));
        has_performed |= is_performed;
    }
    return has_performed;
}

static void add_commands(struct buffer *list, const struct samples *samples) {
    (void)samples;
    enum { SIZE = sizeof(struct memory_command), LAST = SLAB_START + SLAB_BYTES - 32 };
    static const struct memory_command moves[] = {
        {{COMMAND_UPLOAD, 0, SIZE}, LAST, 32, {HOST_BYTES - 32}, 1, 0},
        {{COMMAND_DOWNLOAD, 0, SIZE}, SLAB_START, 32, {STAGING_BYTES - 32}, STAGING_SLOT, 0},
        {{COMMAND_COPY, 0, SIZE}, SLAB_START, 32, {LAST}, 0, 0},
        {{COMMAND_FILL, 0, SIZE}, LAST, 32, {7}, 0, 2},
        {{COMMAND_FILL, 0, SIZE}, LAST, 32, {7}, 0, 4}};
    static const struct {
        struct command_header start;
        struct launch_command launch;
        char args[16];
        struct command_header stop, mark;
    } timed = {.start = {COMMAND_START_TIMER, 0, 8},
               .launch = {.header = {COMMAND_LAUNCH, 0, sizeof(struct launch_command) + 16},
                          .module = 1,
                          .deadline_ms = 5,
                          .args_size = ARGS_BYTES},
               .stop = {COMMAND_STOP_TIMER, 0, 8},
               .mark = {COMMAND_MARK, 0, 8}};
    wire_list_add(list, span_of(moves, sizeof moves));
    wire_list_add(list, span_of(&timed, sizeof timed));
}

const struct fuzz_target executor_targets[] = {
    {"rings", check_ring, NULL, add_commands},
    {0},
};
