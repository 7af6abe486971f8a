#include "client/lib/gpu/executor_loss.h"

#include <errno.h>
#include <poll.h>

#include "client/lib/gpu/attach.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/output.h"
#include "client/lib/gpu/queue.h"

enum { EXIT_PATIENCE_MS = 5000, MOST_NAMES = 8 };

static bool hangs_up_within(const kcache_gpu *gpu, int milliseconds) {
    struct pollfd watch = {.fd = gpu->executor.socket, .events = POLLRDHUP};
    int result;
    do
        result = poll(&watch, 1, milliseconds);
    while (result < 0 && errno == EINTR);
    return result > 0;
}

void loss_notice(kcache_gpu *gpu, bool probes) {
    if (gpu->mailbox &&
        (gpu->mailbox->state != MAILBOX_RUNNING || (probes && hangs_up_within(gpu, 0))))
        loss_record(gpu, false);
}

/* An executor that was killed could not say this itself. */
static void append_unfinished_kernels(const kcache_gpu *gpu, struct buffer *out) {
    SCOPED_BUFFER(names);
    size_t count = 0;
    struct launch_command launch;
    for (struct unfinished rest = {.gpu = gpu};
         count < MOST_NAMES && unfinished_next_launch(&rest, &launch);) {
        const char *name = loaded_kernel_name(gpu, &launch);
        if (wire_list_has(buffer_span(&names), span_text(name)))
            continue;
        wire_list_add(&names, span_text(name));
        buffer_printf(out, "%s%.80s", count++ == 0 ? "; in flight: " : ", ", name);
    }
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
        output_read(mailbox, mailbox->last_words, &log);
    }
    buffer_append_text(&message,
                       "; queued work and modules' variables and heap are lost, buffers are kept");
    return error_with_log(KCACHE_ERROR_FAULT, buffer_span(&message), buffer_span(&log));
}

void loss_record(kcache_gpu *gpu, bool suspects_request) {
    /* Until it has exited, the GPU may still write to this client's memory. */
    hangs_up_within(gpu, EXIT_PATIENCE_MS);
    uint32_t state = gpu->mailbox->state;
    bool is_lost = state == MAILBOX_FAILED || loaded_has_state(gpu) ||
                   (state != MAILBOX_RETIRED && (suspects_request || queues_have_work(gpu)));
    if (is_lost) {
        kcache_error_free(gpu->loss);
        gpu->loss = describe(gpu);
        gpu->losses++;
        gpu->is_loss_unreported = true;
        queues_drop_work(gpu);
    }
    detach(gpu);
}
