/*
 * Times launches through an executor beside the Driver API used directly. The two take turns, and
 * each figure is a median. For a fresh process, this program runs itself.
 */
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/measure.h"
#include "tests/bench/route.h"
#include "tests/support/launching.h"

enum { DIRECT, SERVED, ROUTES };
enum { ELEMENTS = 512, CLIENTS = 32, UPLOAD_BYTES = 256 << 20, IDLE_S = 3 };

static const struct route *const routes[ROUTES] = {&direct_route, &kcache_route};
static const struct program programs[] = {{"saxpy", "saxpy", ELEMENTS},
                                          {"cub_sort", "s", ELEMENTS / 4}};

/* Prints the microseconds from its start to a result that is right. */
static int be_fresh_client(const struct route *route, const struct program *program, bool stays) {
    union {
        float reals[ELEMENTS];
        int keys[ELEMENTS];
    } data;
    bool is_saxpy = program == &programs[0];
    for (int i = 0; i < ELEMENTS; i++)
        data.reals[i] = (float)(ELEMENTS - i); /* these sort as integers too */
    double started = now_us();
    route->open(program);
    uint64_t x = route->alloc(sizeof data), y = route->alloc(sizeof data);
    route->upload(x, &data, sizeof data);
    route->upload(y, &data, sizeof data);
    route->launch(x, y);
    route->download(&data, y, sizeof data);
    double elapsed = now_us() - started;
    for (int i = 0; i < ELEMENTS; i++) {
        if (data.reals[i] != (float)(is_saxpy ? 3 * (ELEMENTS - i) : i + 1))
            return EXIT_FAILURE;
    }
    printf("%f\n", elapsed);
    return stays ? pause() : EXIT_SUCCESS;
}

static struct process *start_client(int route, size_t program, bool stays) {
    return process_start(WORDS(built("tests/launch-bench"), text("%d", route), text("%zu", program),
                               stays ? "stay" : "go"));
}

struct pair {
    double of[ROUTES];
};

static double print_pair(const char *name, struct pair pair, double scale, const char *unit) {
    printf("  %-42s %10.3f %10.3f %s\n", name, pair.of[DIRECT] / scale, pair.of[SERVED] / scale,
           unit);
    return pair.of[SERVED] / pair.of[DIRECT];
}

static struct pair take_turns(double (*measure)(int route, size_t variant), size_t variant,
                              int turns, int repeats) {
    struct buffer samples[ROUTES] = {0};
    for (int turn = 0; turn < turns * ROUTES; turn++) {
        for (int repeat = 0; repeat < repeats; repeat++)
            samples_add(&samples[turn % ROUTES], measure(turn % ROUTES, variant));
    }
    return (struct pair){
        {samples_take_median(&samples[DIRECT]), samples_take_median(&samples[SERVED])}};
}

static double first_result(int route, size_t program) {
    return strtod(expect(process_wait(start_client(route, program, false)), 0), NULL);
}

/* No executor is running before, so its context counts. */
static double memory_of_clients(int route, size_t unused) {
    (void)unused;
    struct process *clients[CLIENTS];
    size_t before = gpu_bytes_in_use();
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = start_client(route, 0, true);
    for (size_t i = 0; i < CLIENTS; i++)
        WAIT_UNTIL(read_bytes(clients[i]->out_path).size > 0);
    size_t added = gpu_bytes_in_use() - before;
    for (size_t i = 0; i < CLIENTS; i++)
        kill(clients[i]->pid, SIGTERM);
    for (size_t i = 0; i < CLIENTS; i++)
        process_wait(clients[i]);
    return (double)added;
}

static uint64_t buffers[ROUTES];
static void *hosts[ROUTES][2]; /* pinned, and ordinary */

static void launch_many(int route, size_t count) {
    for (size_t i = 0; i < count; i++)
        routes[route]->launch(buffers[route], buffers[route] + ELEMENTS * sizeof(float));
}

static double launch_and_sync(int route, size_t pause_us) {
    if (pause_us > 0)
        usleep((useconds_t)pause_us);
    double started = now_us();
    launch_many(route, 1);
    routes[route]->sync();
    return now_us() - started;
}

static double sustained(int route, size_t count) {
    double started = now_us();
    launch_many(route, count);
    routes[route]->sync();
    return (now_us() - started) / (double)count;
}

static double sustained_cpu(int route, size_t count) {
    uint64_t started = clock_us(CLOCK_THREAD_CPUTIME_ID);
    sustained(route, count);
    return (double)(clock_us(CLOCK_THREAD_CPUTIME_ID) - started) / (double)count;
}

static double time_in_call(int route, size_t count) {
    double started = now_us();
    launch_many(route, count);
    double elapsed = now_us() - started;
    routes[route]->sync();
    return elapsed / (double)count;
}

static double upload(int route, size_t is_ordinary) {
    double started = now_us();
    routes[route]->upload(buffers[route], hosts[route][is_ordinary], UPLOAD_BYTES);
    routes[route]->sync();
    return now_us() - started;
}

struct cpu_time {
    double own_us, drivers_us;
};

/* The driver names its threads "cuda-EvtHandlr" and the like. */
static void add_cpu_time(struct cpu_time *time, pid_t pid, double weight) {
    glob_t threads;
    require(glob(text("/proc/%d/task/*", pid), 0, NULL, &threads) == 0);
    for (char **thread = threads.gl_pathv; *thread; thread++) {
        bool is_drivers = span_starts_with(read_bytes(text("%s/comm", *thread)), span_text("cuda"));
        *(is_drivers ? &time->drivers_us : &time->own_us) +=
            weight * strtod(read_bytes(text("%s/schedstat", *thread)).data, NULL) / 1e3;
    }
    globfree(&threads);
}

/* This process has a context, and is a client that has just launched. Gives kcache's own time. */
static double print_idle_cpu(const struct daemon *daemon) {
    pid_t executor = (pid_t)executor_figure(daemon, 0, "pid");
    struct cpu_time times[ROUTES] = {0};
    for (int is_end = 0; is_end < 2; is_end++) {
        double weight = (is_end ? 1.0 : -1.0) / IDLE_S;
        sleep(is_end ? IDLE_S : 1);
        add_cpu_time(&times[DIRECT], getpid(), weight);
        add_cpu_time(&times[SERVED], executor, weight);
        add_cpu_time(&times[SERVED], daemon->process->pid, weight);
    }
    print_pair("idle, CPU a second in the driver's threads",
               (struct pair){{times[DIRECT].drivers_us, times[SERVED].drivers_us}}, 1e3, "ms");
    return fabs(round(times[SERVED].own_us));
}

static void open_routes(void) {
    kcache_route.open(&programs[0]);
    for (int route = 0; route < ROUTES; route++) {
        buffers[route] = routes[route]->alloc(UPLOAD_BYTES);
        hosts[route][0] = memset(routes[route]->host_alloc(UPLOAD_BYTES), 1, UPLOAD_BYTES);
        hosts[route][1] = at_end(free, malloc(UPLOAD_BYTES));
        require(hosts[route][1]);
        memset(hosts[route][1], 1, UPLOAD_BYTES);
    }
}

static void compare(void) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const char *file = text("%s.cu", programs[i].name);
        write_text(file, case_text(file));
        write_bytes(text("%s.cubin", programs[i].name),
                    output_of(module_of_case(daemon, file), KCACHE_OUTPUT_IMAGE));
    }
    direct_route.open(&programs[0]);
    printf("\nLaunches on %s, %ld cores\n  %-42s %10s %10s\n", gpu_name(),
           status_count(daemon, "jobs"), "", "direct", "kcache");
    double memory = print_pair(
        "GPU memory of 32 clients",
        (struct pair){{memory_of_clients(DIRECT, 0), (sleep(2), memory_of_clients(SERVED, 0))}},
        1 << 20, "MiB");
    double saxpy = print_pair("first saxpy result of a process", take_turns(first_result, 0, 11, 1),
                              1e3, "ms");
    double sort = print_pair("first cub_sort result of a process",
                             take_turns(first_result, 1, 11, 1), 1e3, "ms");
    open_routes();
    double latency =
        print_pair("launch and sync", take_turns(launch_and_sync, 0, 10, 1000), 1, "us");
    print_pair("the same, after a pause of 1 ms", take_turns(launch_and_sync, 1000, 5, 100), 1,
               "us");
    double interval =
        print_pair("sustained, time a launch", take_turns(sustained, 50000, 9, 1), 1, "us");
    double cpu = print_pair("sustained, the client's CPU time a launch",
                            take_turns(sustained_cpu, 50000, 5, 1), 1, "us");
    double call = print_pair("time in the call, in bursts of 500",
                             take_turns(time_in_call, 500, 10, 10), 1, "us");
    double pinned = print_pair("256 MiB upload, pinned", take_turns(upload, 0, 5, 5), 1e3, "ms");
    print_pair("256 MiB upload, ordinary memory", take_turns(upload, 1, 5, 2), 1e3, "ms");
    double idle_us = print_idle_cpu(daemon);

    puts("\nTargets, kcache to direct");
    print_target("first saxpy result, faster by", 1 / saxpy, AT_LEAST, 100, "x");
    printf("  %-50s %8.3fx\n", "first cub_sort result, faster by", 1 / sort);
    print_target("GPU memory of 32 clients, smaller by", 1 / memory, AT_LEAST, 20, "x");
    print_target("launch and sync", latency, AT_MOST, 1.3, "x");
    print_target("sustained rate", 1 / interval, AT_LEAST, 1, "x");
    print_target("the client's CPU time a sustained launch", cpu, AT_MOST, 0.2, "x");
    print_target("the client's time in the call", call, AT_MOST, 0.2, "x");
    print_target("pinned bandwidth", 100 / pinned, AT_LEAST, 90, "%");
    print_target("idle, CPU a second in kcache's own threads", idle_us, AT_MOST, 0, " us");
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 4)
        return be_fresh_client(routes[argv[1][0] == '1'], &programs[argv[2][0] == '1'],
                               strcmp(argv[3], "stay") == 0);
    setenv("KCACHE_TEST_GPU", "1", 1);
    if (!has_real_gpu()) {
        puts("\nLaunches are skipped: the NVIDIA driver is missing or shows no GPU.");
        return EXIT_SUCCESS;
    }
    scratch_enter(NULL);
    compare();
    return scratch_leave(NULL);
}
