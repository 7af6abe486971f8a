/* Entries as rows: compressed, checksummed, and verified when read. These calls block. */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/store/database.h"

/*
 * Pushes the entries of exactly this request, latest use first, but for those in `skipped_ids`.
 * Those that have a manifest to check come as stubs. Ids of damaged ones go to `damaged_ids`.
 */
void records_find(struct database *database, struct key key, struct span request,
                  struct span skipped_ids, struct entries *found, struct buffer *damaged_ids);

/* NULL if it is not there, or is damaged. */
struct entry *records_load(struct database *database, const struct entry_id *id,
                           struct buffer *damaged_ids);
bool records_read_body(struct database *database, const struct entry_id *id, struct buffer *body);

enum record_state { RECORD_ABSENT, RECORD_DAMAGED, RECORD_INTACT };

/* Checks the hashes by which it is found, as well as its bytes. */
enum record_state records_examine(struct database *database, const struct entry_id *id);

/* Reads every row. One that the index of ids does not know shows that the file is ruined. */
void records_check_absence(struct database *database, const struct entry_id *id);

/* Lists canonical requests of the user's: the latest of this program name, and the latest of all.
 */
void records_list_requests(struct database *database, uid_t user, struct span name,
                           struct buffer *requests);

/* What a listing shows of a job's outputs. It points into them. */
struct label {
    struct span arch, kernel;
    uint64_t kernel_count;
};

struct label label_of(struct span outputs);

/* The three blobs of an entry, in the order of their columns. */
struct parts {
    struct buffer manifest, request, body;
};

void parts_free(struct parts *parts);
bool parts_compress(struct parts *packed, const struct entry *entry);

/* What its holders are charged: the blobs, and the text beside them and in the index of names. */
uint64_t records_size(const struct entry *entry, const struct parts *packed);

/* In the caller's transaction. There must be no row with its id. */
bool records_insert(struct database *database, const struct entry *entry,
                    struct digest request_digest, const struct parts *packed);
