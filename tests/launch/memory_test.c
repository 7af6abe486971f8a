/* Buffers, host buffers and the copies between them. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "tests/support/launching.h"

enum { MIB = 1 << 20 };

static unsigned char *random_bytes(uint64_t *seed, size_t size) {
    unsigned char *bytes = at_end(free, malloc(size));
    require(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)random_below(seed, 256);
    return bytes;
}

static void assert_holds(const struct rig *rig, uint64_t address, const void *expected,
                         size_t size) {
    void *found = malloc(size);
    require(found);
    assert_ok(kcache_queue_download(rig->queue, found, address, size));
    assert_true(memcmp(found, expected, size) == 0);
    free(found);
}

TEST(copies_and_fills_of_any_size_match_a_model_in_host_memory) {
    enum { SIZE = 7 * MIB };
    uint64_t seed = 41;
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    unsigned char *model = random_bytes(&seed, SIZE), *noise = random_bytes(&seed, SIZE);
    uint64_t buffer = buffer_with(rig, model, SIZE);
    for (int step = 0; step < 300; step++) {
        size_t size = 1 + random_below(&seed, step % 5 ? 5000 : SIZE / 2 - 8);
        size_t at = random_below(&seed, SIZE / 2 - size), unit = 1U << random_below(&seed, 3);
        switch (random_below(&seed, 4)) {
        case 0:
            assert_ok(kcache_queue_upload(rig->queue, buffer + at, noise + step, size));
            memcpy(model + at, noise + step, size);
            break;
        case 1:
            assert_ok(kcache_queue_copy(rig->queue, buffer + SIZE - size, buffer + at, size));
            memcpy(model + SIZE - size, model + at, size);
            break;
        case 2:
            at -= at % unit;
            size -= size % unit;
            assert_ok(kcache_queue_fill(rig->queue, buffer + at, size, noise + step, unit));
            for (size_t i = 0; i < size; i++)
                model[at + i] = noise[step + i % unit];
            break;
        default:
            assert_holds(rig, buffer + at, model + at, size);
        }
    }
    assert_holds(rig, buffer, model, SIZE);
}

TEST(an_upload_has_taken_its_bytes_when_it_returns) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t buffer = buffer_of_words(rig, 100, 0);
    struct held held = hold_start(rig, module_of_case(daemon, "launch.cu"));
    for (uint32_t i = 0; i < 100; i++)
        assert_ok(kcache_queue_upload(rig->queue, buffer + i * sizeof i, &i, sizeof i));
    hold_release(held);
    for (uint32_t i = 0; i < 100; i++)
        assert_int_equal(word_at(rig, buffer + i * sizeof i), i);
}

TEST(host_buffers_are_copied_in_the_queues_order) {
    enum { SIZE = 3 * MIB + 5 };
    uint64_t seed = 42, buffer = 0;
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    unsigned char *noise = random_bytes(&seed, SIZE), *from = NULL, *to = NULL;
    long pinned_before = user_figure(daemon, "pinned_bytes");
    assert_ok(kcache_alloc(rig->gpu, SIZE, &buffer));
    assert_ok(kcache_host_alloc(rig->gpu, SIZE, (void **)&from));
    assert_ok(kcache_host_alloc(rig->gpu, SIZE + 9, (void **)&to));
    assert_int_equal(user_figure(daemon, "pinned_bytes") - pinned_before, 2 * SIZE + 9);

    struct held held = hold_start(rig, module_of_case(daemon, "launch.cu"));
    assert_ok(kcache_queue_upload_async(rig->queue, buffer, from, SIZE));
    assert_ok(kcache_queue_download_async(rig->queue, to + 9, buffer, SIZE));
    memcpy(from, noise, SIZE); /* not copied yet, as the kernel comes first */
    hold_release(held);
    assert_true(memcmp(to + 9, noise, SIZE) == 0);

    assert_ok(kcache_queue_upload(rig->queue, buffer, from + 7, 64));
    memset(from, 0, SIZE);
    assert_ok(kcache_queue_download(rig->queue, to, buffer, 64));
    assert_memory_equal(to, noise + 7, 64);
    assert_fails(kcache_queue_upload_async(rig->queue, buffer, noise, 4), KCACHE_ERROR_INVALID,
                 "kcache_host_alloc");
    assert_fails(kcache_queue_upload_async(rig->queue, buffer, from + 1, SIZE),
                 KCACHE_ERROR_INVALID, "not in one host buffer");
    assert_fails(kcache_host_free(rig->gpu, from + 1), KCACHE_ERROR_INVALID, "not the start");
    assert_ok(kcache_host_free(rig->gpu, from));
    assert_ok(kcache_host_free(rig->gpu, to));
    kcache_queue_close(held.side);
    assert_int_equal(user_figure(daemon, "pinned_bytes"), pinned_before);
}

TEST(buffers_never_overlap_and_their_memory_comes_back) {
    struct {
        uint64_t address;
        size_t words;
    } buffers[60] = {0};
    uint64_t seed = 43;
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    for (size_t step = 0; step < 600 + COUNT_OF(buffers); step++) {
        size_t i = step < 600 ? random_below(&seed, COUNT_OF(buffers)) : step - 600;
        if (buffers[i].address) {
            assert_int_equal(word_at(rig, buffers[i].address), i);
            assert_int_equal(word_at(rig, buffers[i].address + (buffers[i].words - 1) * 4), i);
            assert_ok(kcache_free(rig->gpu, buffers[i].address));
            buffers[i].address = 0;
        } else if (step < 600) {
            buffers[i].words = 1 + random_below(&seed, step % 8 ? 40000 : MIB);
            buffers[i].address = buffer_of_words(rig, buffers[i].words, (uint32_t)i);
            assert_int_equal(buffers[i].address % 256, 0);
        }
    }
    assert_in_range(user_figure(daemon, "gpu_bytes"), 0, 2 * MIB);
}

TEST(a_small_buffer_does_not_keep_a_large_freed_one) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t large = buffer_of_words(rig, 15000000, 0);
    buffer_of_words(rig, 1, 0);
    assert_ok(kcache_free(rig->gpu, large));
    assert_in_range(user_figure(daemon, "gpu_bytes"), 1, 16 * MIB);
}

TEST(an_allocation_that_timed_out_holds_nothing) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    rig_open(daemon->client, 0);
    struct rig *rig = rig_open(client_for(daemon->socket, 1000), 0);
    pid_t executor = (pid_t)executor_figure(daemon, 0, "pid");
    long pinned = user_figure(daemon, "pinned_bytes");
    kill(executor, SIGSTOP);
    WAIT_UNTIL(strstr(read_bytes(text("/proc/%d/status", executor)).data, "(stopped)"));
    kcache_code codes[] = {kcache_alloc(rig->gpu, 8 * MIB, &(uint64_t){0}),
                           kcache_host_alloc(rig->gpu, MIB, &(void *){0}),
                           kcache_queue_open(rig->gpu, &(kcache_queue *){0})};
    kill(executor, SIGCONT);
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        assert_int_equal(codes[i], KCACHE_ERROR_TIMEOUT);
    buffer_of_words(rig, 1, 0);
    assert_int_equal(user_figure(daemon, "gpu_bytes"), 2 * MIB);
    assert_int_equal(user_figure(daemon, "pinned_bytes"), pinned);
}

TEST(many_buffers_take_few_descriptors) {
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    size_t before = open_fd_count(0);
    for (uint64_t i = 0, address; i < 20000; i++)
        assert_ok(kcache_alloc(rig->gpu, 10000, &address));
    assert_in_range(open_fd_count(0) - before, 1, 30);
}

TEST(a_free_waits_for_the_work_that_may_use_the_buffer) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    rig_open(daemon->client, 0);
    struct rig *rig = rig_open(client_for(daemon->socket, 1000), 0);
    struct held held = hold_start(rig, module_of_case(daemon, "launch.cu"));
    kcache_queue_close(rig->queue);
    assert_fails(kcache_free(rig->gpu, held.flags), KCACHE_ERROR_TIMEOUT, "queued work");
    assert_ok(kcache_queue_upload(held.side, held.flags, &(int){1}, sizeof(int)));
    WAIT_UNTIL(kcache_free(rig->gpu, held.flags) == KCACHE_OK);
}

TEST(bad_ranges_are_refused_at_once_and_named) {
    char bytes[200] = {0};
    uint64_t nothing = 0;
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    kcache_queue *queue = rig->queue;
    uint64_t buffer = buffer_of_words(rig, 25, 7);
    assert_fails(kcache_queue_upload(queue, buffer + 8, bytes, 93), KCACHE_ERROR_INVALID,
                 "93 bytes from offset 8 pass the end of a buffer of 100 bytes");
    assert_fails(kcache_queue_download(queue, bytes, buffer, SIZE_MAX), KCACHE_ERROR_INVALID,
                 "pass the end");
    assert_fails(kcache_queue_download(queue, bytes, 16, 1), KCACHE_ERROR_INVALID,
                 "0x10 is in no buffer");
    assert_fails(kcache_queue_download(queue, NULL, buffer, 1), KCACHE_ERROR_INVALID, "NULL");
    assert_fails(kcache_queue_fill(queue, buffer, 96, bytes, 3), KCACHE_ERROR_INVALID, "1, 2 or 4");
    assert_fails(kcache_queue_fill(queue, buffer + 2, 8, bytes, 4), KCACHE_ERROR_INVALID,
                 "multiples");
    assert_fails(kcache_queue_copy(queue, buffer + 4, buffer, 8), KCACHE_ERROR_INVALID, "overlap");
    assert_fails(kcache_alloc(rig->gpu, SIZE_MAX, &nothing), KCACHE_ERROR_LIMIT, "no GPU has room");
    assert_fails(kcache_alloc(rig->gpu, 1ULL << 40, &nothing), KCACHE_ERROR_LIMIT,
                 "too little free memory");
    assert_fails(kcache_host_alloc(rig->gpu, 1ULL << 45, &(void *){0}), KCACHE_ERROR_LIMIT,
                 "--user-pinned-memory");
    assert_fails(kcache_free(rig->gpu, buffer + 4), KCACHE_ERROR_INVALID, "not the start");
    assert_fails(kcache_queue_sync(NULL, 0), KCACHE_ERROR_INVALID, "NULL");
    assert_int_equal(nothing, 0);
    assert_ok(kcache_queue_upload(queue, 0, NULL, 0));
    assert_ok(kcache_alloc(rig->gpu, 0, &nothing));
    assert_int_equal(word_at(rig, buffer + 96), 7);
    assert_ok(kcache_free(rig->gpu, buffer));
    assert_fails(kcache_free(rig->gpu, buffer), KCACHE_ERROR_INVALID, "freed already");
    assert_fails(kcache_queue_upload(queue, buffer, bytes, 1), KCACHE_ERROR_INVALID,
                 "it was freed");
}

struct copier {
    const struct rig *rig;
    unsigned char mark;
    bool was_right;
};

static void *copy_back_and_forth(void *thing) {
    enum { SIZE = 700 << 10 };
    struct copier *copier = thing;
    unsigned char *sent = malloc(2 * SIZE), *back = sent + SIZE;
    copier->was_right = sent != NULL;
    for (int round = 0; sent && round < 20; round++) {
        uint64_t buffer = 0;
        memset(sent, copier->mark + round, SIZE);
        copier->was_right &= !kcache_alloc(copier->rig->gpu, SIZE, &buffer) &&
                             !kcache_queue_upload(copier->rig->queue, buffer, sent, SIZE) &&
                             !kcache_queue_download(copier->rig->queue, back, buffer, SIZE) &&
                             !kcache_free(copier->rig->gpu, buffer) &&
                             memcmp(sent, back, SIZE) == 0;
    }
    free(sent);
    return NULL;
}

TEST(threads_share_a_queue) {
    struct rig *rig = rig_open(gpu_daemon_start(NULL)->client, 0);
    struct copier copiers[6];
    pthread_t threads[COUNT_OF(copiers)];
    for (size_t i = 0; i < COUNT_OF(copiers); i++) {
        copiers[i] = (struct copier){rig, (unsigned char)(i * 40), false};
        assert_int_equal(pthread_create(&threads[i], NULL, copy_back_and_forth, &copiers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(copiers); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT_OF(copiers); i++)
        assert_true(copiers[i].was_right);
}

static struct {
    int (*cuInit)(unsigned);
    int (*cuDevicePrimaryCtxRetain)(void **, int);
    int (*cuCtxSetCurrent)(void *);
    int (*cuStreamCreate)(void **, unsigned);
    int (*cuStreamSynchronize)(void *);
    int (*cuStreamDestroy_v2)(void *);
    int (*cuMemcpyDtoDAsync_v2)(uint64_t, uint64_t, size_t, void *);
} cuda;

static void copy_word_in_own_context(uint64_t to, uint64_t from) {
    void *stream = NULL;
    assert_int_equal(cuda.cuStreamCreate(&stream, 0), 0);
    assert_int_equal(cuda.cuMemcpyDtoDAsync_v2(to, from, sizeof(uint32_t), stream), 0);
    assert_int_equal(cuda.cuStreamSynchronize(stream), 0);
    assert_int_equal(cuda.cuStreamDestroy_v2(stream), 0);
}

/* Last, as it brings the driver into this process. */
TEST(a_buffer_maps_into_the_clients_own_context_and_outlives_a_fault_there) {
    struct daemon *daemon = gpu_daemon_start(NULL);
    struct rig *rig = rig_open(daemon->client, 0);
    uint64_t source = buffer_of_words(rig, 1, 11), target = buffer_of_words(rig, MIB, 0);
    uint64_t local_source = 0, local_target = 0;
    void *context = NULL;
    assert_lacks(read_bytes("/proc/self/maps").data, "libcuda");

    void *driver = dlopen(
        is_on_real_gpu() ? "libcuda.so.1" : built("tests/fake_driver/libcuda.so.1"), RTLD_NOW);
#define BIND(name) (*(void **)&cuda.name = dlsym(driver, #name))
    require(driver && BIND(cuInit) && BIND(cuDevicePrimaryCtxRetain) && BIND(cuCtxSetCurrent) &&
            BIND(cuStreamCreate) && BIND(cuStreamSynchronize) && BIND(cuStreamDestroy_v2) &&
            BIND(cuMemcpyDtoDAsync_v2));
    assert_fails(kcache_map(rig->gpu, source, &local_source), KCACHE_ERROR_DRIVER,
                 "no CUDA context");
    require(!cuda.cuInit(0) && !cuda.cuDevicePrimaryCtxRetain(&context, 0) &&
            !cuda.cuCtxSetCurrent(context));
    assert_ok(kcache_map(rig->gpu, source, &local_source));
    assert_ok(kcache_map(rig->gpu, target + 400, &local_target));
    copy_word_in_own_context(local_target, local_source);
    assert_int_equal(word_at(rig, target + 400), 11);

    cause_fault(rig, module_of_case(daemon, "wild_store.cu"));
    assert_ok(queue_fold(rig->queue, module_of_case(daemon, "launch.cu"), source, 5));
    assert_ok(kcache_queue_sync(rig->queue, 0));
    copy_word_in_own_context(local_target + 4, local_source);
    assert_int_equal(word_at(rig, target + 404), folded(11, 5));
    assert_ok(kcache_free(rig->gpu, target));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(copies_and_fills_of_any_size_match_a_model_in_host_memory),
        SCRATCH_TEST(an_upload_has_taken_its_bytes_when_it_returns),
        SCRATCH_TEST(host_buffers_are_copied_in_the_queues_order),
        SCRATCH_TEST(buffers_never_overlap_and_their_memory_comes_back),
        SCRATCH_TEST(a_small_buffer_does_not_keep_a_large_freed_one),
        SCRATCH_TEST(an_allocation_that_timed_out_holds_nothing),
        SCRATCH_TEST(many_buffers_take_few_descriptors),
        SCRATCH_TEST(a_free_waits_for_the_work_that_may_use_the_buffer),
        SCRATCH_TEST(bad_ranges_are_refused_at_once_and_named),
        SCRATCH_TEST(threads_share_a_queue),
        SCRATCH_TEST(a_buffer_maps_into_the_clients_own_context_and_outlives_a_fault_there),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
