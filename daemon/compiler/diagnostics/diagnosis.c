#include "daemon/compiler/diagnostics/diagnosis.h"

#include <ctype.h>

#include "daemon/compiler/diagnostics/tool_log.h"
#include "daemon/compiler/job/text_set.h"
#include "daemon/compiler/symbols/demangle.h"
#include "proto/cuda/diagnostics.h"

enum { LONGEST_QUOTE = 400, MOST_SYMBOLS_NAMED = 8 };

struct span diagnosis_first_error(struct span log) {
    struct logged_error error;
    if (!tool_log_next_error(&log, &error))
        return span_of("", 0);
    return span_of(error.line.data,
                   error.line.size < LONGEST_QUOTE ? error.line.size : LONGEST_QUOTE);
}

/* Appends each quoted symbol that follows `lead`, unless the list has that symbol already. */
static void collect_quoted(struct span log, const char *lead, struct buffer *symbols) {
    SCOPED_TEXT_SET(listed);
    wire_for_each (symbol, buffer_span(symbols))
        text_set_add(&listed, symbol);
    while (span_skip_past(&log, lead)) {
        struct span symbol = span_cut(&log, '\'');
        if (text_set_add(&listed, symbol))
            wire_list_add(symbols, symbol);
    }
}

void diagnosis_undefined(struct span log, struct buffer *symbols) {
    collect_quoted(log, "Undefined reference to '", symbols);
    collect_quoted(log, "Unresolved extern function '", symbols);
    collect_quoted(log, "Unresolved extern variable '", symbols);
}

void diagnosis_duplicated(struct span log, struct buffer *symbols) {
    collect_quoted(log, "Multiple definition of '", symbols);
    collect_quoted(log, "Linking globals named '", symbols);
}

bool diagnosis_lacks_device_runtime(struct span log) {
    SCOPED_BUFFER(missing);
    diagnosis_undefined(log, &missing);
    /* Without -rdc, NVRTC does not even declare the device runtime's functions. */
    while (span_skip_past(&log, "error: identifier \""))
        wire_list_add(&missing, span_cut(&log, '"'));
    wire_for_each (name, buffer_span(&missing)) {
        if (symbols_is_runtime_call(name))
            return true;
    }
    return false;
}

/* Appends the subject and verb of a sentence: "f(int) and g are". */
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

/* With -default-device, these libraries' headers compile as if they declared device functions. */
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

/* nvcc may have compiled the caller or the callee, so both long and long long are suspect. */
static bool has_long_parameter(struct span symbols) {
    wire_for_each (symbol, symbols) {
        SCOPED_BUFFER(name);
        demangle(&name, symbol);
        if (contains_any(buffer_span(&name), "long)|long,|long*|long&|long>|long const|long vol"))
            return true;
    }
    return false;
}

bool diagnosis_fail_undefined(struct job_output *output, enum failure failure,
                              struct span symbols) {
    SCOPED_BUFFER(names);
    const char *hint = "define it in the source, or link the file that does, with --link";
    wire_for_each (symbol, symbols) {
        if (span_starts_with(symbol, span_text("cublas")))
            hint = CUBLAS_ADVICE;
        else if (is_of_host_library(symbol))
            hint = "that library is for the host, so call it from there";
    }
    name_symbols(symbols, &names);
    return job_output_fail(output, failure, "%s undefined; %s%s", buffer_text(&names), hint,
                           has_long_parameter(symbols)
                               ? "; " INT64_CAUSE
                                 ", so use extern \"C\", or long long, between them"
                               : "");
}

bool diagnosis_fail_duplicated(struct job_output *output, struct span symbols) {
    SCOPED_BUFFER(names);
    name_symbols(symbols, &names);
    return job_output_fail(
        output, FAILURE_LINK,
        "%s defined twice; link each file once, and make a definition in a header "
        "inline or static",
        buffer_text(&names));
}

bool diagnosis_fail_host_call(struct job_output *output, struct span function) {
    return job_output_fail(output, FAILURE_COMPILE,
                           "%.*s is for the host, and device code cannot use it; " HOST_ONLY_ADVICE,
                           SPAN_FORMAT(function));
}

bool diagnosis_has_main(struct span log) {
    return contains_any(log, "\n  int main(|\n  int main (|} int main(");
}
