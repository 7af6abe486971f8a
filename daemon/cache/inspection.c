#include "daemon/cache/inspection.h"

enum { MOST_THAWED_BYTES = 256 << 10 };

/* The requests that one PREFACE stands before. */
struct batch {
    unsigned references;
    uint64_t first_id, last_id;
    struct buffer paths, stamps;
    struct map findings;
    size_t charged_bytes;
};

struct finding {
    struct map_node node;
    struct checklist_key key;
    enum verdict verdict;
    struct proof proof;
    uint64_t open_survey;
    struct list waiters;
};

static void batch_release(struct inspector *inspector, struct batch **reference) {
    struct batch *batch = *reference;
    *reference = NULL;
    if (!batch || --batch->references > 0)
        return;
    link_refund(inspector->link, batch->charged_bytes);
    buffer_free(&batch->paths);
    buffer_free(&batch->stamps);
    map_clear(&batch->findings, map_node_free);
    free(batch);
}

static void batch_charge(struct inspector *inspector, struct batch *batch, size_t bytes) {
    batch->charged_bytes += bytes;
    link_charge(inspector->link, bytes);
}

void inspector_init(struct inspector *inspector, struct link *link, struct checklists *checklists) {
    *inspector = (struct inspector){.link = link, .checklists = checklists};
    checklists_init(&inspector->thawed, MOST_THAWED_BYTES);
}

void inspector_free(struct inspector *inspector) {
    batch_release(inspector, &inspector->batch);
    checklists_clear(&inspector->thawed);
}

void inspector_take_preface(struct inspector *inspector, const struct preface_message *preface) {
    inspector->takes_surveys = true;
    inspector->is_observer |= preface->is_observer != 0;
    batch_release(inspector, &inspector->batch);
    if (preface->first_id == 0)
        return;
    struct batch *batch = inspector->batch = must_alloc(sizeof *batch);
    *batch =
        (struct batch){.references = 1, .first_id = preface->first_id, .last_id = preface->last_id};
    buffer_append(&batch->paths, preface->paths);
    buffer_append(&batch->stamps, preface->stamps);
    batch_charge(inspector, batch, preface->paths.size + preface->stamps.size);
}

/* The batch that a request which has just arrived is of, with a reference; or NULL. */
static struct batch *join_batch(struct inspector *inspector, uint32_t request_id) {
    struct batch *batch = inspector->batch;
    bool is_member = batch && request_id >= batch->first_id && request_id <= batch->last_id;
    if (is_member) {
        batch->references++;
        batch->first_id = request_id + 1ULL; /* an id that is used again is a later request's */
    }
    if (!is_member || request_id == batch->last_id)
        batch_release(inspector, &inspector->batch);
    return is_member ? batch : NULL;
}

void inspector_pass_over(struct inspector *inspector, uint32_t request_id) {
    batch_release(inspector, &(struct batch *){join_batch(inspector, request_id)});
}

void inspection_init(struct inspection *inspection, struct inspector *inspector,
                     uint32_t request_id, view_checked done, void *owner) {
    *inspection = (struct inspection){.inspector = inspector,
                                      .batch = join_batch(inspector, request_id),
                                      .request_id = request_id,
                                      .done = done,
                                      .owner = owner};
    list_init(&inspection->waiting);
}

/* Those that wait for one that has no verdict are of its connection, and end with it. */
void inspection_free(struct inspection *inspection) {
    list_remove(&inspection->waiting);
    batch_release(inspection->inspector, &inspection->batch);
}

static void send_survey(struct inspection *inspection, struct survey_message survey) {
    struct inspector *inspector = inspection->inspector;
    survey.number = ++inspector->last_survey;
    inspection->proof = (struct proof){true, survey.number};
    link_send(inspector->link, MESSAGE_SURVEY, inspection->request_id, &survey_schema, &survey, -1);
}

/* The view has just seen all of the manifest. */
static void learn_from_view(struct inspection *inspection) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct inspector *inspector = inspection->inspector;
    inspection->proof = (struct proof){.exists = inspection->entry->manifest.size == 0};
    if (inspection->proof.exists || !inspector->takes_surveys ||
        !view_list_stamps(inspection->view, inspection->entry->manifest, &paths, &stamps))
        return;
    checklists_forget(&inspector->thawed, &inspection->key);
    checklists_remember(inspector->checklists, &inspection->key, must_span(&paths),
                        must_span(&stamps));
    send_survey(inspection, (struct survey_message){.paths = buffer_span(&paths),
                                                    .stamps = buffer_span(&stamps)});
}

void inspection_conclude(struct inspection *inspection, const struct entry *entry) {
    inspection->entry = entry;
    inspection->key.manifest = entry->manifest_digest;
    learn_from_view(inspection);
}

static enum verdict check_alone(struct inspection *inspection);

static void report(struct inspection *inspection, enum verdict verdict) {
    if (verdict != VERDICT_PENDING)
        inspection->done(inspection->owner, verdict);
}

/* Where it differs, each must see for itself how. */
// NOLINTBEGIN(misc-no-recursion): a waiter leads no finding, so this nests once
static enum verdict share(struct inspection *inspection, enum verdict verdict) {
    struct finding *finding = inspection->finding;
    if (!finding || verdict == VERDICT_PENDING)
        return verdict;
    inspection->finding = NULL;
    finding->verdict = verdict;
    finding->proof = inspection->proof;
    for (struct list *item; (item = list_pop(&finding->waiters));) {
        struct inspection *waiter = CONTAINER_OF(item, struct inspection, waiting);
        waiter->proof = finding->proof;
        report(waiter, verdict == VERDICT_HOLDS ? verdict : check_alone(waiter));
    }
    return verdict;
}

static enum verdict after_view(struct inspection *inspection, enum verdict verdict) {
    if (verdict == VERDICT_HOLDS)
        learn_from_view(inspection);
    return share(inspection, verdict);
}

static void on_view_checked(void *owner, enum verdict verdict) {
    report(owner, after_view(owner, verdict));
}

static enum verdict check_by_view(struct inspection *inspection) {
    const struct entry *entry = inspection->entry;
    inspection->has_missed = true; /* what the view has seen makes its further checks the cheaper */
    return after_view(inspection, view_check(inspection->view, entry->manifest,
                                             entry_is_held_by(entry, inspection->key.user),
                                             on_view_checked, inspection));
}

/* That a user has a checklist shows that they know its paths. */
static const struct checklist *find_checklist(const struct inspection *inspection) {
    struct inspector *inspector = inspection->inspector;
    const struct checklist *thawed = checklists_find(&inspector->thawed, &inspection->key);
    return thawed ? thawed : checklists_find(inspector->checklists, &inspection->key);
}

static enum verdict check_alone(struct inspection *inspection) {
    const struct batch *batch = inspection->batch;
    const struct checklist *checklist =
        inspection->inspector->takes_surveys && !inspection->has_missed ? find_checklist(inspection)
                                                                        : NULL;
    if (!checklist)
        return check_by_view(inspection);
    if (checklist->paths_size == 0) {
        inspection->proof = (struct proof){.exists = true};
        return share(inspection, VERDICT_HOLDS);
    }
    if (batch && span_equal(checklist_paths(checklist), buffer_span(&batch->paths))) {
        inspection->proof = (struct proof){true, PROOF_IN_PREFACE};
        return stamps_are_known(buffer_span(&batch->stamps), checklist_known(checklist))
                   ? share(inspection, VERDICT_HOLDS)
                   : check_by_view(inspection);
    }
    inspection->is_surveying = true;
    inspection->surveyed_paths_key = checklist->paths_key;
    send_survey(inspection, (struct survey_message){.paths = checklist_paths(checklist),
                                                    .known = checklist_known(checklist)});
    inspection->open_survey = inspection->proof.survey;
    if (inspection->finding)
        inspection->finding->open_survey = inspection->open_survey;
    return VERDICT_PENDING;
}
// NOLINTEND(misc-no-recursion)

enum verdict inspection_check(struct inspection *inspection, const struct entry *entry) {
    struct batch *batch = inspection->batch;
    inspection->entry = entry;
    inspection->key.manifest = entry->manifest_digest;
    inspection->proof = (struct proof){.exists = true};
    inspection->open_survey = 0;
    if (entry->manifest.size == 0)
        return VERDICT_HOLDS;
    struct span key = span_of(&inspection->key, sizeof inspection->key);
    struct finding *finding = batch ? (struct finding *)map_find(&batch->findings, key) : NULL;
    if (finding && finding->verdict == VERDICT_PENDING) {
        list_append(&finding->waiters, &inspection->waiting);
        inspection->open_survey = finding->open_survey;
    }
    if (finding && finding->verdict != VERDICT_DIFFERS) {
        inspection->proof = finding->proof;
        return finding->verdict;
    }
    if (batch && !finding) {
        finding = inspection->finding = must_alloc(sizeof *finding);
        finding->key = inspection->key;
        list_init(&finding->waiters);
        map_insert(&batch->findings, &finding->node, span_of(&finding->key, key.size));
        batch_charge(inspection->inspector, batch, sizeof *finding);
    }
    return check_alone(inspection);
}

static void thaw(struct inspection *inspection, struct span all_paths,
                 struct stamps_message answer) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(stamps);
    struct span stamp;
    size_t index = 0;
    wire_for_each (path, all_paths) {
        if (!stamps_next(&answer.stamps, &stamp))
            return;
        if (index >= answer.frozen.size || !answer.frozen.data[index]) {
            wire_list_add(&paths, path);
            buffer_append(&stamps, stamp);
        }
        index++;
    }
    checklists_remember(&inspection->inspector->thawed, &inspection->key, must_span(&paths),
                        must_span(&stamps));
}

bool inspection_take_stamps(struct inspection *inspection, struct span payload) {
    struct stamps_message answer;
    if (!inspection->is_surveying || wire_decode(payload, &stamps_schema, &answer) < 0)
        return false;
    inspection->is_surveying = false;
    if (inspection->finding)
        inspection->finding->open_survey = 0;
    /* It may have been forgotten, or thawed, since the question. */
    const struct checklist *checklist = answer.frozen.size > 0 ? find_checklist(inspection) : NULL;
    if (checklist && answer.are_known &&
        span_equal(BYTES_OF(checklist->paths_key), BYTES_OF(inspection->surveyed_paths_key)))
        thaw(inspection, checklist_paths(checklist), answer);
    report(inspection,
           answer.are_known ? share(inspection, VERDICT_HOLDS) : check_by_view(inspection));
    return true;
}
