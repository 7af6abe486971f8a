/*
 * Kills daemons, compilers and clients at seeded moments, under load. Nothing wrong may be served,
 * and nothing that was served may be lost. $KCACHE_SOAK_ROUNDS and $KCACHE_SOAK_SEED change the
 * run.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/manage.h"

enum { DAEMONS = 2, CLIENTS = 4, LONGEST_PAUSE_US = 150 * 1000, ID_LINE_BYTES = 33 };
enum { WRONG_CUBIN = 10, WRONG_ERROR };

struct asker {
    const char *socket;
    uint64_t seed;
    int first_number, gain;
};

/* Half of the requests are new, and the rest are ones that the other clients make too. Clients see
 * one of two headers, and every eighth module is large enough to come as a descriptor. */
static int keep_asking(const void *argument) {
    struct asker asker = *(const struct asker *)argument;
    kcache_client *client = NULL;
    int served = open("served", O_WRONLY | O_APPEND);
    if (setenv("KCACHE_SOCKET", asker.socket, 1) < 0 || chdir(text("gain%d", asker.gain)) < 0)
        return WRONG_ERROR;
    for (int newest = asker.first_number;; usleep(1000)) {
        int number = random_below(&asker.seed, 2)
                         ? ++newest
                         : 1 + (int)random_below(&asker.seed, (size_t)newest);
        char source[256], line[64];
        snprintf(source, sizeof source,
                 "#include \"gain.h\"\n__device__ char t[%d] = {1};\n__global__ void k(int *p) { "
                 "*p = %d + GAIN; }",
                 number % 8 ? 1 : 99999, number);
        kcache_request request = request_for(source, NULL);
        kcache_module *module = NULL;
        kcache_code code = client ? KCACHE_OK : kcache_connect(NULL, &client);
        code = code ? code : kcache_compile(client, &request, &module);
        /* A request gives up if its compiler or its daemon is killed time after time. */
        if (code == KCACHE_ERROR_NO_DAEMON || code == KCACHE_ERROR_CRASH ||
            code == KCACHE_ERROR_TOOLKIT)
            continue;
        if (code != KCACHE_OK)
            return fputs(kcache_last_error()->message, stderr) >= 0 ? WRONG_ERROR : 1;
        snprintf(line, sizeof line, " %d;", number + asker.gain * 100000000);
        if (!strstr(output_of(module, KCACHE_OUTPUT_PTX).data, line))
            return WRONG_CUBIN;
        snprintf(line, sizeof line, "%s\n", kcache_module_id(module));
        fd_write_all(served, span_text(line));
        kcache_module_free(module);
    }
}

static void kill_client(struct process *client) {
    kill(client->pid, SIGKILL);
    expect(process_wait(client), 128 + SIGKILL);
}

static size_t served_count(void) {
    struct stat status;
    require(stat("served", &status) == 0);
    return (size_t)status.st_size / ID_LINE_BYTES;
}

/* A client ends by itself only if it was served something wrong. */
static bool has_served_more(size_t count, struct process *const clients[CLIENTS]) {
    for (int i = 0; i < CLIENTS; i++) {
        siginfo_t ended = {0};
        waitid(P_PID, (id_t)clients[i]->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid != 0)
            kill_client(clients[i]);
    }
    return served_count() > count;
}

/* 0 if it has none just now. */
static pid_t some_child(pid_t parent, uint64_t *seed) {
    SCOPED_BUFFER(children);
    pid_t chosen = 0;
    file_read(text("/proc/%d/task/%d/children", parent, parent), 4096, &children);
    struct span rest = span_text(buffer_text(&children));
    for (size_t count = 1; rest.size > 0; count++) {
        pid_t child = (pid_t)strtol(span_cut(&rest, ' ').data, NULL, 10);
        chosen = random_below(seed, count) == 0 ? child : chosen;
    }
    return chosen;
}

static bool kill_compiler(const struct daemon *daemon, uint64_t seed) {
    pid_t server = some_child(daemon->process->pid, &seed);
    pid_t victim = server > 0 && random_below(&seed, 4) > 0 ? some_child(server, &seed) : server;
    return victim > 0 && kill(victim, SIGKILL) == 0;
}

static int compare_ids(const void *a, const void *b) {
    return memcmp(a, b, ID_LINE_BYTES - 1);
}

/* Returns how many different entries there are. */
static size_t assert_none_is_lost(const struct daemon *daemon) {
    SCOPED_BUFFER(served);
    SCOPED_BUFFER(stored);
    assert_int_equal(file_read("served", SIZE_MAX / 8, &served), 0);
    assert_contains(expect(KCACHE("verify"), 0), "Nothing is damaged");
    struct span rest = span_text(expect(KCACHE("list"), 0));
    for (span_cut(&rest, '\n'); rest.size > 0;)
        buffer_append(&stored, span_of(span_cut(&rest, '\n').data, ID_LINE_BYTES));
    size_t count = stored.size / ID_LINE_BYTES;
    qsort((char *)buffer_text(&stored), count, ID_LINE_BYTES, compare_ids);
    for (size_t at = 0; at + ID_LINE_BYTES <= served.size; at += ID_LINE_BYTES) {
        if (!bsearch(served.data + at, buffer_text(&stored), count, ID_LINE_BYTES, compare_ids))
            fail_msg("%.32s was served, and is not in the store", served.data + at);
    }
    assert_int_equal(status_count(daemon, "ruined_stores"), 0);
    return count;
}

static uint64_t setting(const char *name, uint64_t otherwise) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

TEST(kills_at_random_moments_lose_nothing_and_serve_nothing_wrong) {
    uint64_t seed = setting("KCACHE_SOAK_SEED", 1) * 2 + 1,
             rounds = setting("KCACHE_SOAK_ROUNDS", 36);
    struct daemon *daemons[DAEMONS] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    struct process *clients[CLIENTS] = {0};
    unsigned kills[3] = {0};
    write_text("served", "");
    for (int gain = 1; gain <= 2; gain++)
        write_text(text("gain%d/gain.h", gain), text("#define GAIN %d00000000\n", gain));
    for (uint64_t round = 0; round < rounds; round++) {
        for (int i = 0; i < CLIENTS; i++) {
            if (!clients[i] || clients[i]->pid == 0)
                clients[i] =
                    process_fork(keep_asking, &(struct asker){daemons[i % DAEMONS]->socket,
                                                              seed + (uint64_t)i * 2,
                                                              1 + (int)round * 4, 1 + i / DAEMONS});
        }
        /* Work goes on after every kill. So a slow machine takes longer, and tests no less. */
        size_t served = served_count();
        WAIT_UNTIL(has_served_more(served, clients));
        WAIT_UNTIL(status_count(daemons[0], "entries") > (long)round / 2);
        usleep(random_below(&seed, LONGEST_PAUSE_US));
        uint32_t kind = random_below(&seed, COUNT_OF(kills)), which = random_below(&seed, CLIENTS);
        if (kind == 0) {
            daemon_kill(daemons[which % DAEMONS]);
            daemons[which % DAEMONS] = daemon_start(which % DAEMONS ? "b" : "a", NULL);
        } else if (kind == 1) {
            for (uint64_t attempt = seed; !kill_compiler(daemons[which % DAEMONS], attempt);
                 attempt += 2)
                status_of(daemons[which % DAEMONS]->client); /* which starts one */
        } else {
            kill_client(clients[which]);
        }
        kills[kind]++;
        if (round % 100 == 99)
            printf("round %ju: %zu entries, none lost\n", (uintmax_t)round + 1,
                   assert_none_is_lost(daemons[0]));
    }
    for (int i = 0; i < CLIENTS; i++) {
        if (clients[i] && clients[i]->pid > 0)
            kill_client(clients[i]);
    }
    for (int i = 0; i < DAEMONS; i++)
        daemon_kill(daemons[i]);
    size_t entries = assert_none_is_lost(daemon_start("a", NULL));
    printf("%u daemons, %u compilers and %u clients killed; %zu requests served, %zu entries, none "
           "lost\n",
           kills[0], kills[1], kills[2], served_count(), entries);
    assert_true(entries >= rounds / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(kills_at_random_moments_lose_nothing_and_serve_nothing_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
