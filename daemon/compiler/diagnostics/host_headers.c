/*
 * NVRTC names the file that has an error, but not the includes that led there. This file infers
 * them from the order in which the headers were opened: a header was included by the latest header
 * before it that has an #include for it, or else by the source.
 */
#include "daemon/compiler/diagnostics/host_headers.h"

#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/cuda/diagnostics.h"
#include "util/vector.h"

#define REMOVE_IT "remove the include, or put it and its uses behind #ifndef __CUDACC_RTC__"
#define USE_CUB "inside a kernel, use CUB's block algorithms, such as <cub/block/block_reduce.cuh>"
#define USE_LIBCUDACXX(name) "include <cuda/std/" name "> instead, and use cuda::std"

struct host_header {
    const char *names;       /* prefixes of header names, with | between them */
    const char *replacement; /* NULL for all of CUB: the advice depends on what the source uses */
    bool has_device_code;    /* if so, not every error in the header is due to host code */
};

/* The first row that matches wins. */
static const struct host_header host_headers[] = {
    {"cub/cub.cuh", NULL, true},
    {"cub/device/", USE_CUB, true},
    {"thrust/complex.h", USE_LIBCUDACXX("complex") "::complex", true},
    {"thrust/pair.h|thrust/swap.h", USE_LIBCUDACXX("utility"), true},
    {"thrust/tuple.h", USE_LIBCUDACXX("tuple") "::tuple", true},
    {"thrust/optional.h", USE_LIBCUDACXX("optional") "::optional", true},
    {"thrust/functional.h", USE_LIBCUDACXX("functional"), true},
    {"thrust/limits.h", USE_LIBCUDACXX("limits"), true},
    {"thrust/random", "include <curand_kernel.h> instead", true},
    {"thrust/device_|thrust/host_|thrust/universal_",
     "pass the kernel a plain pointer, and " REMOVE_IT, true},
    {"thrust/", USE_CUB ", or <algorithm> and <numeric> in one thread", true},
    {"cublas", REMOVE_IT "; inside a kernel, use cuBLASDx or CUTLASS", false},
    {"curand.h", "include <curand_kernel.h> instead", false},
    {"cudnn|cufft.h|cufftXt.h|cufftw.h|cusolverDn.h|cusolverSp|cusolverMg.h|cusolverRf.h|cusparse|"
     "cutensor|cupti|nccl.h|npp|nvml.h|nvrtc.h|nvJitLink.h|nvtx3/|nvToolsExt|cuda.h|"
     "cuda_profiler_api.h|cudaProfiler.h|cuda_gl_interop.h|cuda_egl_interop.h|torch/|ATen/|"
     "pybind11/|Python.h",
     REMOVE_IT, false},
};

/* The headers that come with a host compiler, and that no stand-in header replaces. */
static const char system_headers[] =
    "any|cfenv|charconv|clocale|codecvt|compare|condition_variable|coroutine|csetjmp|csignal|"
    "cuchar|cwchar|cwctype|deque|exception|execution|filesystem|format|forward_list|fstream|future|"
    "iomanip|ios|iosfwd|iostream|istream|list|locale|map|memory_resource|mutex|ostream|print|queue|"
    "random|regex|scoped_allocator|set|shared_mutex|sstream|stack|stacktrace|stdexcept|stop_token|"
    "streambuf|string|string_view|syncstream|system_error|thread|typeindex|typeinfo|unordered_map|"
    "unordered_set|valarray|vector|version|"
    "complex.h|dirent.h|dlfcn.h|fcntl.h|fenv.h|getopt.h|immintrin.h|emmintrin.h|xmmintrin.h|"
    "locale.h|malloc.h|mpi.h|omp.h|pthread.h|sched.h|setjmp.h|signal.h|strings.h|threads.h|"
    "byteswap.h|features.h|unistd.h|wchar.h|wctype.h|windows.h";
static const char system_folders[] = "sys/|bits/|gnu/|linux/|arpa/|netinet/";

static const struct host_header *find_host_header(struct span name) {
    if (contains_any(name, "cublasdx|cufftdx"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(host_headers); i++) {
        if (starts_with_any(name, host_headers[i].names))
            return &host_headers[i];
    }
    return NULL;
}

/* Returns the name by which `text` includes the file at `path`, or an empty span. */
static struct span name_in_include(struct span text, struct span path) {
    while (span_skip_past(&text, "include")) {
        struct span line = span_trim(span_cut(&text, '\n'), " \t");
        char closing = span_strip(&line, "<") ? '>' : '"';
        if (closing == '"' && !span_strip(&line, "\""))
            continue;
        struct span name = span_cut(&line, closing), end = name;
        while (span_strip(&end, "../") || span_strip(&end, "./")) {
        }
        size_t start = path.size - end.size;
        if (end.size > 0 && end.size <= path.size && span_equal(span_skip(path, start), end) &&
            (start == 0 || path.data[start - 1] == '/'))
            return name;
    }
    return span_text("");
}

struct culprit {
    struct span outermost; /* the name in the source's own #include */
    struct span name;      /* the outermost known host header in the chain of includes */
    const struct host_header *header;
};

static struct culprit trace_includes(const struct job_message *job, struct span path) {
    SCOPED_VECTOR(struct job_text, earlier);
    struct culprit culprit = {span_text(""), span_text(""), NULL};
    for (struct job_text text = {0}; job_texts_next(job, &text) && !span_equal(text.path, path);)
        vector_push(&earlier, text);
    for (size_t i = earlier.count; i-- > 0;) {
        struct span name = name_in_include(earlier.items[i].contents, path);
        if (name.size == 0)
            continue;
        const struct host_header *header = find_host_header(name);
        if (header)
            culprit = (struct culprit){.name = name, .header = header};
        culprit.outermost = name;
        path = earlier.items[i].path;
    }
    return culprit;
}

/* BlockRadixSort is in <cub/block/block_radix_sort.cuh>. */
static void append_cub_header(struct buffer *out, struct span class) {
    buffer_printf(out, "<cub/%s/", class.data[0] == 'B' ? "block" : "warp");
    for (size_t i = 0; i < class.size; i++) {
        bool starts_word = class.data[i] < 'a';
        buffer_printf(out, "%s%c", starts_word && i > 0 ? "_" : "", class.data[i] | ' ');
    }
    buffer_append_text(out, ".cuh>");
}

static void append_cub_headers(const struct job_message *job, struct buffer *out) {
    static const char *const classes[] = {
        "BlockAdjacentDifference", "BlockDiscontinuity", "BlockExchange", "BlockHistogram",
        "BlockLoad", "BlockMergeSort", "BlockRadixRank", "BlockRadixSort", "BlockReduce",
        "BlockRunLengthDecode", "BlockScan", "BlockShuffle", "BlockStore",
        /* The warp-wide algorithms: */
        "WarpExchange", "WarpLoad", "WarpMergeSort", "WarpReduce", "WarpScan", "WarpStore"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (job_texts_find_word(job, classes[i]).size == 0)
            continue;
        buffer_append_text(out, count++ > 0 ? " and " : "include ");
        append_cub_header(out, span_text(classes[i]));
    }
    buffer_append_text(out, count > 0 ? " instead" : USE_CUB);
}

static bool is_hosts_fault(const struct host_header *header, const struct logged_error *error) {
    return !header->has_device_code ||
           (!span_contains(error->details, "detected during") &&
            contains_any(error->message,
                         "in JIT mode|open source file|is undefined|has no member|NVRTC"));
}

static void append_advice(const struct job_message *job, struct span name,
                          const struct host_header *header, struct buffer *out) {
    buffer_printf(out, "; <%.*s> %s, and NVRTC compiles device code alone: ", SPAN_FORMAT(name),
                  header->has_device_code ? "brings in code for the host" : "is a host header");
    if (header->replacement)
        buffer_append_text(out, header->replacement);
    else
        append_cub_headers(job, out);
}

bool host_headers_blame(const struct job_message *job, const struct logged_error *error,
                        struct buffer *out) {
    struct span missing = tool_log_quoted_after(error->message, "open source file \"");
    if (span_is(missing, "cuda.h")) /* kernels use cuda.h's types, so the toolkit is to blame */
        return false;
    struct culprit culprit = trace_includes(job, error->file);
    const struct host_header *absent = find_host_header(missing);
    bool lacks_host_header = equals_any(missing, system_headers) ||
                             starts_with_any(missing, system_folders) ||
                             (absent && !absent->has_device_code);
    if (culprit.header && is_hosts_fault(culprit.header, error) &&
        (missing.size == 0 || lacks_host_header))
        append_advice(job, culprit.name, culprit.header, out);
    else if (lacks_host_header && culprit.outermost.size > 0)
        buffer_printf(out, "; that is a host header, which %.*s brings in, and " HOST_ONLY_ADVICE,
                      SPAN_FORMAT(culprit.outermost));
    else if (lacks_host_header)
        append_advice(job, missing, absent ? absent : &(struct host_header){"", REMOVE_IT, false},
                      out);
    else
        return false;
    return true;
}
