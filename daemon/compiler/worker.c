#include "daemon/compiler/worker.h"

#include <unistd.h>

#include "daemon/compiler/files/root_dependence.h"
#include "daemon/compiler/files/virtual_files.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/link/jitlink.h"
#include "daemon/compiler/link/link_job.h"
#include "daemon/compiler/nvrtc/pch.h"
#include "daemon/compiler/sandbox/sandbox.h"
#include "daemon/compiler/source/source_job.h"
#include "proto/channel.h"
#include "proto/cuda/source_text.h"
#include "proto/limits.h"
#include "proto/virtual_paths.h"
#include "util/io.h"

enum { SELF_TEST_POLL_US = 500 };

static struct channel daemon_channel;
static const struct self_test_result *self_test; /* or NULL */
static struct job_message job;
static uint64_t job_started_cpu_us;

/* A worker that cannot talk to the daemon can report that only by its exit status. */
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

/* Stays until the daemon hangs up, so that the daemon can take any earlier exit for a crash. */
_Noreturn static void leave(void) {
    channel_receive(&daemon_channel, &(struct frame){0});
    _exit(0);
}

static void await_self_test(void) {
    while (self_test && !self_test->is_known)
        usleep(SELF_TEST_POLL_US);
    if (!self_test || !self_test->problem[0])
        return;
    transmit(
        MESSAGE_ERROR, &error_schema,
        &(struct error_message){.code = FAILURE_TOOLKIT, .message = span_text(self_test->problem)});
    leave();
}

static void transmit_outcome(uint16_t type, const struct schema *schema, const void *message) {
    uint64_t used_us = clock_us(CLOCK_PROCESS_CPUTIME_ID) - job_started_cpu_us;
    await_self_test();
    require(channel_send(&daemon_channel, type, used_us <= UINT32_MAX ? (uint32_t)used_us : 0,
                         schema, message) == 0);
}

/* Has the client ask again with its real paths; root_dependence.h explains roots. */
_Noreturn static void refuse_roots(const char *file) {
    SCOPED_BUFFER(sentence);
    buffer_printf(&sentence,
                  "%s may depend on where it lies, so this source is compiled again under its real "
                  "paths; 'kcache run --exact-paths' saves this first try",
                  file);
    transmit_outcome(MESSAGE_ERROR, &error_schema,
                     &(struct error_message){.code = FAILURE_NEEDS_EXACT_PATHS,
                                             .message = buffer_span(&sentence),
                                             .is_repeatable = true});
    leave();
}

static void ask_daemon(const char *path, struct probed_message *file) {
    transmit(WORKER_PROBE, &probe_schema, &(struct probe_message){span_text(path)});
    require(wire_decode(receive(WORKER_FILE), &probed_schema, file) == 0);
}

static void fetch_header(const char *path, struct probed_message *file) {
    ask_daemon(path, file);
    if ((job.flags & COMPILE_ROOTED) && root_dependence_in_header(span_text(path), file->contents))
        refuse_roots(path);
}

static bool fetch_pieces(struct span names, struct buffer *text) {
    for (struct piece_path path; piece_next(&names, &path);) {
        struct probed_message piece;
        ask_daemon(path.text, &piece);
        if (piece.state != FILE_REGULAR)
            return false;
        buffer_append(text, piece.contents);
    }
    return names.size == 0;
}

/* With COMPILE_IN_PIECES, an in-memory header only names its pieces: see proto/virtual_paths.h. */
static bool assemble_headers(struct buffer *headers, struct job_output *output) {
    SCOPED_BUFFER(text);
    struct named_text header;
    for (struct span rest = job.headers; wire_list_next_message(&rest, &named_text_schema, &header);
         text.size = 0) {
        SCOPED_BUFFER(cleaned);
        SCOPED_BUFFER(problem);
        if (!fetch_pieces(header.text, &text))
            return job_output_fail(output, FAILURE_PROTOCOL,
                                   "the client did not send the in-memory header %s",
                                   header.name.data);
        header.text = buffer_span(&text);
        if (!job_is_raw(&job) && !source_text_clean(&header.text, &cleaned, header.name, &problem))
            return job_output_fail(output, FAILURE_INVALID, "%s", buffer_text(&problem));
        wire_list_add_message(headers, &named_text_schema, &header);
    }
    job.headers = buffer_span(headers);
    return true;
}

static void transmit_failure(const struct job_output *output, const struct module_body *body) {
    SCOPED_BUFFER(outputs);
    struct error_message error = {.code = output->failure,
                                  .message = buffer_span(&output->problem),
                                  .log = body->log,
                                  .is_repeatable = !(job.flags & COMPILE_TRIAL) &&
                                                   (output->failure == FAILURE_COMPILE ||
                                                    output->failure == FAILURE_NOT_FOUND)};
    if (error.is_repeatable && job_is_raw(&job)) {
        wire_encode(&outputs, &module_body_schema,
                    &(struct module_body){.cubin = body->cubin,
                                          .ptx = body->ptx,
                                          .ltoir = body->ltoir,
                                          .tile_ir = body->tile_ir});
        error.outputs = buffer_span(&outputs);
        error.nvrtc_result = (uint64_t)output->nvrtc_result;
    }
    transmit_outcome(MESSAGE_ERROR, &error_schema, &error);
}

static void transmit_output(struct job_output *output) {
    struct module_body body = job_output_body(output);
    size_t size = body.cubin.size + body.ptx.size + body.ltoir.size + body.image.size +
                  body.tile_ir.size + body.log.size + body.kernels.size + body.globals.size;
    if (size > LIMIT_OUTPUT_BYTES) {
        job_output_fail(output, FAILURE_LIMIT, "the output passes the limit of %d MiB",
                        LIMIT_OUTPUT_BYTES >> 20);
        body.log.size = 0;
    }
    if (pch_was_rejected())
        transmit(WORKER_PCH_REJECTED, &empty_schema, NULL);
    if (output->failure == FAILURE_NONE)
        transmit_outcome(WORKER_RESULT, &module_body_schema, &body);
    else
        transmit_failure(output, &body);
}

/* This is the only place that chooses between the kinds of job. */
static void do_job(struct job_output *output) {
    if (job_is_link(&job))
        link_job_run(&job, output);
    else
        source_job_run(&job, output);
    if ((job.flags & COMPILE_ROOTED) && root_dependence_in_job(&job, output))
        refuse_roots("the code");
    transmit_output(output);
}

void worker_run(int socket, uint64_t memory_limit, const struct self_test_result *dropin_test) {
    self_test = dropin_test;
    channel_init(&daemon_channel, socket, LIMIT_REPLY_BYTES, true);
    if (!jitlink_capture_stderr() || !sandbox_enter(socket, memory_limit))
        _exit(WORKER_EXIT_SANDBOX);
    heap_exit_when_exhausted();
    if (dropin_test)
        transmit(WORKER_CLAIM, &empty_schema, NULL);
    else
        heap_prefault_until_readable(socket);

    struct buffer encoded = {0}, headers = {0};
    struct job_output output = {0};
    struct pch_message pch = {0};
    struct frame frame;
    require(channel_receive(&daemon_channel, &frame) == 0);
    int pch_fd = frame.type == WORKER_PCH && wire_decode(frame.payload, &pch_schema, &pch) == 0
                     ? frame.fd
                     : -1;
    require(pch_fd >= 0 || frame.type == WORKER_JOB);
    buffer_append(&encoded, pch_fd >= 0 ? receive(WORKER_JOB) : frame.payload);
    require(wire_decode(buffer_span(&encoded), &job_schema, &job) == 0);
    job_started_cpu_us = clock_us(CLOCK_PROCESS_CPUTIME_ID);
    if ((job.flags & COMPILE_IN_PIECES) && !assemble_headers(&headers, &output)) {
        transmit_output(&output);
        leave();
    }
    virtual_files_begin(&job, fetch_header);
    if ((job.flags & COMPILE_ROOTED) && root_dependence_in_request(&job))
        refuse_roots("the code");
    if (pch.is_to_be_made) {
        pch_make(&job, pch_fd, &pch);
        transmit_outcome(WORKER_PCH, &pch_schema, &pch);
    } else {
        pch_accept(pch_fd, pch);
        do_job(&output);
    }
    leave();
}
