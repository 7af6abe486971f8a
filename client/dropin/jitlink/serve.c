#include "client/dropin/jitlink/serve.h"

#include <errno.h>
#include <unistd.h>

#include "client/dropin/daemon_client.h"
#include "client/dropin/jitlink/lease.h"
#include "client/dropin/jitlink/library.h"
#include "client/dropin/jitlink/outcome.h"
#include "client/dropin/report.h"
#include "proto/worker.h"
#include "util/io.h"

struct request {
    struct rpc rpc;
    struct linker *linker;
    const struct step *step;
    struct buffer stamps; /* of the source files that the step looks at, once they are known */

    bool is_performed;
    int result;
    struct buffer outcome; /* encoded; empty if the step must not be stored */
};

/* Sets `took_us` to the time of this step alone. */
static int perform_watched(struct linker *linker, const struct step *step, struct watch *watch,
                           uint64_t *took_us) {
    int result = linker_catch_up(linker);
    uint64_t started_us = monotonic_us();
    if (result == NVJITLINK_SUCCESS)
        result = step_perform(step, linker->handle, watch);
    *took_us = monotonic_us() - started_us;
    linker->real_us += *took_us;
    if (result != NVJITLINK_SUCCESS || watch->has_side_effects ||
        (linker->is_cacheable && !step_is_current(step)))
        linker->is_cacheable = false;
    return result;
}

int perform_step(struct linker *linker, const struct step *step) {
    CLEANUP(watch_free) struct watch watch = {0};
    uint64_t took_us = 0;
    int result = perform_watched(linker, step, &watch, &took_us);
    buffer_append(&linker->history, buffer_span(&watch.stamps));
    return result;
}

static void perform_for_daemon(struct request *request) {
    CLEANUP(watch_free) struct watch watch = {0};
    struct linker *linker = request->linker;
    uint64_t took_us = 0;
    request->is_performed = linker->has_missed = true;
    request->result = perform_watched(linker, request->step, &watch, &took_us);
    if (!linker->is_cacheable ||
        !outcome_capture(linker, request->step, &watch, took_us, &request->outcome))
        buffer_free(&request->outcome);
    buffer_free(&request->stamps);
    request->stamps = buffer_take(&watch.stamps);
}

/* A daemon that was restarted leases the step again, and gets the outcome of the first time. */
static kcache_error *take_lease(struct rpc *rpc, const struct lease_message *terms, int socket) {
    (void)terms;
    struct request *request = CONTAINER_OF(rpc, struct request, rpc);
    CLEANUP(lease_end) struct channel lease;
    int result = lease_begin(&lease, socket);
    if (result == 0 && !request->is_performed)
        perform_for_daemon(request);
    if (result == 0)
        result = lease_hand_in(&lease, buffer_span(&request->outcome));
    /* If the daemon closed the lease, the request's own connection will tell why. */
    if (result == -ETIMEDOUT)
        return error_new(KCACHE_ERROR_TIMEOUT,
                         "the daemon has stopped answering; see whether it is stopped");
    return NULL;
}

static void ask(struct request *request) {
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(name);
    struct linker *linker = request->linker;
    struct rpc *rpc = &request->rpc;
    rpc_free(rpc);
    *rpc = (struct rpc){.type = MESSAGE_COMPILE, .take_lease = take_lease};
    buffer_append(&source, buffer_span(&linker->history));
    buffer_append(&source, buffer_span(&request->stamps));
    buffer_printf(&name, "%s (%s)", buffer_text(&linker->name),
                  request->step->kind == STEP_COMPLETE ? "link" : "link input");
    wire_encode(&rpc->payload, &compile_schema,
                &(struct compile_message){.source = buffer_span(&source),
                                          .name = buffer_span(&name),
                                          .flags = COMPILE_RAW | COMPILE_CLIENTS_LINK,
                                          .nvrtc_id = library_prepare(linker->library),
                                          .worker_revision = span_text(COMPILER_REVISION)});
    if (linker->history.failed || source.failed || rpc->payload.failed)
        rpc->error = error_no_memory();
    else
        daemon_ask(rpc);
}

/* True if the daemon had an outcome, but from a time when a source file was different. */
static bool got_stale_outcome(struct request *request) {
    if (request->is_performed || !request->rpc.module)
        return false;
    buffer_free(&request->stamps);
    return !outcome_check_stamps(&request->rpc.module->body, &request->stamps);
}

/* A served Add keeps a copy of its input. That is the slower way for a large archive of which the
 * library reads only a little. */
static bool is_faster_to_perform(const struct request *request) {
    enum { COPIED_BYTES_PER_US = 500 };
    size_t size = request->step->bytes.size;
    return size >= LARGE_INPUT_BYTES && !request->linker->outcome &&
           outcome_took_us(&request->rpc.module->body) < size / COPIED_BYTES_PER_US;
}

static bool accept_outcome(struct linker *linker, struct step *step, kcache_module **outcome) {
    if (!buffer_reserve(&linker->served, sizeof *step) || !step_detach(step))
        return false;
    buffer_append(&linker->served, span_of(step, sizeof *step));
    step->own_bytes = step->own_name = (struct buffer){0};
    linker->saved_us += outcome_took_us(&(*outcome)->body);
    kcache_module_free(linker->outcome);
    linker->outcome = *outcome;
    *outcome = NULL;
    return true;
}

/*
 * Processes that make the same link at once all get a step's outcome at the same moment. Whoever
 * then asks first performs the next step, and all but the process that performed the last one would
 * have to replay the link so far. So those others wait a small part of what that would cost them.
 */
static void let_performer_go_first(const struct linker *linker) {
    enum { PART_OF_REPLAY = 8, LONGEST_WAIT_US = 100 * 1000 };
    uint64_t wait_us = linker->saved_us / PART_OF_REPLAY;
    if (linker->outcome && linker->outcome->origin == KCACHE_ORIGIN_JOINED)
        usleep(wait_us < LONGEST_WAIT_US ? (useconds_t)wait_us : LONGEST_WAIT_US);
}

int serve_step(struct linker *linker, struct step *step) {
    struct request request = {.linker = linker, .step = step, .result = NVJITLINK_SUCCESS};
    struct rpc *rpc = &request.rpc;
    let_performer_go_first(linker);
    /* Only an outcome can tell which source files matter. So the first request leaves them out,
     * and if they have changed since that outcome, a second request has their stamps in its key. */
    ask(&request);
    bool is_stale = got_stale_outcome(&request);
    if (is_stale) {
        ask(&request);
        is_stale = got_stale_outcome(&request);
    }
    /* A step that must not be stored is no news, whoever performed it. */
    if (rpc->error && rpc->error->code != KCACHE_ERROR_LINK)
        report_warning(rpc->error->message);
    if (!rpc->module || is_stale)
        linker->is_cacheable = false;
    bool is_served = linker->is_cacheable && !request.is_performed &&
                     !is_faster_to_perform(&request) && accept_outcome(linker, step, &rpc->module);
    if (is_served || request.is_performed)
        buffer_append(&linker->history, buffer_span(&request.stamps));
    else
        request.result = perform_step(linker, step);
    rpc_free(rpc);
    buffer_free(&request.stamps);
    buffer_free(&request.outcome);
    return request.result;
}
