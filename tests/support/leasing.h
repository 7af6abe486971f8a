/* Short ways to look up a caller's job. A job's manifest has paths in the test's folder. */
#pragma once

#include "client/lib/lookup.h"
#include "tests/support/daemon.h"

struct caller_job job_for(const char *tool, const char *name);

/* How often the daemon has asked this process about a path, and for a path's contents. */
extern size_t observations, observed_contents;

/* What it returns is freed when the test ends, but for the lease. */
struct lookup must_look_up(kcache_client *client, struct caller_job job);
struct lease *must_lease(kcache_client *client, struct caller_job job);
/* Requires a hit from this origin, and returns its output "out". */
struct span must_hit(kcache_client *client, struct caller_job job, const char *origin);

/* Puts the output "out", with a manifest of `paths` (or NULL) as they are. Frees the lease. */
kcache_error *put(struct lease *lease, struct span out, const char *const *paths);
void must_put(struct lease *lease, const char *out, const char *const *paths);

/* Requires an error with this code and text, and frees it. */
void assert_error(kcache_error *error, kcache_code code, const char *part);

/* Bytes that do not compress, and are the same each time. */
struct span random_bytes(size_t size);

/* How a process of start_asker ends. An asker that gets the lease puts "from an asker". */
enum { ASKER_HIT, ASKER_FAILED, ASKER_PUT, ASKER_DROPPED, ASKER_WENT_ALONE };
struct process *start_asker(const struct daemon *daemon, struct caller_job job, bool drops_lease);
