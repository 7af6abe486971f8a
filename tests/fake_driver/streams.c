/* Streams, events, and what the context shares among them: its fault, and its printed text. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "fake.h"

struct task {
    struct task *next;
    int (*run)(void *);
    _Alignas(16) char data[];
};

struct stream {
    pthread_t thread;
    pthread_cond_t changed;
    struct task *first, *last;
    bool is_destroyed;
};

static pthread_mutex_t entry_lock = PTHREAD_MUTEX_INITIALIZER; /* a drain keeps everyone out */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t drained = PTHREAD_COND_INITIALIZER;
static size_t tasks;
static _Atomic int fault;
static struct {
    char *bytes;
    size_t size;
    FILE *file;
} texts[2];

int context_error(void) {
    return fault;
}

void context_drain(void) {
    pthread_mutex_lock(&entry_lock);
    pthread_mutex_lock(&lock);
    while (tasks > 0 && !fault)
        pthread_cond_wait(&drained, &lock);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&entry_lock);
}

void context_print(bool is_error, const char *text) {
    pthread_mutex_lock(&lock);
    if (!texts[is_error].file)
        texts[is_error].file = open_memstream(&texts[is_error].bytes, &texts[is_error].size);
    fputs(text, texts[is_error].file);
    pthread_mutex_unlock(&lock);
}

static int write_out_texts(void) {
    pthread_mutex_lock(&lock);
    for (int is_error = 0; is_error < 2; is_error++) {
        if (!texts[is_error].file)
            continue;
        fclose(texts[is_error].file);
        fputs(texts[is_error].bytes, is_error ? stderr : stdout);
        fflush(stdout);
        free(texts[is_error].bytes);
        texts[is_error].file = NULL;
    }
    pthread_mutex_unlock(&lock);
    return fault;
}

static void *run_stream(void *thing) {
    struct stream *stream = thing;
    pthread_mutex_lock(&lock);
    while (stream->first || !stream->is_destroyed) {
        struct task *task = stream->first;
        if (!task) {
            pthread_cond_wait(&stream->changed, &lock);
            continue;
        }
        pthread_mutex_unlock(&lock);
        int result = fault ? 0 : task->run(task->data);
        pthread_mutex_lock(&lock);
        if (result != 0)
            fault = result;
        stream->first = task->next;
        free(task);
        tasks--;
        pthread_cond_broadcast(&stream->changed);
        pthread_cond_broadcast(&drained);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static struct stream default_stream = {.changed = PTHREAD_COND_INITIALIZER};

static void start_default_stream(void) {
    pthread_create(&default_stream.thread, NULL, run_stream, &default_stream);
}

/* The handles 0, 1 and 2 stand for default streams. Here they are one, which waits for no other. */
static struct stream *stream_of(void *handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if ((uintptr_t)handle > 2)
        return handle;
    pthread_once(&once, start_default_stream);
    return &default_stream;
}

int stream_add(void *thing, int (*run)(void *), const void *data, size_t size) {
    struct stream *stream = stream_of(thing);
    void *context = NULL;
    cuCtxGetCurrent(&context);
    struct task *task = fault || !context ? NULL : calloc(1, sizeof *task + size);
    if (!task)
        return fault ? fault : INVALID_VALUE;
    task->run = run;
    memcpy(task->data, data, size);
    pthread_mutex_lock(&entry_lock);
    pthread_mutex_lock(&lock);
    *(stream->first ? &stream->last->next : &stream->first) = task;
    stream->last = task;
    tasks++;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&entry_lock);
    return 0;
}

int cuStreamCreate(void **out, unsigned flags) {
    struct stream *stream = calloc(1, sizeof *stream);
    (void)flags;
    context_drain();
    *out = stream;
    return !stream || pthread_cond_init(&stream->changed, NULL) ||
                   pthread_create(&stream->thread, NULL, run_stream, stream)
               ? OUT_OF_MEMORY
               : 0;
}

int cuStreamDestroy_v2(void *thing) {
    struct stream *stream = thing;
    pthread_mutex_lock(&lock);
    stream->is_destroyed = true;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&lock);
    pthread_join(stream->thread, NULL);
    free(stream);
    return 0;
}

int cuStreamQuery(void *thing) {
    const struct stream *stream = stream_of(thing);
    pthread_mutex_lock(&lock);
    int result = fault ? fault : stream->first ? NOT_READY : 0;
    pthread_mutex_unlock(&lock);
    return result;
}

int cuStreamSynchronize(void *thing) {
    struct stream *stream = stream_of(thing);
    pthread_mutex_lock(&lock);
    while (stream->first)
        pthread_cond_wait(&stream->changed, &lock);
    pthread_mutex_unlock(&lock);
    return write_out_texts();
}

int cuCtxSynchronize(void) {
    context_drain();
    return write_out_texts();
}

struct marker {
    _Atomic uint32_t *place;
    uint32_t value;
};

static int write_marker(void *data) {
    const struct marker *marker = data;
    *marker->place = marker->value;
    return 0;
}

int cuStreamWriteValue32_v2(void *stream, uint64_t address, uint32_t value, unsigned flags) {
    (void)flags;
    return stream_add(stream, write_marker, &(struct marker){pointer_to(address), value},
                      sizeof(struct marker));
}

/* An event may be destroyed while tasks need it, so each task holds a reference. */
struct event {
    struct timespec time;
    _Atomic int references, unfinished_records;
};

int cuEventCreate(void **out, unsigned flags) {
    (void)flags;
    struct event *event = *out = calloc(1, sizeof *event);
    if (event)
        event->references = 1;
    return event ? 0 : OUT_OF_MEMORY;
}

int cuEventDestroy_v2(struct event *event) {
    if (--event->references == 0)
        free(event);
    return 0;
}

static int stamp(void *data) {
    struct event *event = *(void **)data;
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    event->unfinished_records--;
    return cuEventDestroy_v2(event);
}

int cuEventRecord(struct event *event, void *stream) {
    event->references++;
    event->unfinished_records++;
    return stream_add(stream, stamp, &event, sizeof(void *));
}

static int await_event(void *data) {
    struct event *event = *(void **)data;
    while (event->unfinished_records > 0 && !fault)
        usleep(200);
    return cuEventDestroy_v2(event);
}

int cuStreamWaitEvent(void *stream, struct event *event, unsigned flags) {
    (void)flags;
    event->references++;
    return stream_add(stream, await_event, &event, sizeof(void *));
}

int cuEventElapsedTime(float *milliseconds, const struct event *start, const struct event *end) {
    *milliseconds = (float)((double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
                            (double)(end->time.tv_nsec - start->time.tv_nsec) / 1e6);
    return 0;
}
