/* Streams, events, and what the context shares among them: its fault, and its printed text. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

int stream_add(void *thing, int (*run)(void *), const void *data, size_t size) {
    struct stream *stream = thing;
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
    const struct stream *stream = thing;
    pthread_mutex_lock(&lock);
    int result = fault ? fault : stream->first ? NOT_READY : 0;
    pthread_mutex_unlock(&lock);
    return result;
}

int cuStreamSynchronize(void *thing) {
    struct stream *stream = thing;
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

int cuEventCreate(void **event, unsigned flags) {
    (void)flags;
    *event = calloc(1, sizeof(struct timespec));
    return *event ? 0 : OUT_OF_MEMORY;
}

int cuEventDestroy_v2(void *event) {
    free(event);
    return 0;
}

static int stamp(void *data) {
    return clock_gettime(CLOCK_MONOTONIC, *(struct timespec **)data);
}

int cuEventRecord(void *event, void *stream) {
    return stream_add(stream, stamp, &event, sizeof event);
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
    const struct timespec *from = start, *to = end;
    *milliseconds = (float)((double)(to->tv_sec - from->tv_sec) * 1e3 +
                            (double)(to->tv_nsec - from->tv_nsec) / 1e6);
    return 0;
}
