#include "daemon/compiler/diagnosis.h"

#include <ctype.h>

#include "daemon/compiler/hints.h"
#include "daemon/compiler/host_headers.h"
#include "daemon/compiler/symbols/demangle.h"
#include "daemon/compiler/text_set.h"
#include "proto/cuda/diagnostics.h"

enum { LONGEST_QUOTE = 400, MOST_SYMBOLS_NAMED = 8, ERRORS_KEPT_OF_HOST_HEADER = 3 };

#define INT64_CAUSE "int64_t is long long here but long under nvcc"

struct span diagnosis_first_error(struct span log) {
    struct logged_error error;
    if (!log_next_error(&log, &error))
        return span_of("", 0);
    return span_of(error.line.data,
                   error.line.size < LONGEST_QUOTE ? error.line.size : LONGEST_QUOTE);
}

/* Appends each symbol once. A symbol follows one of `leads`, which end with NULL. */
static void collect_quoted(struct span log, const char *const *leads, struct buffer *symbols) {
    SCOPED_TEXT_SET(listed);
    wire_for_each (symbol, buffer_span(symbols))
        text_set_add(&listed, symbol);
    for (; *leads; leads++) {
        for (struct span rest = log; span_skip_past(&rest, *leads);) {
            struct span symbol = span_cut(&rest, '\'');
            if (text_set_add(&listed, symbol))
                wire_list_add(symbols, symbol);
        }
    }
}

void diagnosis_undefined(struct span log, struct buffer *symbols) {
    static const char *const leads[] = {"Undefined reference to '", "Unresolved extern function '",
                                        "Unresolved extern variable '", NULL};
    collect_quoted(log, leads, symbols);
}

void diagnosis_duplicated(struct span log, struct buffer *symbols) {
    static const char *const leads[] = {"Multiple definition of '", "Linking globals named '",
                                        NULL};
    collect_quoted(log, leads, symbols);
}

bool diagnosis_lacks_device_runtime(struct span log) {
    SCOPED_BUFFER(missing);
    diagnosis_undefined(log, &missing);
    /* Without -rdc, NVRTC declares nothing of it. */
    while (span_skip_past(&log, "error: identifier \""))
        wire_list_add(&missing, span_cut(&log, '"'));
    wire_for_each (name, buffer_span(&missing)) {
        if (symbol_is_device_runtimes(name))
            return true;
    }
    return false;
}

/* Up to the verb: "f(int) and g are". */
static void name_symbols(struct span symbols, struct buffer *out) {
    size_t count = wire_list_count(symbols), position = 0;
    wire_for_each (symbol, symbols) {
        if (position++ == MOST_SYMBOLS_NAMED) {
            buffer_printf(out, " and %zu more", count - MOST_SYMBOLS_NAMED);
            break;
        }
        buffer_append_text(out, position == 1 ? "" : position == count ? " and " : ", ");
        demangle(out, symbol);
    }
    buffer_append_text(out, count == 1 ? " is" : " are");
}

/* With -default-device, their headers compile as if they declared device functions. */
static bool is_of_host_library(struct span symbol) {
    static const char *const prefixes[] = {"cu",       "cudnn", "cufft", "curand", "cusolver",
                                           "cusparse", "nccl",  "nvml",  "nvrtc"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct span rest = symbol;
        if (span_strip(&rest, prefixes[i]) && rest.size > 0 && isupper((unsigned char)*rest.data))
            return true;
    }
    return false;
}

/* Either side of a call may be nvcc's, so the missing symbol may have long or long long. */
static bool has_long_parameter(struct span symbols) {
    wire_for_each (symbol, symbols) {
        SCOPED_BUFFER(name);
        demangle(&name, symbol);
        if (contains_any(buffer_span(&name), "long)|long,|long*|long&|long>|long const|long vol"))
            return true;
    }
    return false;
}

bool fail_for_undefined(struct product *product, enum failure failure, struct span symbols) {
    SCOPED_BUFFER(names);
    const char *cure = "define it in the source, or link the file that does, with --link";
    wire_for_each (symbol, symbols) {
        if (span_starts_with(symbol, span_text("cublas")))
            cure = CUBLAS_ADVICE;
        else if (is_of_host_library(symbol))
            cure = "that library is for the host, so call it from there";
    }
    name_symbols(symbols, &names);
    return product_fail(product, failure, "%s undefined; %s%s", buffer_text(&names), cure,
                        has_long_parameter(symbols)
                            ? "; " INT64_CAUSE ", so use extern \"C\", or long long, between them"
                            : "");
}

bool fail_for_duplicated(struct product *product, struct span symbols) {
    SCOPED_BUFFER(names);
    name_symbols(symbols, &names);
    return product_fail(product, FAILURE_LINK,
                        "%s defined twice; link each file once, and make a definition in a header "
                        "inline or static",
                        buffer_text(&names));
}

bool fail_for_host_call(struct product *product, struct span function) {
    return product_fail(product, FAILURE_COMPILE,
                        "%.*s is for the host, and device code cannot use it; " HOST_ONLY_ADVICE,
                        SPAN_FORMAT(function));
}

bool diagnosis_has_main(struct span log) {
    return contains_any(log, "\n  int main(|\n  int main (|} int main(");
}

static void append_cause(const struct job_message *job, struct product *product,
                         const char *unreadable_path) {
    struct logged_error error;
    struct span log = buffer_span(&product->log), rest = log;
    struct buffer *out = &product->problem;
    log_next_error(&rest, &error);
    if (unreadable_path && span_contains(error.line, "open source file"))
        buffer_printf(out, "; %s is not a file that you may read: check its permissions",
                      unreadable_path);
    else if (diagnosis_has_main(log))
        buffer_append_text(out, "; the source has a main function, but " HOST_ONLY_ADVICE);
    else if (span_contains(job->source, "cublasCreate"))
        buffer_append_text(out, "; " CUBLAS_ADVICE);
    else if (!host_headers_blame(job, &error, out))
        hints_append(job, log, out);
    else if (!(job->flags & COMPILE_RAW))
        log_keep_first_errors(&product->log, ERRORS_KEPT_OF_HOST_HEADER);
}

void diagnose_compile(const struct job_message *job, struct product *product,
                      const char *unreadable_path) {
    SCOPED_BUFFER(undefined);
    struct span error = diagnosis_first_error(buffer_span(&product->log));
    if (product->failure != FAILURE_COMPILE || error.size == 0)
        return;
    diagnosis_undefined(buffer_span(&product->log), &undefined);
    if (undefined.size > 0) {
        fail_for_undefined(product, FAILURE_COMPILE, buffer_span(&undefined));
        return;
    }
    product_fail(product, FAILURE_COMPILE, "%.*s", SPAN_FORMAT(error));
    append_cause(job, product, unreadable_path);
    if (!(job->flags & COMPILE_RAW) && hints_suspect_int64(job, buffer_span(&product->log)))
        buffer_append_text(&product->problem,
                           "; " INT64_CAUSE ", so do not mix it with long or size_t: cast, write "
                           "0LL for 0L, and leave its typedef to <stdint.h>");
}
