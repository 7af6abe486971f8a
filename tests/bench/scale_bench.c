/*
 * Whether the daemon stays as it is over many clients and requests, and as its store grows. The two
 * stores take turns, so that noise from the machine reaches both alike.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/store/records.h"
#include "proto/worker.h"
#include "tests/bench/measure.h"
#include "tests/support/daemon.h"
#include "tests/support/stores.h"
#include "util/text.h"

enum { CLIENTS = 1000, LOOKS = 10, KERNELS = 8, SOURCE_BYTES = 512 };

static kcache_origin ask(kcache_client *client, const char *source) {
    kcache_request request = request_for(source, NULL);
    kcache_module *module = NULL;
    require(kcache_compile(client, &request, &module) == KCACHE_OK);
    kcache_origin origin = kcache_module_origin(module);
    kcache_module_free(module);
    return origin;
}

static kcache_client *connect_anew(kcache_client *old) {
    kcache_client *client = NULL;
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_disconnect(old);
    options.flags = KCACHE_CONNECT_NO_REPEATS;
    require(kcache_connect(&options, &client) == KCACHE_OK);
    return client;
}

/* Mostly hits: plain, behind a header, and large enough for a descriptor. Now and then a new
 * connection, the status, an error, or a compile whose entry the small memory cache must make room
 * for. */
static void make_one_request(kcache_client **client, const char *const *sources, uint64_t *seed) {
    uint32_t lot = random_below(seed, 100000);
    char *status = NULL, source[SOURCE_BYTES];
    if (lot < 1000)
        *client = connect_anew(*client);
    if (lot < 50) {
        snprintf(source, sizeof source, "__global__ void k(int *p) { *p = %u; }",
                 random_below(seed, 400));
        ask(*client, source);
    } else if (lot < 55) {
        kcache_request request = request_for("wrong", NULL);
        require(kcache_compile(*client, &request, &(kcache_module *){NULL}) ==
                KCACHE_ERROR_COMPILE);
    } else if (lot < 200) {
        require(kcache_status(*client, &status) == KCACHE_OK);
    } else {
        ask(*client, sources[lot % KERNELS]);
    }
    free(status);
}

static void measure_endurance(int requests) {
    static kcache_client *clients[CLIENTS];
    const char *sources[KERNELS] = {
        case_text("header_gain.cu"),
        "__device__ char t[99999] = {1}; __global__ void k(char *p) { *p = t[*p]; }"};
    struct daemon *daemon =
        daemon_start("a", WORDS("--cache-dir", "busy", "--memory-cache", "256K"));
    double megabytes[LOOKS];
    size_t descriptors[LOOKS];
    uint64_t seed = 1;
    write_text("gain.h", "#define GAIN 3\n");
    for (size_t i = 2; i < KERNELS; i++)
        sources[i] = text("%s// %zu\n", case_text("saxpy.cu"), i);
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = connect_anew(NULL);
    printf("\n%d connected clients\n  %9s %12s %12s\n", CLIENTS, "requests", "resident MB",
           "descriptors");
    for (int look = 0; look < LOOKS; look++) {
        for (int i = 0; i < requests / LOOKS; i++)
            make_one_request(&clients[random_below(&seed, CLIENTS)], sources, &seed);
        WAIT_UNTIL(status_count(daemon, "clients") == CLIENTS + 1);
        megabytes[look] = resident_mb(daemon->process->pid);
        descriptors[look] = open_fd_count(daemon->process->pid);
        printf("  %9d %12.1f %12zu\n", (look + 1) * (requests / LOOKS), megabytes[look],
               descriptors[look]);
    }
    print_target("memory at the end, to that after a fifth", megabytes[LOOKS - 1] / megabytes[1],
                 AT_MOST, 1.05, "x");
    print_target("descriptors, likewise", (double)descriptors[LOOKS - 1] / (double)descriptors[1],
                 AT_MOST, 1.005, "x");
    for (size_t i = 0; i < CLIENTS; i++)
        kcache_disconnect(clients[i]);
    daemon_stop(daemon);
}

static const char *variant(char source[SOURCE_BYTES], const char *saxpy, uint32_t number) {
    snprintf(source, SOURCE_BYTES, "%s// %u\n", saxpy, number);
    return source;
}

/* One real compile, and copies of its entry for sources that differ in a comment. */
static void fill_store(const char *folder, const char *saxpy, uint32_t count) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct entry_id id;
    struct job_message job;
    char source[SOURCE_BYTES];
    require(text_parse_hex(kcache_module_id(must_compile(
                               daemon->client, request_for(variant(source, saxpy, 0), NULL))),
                           id.bytes, sizeof id.bytes));
    daemon_stop(daemon);
    struct store_context *store = test_store_open(5ULL << 30, NO_USER_BOUND);
    struct entry *real = records_load(store->database, &id, &(damaged_entries){0});
    require(real && wire_decode(real->request, &job_schema, &job) == 0);
    for (uint32_t number = 1; number < count; number++) {
        SCOPED_BUFFER(request);
        job.source = span_text(variant(source, saxpy, number));
        wire_encode(&request, &job_schema, &job);
        struct entry *copy =
            entry_new(ENTRY_MODULE, buffer_span(&request), real->manifest, real->body);
        copy->key = fast_hash_of(copy->request);
        copy->id = entry_id_of(digest_of(copy->request), copy->manifest);
        copy->compile_us = real->compile_us;
        copy->created_us = clock_us(CLOCK_REALTIME);
        write_entry(store, copy, geteuid());
        entry_unref(copy);
    }
    entry_unref(real);
    test_store_close(store);
    require(rename("cache", folder) == 0);
}

static void measure_growth(void) {
    enum { TURNS = 15, HITS_PER_TURN = 1000 };
    static const uint32_t counts[] = {10000, 100000};
    struct buffer starts[COUNT_OF(counts)] = {0}, hits[COUNT_OF(counts)] = {0};
    double start_us[COUNT_OF(counts)], hit_us[COUNT_OF(counts)], disk_mb[COUNT_OF(counts)];
    const char *saxpy = case_text("saxpy.cu");
    char source[SOURCE_BYTES];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        fill_store(text("store%zu", i), saxpy, counts[i]);
    for (size_t turn = 0; turn < TURNS * COUNT_OF(counts); turn++) {
        size_t i = turn % COUNT_OF(counts);
        double started = now_us();
        struct daemon *daemon =
            daemon_start("a", WORDS("--cache-dir", text("store%zu", i), "--memory-cache", "0"));
        for (int hit = 0; hit <= HITS_PER_TURN; hit++, started = now_us()) {
            require(ask(daemon->client, variant(source, saxpy, random_below(&seed, counts[i]))) ==
                    KCACHE_ORIGIN_DISK);
            samples_add(hit == 0 ? &starts[i] : &hits[i], now_us() - started);
        }
        require(status_count(daemon, "entries") == counts[i]);
        disk_mb[i] = (double)status_count(daemon, "disk_bytes") / 1e6;
        daemon_stop(daemon);
    }
    printf("\nA growing store, %d turns\n  %9s %10s %22s %22s\n", TURNS, "entries", "disk MB",
           "start to first hit, ms", "random disk hit, us");
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        start_us[i] = samples_take_median(&starts[i]);
        hit_us[i] = samples_take_median(&hits[i]);
        printf("  %9u %10.0f %22.1f %22.1f\n", counts[i], disk_mb[i], start_us[i] / 1000,
               hit_us[i]);
    }
    print_target("start-up at 100,000 entries, to that at 10,000", start_us[1] / start_us[0],
                 AT_MOST, 1.5, "x");
    print_target("disk hit, likewise", hit_us[1] / hit_us[0], AT_MOST, 1.5, "x");
}

/* The one argument is how many millions of requests to make. */
int main(int argc, char **argv) {
    struct rlimit files;
    require(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    use_default_pchs(true);
    scratch_enter(NULL);
    long millions = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    require(millions >= 1 && millions <= 2000);
    measure_endurance((int)millions * 1000 * 1000);
    measure_growth();
    return scratch_leave(NULL);
}
