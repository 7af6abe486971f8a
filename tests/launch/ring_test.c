/* A client that writes what it likes, in its ring and on its socket, hurts only itself. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/limits.h"
#include "tests/support/launching.h"
#include "tests/support/raw_session.h"

enum { SLAB = 2 << 20 };

/* A well-behaved client of the same executor, whose variables would show its end. */
struct witness {
    struct daemon *daemon;
    struct rig *rig;
    uint64_t buffer;
};

static struct witness witness_start(void) {
    struct witness witness = {.daemon = gpu_daemon_start(NULL)};
    witness.rig = rig_open(witness.daemon->client, 0);
    witness.buffer = buffer_of_words(witness.rig, 1, 1234);
    assert_ok(kcache_queue_write_global(
        witness.rig->queue, module_of_case(witness.daemon, "globals.cu"), "tally", 0, "abc", 4));
    return witness;
}

static void assert_unharmed(struct witness witness) {
    assert_int_equal(word_at(witness.rig, witness.buffer), 1234);
    assert_int_equal(status_count(witness.daemon, "faults"), 0);
}

static struct raw_reply load_saxpy(struct raw_session *session, const struct daemon *daemon,
                                   uint64_t slot) {
    SCOPED_BUFFER(kernels);
    SCOPED_BUFFER(params);
    wire_list_add_message(&params, &param_schema, &(struct param_record){24, 4});
    wire_list_add_message(&kernels, &kernel_schema,
                          &(struct kernel_record){span_text("saxpy"), span_text("saxpy"),
                                                  .params = buffer_span(&params)});
    struct load_message load = {slot,
                                output_of(module_of_case(daemon, "saxpy.cu"), KCACHE_OUTPUT_IMAGE),
                                buffer_span(&kernels), true, 0};
    return raw_session_ask(session, LAUNCH_LOAD, &load_schema, &load, -1);
}

static const char *run_copy(struct raw_session *session, enum command_type type,
                            struct memory_command command) {
    command.header = (struct command_header){type, 0, sizeof command};
    return raw_session_run(session, &command, sizeof command);
}

TEST(copies_stay_within_what_the_client_holds) {
    struct witness witness = witness_start();
    struct raw_session session = raw_session_open(witness.daemon);
    uint64_t own = RAW_ASK(&session, LAUNCH_CREATE_SLAB, -1, .size = SLAB).message.address;
#define COPY(type, ...) run_copy(&session, COMMAND_##type, (struct memory_command){__VA_ARGS__})
    memset(session.queue->staging, 1, 4);
    assert_string_equal(COPY(DOWNLOAD, .address = own, .bytes = 4, .host_slot = STAGING_SLOT), "");
    assert_int_equal(*(int *)session.queue->staging, 0);
    assert_contains(
        COPY(DOWNLOAD, .address = witness.buffer, .bytes = 4, .host_slot = STAGING_SLOT),
        "not this client's");
    assert_contains(COPY(FILL, .address = witness.buffer, .bytes = 4, .pattern_size = 1),
                    "not this client's");
    assert_contains(COPY(COPY, .address = own, .bytes = 4, .source = witness.buffer),
                    "not this client's");
    assert_contains(COPY(FILL, .address = own + 4, .bytes = SLAB, .pattern_size = 1),
                    "not this client's");
    assert_contains(COPY(FILL, .address = own + 4, .bytes = -4ULL, .pattern_size = 1),
                    "not this client's");
    assert_contains(COPY(FILL, .address = own, .bytes = 4), "does not understand");
    assert_contains(COPY(DOWNLOAD, .address = own, .bytes = 8, .host_offset = STAGING_BYTES - 4,
                         .host_slot = STAGING_SLOT),
                    "outside");
    assert_contains(
        COPY(UPLOAD, .address = own, .bytes = 8, .host_offset = -4ULL, .host_slot = STAGING_SLOT),
        "outside");
    assert_contains(COPY(UPLOAD, .address = own, .bytes = 8, .host_slot = 3), "outside");
    assert_contains(COPY(UPLOAD, .address = own, .bytes = 8, .host_slot = LIMIT_HOST_BUFFERS),
                    "outside");
    assert_unharmed(witness);
}

TEST(launches_are_checked_again_in_the_executor) {
    struct witness witness = witness_start();
    struct raw_session session = raw_session_open(witness.daemon);
    assert_int_equal(load_saxpy(&session, witness.daemon, 2).error.code, 0);
    struct {
        struct launch_command launch;
        char args[32];
    } right = {{{COMMAND_LAUNCH, 0, sizeof right}, 2, 0, {1, 1, 1}, {1, 1, 1}, .args_size = 28},
               ""},
      wrong;
#define RUN_WITH(change)                                                                           \
    (wrong = right, wrong.launch.change, raw_session_run(&session, &wrong, sizeof wrong))
    assert_string_equal(raw_session_run(&session, &right, sizeof right), "");
    assert_contains(RUN_WITH(module = 0), "not loaded");
    assert_contains(RUN_WITH(module = UINT32_MAX), "not loaded");
    assert_contains(RUN_WITH(kernel = 1), "not loaded");
    assert_contains(RUN_WITH(args_size = 24), "take 28 bytes, but it got 24");
    assert_contains(RUN_WITH(args_size = 33), "does not understand");
    assert_contains(RUN_WITH(shared_bytes = UINT32_MAX), "cannot launch saxpy");
    assert_contains(RUN_WITH(header.flags = 2), "does not understand");
    assert_contains(RUN_WITH(header.type = 99), "does not understand");
    assert_int_equal(status_count(witness.daemon, "launches"), 1);

    char run[200][sizeof right];
    wrong = right;
    wrong.launch.shared_bytes = UINT32_MAX;
    for (size_t i = 0; i < COUNT_OF(run); i++)
        memcpy(run[i], i == 40 ? &wrong : &right, sizeof right);
    assert_contains(raw_session_run(&session, run, sizeof run), "cannot launch saxpy");
    assert_int_equal(status_count(witness.daemon, "launches"), COUNT_OF(run));
    assert_unharmed(witness);
}

TEST(random_commands_end_nothing) {
    struct witness witness = witness_start();
    struct raw_session session = raw_session_open(witness.daemon);
    uint64_t own = RAW_ASK(&session, LAUNCH_CREATE_SLAB, -1, .size = SLAB).message.address,
             seed = 45;
    const uint64_t likely[] = {0,
                               1,
                               4,
                               own,
                               own + SLAB - 4,
                               SLAB,
                               witness.buffer,
                               UINT64_MAX,
                               UINT32_MAX,
                               1ULL << 32 | UINT32_MAX};
    size_t refused = 0, rounds = 4000;
    for (size_t round = 0; round < rounds; round++) {
        uint64_t words[16];
        size_t count = round % 2 ? sizeof(struct memory_command) / 8
                                 : 1 + random_below(&seed, COUNT_OF(words));
        for (size_t i = 0; i < count; i++)
            words[i] = likely[random_below(&seed, COUNT_OF(likely))];
        memcpy(words,
               &(struct command_header){(uint16_t)random_below(&seed, 10), 0, (uint32_t)count * 8},
               8);
        refused += *raw_session_run(&session, words, count * 8) != '\0';
    }
    assert_in_range(refused, rounds / 2, rounds - 100);
    assert_unharmed(witness);
}

TEST(a_broken_ring_costs_that_client_its_place) {
    static const struct {
        uint32_t size;
        uint64_t submitted;
    } cases[] = {{0, 8},    {12, 16}, {16, 8}, {8, 4}, {64 << 10, 64 << 10}, {8, RING_BYTES + 8},
                 {8, -8ULL}};
    struct witness witness = witness_start();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct raw_session session = raw_session_open(witness.daemon);
        memcpy(session.queue->ring, &(struct command_header){COMMAND_MARK, 0, cases[i].size}, 8);
        ring_submit(session.queue, cases[i].submitted);
        WAIT_UNTIL(poll(&(struct pollfd){session.executor->socket, POLLRDHUP, 0}, 1, 0) == 1);
        assert_int_equal(session.mailbox->state, MAILBOX_FAILED);
        assert_contains(session.mailbox->reason, "overwrote");
    }
    WAIT_UNTIL(executor_figure(witness.daemon, 0, "clients") == 1);
    assert_unharmed(witness);
}

TEST(bad_requests_are_refused) {
    struct witness witness = witness_start();
    struct raw_session session = raw_session_open(witness.daemon);
    CLEANUP(fd_close) int unsealed = memfd_create("unsealed", MFD_CLOEXEC);
    CLEANUP(fd_close) int short_one = shared_memory_create("short", 4096);
    assert_int_equal(ftruncate(unsealed, 8192), 0);
    struct raw_reply slab = RAW_ASK(&session, LAUNCH_CREATE_SLAB, -1, .size = SLAB);
    uint64_t vacant = slab.message.address + (1ULL << 36);
#define CODE_OF(type, ...) RAW_ASK(&session, LAUNCH_##type, __VA_ARGS__).error.code
    assert_int_equal(CODE_OF(ADD_HOST, unsealed, .size = 8192), FAILURE_INVALID);
    assert_int_equal(CODE_OF(ADD_HOST, short_one, .size = 8192), FAILURE_INVALID);
    assert_int_equal(CODE_OF(ADD_HOST, -1, .size = 8192), FAILURE_INVALID);
    assert_int_equal(CODE_OF(ADD_HOST, short_one, .size = -1ULL), FAILURE_LIMIT);
    assert_int_equal(CODE_OF(ADD_HOST, short_one, .slot = LIMIT_HOST_BUFFERS), FAILURE_PROTOCOL);
    assert_int_equal(CODE_OF(OPEN_QUEUE, -1, .slot = LIMIT_QUEUES), FAILURE_PROTOCOL);
    assert_int_equal(CODE_OF(OPEN_QUEUE, -1, .slot = 1, .position = 3), FAILURE_INVALID);
    assert_int_equal(CODE_OF(CREATE_SLAB, -1, .size = 100), FAILURE_INVALID);
    assert_int_equal(CODE_OF(CREATE_SLAB, -1, .size = -(uint64_t)SLAB), FAILURE_LIMIT);
    assert_int_equal(CODE_OF(FREE_SLAB, -1, .address = witness.buffer), FAILURE_INVALID);
    assert_int_equal(CODE_OF(IMPORT_SLAB, slab.fd, .address = witness.buffer, .size = SLAB),
                     FAILURE_ELSEWHERE);
    assert_int_equal(CODE_OF(IMPORT_SLAB, slab.fd, .address = SLAB, .size = SLAB), FAILURE_INVALID);
    assert_int_equal(CODE_OF(IMPORT_SLAB, slab.fd, .address = vacant, .size = -(uint64_t)SLAB),
                     FAILURE_INVALID);
    assert_int_equal(CODE_OF(IMPORT_SLAB, short_one, .address = vacant, .size = SLAB),
                     FAILURE_DRIVER);
    assert_int_equal(load_saxpy(&session, witness.daemon, LIMIT_LOADED_MODULES).error.code,
                     FAILURE_PROTOCOL);
    assert_int_equal(load_saxpy(&session, witness.daemon, 0).error.code, 0);
    assert_int_equal(CODE_OF(FIND_GLOBAL, -1, .symbol = span_text("tally")), FAILURE_INVALID);
    assert_int_equal(raw_session_ask(&session, LAUNCH_LOAD, &load_schema,
                                     &(struct load_message){.image = span_text("no image")}, -1)
                         .error.code,
                     FAILURE_DRIVER);
    assert_contains(raw_session_ask(&session, 90, &empty_schema, NULL, -1).error.message.data,
                    "upgrade or restart");
    assert_unharmed(witness);
}

TEST(shared_memory_cannot_be_cut_from_under_the_executor) {
    struct witness witness = witness_start();
    struct raw_session session = raw_session_open(witness.daemon);
    int queue = RAW_ASK(&session, LAUNCH_OPEN_QUEUE, -1, .slot = 1).fd;
    assert_int_equal(ftruncate(queue, 0), -1);
    assert_int_equal(fallocate(queue, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                               sizeof(struct queue_memory)),
                     0);
    assert_int_equal(RAW_ASK(&session, LAUNCH_CLOSE_QUEUE, -1, .slot = 1).error.code, 0);
    assert_unharmed(witness);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(copies_stay_within_what_the_client_holds),
        SCRATCH_TEST(launches_are_checked_again_in_the_executor),
        SCRATCH_TEST(random_commands_end_nothing),
        SCRATCH_TEST(a_broken_ring_costs_that_client_its_place),
        SCRATCH_TEST(bad_requests_are_refused),
        SCRATCH_TEST(shared_memory_cannot_be_cut_from_under_the_executor),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
