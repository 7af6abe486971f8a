#include "client/lib/gpu/executor_loss.h"

#include <errno.h>
#include <poll.h>

#include "client/lib/gpu/attach.h"

enum { EXIT_PATIENCE_MS = 5000 };

static struct pollfd hang_up_watch(const kcache_gpu *gpu) {
    return (struct pollfd){.fd = gpu->executor.socket, .events = POLLRDHUP};
}

static bool has_hung_up(const kcache_gpu *gpu) {
    struct pollfd watch = hang_up_watch(gpu);
    return poll(&watch, 1, 0) > 0;
}

bool executor_loss_notice(kcache_gpu *gpu, bool probes) {
    bool has_ended =
        gpu->mailbox && (gpu->mailbox->state != MAILBOX_RUNNING || (probes && has_hung_up(gpu)));
    return !has_ended || executor_loss_record(gpu, false);
}

/* An executor that was killed could not list its kernels, so the list is made from the rings. */
static void append_unfinished_kernels(const kcache_gpu *gpu, struct buffer *out) {
    SCOPED_BUFFER(names);
    struct unfinished rest = {.gpu = gpu};
    while (wire_list_count(buffer_span(&names)) < MOST_KERNELS_NAMED && unfinished_next(&rest)) {
        const kcache_kernel *kernel =
            rest.module ? kcache_module_kernel(rest.module->module, rest.launch.kernel) : NULL;
        kernel_list_add(&names, span_text(kernel ? kernel->name : "an unknown kernel"));
    }
    kernel_list_print(out, IN_FLIGHT_TITLE, buffer_span(&names));
}

static kcache_error *describe(const kcache_gpu *gpu) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(log);
    const struct mailbox *mailbox = gpu->mailbox;
    if (mailbox->state == MAILBOX_RUNNING) {
        buffer_append_text(&message, "the executor was killed or has crashed");
        append_unfinished_kernels(gpu, &message);
    } else {
        buffer_printf(&message, "%.*s", SENTENCE_BYTES, mailbox->reason);
        mailbox_read_output(mailbox, mailbox->final_output, &log);
    }
    buffer_append_text(&message,
                       "; queued work and modules' variables and heap are lost, buffers are kept");
    return error_with_log(KCACHE_ERROR_FAULT, buffer_span(&message), buffer_span(&log));
}

static void drop_queued_work(kcache_gpu *gpu) {
    for_each_queue (queue, gpu) {
        queue->has_lost_work |= queue_has_work(queue);
        queue->known_finished = queue->submitted;
        queue->is_timing = false;
        queue->memory->refusal = 0;
        ring_wake_client(queue->memory);
    }
}

bool executor_loss_record(kcache_gpu *gpu, bool suspects_request) {
    /* Until the executor has exited, the GPU may still write to this client's memory. */
    struct pollfd watch = hang_up_watch(gpu);
    if (interruptible_poll(&watch, deadline_in(EXIT_PATIENCE_MS)) == -EINTR)
        return false;
    uint32_t state = gpu->mailbox->state;
    bool is_lost = state == MAILBOX_FAILED || gpu_has_state(gpu) ||
                   (state != MAILBOX_RETIRED && (suspects_request || gpu_has_work(gpu)));
    if (is_lost) {
        kcache_error_free(gpu->loss);
        gpu->loss = describe(gpu);
        gpu->losses++;
        gpu->is_loss_unreported = true;
        drop_queued_work(gpu);
    }
    gpu_detach(gpu);
    return true;
}
