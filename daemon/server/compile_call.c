/*
 * A compile request, from arrival to reply. It tries the entries in memory, then those in the
 * store, serving the first whose manifest holds for this client. If none does it rides a flight,
 * and checks that flight's outcome like any other entry, unless it fed the compile itself.
 *
 * Every function here that takes the next step may end the call, so none touches it afterwards.
 */
#include "daemon/server/call.h"
#include "daemon/server/canonicalize_task.h"
#include "util/io.h"

enum { MOST_TRANSIENT_FAILURES = 2 };

/* Where the candidates come from. */
enum source { FROM_MEMORY, FROM_STORE, FROM_FLIGHT };

struct compile_call {
    struct call call;
    uint64_t started_us;
    struct buffer payload;
    struct canonicalize_task *canonicalize_task;
    struct toolchain_waiter toolchain_waiter;
    struct toolchain *toolchain;
    struct request *request;

    enum source source;
    struct entries candidates;
    struct entry *candidate; /* the one being checked or loaded */
    struct manifest_check manifest_check;
    uint64_t offered_stamp_query; /* the client takes the candidate if this proves it */
    struct buffer tried_ids;
    struct store_call *store_call;

    /* How this client differs from the oldest entry: something that all with its headers agree on,
     * whenever they arrive. */
    struct key variant;
    uint64_t variant_created_us;

    /* Against the newest of the user's own entries that did not hold. */
    struct buffer explanation;
    uint64_t explained_created_us;

    struct waiter waiter;
    bool has_joined;
    unsigned transient_failures;
};

static void prepare(struct compile_call *compile);
static void look(void *owner);
static void try_candidates(void *owner);

static void forget_request(struct compile_call *compile) {
    entries_free(&compile->candidates);
    entry_unref(compile->candidate);
    buffer_free(&compile->tried_ids);
    request_unref(compile->request);
    toolchain_unref(compile->toolchain);
    compile->candidate = NULL;
    compile->request = NULL;
    compile->toolchain = NULL;
    compile->variant = (struct key){0};
    compile->variant_created_us = UINT64_MAX;
}

static void destroy(struct call *call) {
    struct compile_call *compile = CONTAINER_OF(call, struct compile_call, call);
    list_remove(&compile->toolchain_waiter.node);
    canonicalize_task_cancel(compile->canonicalize_task);
    store_cancel(compile->store_call);
    flight_leave(&compile->waiter);
    manifest_check_free(&compile->manifest_check);
    file_view_free(call->view);
    forget_request(compile);
    buffer_free(&compile->payload);
    buffer_free(&compile->explanation);
    free(compile);
}

static void count(struct compile_call *compile, unsigned outcome) {
    if (call_counts(&compile->call))
        statistics_count(&compile->call.server->statistics, outcome,
                         monotonic_us() - compile->started_us);
}

static void refuse(struct compile_call *compile, enum failure code, const char *message) {
    count(compile, OUTCOME_FAILED);
    call_fail(&compile->call, code, message);
}

static void send_remarks(struct compile_call *compile) {
    struct remark_message remark = {.notes = buffer_span(&compile->request->notes)};
    if (compile->has_joined) /* a hit has nothing to explain */
        remark.explanation = buffer_span(&compile->explanation);
    if (remark.notes.size > 0 || remark.explanation.size > 0)
        endpoint_send(compile->call.connection->endpoint, MESSAGE_REMARK, compile->call.id,
                      &remark_schema, &remark, -1);
}

/* A module that was right when it was asked for may be of a toolchain or a store that has gone. */
static bool is_current(const struct compile_call *compile, const struct entry *entry) {
    return compile->toolchain && compile->toolchain == compile->call.server->toolchains.current &&
           memory_cache_has(entry);
}

static struct reply_options reply_options_for(struct compile_call *compile,
                                              const struct entry *entry, enum origin origin,
                                              struct check_token proof) {
    struct connection *connection = compile->call.connection;
    bool may_repeat = proof.exists && is_current(compile, entry);
    return (struct reply_options){.origin = origin,
                                  .epoch = may_repeat ? repeats_grant(connection) : 0,
                                  .proof = proof.exists ? proof.stamp_query : 0,
                                  /* A unit's body comes back whole, in the request for its link. */
                                  .may_abridge = connection->check_context.takes_stamp_queries &&
                                                 !(compile->request->job.flags & COMPILE_UNIT)};
}

/* The client answers this by asking again, and only that request is a hit or a compile. */
static bool asks_for_exact_paths(const struct entry *entry) {
    struct error_message error;
    return entry->kind == ENTRY_COMPILE_ERROR &&
           wire_decode(entry->body, &error_schema, &error) == 0 &&
           error.code == FAILURE_NEEDS_EXACT_PATHS;
}

static void note_outcome(struct compile_call *compile, struct entry *entry, enum origin origin) {
    if (asks_for_exact_paths(entry)) {
        call_keep_entry(&compile->call, entry);
        return;
    }
    if (!call_counts(&compile->call)) {
        if (entry_is_result(entry)) {
            call_keep_entry(&compile->call, entry);
            store_add_holder(compile->call.server->store, entry, compile->waiter.user);
        }
        return;
    }
    bool is_module = entry->kind == ENTRY_MODULE;
    bool is_error_hit = entry->kind == ENTRY_COMPILE_ERROR && origin != ORIGIN_COMPILED;
    count(compile, is_module || is_error_hit ? origin : OUTCOME_FAILED);
    compile->call.server->statistics.error_hits += is_error_hit;
    if (!entry_is_result(entry))
        return;
    call_keep_entry(&compile->call, entry);
    if (is_module && is_current(compile, entry))
        repeat_lookup_learn(compile->call.server, buffer_span(&compile->payload), compile->request,
                            entry);
    if (is_module && compile->request->wants_upload &&
        (origin == ORIGIN_MEMORY || origin == ORIGIN_DISK))
        remote_upload_again(compile->call.server->remote, compile->request, entry);
    if (origin != ORIGIN_COMPILED) {
        compile->call.server->statistics.saved_us += entry->compile_us;
        store_note_hit(compile->call.server->store, entry, compile->waiter.user);
    }
}

static void serve(struct compile_call *compile, struct entry *entry, enum origin origin) {
    send_remarks(compile);
    note_outcome(compile, entry, origin);
    call_reply_entry(&compile->call, entry,
                     reply_options_for(compile, entry, origin, compile->manifest_check.proof));
}

static enum origin candidate_origin(const struct compile_call *compile) {
    return compile->has_joined             ? ORIGIN_JOINED
           : compile->source == FROM_STORE ? ORIGIN_DISK
                                           : ORIGIN_MEMORY;
}

static void serve_candidate(struct compile_call *compile) {
    if (compile->offered_stamp_query == 0 ||
        compile->offered_stamp_query != compile->manifest_check.proof.stamp_query) {
        serve(compile, compile->candidate, candidate_origin(compile));
        return;
    }
    note_outcome(compile, compile->candidate, candidate_origin(compile));
    call_end(&compile->call);
}

/* The module travels while the client looks at its files. */
static void offer_candidate(struct compile_call *compile) {
    if (compile->manifest_check.open_stamp_query == 0 || compile->candidate->kind != ENTRY_MODULE)
        return;
    compile->offered_stamp_query = compile->manifest_check.open_stamp_query;
    struct reply_options reply_options =
        reply_options_for(compile, compile->candidate, candidate_origin(compile),
                          (struct check_token){true, compile->offered_stamp_query});
    reply_options.is_offer = true;
    send_remarks(compile);
    reply_module(compile->call.connection, compile->call.id, compile->candidate, reply_options);
}

static void on_loaded(void *owner, struct store_result *result) {
    struct compile_call *compile = owner;
    compile->store_call = NULL;
    entry_unref(compile->candidate);
    compile->candidate = entries_pop(&result->entries);
    if (compile->candidate)
        serve_candidate(compile);
    else
        try_candidates(compile);
}

static void accept_candidate(struct compile_call *compile) {
    if (compile->candidate->kind == ENTRY_STUB)
        compile->store_call = store_load(compile->call.server->store, compile->waiter.user,
                                         &compile->candidate->id, on_loaded, compile);
    else
        serve_candidate(compile);
}

static void reject_candidate(struct compile_call *compile) {
    struct entry *entry = compile->candidate;
    bool is_kept = entry_is_result(entry) || entry->kind == ENTRY_STUB;
    if (is_kept && entry->created_us < compile->variant_created_us) {
        compile->variant_created_us = entry->created_us;
        compile->variant = file_view_difference(compile->call.view);
    }
    if (is_kept && compile->request->wants_explanation &&
        entry_is_held_by(entry, compile->waiter.user) &&
        entry->created_us > compile->explained_created_us) {
        compile->explained_created_us = entry->created_us;
        compile->explanation.size = 0;
        file_view_explain_difference(compile->call.view, &compile->explanation);
    }
    entry_unref(entry);
    compile->candidate = NULL;
    compile->offered_stamp_query = 0;
}

static void on_checked(void *owner, enum verdict verdict) {
    struct compile_call *compile = owner;
    if (verdict == VERDICT_HOLDS) {
        accept_candidate(compile);
        return;
    }
    reject_candidate(compile);
    try_candidates(compile);
}

static void on_found(void *owner, struct store_result *result) {
    struct compile_call *compile = owner;
    compile->store_call = NULL;
    compile->source = FROM_STORE;
    for (struct entry *entry; (entry = entries_pop(&result->entries));) {
        call_charge(&compile->call, entry->manifest.size);
        entries_push(&compile->candidates, entry);
    }
    try_candidates(compile);
}

static void join_flight(struct compile_call *compile) {
    compile->has_joined = true;
    if (flight_join(&compile->call.server->scheduler, &compile->waiter, compile->request,
                    compile->toolchain, compile->variant))
        return;
    SCOPED_BUFFER(sentence);
    quota_refuse(compile->call.connection->quota, EXCESS_COMPILES, &sentence);
    refuse(compile, FAILURE_LIMIT, buffer_text(&sentence));
}

static void on_explained(void *owner, struct store_result *result) {
    struct compile_call *compile = owner;
    compile->store_call = NULL;
    buffer_append(&compile->explanation,
                  result->explanation.size > 0
                      ? buffer_span(&result->explanation)
                      : span_text("the store is not in use; see kcache status"));
    join_flight(compile);
}

// NOLINTBEGIN(misc-no-recursion): look, try_candidates and this nest once, after a flight
static void seek_more_candidates(struct compile_call *compile) {
    struct server *server = compile->call.server;
    switch (compile->source) {
    case FROM_FLIGHT:
        look(compile);
        break;
    case FROM_MEMORY:
        compile->store_call = store_find(server->store, compile->waiter.user, compile->request,
                                         must_span(&compile->tried_ids), on_found, compile);
        break;
    case FROM_STORE:
        if (compile->request->wants_explanation && compile->explanation.size == 0)
            compile->store_call = store_explain(server->store, compile->waiter.user,
                                                compile->request, on_explained, compile);
        else
            join_flight(compile);
        break;
    }
}

static void try_candidates(void *owner) {
    struct compile_call *compile = owner;
    for (struct entry *entry; (entry = entries_pop(&compile->candidates));) {
        if (compile->source != FROM_FLIGHT &&
            entry_ids_contain(buffer_span(&compile->tried_ids), &entry->id)) {
            entry_unref(entry);
            continue;
        }
        buffer_append(&compile->tried_ids, BYTES_OF(entry->id));
        if (entry->owner != NO_OWNER && entry->owner != compile->waiter.user) {
            entry_unref(entry);
            continue;
        }
        compile->candidate = entry;
        enum verdict verdict = manifest_check_run(&compile->manifest_check, entry);
        if (verdict == VERDICT_HOLDS)
            accept_candidate(compile);
        else if (verdict == VERDICT_PENDING)
            offer_candidate(compile);
        if (verdict != VERDICT_DIFFERS)
            return;
        reject_candidate(compile);
    }
    seek_more_candidates(compile);
}

static void look(void *owner) {
    struct compile_call *compile = owner;
    compile->source = FROM_MEMORY;
    call_begin_lookup(&compile->call);
    memory_cache_find(&compile->call.server->memory, compile->request->key,
                      buffer_span(&compile->request->canonical), &compile->candidates);
    try_candidates(compile);
}
// NOLINTEND(misc-no-recursion)

static void start_over(void *owner) {
    struct compile_call *compile = owner;
    forget_request(compile);
    prepare(compile);
}

static void on_flight_finished(struct waiter *waiter, struct entry *outcome, bool fed) {
    struct compile_call *compile = CONTAINER_OF(waiter, struct compile_call, waiter);
    file_view_settled next_step = look;
    if (outcome && outcome->kind == ENTRY_TRANSIENT_FAILURE &&
        compile->transient_failures++ < MOST_TRANSIENT_FAILURES) {
        next_step = start_over;
    } else if (outcome && (fed || outcome->kind == ENTRY_TRANSIENT_FAILURE)) {
        if (outcome->kind == ENTRY_MODULE)
            manifest_check_conclude(&compile->manifest_check, outcome);
        serve(compile, outcome, waiter->was_fetched_for ? ORIGIN_REMOTE : ORIGIN_COMPILED);
        return;
    } else if (outcome) {
        compile->source = FROM_FLIGHT;
        entries_push(&compile->candidates, entry_ref(outcome));
        next_step = try_candidates;
    }
    if (file_view_reset(compile->call.view, next_step, compile))
        next_step(compile);
}

static void on_prepared(void *owner, struct request *request, enum failure failure,
                        const char *problem) {
    struct compile_call *compile = owner;
    struct call *call = &compile->call;
    compile->canonicalize_task = NULL;
    compile->request = request;
    if (!request) {
        refuse(compile, failure, problem);
        return;
    }
    if (request->canonical.size > 2 * compile->payload.size)
        call_charge(call, request->canonical.size);
    if (request->is_lent) {
        toolchain_unref(compile->toolchain);
        compile->toolchain = NULL;
    }
    if (!call->view)
        call->view = compile->waiter.view = file_view_new(
            &call->server->views,
            (struct file_view_options){call->connection->endpoint, call->id, call->connection->user,
                                       request->mtimes_count, &call->connection->prefetch_paths});
    file_view_expect(call->view, must_span(&request->piece_paths));
    compile->manifest_check.view = call->view;
    compile->manifest_check.key = (struct verified_manifest_key){
        .user = compile->waiter.user, .mtimes_count = request->mtimes_count};
    look(compile);
}

/* `toolchain` is NULL if the daemon has none, and the request brings its own. */
static void prepare_with(struct compile_call *compile, struct toolchain *toolchain) {
    struct server *server = compile->call.server;
    struct request_context context = {.build_id = span_text("")};
    if (toolchain)
        context = toolchain_context(toolchain, server->gpu.arch);
    context.user = compile->waiter.user;
    compile->toolchain = toolchain_ref(toolchain);
    if (compile->payload.size > PREPARED_ON_LOOP_BYTES) {
        compile->canonicalize_task = canonicalize_task_start(
            &server->preparing, &compile->payload, context, toolchain, on_prepared, compile);
        return;
    }
    SCOPED_BUFFER(problem);
    enum failure failure;
    struct request *request =
        request_new(must_span(&compile->payload), &context, &failure, &problem);
    on_prepared(compile, request, failure, request ? "" : buffer_text(&problem));
}

static void on_toolchain_loaded(struct toolchain_waiter *toolchain_waiter, const char *problem) {
    struct compile_call *compile =
        CONTAINER_OF(toolchain_waiter, struct compile_call, toolchain_waiter);
    if (problem && request_names_nvrtc(must_span(&compile->payload)))
        prepare_with(compile, NULL);
    /* The compiler may have been killed while it loaded, or an install have been under way. */
    else if (problem && compile->transient_failures++ >= MOST_TRANSIENT_FAILURES)
        refuse(compile, FAILURE_TOOLKIT, problem);
    else
        prepare(compile);
}

static void prepare(struct compile_call *compile) {
    struct toolchain_manager *toolchains = &compile->call.server->toolchains;
    struct toolchain *toolchain = toolchain_manager_current_for_requests(toolchains);
    if (toolchain)
        prepare_with(compile, toolchain);
    else
        toolchain_manager_load(toolchains, &compile->toolchain_waiter);
}

static void on_leased(struct waiter *waiter, int socket, bool is_for_pch) {
    struct call *call = &CONTAINER_OF(waiter, struct compile_call, waiter)->call;
    connection_send(call->connection, MESSAGE_LEASE, call->id, &lease_schema,
                    &(struct lease_message){call->server->settings->compile_memory, is_for_pch},
                    socket);
}

/* As it came, and made canonical. */
size_t compile_call_cost(const struct frame *frame) {
    return 2 * frame->payload.size;
}

void compile_call_start(struct connection *connection, const struct frame *frame) {
    struct compile_call *compile = must_alloc(sizeof *compile);
    call_begin(&compile->call, connection, frame->id, destroy);
    compile->started_us = monotonic_us();
    call_charge(&compile->call, compile_call_cost(frame));
    buffer_append(&compile->payload, frame->payload);
    compile->call.manifest_check = &compile->manifest_check;
    manifest_check_init(&compile->manifest_check, &connection->check_context, frame->id, on_checked,
                        compile);
    list_init(&compile->toolchain_waiter.node);
    compile->toolchain_waiter.loaded = on_toolchain_loaded;
    compile->waiter = (struct waiter){.user = connection->user,
                                      .tried_ids = &compile->tried_ids,
                                      .lends_for_pchs = connection->lends_for_pchs,
                                      .on_finished = on_flight_finished,
                                      .leased = on_leased};
    start_over(compile);
}
