#include "client/lib/nvcc/failures.h"

#include <sys/wait.h>

#include "client/lib/nvcc/host_functions.h"
#include "client/lib/nvcc/outputs.h"
#include "proto/cuda/diagnostics.h"

#define HOST_CODE_MARK "NVRTC compiles device code alone"
#define RETRY_NOTE(option) NOTE_PREFIX "compiled again with " option
#define HOST_FUNCTIONS "the source has host functions"

enum { LONGEST_QUOTE = 400 };

/* Each mark is part of a hint in daemon/compiler/diagnostics, or of the error that it follows. */
static const struct {
    const char *mark, *reason;
} nvrtc_limits[] = {
    {HOST_CODE_MARK, "the source has or includes host code"},
    {CUBLAS_ADVICE, "the source calls cuBLAS"},
    {"that library is for the host", "the source calls a host library"},
    {"device code cannot synchronize", "the source calls the CUDA runtime"},
    {"error: identifier \"cuda", "the source calls the CUDA runtime"},
    {"exceptions are for the host", "the source uses exceptions"},
    {"NVRTC has no GNU extensions", "the source uses GCC's extensions"},
    {"NVRTC has it for float and for double", "the source needs overloads that NVRTC lacks"},
    {"this toolkit's libcu++ lacks the name", "the source needs the host's standard library"},
    {"but long under nvcc", "the source needs int64_t to be long"},
};

static struct span log_of(const kcache_error *error) {
    return span_of(error->log, error->log_size);
}

/* The daemon's retry with -default-device makes device code of host functions and variables. What
 * they may then not do shows in an error about device code, or in NVRTC's copy of the runtime. */
static bool fails_with_host_functions(const kcache_error *error) {
    struct span message = span_text(error->message), wording = message;
    span_skip_past(&wording, "error: ");
    return error->code == KCACHE_ERROR_COMPILE &&
           span_contains(log_of(error), RETRY_NOTE("-default-device")) &&
           (span_contains(wording, "__device__") || span_contains(wording, "device code") ||
            span_starts_with(message, span_text("__nv_nvrtc_builtin_header.h")));
}

bool ptx_calls_device_runtime(struct span ptx) {
    return span_contains(ptx, "__cudaCDP") || span_contains(ptx, "cudaLaunchDevice");
}

/* As device code, a host function that launches a kernel needs the device runtime. */
const char *nvcc_reason_despite(struct span nvrtc_log, struct span nvrtc_ptx) {
    return span_contains(nvrtc_log, RETRY_NOTE("-default-device")) &&
                   (span_contains(nvrtc_log, RETRY_NOTE("-rdc=true")) ||
                    ptx_calls_device_runtime(nvrtc_ptx))
               ? HOST_FUNCTIONS
               : NULL;
}

/* Returns the name of a missing header that the daemon does not know, if that name is in angle
 * brackets. Only the host compiler can tell whether its own folders have it. */
static struct span missing_system_header(const kcache_error *error) {
    struct span rest = span_text(error->message);
    span_skip_past(&rest, "cannot open source file \"");
    struct span name = span_cut(&rest, '"');
    SCOPED_BUFFER(spelling);
    buffer_printf(&spelling, "<%.*s>", SPAN_FORMAT(name));
    return span_contains(rest, "add its folder with -I") &&
                   span_contains(log_of(error), buffer_text(&spelling))
               ? name
               : span_text("");
}

const char *nvcc_reason(const kcache_error *nvrtc_error, const kcache_request *request,
                        struct span name, struct span source) {
    struct span log = log_of(nvrtc_error);
    for (size_t i = 0; nvrtc_error->code == KCACHE_ERROR_COMPILE && i < COUNT_OF(nvrtc_limits);
         i++) {
        if (strstr(nvrtc_error->message, nvrtc_limits[i].mark))
            return nvrtc_limits[i].reason;
    }
    /* The stand-in for <chrono> lacks the host's clocks, and NVRTC's error does not name them. */
    if (strstr(nvrtc_error->message, "name followed by \"::\"") && span_contains(log, "_clock::"))
        return "the source reads the host's clock";
    if (missing_system_header(nvrtc_error).size > 0)
        return "the source includes a header of the host's";
    if (fails_with_host_functions(nvrtc_error) ||
        (span_contains(log, RETRY_NOTE("-default-device")) &&
         log_blames_host_function(log, request, name, source)))
        return HOST_FUNCTIONS;
    return nvrtc_error->code == KCACHE_ERROR_NOT_FOUND ? NULL
                                                       : nvcc_reason_despite(log, span_text(""));
}

static kcache_error *error_of_buffers(kcache_code code, const struct buffer *message,
                                      const struct buffer *log) {
    return message->failed || log->failed
               ? error_no_memory()
               : error_with_log(code, buffer_span(message), buffer_span(log));
}

static kcache_error *with_clause(const kcache_error *error, const char *lead, const char *clause) {
    SCOPED_BUFFER(message);
    buffer_printf(&message, "%s; %s%s", error->message, lead, clause);
    return message.failed ? error_no_memory()
                          : error_with_log(error->code, buffer_span(&message), log_of(error));
}

static kcache_error *with_note(const kcache_error *error, const char *lead, const char *note) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(log);
    buffer_append_text(&message, error->message);
    buffer_append(&log, log_of(error));
    bool is_line_open = log.size > 0 && log.data[log.size - 1] != '\n';
    buffer_printf(&log, "%s" NOTE_PREFIX "%s%s\n", is_line_open ? "\n" : "", lead, note);
    return error_of_buffers(error->code, &message, &log);
}

kcache_error *error_offering_nvcc(const kcache_error *nvrtc_error) {
    if (!strstr(nvrtc_error->message, HOST_CODE_MARK))
        return error_copy(nvrtc_error);
    return with_clause(nvrtc_error, "",
                       "--compiler auto, or KCACHE_REQUEST_AUTO, gives such a source to nvcc");
}

static bool misuses_host_in_device_code(struct span error) {
    return span_contains(error, "calling a __host__ function") ||
           span_contains(error, "is undefined in device code") ||
           span_contains(error, "does not support exception handling");
}

/* Whether nvcc is absent, or has not found the header either. */
static bool still_lacks_header(const kcache_error *nvrtc_error, const kcache_error *nvcc_error) {
    SCOPED_BUFFER(complaint);
    struct span header = missing_system_header(nvrtc_error);
    buffer_printf(&complaint, " %.*s: No such file", SPAN_FORMAT(header));
    return header.size > 0 && (nvcc_error->code == KCACHE_ERROR_TOOLKIT ||
                               strstr(nvcc_error->message, buffer_text(&complaint)));
}

kcache_error *error_of_both(const kcache_error *nvrtc_error, const kcache_error *nvcc_error,
                            const char *reason) {
    struct span first = nvcc_first_error(log_of(nvcc_error)), wording = first;
    if (still_lacks_header(nvrtc_error, nvcc_error))
        return error_copy(nvrtc_error);
    if (nvcc_error->code == KCACHE_ERROR_TOOLKIT || nvcc_error->code == KCACHE_ERROR_INVALID)
        return with_clause(nvrtc_error, "nvcc may compile it, but ", nvcc_error->message);
    if (nvcc_error->code != KCACHE_ERROR_COMPILE)
        return error_copy(nvcc_error);
    /* NVRTC's hint is sound if it is for the same error, unless it blames host code elsewhere. */
    span_skip_past(&wording, "error: ");
    bool is_same = wording.size > 0 && memmem(nvrtc_error->message, strlen(nvrtc_error->message),
                                              wording.data, wording.size);
    is_same |= span_contains(first, "Unresolved extern");
    if (is_same && !strstr(nvrtc_error->message, HOST_CODE_MARK))
        return error_copy(nvrtc_error);
    /* NVRTC gets further with a kernel that launches a kernel, as it retries with -rdc. */
    bool needs_rdc = span_contains(first, "requires separate compilation") &&
                     span_contains(log_of(nvrtc_error), RETRY_NOTE("-rdc=true")) &&
                     !strstr(nvrtc_error->message, HOST_CODE_MARK);
    if (needs_rdc || misuses_host_in_device_code(first))
        return with_note(nvrtc_error, "nvcc cannot compile it either: ", nvcc_error->message);
    return with_note(nvcc_error, "this log is nvcc's, since ", reason);
}

static const char *hint_for(struct span error) {
    if (span_contains(error, "calling a __host__ function(\"cublas"))
        return "; " CUBLAS_ADVICE;
    if (span_contains(error, "requires separate compilation") ||
        span_contains(error, "Unresolved extern function 'cuda"))
        return "; add the option -dlink, which links the device runtime";
    if (span_contains(error, "Unresolved extern"))
        return "; define it in the source, or link the file that does, with --link";
    if (span_contains(error, "fatal error: ") && span_contains(error, "No such file"))
        return "; add its folder with -I; a quoted name is also sought beside the program name";
    return "";
}

kcache_error *error_from_nvcc(const char *nvcc, int status, struct span log) {
    SCOPED_BUFFER(message);
    struct span error = nvcc_first_error(log);
    kcache_code code = KCACHE_ERROR_COMPILE;
    const char *hint = hint_for(error);
    error.size = error.size < LONGEST_QUOTE ? error.size : LONGEST_QUOTE;
    if (span_contains(error, "host compiler properties") ||
        span_contains(error, "unsupported GNU version")) {
        code = KCACHE_ERROR_TOOLKIT;
        buffer_printf(&message,
                      "%s has no host compiler that it can use; install a g++ that this toolkit "
                      "supports, or name one with the option -ccbin",
                      nvcc);
    } else if (span_starts_with(error, span_text("nvcc fatal"))) {
        code = KCACHE_ERROR_INVALID;
        span_cut(&error, ':');
        buffer_printf(&message, "%s refuses the options:%.*s", nvcc, SPAN_FORMAT(error));
    } else if (error.size > 0) {
        code = span_contains(error, "died due to signal") ? KCACHE_ERROR_CRASH : code;
        buffer_printf(&message, "%.*s%s", SPAN_FORMAT(error), hint);
    } else {
        code = KCACHE_ERROR_CRASH;
        buffer_printf(&message, "%s ended with %s %d, and gave neither code nor an error", nvcc,
                      WIFSIGNALED(status) ? "signal" : "status",
                      WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    }
    return message.failed ? error_no_memory() : error_with_log(code, buffer_span(&message), log);
}
