/*
 * The parts of the compile benchmark. Within each, kcache and its peer take turns, so that noise
 * from the machine reaches both alike, and each figure is a median.
 */
#pragma once

#include "tests/bench/results.h"
#include "tests/support/daemon.h"

void measure_hits(struct daemon *daemon);
void measure_header_checks(struct daemon *daemon);
void measure_load(struct daemon *daemon);
void measure_misses(struct daemon *daemon);
void measure_precompiled_headers(struct daemon *daemon);
void measure_remote(struct daemon *daemon);
void measure_on_gpu(struct daemon *daemon);

/* What measure_on_gpu runs this program again for. */
int be_fresh_process(char **arguments);

/* As a program would have it, with repeats, unless `flags` say otherwise. Disconnect it. */
kcache_client *connect_to(const struct daemon *daemon, uint32_t flags, const char *frozen_folders);

/* Returns how long it took, and requires that origin. */
double time_request(kcache_client *client, const kcache_request *request, kcache_origin origin);
double time_batch(kcache_client *client, const kcache_request *requests, size_t count,
                  kcache_origin origin);

/* Opens the daemon's NVRTC in this process, and returns the options that the daemon would give it.
 */
struct span prepare_raw(const struct daemon *daemon);
double time_raw(const char *source, struct span options);

/* The source with a comment that no other has had. */
const char *unseen_variant(const char *source);
/* That many such, compiled. */
const kcache_request *cached_variants(const struct daemon *daemon, const char *source,
                                      const char *const *options, size_t count);

enum { ECHO_REQUEST_BYTES = 256, ECHO_REPLY_BYTES = 4096 };

/* Returns how long it took. */
double time_round_trip(int socket);
