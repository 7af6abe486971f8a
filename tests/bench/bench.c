/*
 * Times kcache beside its peers in one run. The measurements of a table take turns, so that noise
 * from the machine reaches all of them alike, and each figure is a median.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/bench/measure.h"
#include "tests/support/daemon.h"
#include "tests/support/plain_nvrtc.h"

enum { ECHO_REQUEST_BYTES = 256, ECHO_REPLY_BYTES = 4096, HITS_PER_TURN = 500 };

struct subject {
    const char *source;
    struct buffer options; /* as the daemon gives them to NVRTC */
    kcache_client *warm, *uncached;
    int echo;
};

static void expect_origin(kcache_client *client, const char *source, kcache_origin origin) {
    kcache_request request = request_for(source, NULL);
    kcache_module *module = NULL;
    require(kcache_compile(client, &request, &module) == KCACHE_OK);
    require(kcache_module_origin(module) == origin);
    kcache_module_free(module);
}

static const char *unseen_variant(const char *source) {
    static unsigned count;
    return text("%s// %u\n", source, count++);
}

static void raw_nvrtc(const struct subject *subject) {
    SCOPED_BUFFER(body);
    struct job_message job = {.source = span_text(unseen_variant(subject->source)),
                              .name = span_text("k.cu"),
                              .options = buffer_span(&subject->options)};
    require(plain_nvrtc_compile(&job, &body));
}

static void miss(const struct subject *subject) {
    expect_origin(subject->warm, unseen_variant(subject->source), KCACHE_ORIGIN_COMPILED);
}

static void memory_hit(const struct subject *subject) {
    expect_origin(subject->warm, subject->source, KCACHE_ORIGIN_MEMORY);
}

static void disk_hit(const struct subject *subject) {
    expect_origin(subject->uncached, subject->source, KCACHE_ORIGIN_DISK);
}

static void round_trip(const struct subject *subject) {
    static char bytes[ECHO_REPLY_BYTES];
    require(write(subject->echo, bytes, ECHO_REQUEST_BYTES) == ECHO_REQUEST_BYTES);
    require(recv(subject->echo, bytes, sizeof bytes, MSG_WAITALL) == sizeof bytes);
}

/* A process that does nothing but read a request and write a reply. It ends with the socket. */
static int start_echo(void) {
    static char bytes[ECHO_REPLY_BYTES];
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    if (fork() == 0) {
        close(ends[0]);
        while (read(ends[1], bytes, sizeof bytes) > 0 && write(ends[1], bytes, sizeof bytes) > 0) {
        }
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

enum measure { RAW_NVRTC, MISS, ROUND_TRIP, MEMORY_HIT, DISK_HIT, LONE_TRIP, LONE_HIT, MEASURES };

/* After a pause, the process that answers has gone to sleep and must be woken. */
static const struct {
    const char *name;
    void (*perform)(const struct subject *);
    int repeats;
    useconds_t pause_us;
    enum measure peer;
} measures[MEASURES] = {
    [RAW_NVRTC] = {"raw NVRTC", raw_nvrtc, 1, 0, RAW_NVRTC},
    [MISS] = {"miss", miss, 1, 0, RAW_NVRTC},
    [ROUND_TRIP] = {"bare round trip", round_trip, HITS_PER_TURN, 0, ROUND_TRIP},
    [MEMORY_HIT] = {"memory hit", memory_hit, HITS_PER_TURN, 0, ROUND_TRIP},
    [DISK_HIT] = {"disk hit", disk_hit, HITS_PER_TURN / 10, 0, ROUND_TRIP},
    [LONE_TRIP] = {"bare round trip, paused", round_trip, HITS_PER_TURN / 25, 1000, LONE_TRIP},
    [LONE_HIT] = {"memory hit, paused", memory_hit, HITS_PER_TURN / 25, 1000, LONE_TRIP},
};

static void take_medians(const struct subject *subject, int turns, double medians[MEASURES]) {
    struct buffer samples[MEASURES] = {0};
    for (int turn = 0; turn < turns; turn++) {
        for (size_t i = 0; i < MEASURES; i++) {
            for (int repeat = 0; repeat < measures[i].repeats; repeat++) {
                if (measures[i].pause_us > 0)
                    usleep(measures[i].pause_us);
                double started = now_us();
                measures[i].perform(subject);
                samples_add(&samples[i], now_us() - started);
            }
        }
    }
    for (size_t i = 0; i < MEASURES; i++)
        medians[i] = samples_take_median(&samples[i]);
}

static void print_table(const char *name, int turns, struct subject subject,
                        double ratios[MEASURES]) {
    double medians[MEASURES];
    subject.source = case_text(name);
    const kcache_module *module = must_compile(subject.warm, request_for(subject.source, NULL));
    for (size_t i = 0; kcache_module_option(module, i); i++)
        wire_list_add(&subject.options, span_text(kcache_module_option(module, i)));
    raw_nvrtc(&subject);
    take_medians(&subject, turns, medians);
    buffer_free(&subject.options);

    printf("\n%s, %d turns\n", name, turns);
    for (size_t i = 0; i < MEASURES; i++) {
        bool is_long = medians[i] >= 1000;
        ratios[i] = medians[i] / medians[measures[i].peer];
        printf("  %-24s %8.1f %s", measures[i].name, medians[i] / (is_long ? 1000 : 1),
               is_long ? "ms" : "us");
        if (measures[i].peer != i)
            printf("  %7.2fx %s", ratios[i], measures[measures[i].peer].name);
        putchar('\n');
    }
}

int main(void) {
    double saxpy[MEASURES], cub_sort[MEASURES];
    setvbuf(stdout, NULL, _IOLBF, 0);
    scratch_enter(NULL);
    int echo = start_echo();
    struct daemon *daemon = daemon_start("a", NULL);
    double fresh_mb = resident_mb(daemon->process->pid);
    struct subject subject = {.warm = daemon->client,
                              .uncached = daemon_start("b", WORDS("--memory-cache", "0"))->client,
                              .echo = echo};
    const cJSON *toolkit = cJSON_GetObjectItem(status_of(daemon->client), "toolkit");
    plain_nvrtc_open(json_string(toolkit, "library"));
    printf("kcache %s, NVRTC %s, sm_90, %ld cores\n", kcache_version(),
           json_string(toolkit, "nvrtc_version"), status_count(daemon, "jobs"));

    print_table("saxpy.cu", 61, subject, saxpy);
    print_table("cub_sort.cu", 5, subject, cub_sort);
    puts("\nTargets");
    print_target("saxpy memory hit to bare round trip", saxpy[MEMORY_HIT], AT_MOST, 2, "x");
    print_target("the same, each after a pause of 1 ms", saxpy[LONE_HIT], AT_MOST, 2, "x");
    print_target("saxpy miss to raw NVRTC", saxpy[MISS], AT_MOST, 1.3, "x");
    print_target("cub_sort miss to raw NVRTC", cub_sort[MISS], AT_MOST, 1.3, "x");
    print_target("idle daemon, resident, when new", fresh_mb, AT_MOST, 20, " MB");
    print_target("idle daemon, resident, after all of the above", resident_mb(daemon->process->pid),
                 AT_MOST, 20, " MB");
    return scratch_leave(NULL);
}
