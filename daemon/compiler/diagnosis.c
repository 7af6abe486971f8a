#include "daemon/compiler/diagnosis.h"

#include "daemon/compiler/demangle.h"
#include "daemon/compiler/toolkit_advice.h"
#include "proto/advice.h"

enum { LONGEST_QUOTE = 400, MOST_SYMBOLS_NAMED = 8 };

static bool is_error_line(struct span line) {
    static const char *const marks[] = {
        ": error", " error:", "error   :", "fatal   :", "error #", "ERROR "};
    if (line.size == 0 || line.data[0] == ' ') /* quoted source */
        return false;
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (span_contains(line, marks[i]))
            return true;
    }
    return false;
}

struct span diagnosis_first_error(struct span log) {
    while (log.size > 0) {
        struct span line = span_trim(span_cut(&log, '\n'), "");
        if (is_error_line(line))
            return span_of(line.data, line.size < LONGEST_QUOTE ? line.size : LONGEST_QUOTE);
    }
    return span_of("", 0);
}

static void collect_quoted(struct span log, const char *lead, struct buffer *symbols) {
    while (span_skip_past(&log, lead)) {
        struct span symbol = span_cut(&log, '\'');
        if (!wire_list_has(buffer_span(symbols), symbol))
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

bool fail_for_undefined(struct product *product, enum failure failure, struct span symbols) {
    SCOPED_BUFFER(names);
    const char *cure = "define it in the source, or link the file that does, with --link";
    wire_for_each (symbol, symbols) {
        if (span_starts_with(symbol, span_text("cublas")))
            cure = CUBLAS_ADVICE;
    }
    name_symbols(symbols, &names);
    return product_fail(
        product, failure, "%s undefined; %s%s", buffer_text(&names), cure,
        span_contains(buffer_span(&names), "long long")
            ? "; int64_t is long long here but long under nvcc, so use extern \"C\" between them"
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

struct hint {
    const char *in_error;  /* any of these, with | between them */
    const char *in_source; /* the same, or NULL */
    const char *cure;
};

#define HOST_ONLY                                                                                  \
    "NVRTC compiles device code alone: keep host code behind #ifndef __CUDACC_RTC__, or use nvcc"
#define MISSING(name) "source file \"" name
#define UNDEFINED(name) "identifier \"" name "\" is undefined"

/* docs/troubleshooting.md follows this table. The first that fits is given. */
static const struct hint hints[] = {
    {"cublas", NULL, CUBLAS_ADVICE},
    {MISSING("cuda/") "|" MISSING("cub/") "|" MISSING("thrust/") "|" MISSING("nv/"), NULL,
     toolkit_advice.cccl},
    {MISSING("curand"), NULL, toolkit_advice.curand},
    {MISSING("cuda_") "|" MISSING("crt/") "|" MISSING("cooperative_groups") "|" MISSING("mma.h"),
     NULL, toolkit_advice.headers},
    {MISSING("iostream\"") "|" MISSING("vector\"") "|" MISSING("string\"") "|" MISSING("map\"") "|" MISSING("unordered_map\"") "|" MISSING("set\"") "|" MISSING("memory\"") "|" MISSING("fstream\"") "|" MISSING(
         "sstream\"") "|" MISSING("thread\"") "|" MISSING("mutex\"") "|" MISSING("stdexcept\"") "|" MISSING("random\"") "|" MISSING("unistd.h") "|" MISSING("sys/") "|" MISSING("torch/") "|" MISSING("ATen/"),
     NULL, "that is a host header, and " HOST_ONLY},
    {"open source file", NULL,
     "add its folder with -I; a quoted name is also sought beside the program name"},
    {"marked as a __host__ function|function main cannot|\"main\" cannot", NULL, HOST_ONLY},
    {UNDEFINED("cudaDeviceSynchronize"), NULL,
     "device code cannot synchronize since CUDA 12; launch the rest into cudaStreamTailLaunch"},
    {UNDEFINED("cudaMemcpy") "|" UNDEFINED("cudaMallocManaged") "|" UNDEFINED("cudaMemset"), NULL,
     HOST_ONLY},
    {UNDEFINED("concept") "|" UNDEFINED("requires") "|" UNDEFINED("consteval"), NULL,
     "that is C++20; add --std=c++20"},
    {"unrecognized option", NULL,
     "NVRTC does not have it, and kcache knows no equivalent; remove it"},
    {"invalid value for --std", NULL, "NVRTC has c++11, c++14, c++17 and c++20"},
    {"too much shared data", NULL,
     "static shared memory is limited to 48 KiB; declare the rest extern __shared__, and give its "
     "size at launch"},
    {"unrecognized token", "\xc2\xa0|\xe2\x80",
     "the source has a no-break space, or a typographic quote or dash; retype it"},
};

/* A type without its header gives errors that seldom name it. */
static const struct {
    const char *types, *header;
} needed_headers[] = {
    {"__half|half2", "cuda_fp16.h"},
    {"nv_bfloat16", "cuda_bf16.h"},
    {"__nv_fp8", "cuda_fp8.h"},
    {"int8_t|int16_t|int32_t|int64_t|intptr_t", "stdint.h"},
    {"INFINITY|M_PI|HUGE_VAL", "math.h"},
    {"FLT_M|DBL_M|FLT_EPSILON|DBL_EPSILON", "float.h"},
    {"INT_MAX|INT_MIN|LONG_MAX", "limits.h"},
    {"curandState", "curand_kernel.h"},
};

static bool contains_any(struct span text, const char *choices) {
    for (struct span rest = span_text(choices); rest.size > 0;) {
        struct span choice = span_cut(&rest, '|');
        if (memmem(text.data, text.size, choice.data, choice.size))
            return true;
    }
    return false;
}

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

static void hint_at_cure(const struct job_message *job, struct span error, struct buffer *out) {
    if (hint_at_arch(job, error, out))
        return;
    for (const struct hint *hint = hints; hint < hints + COUNT_OF(hints); hint++) {
        if (contains_any(error, hint->in_error) &&
            (!hint->in_source || contains_any(job->source, hint->in_source))) {
            buffer_printf(out, "; %s", hint->cure);
            return;
        }
    }
    bool may_hide_type =
        span_contains(error, "does not apply here") || span_contains(error, "incomplete type");
    for (size_t i = 0; i < COUNT_OF(needed_headers); i++) {
        if ((contains_any(error, needed_headers[i].types) &&
             span_contains(error, "is undefined")) ||
            (may_hide_type && contains_any(job->source, needed_headers[i].types) &&
             !span_contains(job->source, needed_headers[i].header))) {
            buffer_printf(out, "; add #include <%s>", needed_headers[i].header);
            return;
        }
    }
}

bool diagnosis_has_main(struct span log) {
    return contains_any(log, "\n  int main(|\n  int main (|} int main(");
}

void diagnose_compile(const struct job_message *job, struct product *product,
                      const char *unreadable_path) {
    SCOPED_BUFFER(undefined);
    struct span error = diagnosis_first_error(buffer_span(&product->log));
    if (product->failure != FAILURE_COMPILE || error.size == 0)
        return;
    diagnosis_undefined(buffer_span(&product->log), &undefined);
    product_fail(product, FAILURE_COMPILE, "%.*s", SPAN_FORMAT(error));
    if (undefined.size > 0)
        fail_for_undefined(product, FAILURE_COMPILE, buffer_span(&undefined));
    else if (unreadable_path && span_contains(error, "open source file"))
        buffer_printf(&product->problem,
                      "; %s is not a file that you may read: check its permissions",
                      unreadable_path);
    else if (diagnosis_has_main(buffer_span(&product->log)))
        buffer_append_text(&product->problem, "; the source has a main function, but " HOST_ONLY);
    else if (span_contains(job->source, "cublasCreate"))
        buffer_append_text(&product->problem, "; " CUBLAS_ADVICE);
    else
        hint_at_cure(job, error, &product->problem);
}
