/* Misses, beside NVRTC called directly in a warm process, with its own cache off. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/compile_bench.h"
#include "tests/support/plain_nvrtc.h"

struct span prepare_raw(const struct daemon *daemon) {
    struct buffer options = {0};
    plain_nvrtc_open(
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "library"), false);
    const kcache_module *module =
        must_compile(daemon->client, request_for(case_text("saxpy.cu"), NULL));
    for (size_t i = 0; kcache_module_option(module, i); i++)
        wire_list_add(&options, span_text(kcache_module_option(module, i)));
    return span_of(at_end(free, options.data), options.size);
}

double time_raw(const char *source, struct span options) {
    SCOPED_BUFFER(body);
    struct job_message job = {
        .source = span_text(source), .name = span_text("k.cu"), .options = options};
    double started = now_us();
    require(plain_nvrtc_compile(&job, &body));
    return now_us() - started;
}

static void compare_misses(const struct daemon *daemon, struct span options, const char *source,
                           int turns, struct result result) {
    struct buffer raw = {0}, own = {0};
    time_raw(source, options);
    for (int turn = 0; turn < turns; turn++) {
        /* Another macro each time, so that no PCH applies. */
        kcache_request request = request_for(text("#define TURN %d\n%s", turn, source), NULL);
        samples_add(&raw, time_raw(request.source, options));
        samples_add(&own, time_request(daemon->client, &request, KCACHE_ORIGIN_COMPILED));
    }
    result.peer = "NVRTC in a warm process";
    result.own_us = samples_take_median(&own);
    result.peer_us = samples_take_median(&raw);
    results_add(result);
}

/* Header N is in folder N, so NVRTC tries 125,000 paths. */
static void measure_many_folders(const struct daemon *daemon, struct span toolkit_options) {
    enum { FOLDERS = 500, TURNS = 7, SETTLING_TIME_S = 3 };
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(options);
    struct buffer raw = {0}, misses = {0}, hits = {0};
    const char *folders[FOLDERS + 1] = {0};
    for (int i = 0; i < FOLDERS; i++) {
        write_text(text("many/d%d/h%d.h", i, i), text("#define V%d %d\n", i, i));
        folders[i] = text("-I%s/d%d", scratch_path("many"), i);
        wire_list_add(&options, span_text(folders[i]));
        buffer_printf(&source, "#include <h%d.h>\n", i);
    }
    buffer_append(&options, toolkit_options);
    buffer_append_text(&source, case_text("saxpy.cu"));
    sleep(SETTLING_TIME_S);
    for (int turn = 0; turn < TURNS; turn++) {
        kcache_request request =
            request_for(text("#define TURN %d\n%s", turn, buffer_text(&source)), folders);
        samples_add(&raw, time_raw(request.source, buffer_span(&options)));
        samples_add(&misses,
                    time_request(client_for(daemon->socket, 0), &request, KCACHE_ORIGIN_COMPILED));
        samples_add(&hits,
                    time_request(client_for(daemon->socket, 0), &request, KCACHE_ORIGIN_MEMORY));
    }
    const char *peer = "NVRTC in a warm process";
    double raw_us = samples_take_median(&raw);
    results_add((struct result){"Miss, 500 headers in 500 -I folders", peer,
                                samples_take_median(&misses), raw_us, AT_MOST_TIMES, 1.5});
    results_add((struct result){"Hit, 500 headers in 500 -I folders", peer,
                                samples_take_median(&hits), raw_us, NO_AIM, 0});
}

struct raw_share {
    struct span options;
    const char *source;
    long count;
    double start_us;
};

/* Prints when it was done. Its first compile takes the fork's page faults. */
static int compile_share(const void *argument) {
    const struct raw_share *share = argument;
    time_raw(share->source, share->options);
    while (now_us() < share->start_us)
        usleep(200);
    for (long i = 0; i < share->count; i++)
        time_raw(share->source, share->options);
    return dprintf(STDOUT_FILENO, "%f", now_us()) < 0;
}

/* What the machine's cores can do at best. */
static double time_raw_side_by_side(struct span options, long kernels, long cores) {
    enum { WARMING_US = 400 * 1000 };
    struct process **processes = at_end(free, calloc((size_t)cores, sizeof(void *)));
    struct raw_share share = {options, case_text("saxpy.cu"), 0, now_us() + WARMING_US};
    double end_us = 0;
    require(processes);
    for (long i = 0; i < cores; i++) {
        share.count = (kernels + i) / cores;
        processes[i] = process_fork(compile_share, &share);
    }
    for (long i = 0; i < cores; i++) {
        double us = strtod(expect(process_wait(processes[i]), 0), NULL);
        end_us = us > end_us ? us : end_us;
    }
    return end_us - share.start_us;
}

static void measure_batch(const struct daemon *daemon, struct span options) {
    enum { KERNELS = 64, TURNS = 7, CORES_FOR_TARGET = 16 };
    struct buffer serial = {0}, batch = {0}, raw = {0};
    long cores = status_count(daemon, "jobs");
    kcache_request requests[KERNELS];
    const char *saxpy = case_text("saxpy.cu");
    for (int turn = 0; turn < TURNS; turn++) {
        double sum_us = 0;
        for (size_t i = 0; i < KERNELS; i++) {
            kcache_request request = request_for(unseen_variant(saxpy), NULL);
            sum_us += time_request(daemon->client, &request, KCACHE_ORIGIN_COMPILED);
            requests[i] = request_for(unseen_variant(saxpy), NULL);
        }
        samples_add(&serial, sum_us);
        samples_add(&batch, time_batch(daemon->client, requests, KERNELS, KCACHE_ORIGIN_COMPILED));
        samples_add(&raw, time_raw_side_by_side(options, KERNELS, cores));
    }
    const char *name = "64 misses of saxpy as one batch";
    double batch_us = samples_take_median(&batch);
    results_add((struct result){name, "The same, one after another", batch_us,
                                samples_take_median(&serial),
                                cores >= CORES_FOR_TARGET ? TIMES_FASTER : NO_AIM, 12});
    results_add((struct result){name, "NVRTC in a warm process on each core", batch_us,
                                samples_take_median(&raw), NO_AIM, 0});
}

void measure_misses(struct daemon *daemon) {
    struct span options = prepare_raw(daemon);
    compare_misses(daemon, options, case_text("saxpy.cu"), 61,
                   (struct result){"Miss, saxpy", .aim = AT_MOST_TIMES, .target = 1.1});
    compare_misses(daemon, options, case_text("cub_sort.cu"), 5,
                   (struct result){"Miss, cub_sort, with no PCH", .aim = NO_AIM});
    measure_many_folders(daemon, options);
    measure_batch(daemon, options);
}

/* cub_sort.cu, with a kernel of another name and block size. */
static const char *sort_kernel(const char *original, int number) {
    const char *name = strstr(original, "void s("), *block = strstr(original, "128");
    require(name && block > name);
    name += strlen("void s");
    return text("%.*s%d%.*s%d%s", (int)(name - original), original, number, (int)(block - name),
                name, 32 * (1 + number % 8), block + strlen("128"));
}

/* kcache's run comes first and unbroken, so that no PCH is made during the peer's time. */
void measure_precompiled_headers(struct daemon *daemon) {
    enum { KERNELS = 20, TURNS = 3 };
    struct buffer own_sums = {0}, raw_sums = {0}, own_last = {0}, raw_last = {0};
    struct span options = prepare_raw(daemon);
    const char *original = case_text("cub_sort.cu");
    time_raw(original, options);
    for (int turn = 0; turn < TURNS; turn++) {
        struct daemon *fresh = daemon_start("b", WORDS("--cache-dir", text("pch%d", turn)));
        double own_us = 0, raw_us = 0;
        for (int i = 0; i < KERNELS; i++) {
            const char *file = text("sort%d.cu", i);
            write_text(file, sort_kernel(original, i));
            double started = now_us();
            assert_string_equal(
                json_string(finish_compile(start_compile(fresh->socket, file)), "origin"),
                "compiled");
            own_us += now_us() - started;
            if (i >= KERNELS / 2)
                samples_add(&own_last, now_us() - started);
        }
        daemon_stop(fresh);
        for (int i = 0; i < KERNELS; i++) {
            double us = time_raw(sort_kernel(original, i), options);
            raw_us += us;
            if (i >= KERNELS / 2)
                samples_add(&raw_last, us);
        }
        samples_add(&own_sums, own_us);
        samples_add(&raw_sums, raw_us);
    }
    const char *peer = "NVRTC in a warm process";
    results_add((struct result){"20 kernels behind cub_sort's includes, each from a new process",
                                peer, samples_take_median(&own_sums),
                                samples_take_median(&raw_sums), TIMES_FASTER, 2.5});
    results_add((struct result){"One of those, once the PCH exists", peer,
                                samples_take_median(&own_last), samples_take_median(&raw_last),
                                TIMES_FASTER, 3});
}
