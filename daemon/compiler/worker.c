#include "daemon/compiler/worker.h"

#include <sys/mman.h>
#include <unistd.h>

#include "daemon/compiler/header_pieces.h"
#include "daemon/compiler/heap.h"
#include "daemon/compiler/jitlink.h"
#include "daemon/compiler/link.h"
#include "daemon/compiler/pch.h"
#include "daemon/compiler/prefault.h"
#include "daemon/compiler/root_dependence.h"
#include "daemon/compiler/sandbox.h"
#include "daemon/compiler/source_job.h"
#include "daemon/compiler/virtual_files.h"
#include "proto/channel.h"
#include "proto/limits.h"
#include "util/io.h"

enum { VERDICT_POLL_US = 500 };

static struct channel daemon_channel;
static struct self_test_verdict *verdict; /* or NULL */
static struct job_message job;
static uint64_t job_started_cpu_us;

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

struct self_test_verdict *worker_expect_verdict(void) {
    void *shared =
        mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return verdict = shared == MAP_FAILED ? NULL : shared;
}

/* Staying until the daemon hangs up lets it read any earlier exit as a failure. */
_Noreturn static void leave(void) {
    channel_receive(&daemon_channel, &(struct frame){0});
    _exit(0);
}

static void await_verdict(void) {
    while (verdict && !verdict->is_known)
        usleep(VERDICT_POLL_US);
    if (!verdict || !verdict->problem[0])
        return;
    transmit(
        MESSAGE_ERROR, &error_schema,
        &(struct error_message){.code = FAILURE_TOOLKIT, .message = span_text(verdict->problem)});
    leave();
}

static void transmit_outcome(uint16_t type, const struct schema *schema, const void *message) {
    uint64_t used_us = clock_us(CLOCK_PROCESS_CPUTIME_ID) - job_started_cpu_us;
    await_verdict();
    require(channel_send(&daemon_channel, type, used_us <= UINT32_MAX ? (uint32_t)used_us : 0,
                         schema, message) == 0);
}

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

static void transmit_failure(const struct product *product, const struct module_body *body) {
    SCOPED_BUFFER(outputs);
    struct error_message error = {.code = product->failure,
                                  .message = buffer_span(&product->problem),
                                  .log = body->log,
                                  .is_repeatable = !(job.flags & COMPILE_TRIAL) &&
                                                   (product->failure == FAILURE_COMPILE ||
                                                    product->failure == FAILURE_NOT_FOUND)};
    if (error.is_repeatable && (job.flags & COMPILE_RAW)) {
        wire_encode(&outputs, &module_body_schema,
                    &(struct module_body){.cubin = body->cubin,
                                          .ptx = body->ptx,
                                          .ltoir = body->ltoir,
                                          .tile_ir = body->tile_ir});
        error.outputs = buffer_span(&outputs);
        error.nvrtc_result = (uint64_t)product->nvrtc_result;
    }
    transmit_outcome(MESSAGE_ERROR, &error_schema, &error);
}

static void transmit_product(struct product *product) {
    struct module_body body = product_body(product);
    size_t size = body.cubin.size + body.ptx.size + body.ltoir.size + body.image.size +
                  body.tile_ir.size + body.log.size + body.kernels.size + body.globals.size;
    if (size > LIMIT_OUTPUT_BYTES) {
        product_fail(product, FAILURE_LIMIT, "the output passes the limit of %d MiB",
                     LIMIT_OUTPUT_BYTES >> 20);
        body.log.size = 0;
    }
    if (pch_was_rejected())
        transmit(WORKER_PCH_REJECTED, &empty_schema, NULL);
    if (product->failure == FAILURE_NONE)
        transmit_outcome(WORKER_RESULT, &module_body_schema, &body);
    else
        transmit_failure(product, &body);
}

static void do_job(struct product *product) {
    if (job.link_inputs.size > 0)
        link_job_run(&job, product);
    else
        source_job_run(&job, product);
    if ((job.flags & COMPILE_ROOTED) && root_dependence_in_job(&job, product))
        refuse_roots("the code");
    transmit_product(product);
}

void worker_run(int socket, uint64_t memory_limit, bool is_lent) {
    channel_init(&daemon_channel, socket, LIMIT_REPLY_BYTES, true);
    if (!jitlink_capture_complaints() || !sandbox_enter(socket, memory_limit))
        _exit(WORKER_EXIT_SANDBOX);
    heap_exit_when_exhausted();
    if (is_lent)
        transmit(WORKER_CLAIM, &empty_schema, NULL);
    else
        prefault_until_readable(socket);

    struct buffer encoded = {0}, headers = {0};
    struct product product = {0};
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
    if (job.flags & COMPILE_IN_PIECES) {
        if (!header_pieces_fetch(&job, ask_daemon, &headers, &product)) {
            transmit_product(&product);
            leave();
        }
        job.headers = buffer_span(&headers);
    }
    files_begin(&job, fetch_header);
    if ((job.flags & COMPILE_ROOTED) && root_dependence_in_request(&job))
        refuse_roots("the code");
    if (pch.is_to_be_made) {
        pch_make(&job, pch_fd, &pch);
        transmit_outcome(WORKER_PCH, &pch_schema, &pch);
    } else {
        pch_accept(pch_fd, pch);
        do_job(&product);
    }
    leave();
}
