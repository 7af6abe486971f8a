#include "client/lib/gpu/gpu.h"

#include <inttypes.h>

void gpu_mutex_init(pthread_mutex_t *mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

bool gpu_has_work(const kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        if (queue_has_work(queue))
            return true;
    }
    return false;
}

bool gpu_has_state(const kcache_gpu *gpu) {
    for_each_loaded (loaded, gpu) {
        if (loaded->has_state)
            return true;
    }
    return gpu->has_heap;
}

bool unfinished_next(struct unfinished *rest) {
    struct launch_command *launch = &rest->launch;
    for (; rest->slot < LIMIT_QUEUES; rest->slot++, rest->position = 0) {
        kcache_queue *queue = rest->gpu->queues[rest->slot];
        if (queue && rest->position == 0)
            rest->position = queue_finished(queue);
        while (queue && rest->position < queue->submitted) {
            ring_read(queue->memory->ring, RING_BYTES, rest->position, launch, sizeof *launch);
            rest->position += launch->header.size ? launch->header.size : RING_BYTES;
            if (launch->header.type != COMMAND_LAUNCH)
                continue;
            rest->module =
                launch->module < LIMIT_LOADED_MODULES ? rest->gpu->modules[launch->module] : NULL;
            return true;
        }
    }
    return false;
}

uint64_t mailbox_read_output(const struct mailbox *mailbox, uint64_t from, struct buffer *out) {
    uint64_t end = mailbox->output_written, size = end - from;
    char *room = size > 0 && size <= MAILBOX_OUTPUT_BYTES ? buffer_reserve(out, size) : NULL;
    if (room) {
        ring_read(mailbox->output, MAILBOX_OUTPUT_BYTES, from, room, size);
        out->size += size;
    }
    return end;
}

void gpu_fetch_output(kcache_gpu *gpu) {
    struct mailbox *mailbox = gpu->mailbox;
    mailbox->output_taken = mailbox_read_output(mailbox, mailbox->output_taken, &gpu->output);
    uint64_t dropped = atomic_exchange(&mailbox->output_dropped, 0);
    if (dropped > 0)
        buffer_printf(&gpu->output,
                      "\nkcache: %" PRIu64 " more bytes of output were dropped, as %d MiB of it "
                      "were waiting\n",
                      dropped, MAILBOX_OUTPUT_BYTES >> 20);
}

bool error_take_if(kcache_error **error, kcache_code code) {
    if (!*error || (*error)->code != code)
        return false;
    kcache_error_free(*error);
    *error = NULL;
    return true;
}

kcache_error *gpu_call_timed_out(const struct gpu_call *call, const char *what) {
    return error_new(KCACHE_ERROR_TIMEOUT, "the time-out of %u ms passed while waiting for %s",
                     call->timeout_ms, what);
}
