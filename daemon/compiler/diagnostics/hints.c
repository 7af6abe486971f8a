#include "daemon/compiler/diagnostics/hints.h"

#include <stdlib.h>

#include "daemon/compiler/diagnostics/diagnosis.h"
#include "daemon/compiler/diagnostics/host_headers.h"
#include "daemon/compiler/diagnostics/toolkit_advice.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/cuda/diagnostics.h"

#define MISSING(name) "source file \"" name
#define UNDEFINED(name) "identifier \"" name "\" is undefined"
#define AMBIGUOUS(name) "overloaded function \"" name "\"|"
#define NOT_IN_STD(name) "\"std\" has no member \"" name "\""
// clang-format off
#define HOSTS_OWN_IN_STD                                                                           \
    NOT_IN_STD("cout") "|" NOT_IN_STD("cerr") "|" NOT_IN_STD("string") "|"                         \
    NOT_IN_STD("vector") "|" NOT_IN_STD("function") "|" NOT_IN_STD("shared_ptr") "|"               \
    NOT_IN_STD("make_shared") "|" NOT_IN_STD("exception") "|" NOT_IN_STD("runtime_error") "|"      \
    NOT_IN_STD("bad_alloc")
// clang-format on

/* In these tables a pattern lists choices with | between them. The first row that matches wins. */
// clang-format off
static const struct {
    const char *in_error;
    const char *in_source; /* or NULL */
    const char *hint;
} hints[] = {
    {"identifier \"cublas", NULL, CUBLAS_ADVICE},
    {MISSING("cuda/") "|" MISSING("cub/") "|" MISSING("thrust/") "|" MISSING("nv/"), NULL,
     toolkit_advice.cccl},
    {MISSING("curand"), NULL, toolkit_advice.curand},
    {MISSING("cuda_tile.h"), NULL,
     "tile kernels need --enable-tile, -std=c++20, and an NVRTC that has them, such as 13.5"},
    {MISSING("cuda.h") "|" MISSING("cuda_") "|" MISSING("crt/") "|" MISSING("cooperative_groups") "|" MISSING("mma.h"),
     NULL, toolkit_advice.headers},
    {"open source file", NULL,
     "add its folder with -I; a quoted name is also sought beside the program name"},
    {"marked as a __host__ function|function main cannot|\"main\" cannot", NULL, HOST_ONLY_ADVICE},
    {UNDEFINED("cudaDeviceSynchronize"), NULL,
     "device code cannot synchronize since CUDA 12; launch the rest into cudaStreamTailLaunch"},
    {"identifier \"cudaMemcpy|identifier \"cudaMemset|identifier \"cudaMalloc|"
     "identifier \"cudaHost|identifier \"cudaFreeHost|identifier \"cudaSetDevice|"
     "identifier \"cudaGetDeviceProperties|identifier \"cudaDeviceReset|"
     "identifier \"cudaStreamSynchronize|identifier \"cudaEventSynchronize|"
     "identifier \"cudaEventElapsedTime|" UNDEFINED("cudaStreamCreate") "|"
     UNDEFINED("cudaEventCreate") "|" HOSTS_OWN_IN_STD,
     NULL, "that is for the host, and " HOST_ONLY_ADVICE},
    {"namespace \"std\" has no member", NULL,
     "include its header; if that is included, this toolkit's libcu++ lacks the name"},
    {"identifier \"__builtin_|identifier \"__FLT_|identifier \"__DBL_|identifier \"__INT|"
     "identifier \"__UINT|identifier \"__SIZE|identifier \"__LONG|" UNDEFINED("typeof") "|"
     UNDEFINED("__typeof__"), NULL,
     "that is GCC's own, and NVRTC has no GNU extensions; use the standard's or CUDA's name for it"},
    {AMBIGUOUS("sqrt") AMBIGUOUS("pow") AMBIGUOUS("exp") AMBIGUOUS("exp2") AMBIGUOUS("log")
     AMBIGUOUS("log2") AMBIGUOUS("log10") AMBIGUOUS("sin") AMBIGUOUS("cos") AMBIGUOUS("ceil")
     AMBIGUOUS("floor") AMBIGUOUS("round") AMBIGUOUS("fabs") AMBIGUOUS("fmod") AMBIGUOUS("fmin")
     "overloaded function \"fmax\"", NULL,
     "NVRTC has it for float and for double; cast the arguments to one of those"},
    {"exception handling", NULL,
     "exceptions are for the host; in device code, return a status, or call assert or __trap"},
    {"unrecognized option", NULL,
     "NVRTC does not have it, and kcache knows no equivalent; remove it"},
    {"invalid value for --std", NULL, "NVRTC has c++11, c++14, c++17 and c++20"},
    {"too much shared data", NULL,
     "static shared memory is limited to 48 KiB; declare the rest extern __shared__, and give its "
     "size at launch"},
    {"unrecognized token", "\xc2\xa0|\xe2\x80",
     "the source has a no-break space, or a typographic quote or dash; retype it"},
};

/* NVRTC seldom says that a construct needs a later standard. It mostly reports a syntax error. */
#define SYNTAX "expected |has no storage class|must be declared as a function|is not a type name|" \
               "explicit type is missing"
static const struct {
    unsigned long standard;
    const char *in_error;
    const char *in_quote; /* the line of source that the error quotes; or NULL */
} features[] = {
    {20, "C++20|\"auto\" is not allowed here|template parameter is nonstandard|"
         "template parameter may not have class type|variable in constexpr function is uninit|"
         "destructor cannot be constexpr|both constexpr and virtual|constructor of \"lambda|"
         "lambda is not allowed in an unevaluated|"
         UNDEFINED("concept") "|" UNDEFINED("requires") "|" UNDEFINED("consteval") "|"
         UNDEFINED("constinit") "|" UNDEFINED("char8_t") "|" UNDEFINED("__VA_OPT__"), NULL},
    {20, SYNTAX, "concept |requires |requires(|consteval |constinit |<=>|using enum |explicit(|"
                 "explicit (|::inline |[...|[&..."},
    {20, "expected an expression", "{.|{ .|, .|,.|   ."},
    {20, "\"= default\" can only appear", "==|!=|<=>"},
    {20, "data member initializer is not allowed", ":"},
    {20, "std::", "integral |floating_point |same_as<|convertible_to<|invocable<|derived_from<"},
    {17, "C++17|requires at least C++ 17|/cuda/std/", NULL},
    {17, SYNTAX, "if constexpr|auto [|auto &[|auto& [|auto &&[|auto&& [|...)|(..."},
    {14, "C++14", NULL},
};
// clang-format on

/* These names are undefined until the source includes their header. */
static const struct {
    const char *names, *header;
} needed_headers[] = {
    {"__half|half2|\"half\"", "cuda_fp16.h"},
    {"nv_bfloat16", "cuda_bf16.h"},
    {"__nv_fp8", "cuda_fp8.h"},
    {"int8_t|int16_t|int32_t|int64_t|intptr_t|intmax_t|int_fast|int_least|INT8_|INT16_|INT32_|"
     "INT64_|\"SIZE_MAX",
     "stdint.h"},
    {"FLT_M|DBL_M|FLT_EPSILON|DBL_EPSILON", "float.h"},
    {"\"CUDART_", "math_constants.h"},
    {"curandState", "curand_kernel.h"},
};

static bool hint_at_arch(const struct job_message *job, struct span error, struct buffer *out) {
    struct span needed = error, number = job->arch;
    span_cut(&number, '_');
    if (span_skip_past(&needed, "requires .target ")) {
        needed = span_cut(&needed, ' ');
        buffer_printf(out, "; compile with --arch %.*s or later", SPAN_FORMAT(needed));
    } else if (!span_contains(error, "not supported on .target")) {
        return false;
    } else if (span_contains(error, "'wgmma") ||
               (span_is(number, "90") && !span_contains(error, "'tcgen05"))) {
        buffer_append_text(out, "; only Hopper's own target has it: compile with --arch sm_90a");
    } else if (span_contains(error, "'tcgen05")) {
        buffer_append_text(out,
                           "; only Blackwell's own target has it: compile with --arch sm_100a");
    } else {
        buffer_append_text(out,
                           "; it needs a later arch, or a GPU's own target, whose name ends in a");
    }
    return true;
}

static unsigned long standard_of(const struct job_message *job) {
    enum { DEFAULT_STANDARD = 17 };
    unsigned long standard = DEFAULT_STANDARD;
    wire_for_each (option, job->options) {
        if (span_strip(&option, "--std=c++"))
            standard = strtoul(option.data, NULL, 10);
    }
    return standard;
}

static bool hint_at_standard(const struct job_message *job, const struct logged_error *error,
                             struct buffer *out) {
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (features[i].standard > standard_of(job) &&
            contains_any(error->line, features[i].in_error) &&
            (!features[i].in_quote || contains_any(error->quote, features[i].in_quote))) {
            buffer_printf(out, "; that needs C++%lu: compile with --std=c++%lu",
                          features[i].standard, features[i].standard);
            return true;
        }
    }
    return false;
}

static bool hint_from_table(const struct job_message *job, struct span error, struct buffer *out) {
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (contains_any(error, hints[i].in_error) &&
            (!hints[i].in_source || contains_any(job->source, hints[i].in_source))) {
            buffer_printf(out, "; %s", hints[i].hint);
            return true;
        }
    }
    return false;
}

/* `header` is spelled as in an #include. */
static bool is_in_folders(const struct job_message *job, const char *header) {
    wire_for_each (folder, job->options) {
        SCOPED_BUFFER(path);
        if (!span_strip(&folder, "-I"))
            continue;
        buffer_printf(&path, "%s/%s", folder.data, header);
        if (virtual_files_read(buffer_text(&path)).contents.size > 0)
            return true;
    }
    return false;
}

/* Returns false, with no hint, if libcu++ has the header and accepts the job's C++ standard. */
static bool hint_at_libcudacxx(const struct job_message *job, struct span name,
                               struct buffer *out) {
    SCOPED_BUFFER(header);
    buffer_printf(&header, "cuda/std/%.*s", SPAN_FORMAT(name));
    if (!is_in_folders(job, "cuda/std/version"))
        buffer_printf(out, "; %s", toolkit_advice.cccl);
    else if (!is_in_folders(job, buffer_text(&header)))
        buffer_printf(out,
                      "; this toolkit's CCCL has no <%s>, so that needs a newer CCCL: use a later "
                      "toolkit, or add a later CCCL's folder with -I",
                      buffer_text(&header));
    else if (standard_of(job) < 17 && is_in_folders(job, "cuda/std/numbers")) /* new in CUDA 13 */
        buffer_printf(out, "; <%.*s> needs C++17 here: compile with --std=c++17",
                      SPAN_FORMAT(name));
    else
        return false;
    return true;
}

/* An optional stand-in header is empty where libcu++ lacks that header or refuses the standard, so
 * the error comes only when the source uses a name from the header. */
static bool hint_at_cccl(const struct job_message *job, const struct logged_error *error,
                         struct buffer *out) {
    SCOPED_BUFFER(names);
    struct span missing = tool_log_quoted_after(error->message, MISSING("cuda/std/"));
    if (job_is_raw(job) || contains_any(error->message, HOSTS_OWN_IN_STD))
        return false;
    if (missing.size > 0)
        return hint_at_libcudacxx(job, missing, out);
    if (!span_contains(error->message, "namespace \"std\" has no member") &&
        !(span_contains(error->message, "namespace name") && span_contains(error->quote, "std")))
        return false;
    for (struct job_text header = {0}; virtual_files_next_opened(&header);) {
        if (!header.is_from_client && span_contains(header.path, "/stand_ins/") &&
            span_skip_past(&header.contents, "{\n#if __has_include(<cuda/std/"))
            wire_list_add(&names, span_cut(&header.contents, '>'));
    }
    wire_for_each (name, buffer_span(&names)) {
        if (hint_at_libcudacxx(job, name, out))
            return true;
    }
    return false;
}

/* With an unknown type in its parameters, a kernel parses as a variable. Several errors about the
 * variable come before the error that names the type. */
static struct logged_error find_root_cause(struct logged_error first, struct span later_errors) {
    if (!contains_any(first.message, "does not apply here|incomplete type"))
        return first;
    for (struct logged_error error;
         tool_log_next_error(&later_errors, &error) && span_equal(error.quote, first.quote);) {
        if (span_contains(error.message, "is undefined"))
            return error;
    }
    return first;
}

static void hint_at_header(struct span message, struct buffer *out) {
    for (size_t i = 0; span_contains(message, "is undefined") && i < COUNT_OF(needed_headers);
         i++) {
        if (contains_any(message, needed_headers[i].names)) {
            buffer_printf(out, "; add #include <%s>", needed_headers[i].header);
            return;
        }
    }
}

static void append_hint(const struct job_message *job, struct logged_error first,
                        struct span later_errors, struct buffer *out) {
    struct logged_error cause = find_root_cause(first, later_errors);
    if (cause.line.data != first.line.data)
        buffer_printf(out, ", because %.*s", SPAN_FORMAT(cause.message));
    if (!hint_at_arch(job, cause.line, out) && !hint_at_cccl(job, &cause, out) &&
        !hint_from_table(job, cause.line, out) && !hint_at_standard(job, &cause, out))
        hint_at_header(cause.message, out);
}

#define INT64_NAMES "int64_t|intptr_t|intmax_t|int_least64_t|int_fast64_t"

/* Whether the text has the type long, or a typedef of it. "long long" and "long double" are not. */
static bool has_plain_long(struct span text) {
    bool has_typedef = contains_any(text, "size_t|ptrdiff_t");
    while (!has_typedef && span_skip_past(&text, "long")) {
        if (!span_strip(&text, " long") && !span_strip(&text, " double"))
            return true;
    }
    return has_typedef;
}

/* An ambiguous call lists its candidates, whose types say nothing about the arguments' types. */
static bool mixes_long_and_int64(const struct logged_error *error) {
    struct span arguments = error->details;
    struct span types =
        span_of(error->line.data, (size_t)(arguments.data - error->line.data) + arguments.size);
    if (span_contains(error->message, "more than one instance") &&
        span_skip_past(&arguments, "argument types are:")) {
        types = span_cut(&arguments, '\n');
        /* One argument may find overloads for int and long, but none for long long. */
        if (!span_contains(types, ","))
            return contains_any(types, INT64_NAMES "|long long");
    }
    return contains_any(types, INT64_NAMES "|long long") && has_plain_long(types);
}

static bool may_come_of_int64(const struct logged_error *error) {
    if (contains_any(error->message, "is undefined|expected |in JIT mode"))
        return false;
    /* These errors may show only one of the two types. */
    if (contains_any(error->message, "already been|redeclaration|static assertion|incomplete type|"
                                     "explicit specialization|duplicate"))
        return contains_any(error->line, INT64_NAMES "|long long") ||
               contains_any(error->details, INT64_NAMES "|long long");
    return mixes_long_and_int64(error);
}

static bool suspects_int64(const struct job_message *job, struct span log) {
    for (struct logged_error error; tool_log_next_error(&log, &error);) {
        if (may_come_of_int64(&error))
            return job_texts_find_word(
                       job, "int64_t|uint64_t|u_int64_t|intptr_t|uintptr_t|intmax_t|uintmax_t|"
                            "int_least64_t|uint_least64_t|int_fast64_t|uint_fast64_t|INT64_MAX|"
                            "INT64_MIN|INT64_C|UINT64_C|LONG_MAX|LONG_MIN")
                       .size > 0;
    }
    return false;
}

static void append_cause(const struct job_message *job, struct job_output *output) {
    enum { ERRORS_KEPT_OF_HOST_HEADER = 3 };
    const char *unreadable_path = virtual_files_first_unreadable();
    struct logged_error error;
    struct span log = buffer_span(&output->log), rest = log;
    struct buffer *out = &output->problem;
    tool_log_next_error(&rest, &error);
    if (unreadable_path && span_contains(error.line, "open source file"))
        buffer_printf(out, "; %s is not a file that you may read: check its permissions",
                      unreadable_path);
    else if (diagnosis_has_main(log))
        buffer_append_text(out, "; the source has a main function, but " HOST_ONLY_ADVICE);
    else if (span_contains(job->source, "cublasCreate"))
        buffer_append_text(out, "; " CUBLAS_ADVICE);
    else if (!host_headers_blame(job, &error, out))
        append_hint(job, error, rest, out);
    else if (!job_is_raw(job))
        tool_log_keep_first_errors(&output->log, ERRORS_KEPT_OF_HOST_HEADER);
}

void hints_explain_error(const struct job_message *job, struct job_output *output) {
    SCOPED_BUFFER(undefined);
    struct span error = diagnosis_first_error(buffer_span(&output->log));
    if (output->failure != FAILURE_COMPILE || error.size == 0)
        return;
    diagnosis_undefined(buffer_span(&output->log), &undefined);
    if (undefined.size > 0) {
        diagnosis_fail_undefined(output, FAILURE_COMPILE, buffer_span(&undefined));
        return;
    }
    job_output_fail(output, FAILURE_COMPILE, "%.*s", SPAN_FORMAT(error));
    append_cause(job, output);
    if (!job_is_raw(job) && suspects_int64(job, buffer_span(&output->log)))
        buffer_append_text(&output->problem,
                           "; " INT64_CAUSE ", so do not mix it with long or size_t: cast, write "
                           "0LL for 0L, and leave its typedef to <stdint.h>");
}
