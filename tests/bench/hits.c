/* One client's hits, beside a bare socket and beside stat. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire.h"
#include "tests/bench/compile_bench.h"

enum { KERNELS = 100, HEADERS = 500, TURNS = 41 };

/* A process that does nothing but read a request and write a reply. */
static int echo(const void *socket) {
    static char bytes[ECHO_REPLY_BYTES];
    while (read(*(const int *)socket, bytes, sizeof bytes) > 0 &&
           write(*(const int *)socket, bytes, sizeof bytes) > 0) {
    }
    return 0;
}

void measure_hits(struct daemon *daemon) {
    enum {
        TRIP,
        FIRST,
        REPEAT,
        DISK,
        LARGE,
        LONE_TRIP,
        LONE_FIRST,
        MEASURES,
        PAUSE_US = 1000,
        LONE_ONES = 10
    };
    struct buffer samples[MEASURES] = {0};
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    process_fork(echo, &ends[1]);
    const kcache_request *requests = cached_variants(daemon, case_text("saxpy.cu"), NULL, KERNELS);
    const kcache_request *large = cached_variants(daemon, case_text("cub_sort.cu"), NULL, 1);
    struct daemon *forgetful = daemon_start("b", WORDS("--memory-cache", "0"));
    for (int turn = 0; turn < TURNS; turn++) {
        kcache_client *client = connect_to(daemon, 0, NULL);
        for (size_t i = LONE_ONES; i < KERNELS; i++)
            samples_add(&samples[TRIP], time_round_trip(ends[0]));
        for (size_t i = LONE_ONES; i < KERNELS; i++)
            samples_add(&samples[FIRST], time_request(client, &requests[i], KCACHE_ORIGIN_MEMORY));
        samples_add(&samples[LARGE], time_request(client, large, KCACHE_ORIGIN_MEMORY));
        for (size_t i = LONE_ONES; i < KERNELS; i++)
            samples_add(&samples[REPEAT], time_request(client, &requests[i], KCACHE_ORIGIN_MEMORY));
        for (size_t i = LONE_ONES; i < KERNELS; i++)
            samples_add(&samples[DISK],
                        time_request(forgetful->client, &requests[i], KCACHE_ORIGIN_DISK));
        for (size_t i = 0; i < LONE_ONES; i++) {
            usleep(PAUSE_US);
            samples_add(&samples[LONE_TRIP], time_round_trip(ends[0]));
            usleep(PAUSE_US);
            samples_add(&samples[LONE_FIRST],
                        time_request(client, &requests[i], KCACHE_ORIGIN_MEMORY));
        }
        kcache_disconnect(client);
    }
    daemon_stop(forgetful);
    double us[MEASURES];
    for (size_t i = 0; i < MEASURES; i++)
        us[i] = samples_take_median(&samples[i]);
    results_add((struct result){"Memory hit, saxpy, first time this client asks",
                                "A bare round trip", us[FIRST], us[TRIP], AT_MOST_TIMES, 1.3});
    results_add((struct result){"The same, each after a pause of 1 ms",
                                "A bare round trip, after a pause", us[LONE_FIRST], us[LONE_TRIP],
                                NO_AIM, 0});
    results_add((struct result){"The same for cub_sort, with no pause", "A bare round trip",
                                us[LARGE], us[TRIP], NO_AIM, 0});
    results_add((struct result){"Repeated request, saxpy", "A bare round trip", us[REPEAT],
                                us[TRIP], NO_AIM, 0});
    results_add(
        (struct result){"Disk hit, saxpy", "A bare round trip", us[DISK], us[TRIP], NO_AIM, 0});
}

static double time_stats(const char *const *paths) {
    struct stat status;
    double started = now_us();
    for (size_t i = 0; i < HEADERS; i++)
        require(stat(paths[i], &status) == 0);
    return now_us() - started;
}

/* Each by a new client, which has therefore checked no file yet. */
static double time_anew(const struct daemon *daemon, const char *frozen,
                        const kcache_request *requests, size_t count, bool is_batch) {
    kcache_client *client = connect_to(daemon, 0, frozen);
    double us = 0;
    time_request(client, requests + KERNELS,
                 KCACHE_ORIGIN_MEMORY); /* by now the daemon has accepted it */
    for (size_t i = 0; !is_batch && i < count; i++)
        us += time_request(client, &requests[i], KCACHE_ORIGIN_MEMORY);
    us += is_batch ? time_batch(client, requests, count, KCACHE_ORIGIN_MEMORY) : 0;
    kcache_disconnect(client);
    return us;
}

/* A client that has looked at these headers asks for the same kernel again. */
static void measure_repeats_behind_headers(const struct daemon *daemon, const char *const *paths,
                                           const kcache_request *request) {
    struct buffer stats = {0}, repeats = {0};
    kcache_client *client = connect_to(daemon, 0, NULL);
    for (int turn = 0; turn < TURNS; turn++) {
        samples_add(&stats, time_stats(paths));
        samples_add(&repeats, time_request(client, request, KCACHE_ORIGIN_MEMORY));
    }
    kcache_disconnect(client);
    results_add((struct result){"A repeated request behind them", "stat of each, once",
                                samples_take_median(&repeats), samples_take_median(&stats), NO_AIM,
                                0});
}

/* One client compiles kernel after kernel behind the same headers, as a framework does. */
static void measure_misses_behind_headers(const struct daemon *daemon, const char *include_option) {
    SCOPED_BUFFER(options);
    struct buffer raw = {0}, own = {0};
    wire_list_add(&options, span_text(include_option));
    buffer_append(&options, prepare_raw(daemon));
    for (int turn = 0; turn < TURNS; turn++) {
        /* Another macro each time, so that no PCH applies. */
        const char *source =
            text("#define TURN %d\n#include <library/all.h>\n%s", turn, case_text("saxpy.cu"));
        kcache_request request = request_for(source, WORDS(include_option));
        samples_add(&raw, time_raw(source, buffer_span(&options)));
        samples_add(&own, time_request(daemon->client, &request, KCACHE_ORIGIN_COMPILED));
    }
    results_add((struct result){"A miss behind them, from a client that has used them",
                                "NVRTC in a warm process", samples_take_median(&own),
                                samples_take_median(&raw), NO_AIM, 0});
}

void measure_header_checks(struct daemon *daemon) {
    enum { STATS, ONE, BATCH, FROZEN, MEASURES, SETTLING_S = 4 };
    static const char *paths[HEADERS];
    static kcache_request requests[KERNELS + 1];
    struct buffer samples[MEASURES] = {0};
    SCOPED_BUFFER(all);
    const char *folder = scratch_path("site-packages/library/include");
    for (int i = 1; i < HEADERS; i++) {
        const char *name = text("library/part%d/header%d.h", i / 25, i);
        write_text(paths[i] = text("%s/%s", folder, name),
                   text("#pragma once\n__device__ inline int value%d() { return %d; }\n", i, i));
        buffer_printf(&all, "#include <%s>\n", name);
    }
    write_text(paths[0] = text("%s/library/all.h", folder), buffer_text(&all));
    sleep(SETTLING_S); /* a file that was just written is read, and not only looked at */
    const char *const *options = WORDS(text("-I%s", folder));
    memcpy(requests,
           cached_variants(daemon, text("#include <library/all.h>\n%s", case_text("saxpy.cu")),
                           options, KERNELS),
           KERNELS * sizeof *requests);
    requests[KERNELS] = *cached_variants(daemon, case_text("saxpy.cu"), NULL, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        time_stats(paths);
        samples_add(&samples[STATS], time_stats(paths));
        samples_add(&samples[ONE], time_anew(daemon, NULL, requests, 1, false));
        samples_add(&samples[BATCH], time_anew(daemon, NULL, requests, KERNELS, true));
        samples_add(&samples[FROZEN], time_anew(daemon, folder, requests, KERNELS, false));
    }
    double stats_us = samples_take_median(&samples[STATS]);
    const char *peer = "stat of each, once";
    results_add((struct result){"One hit behind 500 headers", peer,
                                samples_take_median(&samples[ONE]), stats_us, AT_MOST_TIMES, 1.3});
    results_add((struct result){"100 kernels behind them, as a batch", peer,
                                samples_take_median(&samples[BATCH]), stats_us, AT_MOST_TIMES, 3});
    results_add((struct result){"100 kernels behind them, one by one, frozen", peer,
                                samples_take_median(&samples[FROZEN]), stats_us, AT_MOST_TIMES, 3});
    measure_repeats_behind_headers(daemon, paths, requests);
    measure_misses_behind_headers(daemon, options[0]);
}
