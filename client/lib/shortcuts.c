#include "client/lib/shortcuts.h"

#include <errno.h>
#include <poll.h>

/* Looking at this few in vain costs less than a question. */
enum { MOST_FORECAST_PATHS = 16 };

struct numbered_proof {
    uint64_t number;
    struct proof *proof;
    bool is_known; /* so its offers are replies */
};

void shortcuts_begin(struct shortcuts *shortcuts, kcache_client *client, size_t errand_count) {
    *shortcuts = (struct shortcuts){.client = client};
    files_begin(&shortcuts->files, client->frozen, errand_count > 1);
}

static void forget_proofs(struct shortcuts *shortcuts) {
    for (size_t at = 0; at < shortcuts->proofs.size; at += sizeof(struct numbered_proof))
        proof_unref(((struct numbered_proof *)(shortcuts->proofs.data + at))->proof);
    buffer_free(&shortcuts->proofs);
}

void shortcuts_end(struct shortcuts *shortcuts) {
    forget_proofs(shortcuts);
    files_end(&shortcuts->files);
}

static bool keep_proof(struct shortcuts *shortcuts, const struct survey_message *survey,
                       bool is_known) {
    if (!buffer_reserve(&shortcuts->proofs, sizeof(struct numbered_proof)))
        return false;
    struct numbered_proof kept = {
        survey->number, proof_new(&shortcuts->files, survey->paths, survey->stamps), is_known};
    buffer_append(&shortcuts->proofs, span_of(&kept, sizeof kept));
    return true;
}

static struct numbered_proof find_proof(const struct shortcuts *shortcuts, uint64_t number) {
    const struct numbered_proof *all = (const struct numbered_proof *)shortcuts->proofs.data;
    for (size_t i = shortcuts->proofs.size / sizeof *all; i-- > 0;) {
        if (all[i].number == number)
            return all[i];
    }
    return (struct numbered_proof){0};
}

bool shortcuts_accept_offer(const struct shortcuts *shortcuts, const struct module_message *offer) {
    return find_proof(shortcuts, offer->proof).is_known;
}

bool shortcuts_suit(const struct shortcuts *shortcuts, const struct connection *connection) {
    return !connection->has_sent_preface ||
           span_equal(buffer_span(&connection->workdir), buffer_span(&shortcuts->files.workdir));
}

/* In this order, as the daemon writes to the socket before it silences the bell. */
static bool is_quiet(const struct connection *connection) {
    struct pollfd watches[] = {{connection->bell, POLLIN, 0},
                               {connection->channel.socket, POLLIN, 0}};
    return channel_load(&connection->channel) == 0 && poll(watches, COUNT_OF(watches), 0) == 0;
}

void shortcuts_report_hits(kcache_client *client, struct connection *connection) {
    SCOPED_BUFFER(records);
    if (client->memo && connection->bell >= 0)
        memo_take_hits(client->memo, &records);
    if (records.size > 0 && !records.failed &&
        channel_queue(&connection->channel, MESSAGE_PREFACE, ASIDE_ID, &preface_schema,
                      &(struct preface_message){.repeats = buffer_span(&records)}, -1) == 0)
        channel_flush(&connection->channel); /* a failure comes again with the next request */
}

size_t shortcuts_serve_repeats(struct shortcuts *shortcuts, struct connection *connection,
                               struct errand *errands, size_t count) {
    struct memo *memo = shortcuts->client->memo;
    struct proof *proven = NULL;
    size_t served = 0;
    bool has_polled = false, is_report_due = false;
    for (struct errand *errand = errands;
         memo && connection->epoch != 0 && errand < errands + count; errand++) {
        CLEANUP(memory_release) struct memory memory = {0};
        struct span request = buffer_span(&errand->payload);
        if (errand->type != MESSAGE_COMPILE || errand_is_done(errand) ||
            !memo_find(memo, request, buffer_span(&shortcuts->files.workdir), &memory) ||
            memory.epoch != connection->epoch)
            continue;
        if (!has_polled && !is_quiet(connection))
            break;
        has_polled = true;
        if (memory.proof && memory.proof != proven) {
            if (!proof_holds(memory.proof, &shortcuts->files))
                continue;
            proof_unref(proven);
            proven = proof_ref(memory.proof);
        }
        errand->module = module_twin(memory.module, KCACHE_ORIGIN_MEMORY);
        if (!errand->module)
            break;
        errand->notes = buffer_take(&memory.notes);
        is_report_due |= memo_count_hit(memo, request);
        served++;
    }
    proof_unref(proven);
    if (is_report_due)
        shortcuts_report_hits(shortcuts->client, connection);
    return served;
}

int shortcuts_queue_preface(struct shortcuts *shortcuts, struct connection *connection,
                            uint32_t first_id, size_t count) {
    SCOPED_BUFFER(stamps);
    struct preface_message preface = {.wants_bell =
                                          !connection->has_sent_preface && shortcuts->client->memo,
                                      .first_id = first_id,
                                      .last_id = first_id + count - 1,
                                      .lends_for_pchs = shortcuts->client->is_guest,
                                      .is_observer = shortcuts->client->is_observer};
    forget_proofs(shortcuts);
    if (connection->has_sent_preface && count == 1 && !connection->forecast)
        return 0;
    if (!connection->has_sent_preface)
        buffer_append(&connection->workdir, buffer_span(&shortcuts->files.workdir));
    connection->has_sent_preface = true;
    if (connection->forecast) {
        files_survey(&shortcuts->files, connection->forecast->paths, &stamps, NULL);
        preface.paths = connection->forecast->paths;
        preface.stamps = buffer_span(&stamps);
        keep_proof(shortcuts,
                   &(struct survey_message){.number = PROOF_IN_PREFACE,
                                            .paths = preface.paths,
                                            .stamps = preface.stamps},
                   false);
    }
    return stamps.failed || connection->workdir.failed
               ? -ENOMEM
               : channel_queue(&connection->channel, MESSAGE_PREFACE, ASIDE_ID, &preface_schema,
                               &preface, -1);
}

void shortcuts_take_aside(struct connection *connection, struct frame *frame) {
    if (frame->type == MESSAGE_REVOKE)
        connection->epoch = 0;
    else if (frame->type == MESSAGE_BELL && connection->bell < 0)
        connection->bell = fd_above_standard(fd_take(&frame->fd));
}

int shortcuts_take_survey(struct shortcuts *shortcuts, struct connection *connection,
                          const struct frame *frame) {
    SCOPED_BUFFER(stamps);
    SCOPED_BUFFER(frozen);
    struct survey_message survey;
    if (wire_decode(frame->payload, &survey_schema, &survey) < 0)
        return -EBADMSG;
    if (survey.stamps.size > 0) {
        keep_proof(shortcuts, &survey, false);
        return 0;
    }
    files_survey(&shortcuts->files, survey.paths, &stamps, &frozen);
    survey.stamps = buffer_span(&stamps);
    struct stamps_message answer = {.are_known = stamps_are_known(survey.stamps, survey.known)};
    if (answer.are_known && frozen.size > 0) {
        answer.stamps = survey.stamps;
        answer.frozen = buffer_span(&frozen);
    }
    if (stamps.failed || frozen.failed || !keep_proof(shortcuts, &survey, answer.are_known))
        return -ENOMEM;
    int result =
        channel_queue(&connection->channel, MESSAGE_STAMPS, frame->id, &stamps_schema, &answer, -1);
    if (result == 0) /* the call may end with an offer that has come already */
        channel_flush(&connection->channel);
    return result;
}

static bool has_few_paths(const struct proof *proof) {
    struct span rest = proof->paths, path;
    for (size_t count = 0; count < MOST_FORECAST_PATHS && wire_list_next(&rest, &path); count++) {
    }
    return proof->paths.size > 0 && rest.size == 0;
}

void shortcuts_take_module(struct shortcuts *shortcuts, struct connection *connection,
                           struct errand *errand, const struct module_message *message) {
    struct memo *memo = shortcuts->client->memo;
    struct proof *proof = find_proof(shortcuts, message->proof).proof;
    proof_unref(connection->forecast);
    connection->forecast = proof && has_few_paths(proof) ? proof_ref(proof) : NULL;
    if (message->epoch == 0 || !memo || connection->bell < 0 || (message->proof && !proof) ||
        errand->notes.failed)
        return;
    connection->epoch = message->epoch;
    kcache_module *twin =
        module_twin(errand->module, errand->module->origin); /* which may be amended */
    if (!twin)
        return;
    memo_keep(memo, buffer_span(&errand->payload), buffer_span(&shortcuts->files.workdir),
              &(struct memory){errand->module, proof, message->epoch, errand->notes});
    kcache_module_free(errand->module);
    errand->module = twin;
}
