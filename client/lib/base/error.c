#include "client/lib/base/error.h"

#include <pthread.h>
#include <stdlib.h>

#include "client/lib/base/interrupt.h"
#include "proto/messages.h"
#include "util/text.h"

#define SAME_CODE(name) ((int)KCACHE_ERROR_##name == (int)FAILURE_##name)
_Static_assert(SAME_CODE(INVALID) && SAME_CODE(COMPILE) && SAME_CODE(LIMIT) &&
                   SAME_CODE(NOT_FOUND) && SAME_CODE(TOOLKIT) && SAME_CODE(CRASH) &&
                   SAME_CODE(FILE) && SAME_CODE(PROTOCOL) && SAME_CODE(LINK) && SAME_CODE(DRIVER) &&
                   SAME_CODE(FAULT),
               "codes cross the socket as they are");

static kcache_error no_error = {KCACHE_OK, "no error", "", 0};
static kcache_error no_memory = {KCACHE_ERROR_MEMORY, "this process is out of memory", "", 0};
static kcache_error interrupted = {KCACHE_ERROR_INTERRUPTED,
                                   "the thread's interrupt check has ended the call", "", 0};

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t last_error_key;
static bool has_key;

const char *kcache_version(void) {
    return KCACHE_RELEASE;
}

const char *kcache_code_name(kcache_code code) {
    static const char *const names[] = {
        "ok",    "invalid", "no_daemon", "timeout", "compile", "limit", "not_found", "toolkit",
        "crash", "file",    "protocol",  "memory",  "driver",  "link",  "fault",     "interrupted"};
    return (size_t)code < COUNT_OF(names) ? names[code] : "unknown";
}

kcache_error *error_no_memory(void) {
    return &no_memory;
}

kcache_error *error_interrupted(void) {
    return &interrupted;
}

kcache_error *error_with_log(kcache_code code, struct span message, struct span log) {
    SCOPED_BUFFER(printable);
    text_append_line(&printable, message);
    kcache_error *error = calloc(1, sizeof *error + printable.size + log.size + 2);
    if (!error || printable.failed) {
        free(error);
        return &no_memory;
    }
    char *text = (char *)(error + 1);
    *error = (kcache_error){code, text, text + printable.size + 1, log.size};
    memcpy(text, buffer_text(&printable), printable.size);
    memcpy(text + printable.size + 1, log.data, log.size);
    return error;
}

kcache_error *error_new(kcache_code code, const char *format, ...) {
    SCOPED_BUFFER(message);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    return message.failed ? &no_memory : error_with_log(code, buffer_span(&message), span_text(""));
}

kcache_error *error_from_message(struct span payload) {
    struct error_message error;
    if (wire_decode(payload, &error_schema, &error) < 0 || error.code == 0 ||
        error.code > INT16_MAX)
        return error_new(KCACHE_ERROR_PROTOCOL, "the daemon sent a malformed error");
    return error_with_log((kcache_code)error.code, error.message, error.log);
}

kcache_error *error_no_descriptors(void) {
    return error_new(KCACHE_ERROR_MEMORY, "this process is out of file descriptors");
}

kcache_error *error_copy(const kcache_error *error) {
    return error_with_log(error->code, span_text(error->message),
                          span_of(error->log, error->log_size));
}

void kcache_error_free(kcache_error *error) {
    if (error != &no_memory && error != &interrupted)
        free(error);
}

static void free_at_thread_exit(void *error) {
    kcache_error_free(error);
}

static void create_key(void) {
    has_key = pthread_key_create(&last_error_key, free_at_thread_exit) == 0;
}

const kcache_error *kcache_last_error(void) {
    pthread_once(&key_once, create_key);
    const kcache_error *error = has_key ? pthread_getspecific(last_error_key) : &no_memory;
    return error ? error : &no_error;
}

kcache_code error_raise(kcache_error *error) {
    bool was_interrupted = interrupt_end_call();
    if (!error)
        return KCACHE_OK;
    if (was_interrupted) {
        kcache_error_free(error);
        error = &interrupted;
    }
    kcache_code code = error->code;
    pthread_once(&key_once, create_key);
    kcache_error *earlier = has_key ? pthread_getspecific(last_error_key) : NULL;
    bool is_kept = has_key && pthread_setspecific(last_error_key, error) == 0;
    kcache_error_free(is_kept ? earlier : error);
    return code;
}

kcache_error *read_sized_struct(void *known, size_t known_size, size_t first_size,
                                const void *given, const char *type) {
    enum { LARGEST_STRUCT = 4096 };
    size_t size = given ? *(const size_t *)given : 0;
    if (!given || size < first_size || size > LARGEST_STRUCT || size % sizeof size != 0)
        return error_new(KCACHE_ERROR_INVALID,
                         "the %s is NULL or has no size; start it with its _INIT macro", type);
    for (size_t at = known_size; at < size; at++) {
        if (((const char *)given)[at] != 0)
            return error_new(KCACHE_ERROR_INVALID,
                             "the %s sets a field that libkcache %s lacks; upgrade the library",
                             type, KCACHE_RELEASE);
    }
    memcpy(known, given, size < known_size ? size : known_size);
    *(size_t *)known = known_size;
    return NULL;
}
