#include "client/lib/gpu/output.h"

#include <inttypes.h>

uint64_t output_read(const struct mailbox *mailbox, uint64_t from, struct buffer *out) {
    uint64_t end = mailbox->output_written, size = end - from;
    char *room = size > 0 && size <= MAILBOX_OUTPUT_BYTES ? buffer_reserve(out, size) : NULL;
    if (room) {
        ring_read(mailbox->output, MAILBOX_OUTPUT_BYTES, from, room, size);
        out->size += size;
    }
    return end;
}

void output_fetch(kcache_gpu *gpu) {
    struct mailbox *mailbox = gpu->mailbox;
    mailbox->output_taken = output_read(mailbox, mailbox->output_taken, &gpu->output);
    uint64_t dropped = atomic_exchange(&mailbox->output_dropped, 0);
    if (dropped > 0)
        buffer_printf(&gpu->output,
                      "\nkcache: %" PRIu64 " more bytes of output were dropped, as %d MiB of it "
                      "were waiting\n",
                      dropped, MAILBOX_OUTPUT_BYTES >> 20);
}

static kcache_error *take(kcache_gpu *gpu, char **text, size_t *size) {
    if (!text)
        return error_new(KCACHE_ERROR_INVALID, "kcache_gpu_take_output got a NULL text");
    if (gpu->mailbox)
        output_fetch(gpu);
    struct buffer taken = buffer_take(&gpu->output);
    if (!buffer_reserve(&taken, 0)) {
        buffer_free(&taken);
        return error_no_memory();
    }
    taken.data[taken.size] = '\0';
    *text = taken.data;
    if (size)
        *size = taken.size;
    return NULL;
}

kcache_code kcache_gpu_take_output(kcache_gpu *gpu, char **text, size_t *size) {
    struct call call;
    kcache_error *error = call_begin(&call, gpu, CALL_QUIET);
    return call_end(&call, error ? error : take(gpu, text, size));
}
