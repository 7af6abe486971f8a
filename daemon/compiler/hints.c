#include "daemon/compiler/hints.h"

#include <stdlib.h>

#include "daemon/compiler/clients_texts.h"
#include "daemon/compiler/toolkit_advice.h"
#include "daemon/compiler/virtual_files.h"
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

/* In every table here, a string holds choices with | between them, and the first row that fits is
 * given. */
// clang-format off
static const struct {
    const char *in_error;
    const char *in_source; /* or NULL */
    const char *cure;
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

/* NVRTC seldom says that a construct is of a later standard. Most give some syntax error. */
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

/* A type without its header gives errors that seldom name it first. */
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
            buffer_printf(out, "; %s", hints[i].cure);
            return true;
        }
    }
    return false;
}

/* `header` is as an #include names it. */
static bool is_in_folders(const struct job_message *job, const char *header) {
    wire_for_each (folder, job->options) {
        SCOPED_BUFFER(path);
        if (!span_strip(&folder, "-I"))
            continue;
        buffer_printf(&path, "%s/%s", folder.data, header);
        if (files_look_at(buffer_text(&path)).contents.size > 0)
            return true;
    }
    return false;
}

/* False if libcu++ has that header, and takes the job's standard. */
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
    else if (standard_of(job) < 17 && is_in_folders(job, "cuda/std/numbers")) /* CUDA 13's */
        buffer_printf(out, "; <%.*s> needs C++17 here: compile with --std=c++17",
                      SPAN_FORMAT(name));
    else
        return false;
    return true;
}

static void list_optional_stand_in(void *names, struct span path, struct span text,
                                   bool is_clients) {
    if (!is_clients && span_skip_past(&path, "/stand_ins/") &&
        span_skip_past(&text, "{\n#if __has_include(<cuda/std/"))
        wire_list_add(names, span_cut(&text, '>'));
}

/* Some stand-ins are empty where libcu++ cannot serve, so the error comes only with a use. */
static bool hint_at_cccl(const struct job_message *job, const struct logged_error *error,
                         struct buffer *out) {
    SCOPED_BUFFER(names);
    struct span missing = log_quoted_after(error->message, MISSING("cuda/std/"));
    if ((job->flags & COMPILE_RAW) || contains_any(error->message, HOSTS_OWN_IN_STD))
        return false;
    if (missing.size > 0)
        return hint_at_libcudacxx(job, missing, out);
    if (span_contains(error->message, "namespace \"std\" has no member") ||
        (span_contains(error->message, "namespace name") && span_contains(error->quote, "std")))
        files_each_opened(list_optional_stand_in, &names);
    wire_for_each (name, buffer_span(&names)) {
        if (hint_at_libcudacxx(job, name, out))
            return true;
    }
    return false;
}

/* With an unknown type in its parameters, a kernel reads as a variable. Several errors about that
 * come before the one that names the type. */
static struct logged_error find_root_cause(struct logged_error first, struct span later_errors) {
    if (!contains_any(first.message, "does not apply here|incomplete type"))
        return first;
    for (struct logged_error error;
         log_next_error(&later_errors, &error) && span_equal(error.quote, first.quote);) {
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

void hints_append(const struct job_message *job, struct span log, struct buffer *out) {
    struct logged_error first;
    if (!log_next_error(&log, &first))
        return;
    struct logged_error cause = find_root_cause(first, log);
    if (cause.line.data != first.line.data)
        buffer_printf(out, ", because %.*s", SPAN_FORMAT(cause.message));
    if (!hint_at_arch(job, cause.line, out) && !hint_at_cccl(job, &cause, out) &&
        !hint_from_table(job, cause.line, out) && !hint_at_standard(job, &cause, out))
        hint_at_header(cause.message, out);
}

#define INT64_NAMES "int64_t|intptr_t|intmax_t|int_least64_t|int_fast64_t"

/* Whether the text has "long" other than in "long long" and "long double", or a typedef of it. */
static bool has_plain_long(struct span text) {
    bool has_typedef = contains_any(text, "size_t|ptrdiff_t");
    while (!has_typedef && span_skip_past(&text, "long")) {
        if (!span_strip(&text, " long") && !span_strip(&text, " double"))
            return true;
    }
    return has_typedef;
}

/* An ambiguous call lists its candidates, whose types say nothing about the call's own. */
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
    /* These errors need not show the other type. */
    if (contains_any(error->message, "already been|redeclaration|static assertion|incomplete type|"
                                     "explicit specialization|duplicate"))
        return contains_any(error->line, INT64_NAMES "|long long") ||
               contains_any(error->details, INT64_NAMES "|long long");
    return mixes_long_and_int64(error);
}

bool hints_suspect_int64(const struct job_message *job, struct span log) {
    for (struct logged_error error; log_next_error(&log, &error);) {
        if (may_come_of_int64(&error))
            return clients_texts_find_word(
                       job, "int64_t|uint64_t|u_int64_t|intptr_t|uintptr_t|intmax_t|uintmax_t|"
                            "int_least64_t|uint_least64_t|int_fast64_t|uint_fast64_t|INT64_MAX|"
                            "INT64_MIN|INT64_C|UINT64_C|LONG_MAX|LONG_MIN")
                       .size > 0;
    }
    return false;
}
