#include "daemon/executor/commands.h"

#include <inttypes.h>

#include "daemon/executor/instance.h"
#include "daemon/executor/issue.h"
#include "daemon/executor/parent.h"
#include "daemon/executor/shutdown.h"

bool command_take(struct queue *queue, uint64_t waiting) {
    struct command_header header;
    ring_read(queue->state.memory->ring, RING_BYTES, queue->consumed, &header, sizeof header);
    if (waiting > RING_BYTES || header.size > waiting || header.size < sizeof header ||
        header.size > MOST_COMMAND_BYTES || header.size % sizeof(uint64_t) != 0)
        return false;
    ring_read(queue->state.memory->ring, RING_BYTES, queue->consumed, queue->command, header.size);
    /* The client may have changed the header since it was checked. */
    memcpy(queue->command, &header, sizeof header);
    queue->consumed += header.size;
    return true;
}

static bool refuse_malformed(struct problem *problem) {
    return REFUSE(problem, FAILURE_PROTOCOL,
                  "the executor (%s) does not understand a command; upgrade or restart kcached",
                  KCACHE_RELEASE);
}

static const struct kernel *find_kernel(struct session *session,
                                        const struct launch_command *launch) {
    pthread_mutex_lock(&session->lock);
    const struct instance *instance =
        launch->module < LIMIT_LOADED_MODULES ? session->instances[launch->module] : NULL;
    pthread_mutex_unlock(&session->lock);
    return instance && launch->kernel < instance->kernel_count ? &instance->kernels[launch->kernel]
                                                               : NULL;
}

static bool launch_kernel(struct queue *queue, const struct launch_command *launch,
                          struct problem *problem) {
    if (launch->header.size < sizeof *launch ||
        launch->args_size > launch->header.size - sizeof *launch)
        return refuse_malformed(problem);
    const struct kernel *kernel = find_kernel(queue->session, launch);
    if (!kernel)
        return REFUSE(problem, FAILURE_INVALID, "a launch names a kernel that is not loaded");
    if (launch->args_size != kernel->args_size)
        return REFUSE(problem, FAILURE_INVALID, "the arguments of %s take %zu bytes, but it got %u",
                      kernel->name, kernel->args_size, launch->args_size);
    uint64_t deadline_ms = launch->deadline_ms;
    if (setup.kernel_timeout_ms > 0 && (deadline_ms == 0 || deadline_ms > setup.kernel_timeout_ms))
        deadline_ms = setup.kernel_timeout_ms;
    if (kernel->prints && !queue->owes_text) {
        queue->owes_text = true;
        queue->session->printing_queues++;
    }
    if (deadline_ms > 0)
        issue_marker(queue);
    /* Recorded before the launch, so that a thread that sees the kernel's fault finds its name. */
    issue_record(queue, kernel, deadline_ms);
    issue_launch(queue, launch, kernel);
    if (deadline_ms > 0)
        issue_marker(queue);
    return true;
}

static bool check_range(struct session *session, uint64_t address, uint64_t bytes,
                        struct problem *problem) {
    pthread_mutex_lock(&session->lock);
    bool is_held = ranges_holding(&session->slabs, address, bytes) ||
                   ranges_holding(&session->variables, address, bytes);
    pthread_mutex_unlock(&session->lock);
    return is_held ||
           REFUSE(problem, FAILURE_INVALID,
                  "the %" PRIu64 " bytes at 0x%" PRIx64 " are not this client's", bytes, address);
}

static char *find_host_bytes(struct queue *queue, const struct memory_command *command,
                             struct problem *problem) {
    struct pinned host = {0};
    pthread_mutex_lock(&queue->session->lock);
    if (command->host_slot == STAGING_SLOT)
        host = (struct pinned){.start = queue->state.memory->staging, .size = STAGING_BYTES};
    else if (command->host_slot < LIMIT_HOST_BUFFERS && queue->session->hosts[command->host_slot])
        host = *queue->session->hosts[command->host_slot];
    pthread_mutex_unlock(&queue->session->lock);
    if (command->host_offset < host.size && command->bytes <= host.size - command->host_offset)
        return host.start + command->host_offset;
    SET_PROBLEM(problem, FAILURE_INVALID, "a copy names bytes outside this client's host buffers");
    return NULL;
}

static bool fill(struct queue *queue, const struct memory_command *command,
                 struct problem *problem) {
    uint64_t address = command->address, pattern = command->pattern, unit = command->pattern_size;
    if ((unit != 1 && unit != 2 && unit != 4) || command->bytes % unit != 0 || address % unit != 0)
        return refuse_malformed(problem);
    size_t count = command->bytes / unit;
    void *stream = queue_stream(queue)->handle;
    int result = unit == 1   ? cuda.cuMemsetD8Async(address, (uint8_t)pattern, count, stream)
                 : unit == 2 ? cuda.cuMemsetD16Async(address, (uint16_t)pattern, count, stream)
                             : cuda.cuMemsetD32Async(address, (uint32_t)pattern, count, stream);
    return check_driver_result(result, "fill", problem);
}

static bool move_memory(struct queue *queue, const struct memory_command *command,
                        struct problem *problem) {
    uint64_t address = command->address, bytes = command->bytes;
    if (command->header.size != sizeof *command)
        return refuse_malformed(problem);
    if (!check_range(queue->session, address, bytes, problem))
        return false;
    issue_record(queue, NULL, 0);
    if (command->header.type == COMMAND_FILL)
        return fill(queue, command, problem);
    void *stream = queue_stream(queue)->handle;
    if (command->header.type == COMMAND_COPY)
        return check_range(queue->session, command->source, bytes, problem) &&
               check_driver_result(
                   cuda.cuMemcpyDtoDAsync_v2(address, command->source, bytes, stream), "copy",
                   problem);
    char *host = find_host_bytes(queue, command, problem);
    if (!host)
        return false;
    int result = command->header.type == COMMAND_UPLOAD
                     ? cuda.cuMemcpyHtoDAsync_v2(address, host, bytes, stream)
                     : cuda.cuMemcpyDtoHAsync_v2(host, address, bytes, stream);
    return check_driver_result(result, "copy", problem);
}

static bool record_time(struct queue *queue, bool stops, struct problem *problem) {
    if (stops && !queue->state.is_timing)
        return REFUSE(problem, FAILURE_INVALID,
                      "the queue's timer is not running; it was not started, or its executor was "
                      "replaced since");
    queue->state.is_timing = !stops;
    queue->owes_time = queue->must_drain = stops;
    issue_record(queue, NULL, 0);
    return check_driver_result(
        cuda.cuEventRecord(queue->timer_events[stops], queue_stream(queue)->handle),
        "time the queue", problem);
}

bool command_perform(struct queue *queue, struct problem *problem) {
    const struct command_header *header = (const void *)queue->command;
    if (header->type != COMMAND_LAUNCH)
        issue_batch(queue);
    if (header->flags & ~COMMAND_IS_COOPERATIVE)
        return refuse_malformed(problem);
    switch (header->type) {
    case COMMAND_LAUNCH:
        return launch_kernel(queue, (const void *)header, problem);
    case COMMAND_UPLOAD:
    case COMMAND_DOWNLOAD:
    case COMMAND_COPY:
    case COMMAND_FILL:
        return move_memory(queue, (const void *)header, problem);
    case COMMAND_MARK:
        issue_marker(queue);
        queue->must_drain = queue->owes_text;
        return true;
    case COMMAND_START_TIMER:
    case COMMAND_STOP_TIMER:
        return record_time(queue, header->type == COMMAND_STOP_TIMER, problem);
    default:
        return refuse_malformed(problem);
    }
}
