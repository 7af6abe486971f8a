/*
 * Whether an entry's manifest holds for a client, by the cheapest way that is sure:
 *
 * 1. another request of the same batch has shown it, or is about to;
 * 2. the stamps of its paths, less the frozen ones, are as when it last held. They have come with
 *    the request, or the client says so in answer to one question;
 * 3. the view compares it file by file. Only that way finds that it differs.
 */
#pragma once

#include "daemon/cache/view.h"
#include "proto/survey.h"

/* What one connection's inspections share. */
struct inspector {
    struct link *link;
    struct checklists *checklists; /* the daemon's */
    struct checklists thawed;      /* the same, without this client's frozen paths */
    bool takes_surveys;
    bool is_observer; /* as its PREFACE has said */
    uint64_t last_survey;
    struct batch *batch;
};

void inspector_init(struct inspector *inspector, struct link *link, struct checklists *checklists);
/* After its inspections. */
void inspector_free(struct inspector *inspector);
void inspector_take_preface(struct inspector *inspector, const struct preface_message *preface);
/* For a request that needs no inspection. */
void inspector_pass_over(struct inspector *inspector, uint32_t request_id);

/* With this, the client can see by itself whether the entry still holds. */
struct proof {
    bool exists;
    uint64_t survey; /* 0 if there is nothing to look at */
};

/* One request's, for one entry at a time. */
struct inspection {
    struct inspector *inspector;
    struct batch *batch;
    struct view *view;
    uint32_t request_id;
    view_checked done;
    void *owner;

    const struct entry *entry;
    struct checklist_key key;
    bool is_surveying, has_missed;
    uint64_t open_survey; /* that a pending verdict waited for at first, or 0 */
    struct key surveyed_paths_key;
    struct finding *finding; /* that it works out for its batch */
    struct list waiting;     /* for another's finding */
    struct proof proof;      /* once the entry holds */
};

/* Call as the request arrives, and set `view` and the key's user and mtimes before the first check.
 */
void inspection_init(struct inspection *inspection, struct inspector *inspector,
                     uint32_t request_id, view_checked done, void *owner);
void inspection_free(struct inspection *inspection);

/* As view_check. The entry must last until the verdict. */
enum verdict inspection_check(struct inspection *inspection, const struct entry *entry);

/* For an entry that the view itself has fed. */
void inspection_conclude(struct inspection *inspection, const struct entry *entry);

/* Takes a stamps_message. False if it is malformed or was not asked for. */
bool inspection_take_stamps(struct inspection *inspection, struct span payload);
