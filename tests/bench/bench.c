/* bench [CHART.svg] [PART]...: times compiles and hits beside their peers, and draws the result. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/compile_bench.h"

kcache_client *connect_to(const struct daemon *daemon, uint32_t flags, const char *frozen_folders) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    options.socket_path = daemon->socket;
    options.flags = flags;
    options.frozen_folders = frozen_folders;
    assert_ok(kcache_connect(&options, &client));
    return client;
}

double time_request(kcache_client *client, const kcache_request *request, kcache_origin origin) {
    kcache_module *module = NULL;
    double started = now_us();
    require(kcache_compile(client, request, &module) == KCACHE_OK);
    require(kcache_module_origin(module) == origin);
    kcache_module_free(module);
    return now_us() - started;
}

double time_batch(kcache_client *client, const kcache_request *requests, size_t count,
                  kcache_origin origin) {
    kcache_module *modules[256];
    require(count <= COUNT_OF(modules));
    double started = now_us();
    require(kcache_compile_many(client, requests, count, modules, NULL) == KCACHE_OK);
    for (size_t i = 0; i < count; i++) {
        require(kcache_module_origin(modules[i]) == origin);
        kcache_module_free(modules[i]);
    }
    return now_us() - started;
}

const char *unseen_variant(const char *source) {
    static unsigned count;
    return text("%s// %u\n", source, count++);
}

const kcache_request *cached_variants(const struct daemon *daemon, const char *source,
                                      const char *const *options, size_t count) {
    kcache_request *requests = at_end(free, calloc(count, sizeof *requests));
    require(requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = request_for(unseen_variant(source), options);
    time_batch(daemon->client, requests, count, KCACHE_ORIGIN_COMPILED);
    return requests;
}

double time_round_trip(int socket) {
    char bytes[ECHO_REPLY_BYTES];
    memset(bytes, 0, ECHO_REQUEST_BYTES);
    double started = now_us();
    require(write(socket, bytes, ECHO_REQUEST_BYTES) == ECHO_REQUEST_BYTES);
    require(recv(socket, bytes, sizeof bytes, MSG_WAITALL) == sizeof bytes);
    return now_us() - started;
}

static bool is_chosen(const char *part, char **chosen) {
    for (char **name = chosen; *name; name++) {
        if (strcmp(*name, part) == 0)
            return true;
    }
    return !*chosen;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*measure)(struct daemon *);
    } parts[] = {
        {"hits", measure_hits},    {"gpu", measure_on_gpu},    {"headers", measure_header_checks},
        {"load", measure_load},    {"misses", measure_misses}, {"pch", measure_precompiled_headers},
        {"remote", measure_remote}};
    if (argc > 1 && strcmp(argv[1], "--fresh") == 0)
        return be_fresh_process(argv + 2);
    bool draws = argc > 1 && strstr(argv[1], ".svg");
    const char *chart = !draws ? NULL
                        : argv[1][0] == '/'
                            ? argv[1]
                            : text("%s/%s", (char *)at_end(free, getcwd(NULL, 0)), argv[1]);
    setvbuf(stdout, NULL, _IOLBF, 0);
    use_default_pchs(true);
    scratch_enter(NULL);
    struct daemon *daemon = daemon_start("a", NULL);
    const char *caption = text(
        "kcache %s, NVRTC %s, sm_90, %ld cores.", kcache_version(),
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "nvrtc_version"),
        status_count(daemon, "jobs"));
    printf("%s An idle daemon is %.1f MB resident.\n", caption, resident_mb(daemon->process->pid));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (is_chosen(parts[i].name, argv + 1 + draws))
            parts[i].measure(daemon);
    }
    if (draws) {
        results_draw(chart, caption);
        printf("\nThe chart is %s\n", argv[1]);
    }
    return scratch_leave(NULL);
}
