#include "daemon/compiler/worker.h"

#include <unistd.h>

#include "daemon/compiler/diagnosis.h"
#include "daemon/compiler/files.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/prefault.h"
#include "daemon/compiler/sandbox.h"
#include "daemon/compiler/symbols.h"
#include "proto/channel.h"
#include "proto/limits.h"

static struct channel daemon_channel;

static void require(bool condition) {
    if (!condition)
        _exit(WORKER_EXIT_BROKEN);
}

static struct span receive(uint16_t type) {
    struct frame frame;
    require(channel_receive(&daemon_channel, &frame) == 0 && frame.type == type);
    return frame.payload;
}

static void transmit(uint16_t type, const struct schema *schema, const void *message) {
    require(channel_send(&daemon_channel, type, 0, schema, message) == 0);
}

static void ask_daemon(const char *path, struct probed_message *file) {
    transmit(WORKER_PROBE, &probe_schema, &(struct probe_message){span_text(path)});
    require(wire_decode(receive(WORKER_FILE), &probed_schema, file) == 0);
}

static void send_result(const struct job_message *job, struct nvrtc_output *output) {
    struct symbols symbols = {0};
    if (output->cubin.size > 0 && !symbols_from_cubin(&symbols, buffer_span(&output->cubin))) {
        transmit(MESSAGE_ERROR, &error_schema,
                 &(struct error_message){FAILURE_TOOLKIT,
                                         span_text("this NVRTC writes a kind of cubin that kcache "
                                                   "cannot read; upgrade kcache"),
                                         buffer_span(&output->log)});
        return;
    }
    if (output->cubin.size == 0)
        symbols_from_ptx(&symbols, buffer_span(&output->ptx));
    struct module_body body = {
        .arch = job->arch,
        .cubin = buffer_span(&output->cubin),
        .ptx = buffer_span(&output->ptx),
        .ltoir = buffer_span(&output->ltoir),
        .log = buffer_span(&output->log),
        .options = job->options,
        .lowered_names = buffer_span(&output->lowered_names),
        .kernels = buffer_span(&symbols.kernels),
        .globals = buffer_span(&symbols.globals),
    };
    transmit(WORKER_RESULT, &module_body_schema, &body);
}

static void do_job(const struct job_message *job) {
    struct nvrtc_output output = {0};
    files_begin(job, ask_daemon);
    nvrtc_compile(job, &output);
    if (output.failure == FAILURE_NONE) {
        send_result(job, &output);
        return;
    }
    diagnose(&output, files_first_unreadable());
    transmit(MESSAGE_ERROR, &error_schema,
             &(struct error_message){output.failure, buffer_span(&output.problem),
                                     buffer_span(&output.log)});
}

void worker_run(int socket, uint64_t memory_limit) {
    channel_init(&daemon_channel, socket, LIMIT_REPLY_BYTES, false);
    if (!sandbox_enter(socket, memory_limit))
        _exit(WORKER_EXIT_SANDBOX);
    heap_exit_when_exhausted();
    prefault_until_readable(socket);

    struct buffer encoded = {0};
    struct job_message job;
    buffer_append(&encoded, receive(WORKER_JOB));
    require(wire_decode(buffer_span(&encoded), &job_schema, &job) == 0);
    do_job(&job);

    /* Staying until the daemon hangs up lets it read any earlier exit as a failure. */
    struct frame frame;
    channel_receive(&daemon_channel, &frame);
    _exit(0);
}
