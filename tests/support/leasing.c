#include "tests/support/leasing.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "proto/outputs.h"

size_t observations, observed_contents;

struct caller_job job_for(const char *tool, const char *name) {
    return (struct caller_job){.tool = span_text(tool),
                               .name = span_text(name),
                               .arch = span_text("sm_90"),
                               .key = span_text("some key")};
}

/* A file's stamp is a hash of its contents, so that no test depends on the clock's steps. */
static void observe(struct observer *observer, struct span path, bool wants_contents,
                    struct file_record *file) {
    static struct stat status;
    static struct buffer contents;
    static struct key stamp;
    (void)observer;
    observations++;
    observed_contents += wants_contents;
    *file = (struct file_record){.state = stat(path.data, &status) < 0 ? FILE_ABSENT
                                          : S_ISDIR(status.st_mode)    ? FILE_DIRECTORY
                                                                       : FILE_REGULAR};
    contents.size = 0;
    if (file->state != FILE_REGULAR || file_read(path.data, SIZE_MAX, &contents) < 0)
        return;
    stamp = fast_hash_of(buffer_span(&contents));
    file->identity = span_of(&status.st_ino, sizeof status.st_ino);
    file->stamp = BYTES_OF(stamp);
    file->contents = wants_contents ? buffer_span(&contents) : span_text("");
}

static void begin(struct observer *observer) {
    (void)observer;
}

static struct observer observer = {begin, observe, observer_get_stamps};

static void free_result(void *result) {
    kcache_module_free(result);
}

struct lookup must_look_up(kcache_client *client, struct caller_job job) {
    struct lookup lookup;
    kcache_error *error = lookup_job(client, &job, &observer, &lookup);
    if (error)
        fail_msg("%s", error->message);
    at_end(free_result, lookup.result);
    return lookup;
}

struct lease *must_lease(kcache_client *client, struct caller_job job) {
    struct lease *lease = must_look_up(client, job).lease;
    assert_non_null(lease);
    return lease;
}

struct span must_hit(kcache_client *client, struct caller_job job, const char *origin) {
    const kcache_module *result = must_look_up(client, job).result;
    assert_non_null(result);
    assert_origin(result, origin);
    return outputs_find(result->bytes, "out");
}

kcache_error *put(struct lease *lease, struct span out, const char *const *paths) {
    SCOPED_BUFFER(outputs);
    SCOPED_BUFFER(names);
    SCOPED_BUFFER(files);
    outputs_add(&outputs, "out", out);
    for (; paths && *paths; paths++) {
        struct file_record file;
        observe(&observer, span_text(*paths), true, &file);
        wire_list_add(&names, span_text(*paths));
        wire_list_add_message(&files, &file_schema, &file);
    }
    kcache_error *error =
        lease_put(lease, &(struct lease_result){buffer_span(&outputs), buffer_span(&names),
                                                buffer_span(&files), .took_us = 1500000});
    lease_free(lease);
    return error;
}

void must_put(struct lease *lease, const char *out, const char *const *paths) {
    kcache_error *error = put(lease, span_text(out), paths);
    if (error)
        fail_msg("%s", error->message);
}

void assert_error(kcache_error *error, kcache_code code, const char *part) {
    require(error);
    assert_contains(error->message, part);
    assert_int_equal(error->code, code);
    kcache_error_free(error);
}

struct span random_bytes(size_t size) {
    uint32_t *words = at_end(free, malloc(size + sizeof *words));
    uint64_t seed = 1;
    require(words);
    for (size_t i = 0; i <= size / sizeof *words; i++)
        words[i] = random_below(&seed, 1ULL << 32);
    return span_of(words, size);
}

struct asker {
    const char *socket;
    struct caller_job job;
    bool drops_lease;
};

static int ask(const void *argument) {
    const struct asker *asker = argument;
    struct lookup lookup;
    if (lookup_job(client_new(asker->socket, false, 0), &asker->job, &observer, &lookup))
        return ASKER_FAILED;
    if (!lookup.lease)
        return lookup.result ? ASKER_HIT : ASKER_WENT_ALONE;
    if (asker->drops_lease)
        return ASKER_DROPPED;
    return put(lookup.lease, span_text("from an asker"), NULL) ? ASKER_FAILED : ASKER_PUT;
}

struct process *start_asker(const struct daemon *daemon, struct caller_job job, bool drops_lease) {
    return process_fork(ask, &(struct asker){daemon->socket, job, drops_lease});
}
