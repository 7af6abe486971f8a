/*
 * What the compiler can tell to be absent without asking. NVRTC tries each header in each -I folder
 * in turn, so the number of paths is their product, and a question costs ten times what a failed
 * open does.
 *
 * Once a folder is known to be absent, so is all beneath it. And a compile that has missed very
 * often fetches the listings (proto/listing.h) of the folders in which it goes on missing. Other
 * compiles fetch none, so their entries depend on no name that they have not tried.
 */
#pragma once

#include "daemon/compiler/virtual_files.h"
#include "util/map.h"

/* A zeroed one knows nothing. */
struct absences {
    struct map folders; /* by path, with its final slash */
    size_t misses, finds;
    bool uses_listings;
    struct buffer scratch;
};

void absences_free(struct absences *absences);

bool absences_rule_out(struct absences *absences, struct span path);

/* Takes the answer about a path that was not ruled out. If that answer is FILE_ABSENT, this may ask
 * `source` for a listing. */
void absences_learn(struct absences *absences, struct span path, const struct probed_message *file,
                    file_source source);
