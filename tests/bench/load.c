/* Hits on a busy daemon: from many clients at once, and while it compiles. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "tests/bench/compile_bench.h"

enum { CLIENTS = 64, TURNS = 7, TURN_US = 400 * 1000 };

static void on_readable(uv_poll_t *poll, int status, int events) {
    static char bytes[ECHO_REPLY_BYTES];
    int socket = *(int *)poll->data;
    (void)status;
    (void)events;
    if (read(socket, bytes, sizeof bytes) <= 0 || write(socket, bytes, sizeof bytes) < 0)
        uv_poll_stop(poll);
}

/* On libuv's poll handles, as the daemon is. */
static int serve_echoes(const void *sockets) {
    static uv_poll_t polls[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        polls[i].data = (int *)sockets + i;
        uv_poll_init(uv_default_loop(), &polls[i], *(int *)polls[i].data);
        uv_poll_start(&polls[i], UV_READABLE, on_readable);
    }
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

struct asker {
    pthread_t thread;
    kcache_client *client; /* NULL: the echo server's turn */
    const kcache_request *request;
    int socket;
    double count;
};

static atomic_bool is_over;

static void *keep_asking(void *argument) {
    struct asker *asker = argument;
    for (; !is_over; asker->count++) {
        if (asker->client)
            time_request(asker->client, asker->request, KCACHE_ORIGIN_MEMORY);
        else
            time_round_trip(asker->socket);
    }
    return NULL;
}

static double time_per_request(struct asker *askers) {
    double count = 0, started = now_us();
    is_over = false;
    for (size_t i = 0; i < CLIENTS; i++)
        require(pthread_create(&askers[i].thread, NULL, keep_asking, &askers[i]) == 0);
    usleep(TURN_US);
    is_over = true;
    for (size_t i = 0; i < CLIENTS; i++) {
        pthread_join(askers[i].thread, NULL);
        count += askers[i].count;
        askers[i].count = 0;
    }
    return (now_us() - started) / count;
}

static void measure_rate(struct daemon *daemon, const kcache_request *requests) {
    static struct asker own[CLIENTS], bare[CLIENTS];
    struct buffer own_samples = {0}, bare_samples = {0};
    int served[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
        bare[i].socket = ends[0];
        served[i] = ends[1];
    }
    process_fork(serve_echoes, served);
    for (size_t i = 0; i < CLIENTS; i++)
        own[i] = (struct asker){.client = connect_to(daemon, KCACHE_CONNECT_NO_REPEATS, NULL),
                                .request = &requests[i]};
    for (int turn = 0; turn < TURNS; turn++) {
        samples_add(&bare_samples, time_per_request(bare));
        samples_add(&own_samples, time_per_request(own));
    }
    for (size_t i = 0; i < CLIENTS; i++)
        kcache_disconnect(own[i].client);
    results_add((struct result){"Time between hits, 64 clients", "A bare echo server",
                                samples_take_median(&own_samples),
                                samples_take_median(&bare_samples), PERCENT_OF_RATE, 70});
}

static double slowest_percent(kcache_client *client, const kcache_request *request) {
    enum { HITS = 3000, PAUSE_US = 500 };
    struct buffer samples = {0};
    for (int i = 0; i < HITS; i++) {
        usleep(PAUSE_US);
        samples_add(&samples, time_request(client, request, KCACHE_ORIGIN_MEMORY));
    }
    return samples_take_quantile(&samples, 0.99);
}

/* Real compiles, with their headers and their commits. An option makes each need a PCH of its own.
 */
static int keep_compiling(const void *argument) {
    const struct daemon *daemon = argument;
    kcache_client *client = connect_to(daemon, 0, NULL);
    const char *source = case_text("cub_sort.cu");
    for (int count = 0;; count++) {
        const char *const *options = WORDS(text("-DOWN=%d_%d", getpid(), count));
        kcache_request request = request_for(source, options);
        time_request(client, &request, KCACHE_ORIGIN_COMPILED);
    }
    return 0;
}

static void measure_tail(struct daemon *daemon, const kcache_request *request) {
    long slots = status_count(daemon, "jobs");
    double idle_us = slowest_percent(daemon->client, request);
    struct process **compilers = at_end(free, calloc(2 * (size_t)slots, sizeof(void *)));
    require(compilers);
    for (long i = 0; i < 2 * slots; i++)
        compilers[i] = process_fork(keep_compiling, daemon);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == slots);
    double busy_us = slowest_percent(daemon->client, request);
    for (long i = 0; i < 2 * slots; i++) {
        kill(compilers[i]->pid, SIGKILL);
        require(process_wait(compilers[i])->status == 128 + SIGKILL);
    }
    WAIT_UNTIL(cJSON_GetArraySize(cJSON_GetObjectItem(status_of(daemon->client), "running")) == 0);
    results_add((struct result){"99th-percentile hit, every compile slot busy",
                                "The same, all idle", busy_us, idle_us, WITHIN_US, 1000});
}

void measure_load(struct daemon *daemon) {
    const kcache_request *requests = cached_variants(daemon, case_text("saxpy.cu"), NULL, CLIENTS);
    measure_rate(daemon, requests);
    measure_tail(daemon, requests);
}
