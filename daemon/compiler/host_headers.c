/*
 * NVRTC names the file that has an error, but not the includes that led there. They are found again
 * from the order in which the headers were opened: a header was included by the latest header
 * before it that has an #include for it, or else by the source.
 */
#include "daemon/compiler/host_headers.h"

#include "daemon/compiler/clients_texts.h"
#include "daemon/compiler/virtual_files.h"
#include "proto/cuda/diagnostics.h"

#define REMOVE_IT "remove the include, or put it and its uses behind #ifndef __CUDACC_RTC__"
#define USE_CUB "inside a kernel, use CUB's block algorithms, such as <cub/block/block_reduce.cuh>"
#define USE_LIBCUDACXX(name) "include <cuda/std/" name "> instead, and use cuda::std"

struct host_header {
    const char *names;       /* each may be the start of a name; | stands between them */
    const char *replacement; /* NULL for CUB's, which depends on what the source uses */
    bool has_device_code;    /* so not every error in it comes of host code */
};

/* The first that fits is given. */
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

/* What a host's compiler has by itself, and no stand-in gives. */
static const char system_headers[] =
    "any|cfenv|charconv|clocale|codecvt|compare|condition_variable|coroutine|csetjmp|csignal|"
    "cuchar|cwchar|cwctype|deque|exception|execution|filesystem|format|forward_list|fstream|future|"
    "iomanip|ios|iosfwd|iostream|istream|list|locale|map|memory_resource|mutex|ostream|print|queue|"
    "random|regex|scoped_allocator|set|shared_mutex|sstream|stack|stacktrace|stdexcept|stop_token|"
    "streambuf|string|string_view|syncstream|system_error|thread|typeindex|typeinfo|unordered_map|"
    "unordered_set|valarray|vector|version|"
    "complex.h|dirent.h|dlfcn.h|fcntl.h|fenv.h|getopt.h|immintrin.h|emmintrin.h|xmmintrin.h|"
    "locale.h|malloc.h|mpi.h|omp.h|pthread.h|sched.h|setjmp.h|signal.h|strings.h|threads.h|"
    "byteswap.h|features.h|unistd.h|wchar.h|wctype.h|windows.h|sys/|bits/|gnu/|linux/"
    "|arpa/|netinet/";

/* A name that ends in a slash stands for a folder. */
static bool is_system_header(struct span name) {
    for (struct span rest = span_text(system_headers); rest.size > 0;) {
        struct span known = span_cut(&rest, '|');
        if (known.data[known.size - 1] == '/' ? span_starts_with(name, known)
                                              : span_equal(name, known))
            return true;
    }
    return false;
}

static const struct host_header *find_host_header(struct span name) {
    if (contains_any(name, "cublasdx|cufftdx"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(host_headers); i++) {
        for (struct span rest = span_text(host_headers[i].names); rest.size > 0;) {
            if (span_starts_with(name, span_cut(&rest, '|')))
                return &host_headers[i];
        }
    }
    return NULL;
}

/* The name by which `text` includes the file at `path`, or empty. */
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

struct opened {
    struct span path, text;
};

static void list_opened(void *list, struct span path, struct span text, bool is_clients) {
    (void)is_clients;
    buffer_append(list, span_of(&(struct opened){path, text}, sizeof(struct opened)));
}

struct culprit {
    struct span outermost; /* the name in the source's own #include */
    struct span name;      /* the outermost name on the way that is a known host header's */
    const struct host_header *header;
};

static void pass_include(struct culprit *culprit, struct span name) {
    const struct host_header *header = find_host_header(name);
    culprit->outermost = name;
    if (header) {
        culprit->name = name;
        culprit->header = header;
    }
}

static struct culprit trace_includes(const struct job_message *job, struct span path) {
    SCOPED_BUFFER(list);
    struct culprit culprit = {span_text(""), span_text(""), NULL};
    struct named_text header;
    list_opened(&list, job->name, job->source, true);
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);)
        list_opened(&list, header.name, header.text, true);
    files_each_opened(list_opened, &list);

    const struct opened *all = (const struct opened *)list.data;
    size_t count = list.size / sizeof *all, index = 0;
    while (index < count && !span_equal(all[index].path, path))
        index++;
    while (index-- > 0) {
        struct span name = name_in_include(all[index].text, path);
        if (name.size > 0) {
            pass_include(&culprit, name);
            path = all[index].path;
        }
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
    static const char *const classes[] = {"BlockAdjacentDifference",
                                          "BlockDiscontinuity",
                                          "BlockExchange",
                                          "BlockHistogram",
                                          "BlockLoad",
                                          "BlockMergeSort",
                                          "BlockRadixRank",
                                          "BlockRadixSort",
                                          "BlockReduce",
                                          "BlockRunLengthDecode",
                                          "BlockScan",
                                          "BlockShuffle",
                                          "BlockStore",
                                          "WarpExchange",
                                          "WarpLoad",
                                          "WarpMergeSort",
                                          "WarpReduce",
                                          "WarpScan",
                                          "WarpStore"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (clients_texts_find_word(job, classes[i]).size == 0)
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

static void append_verdict(const struct job_message *job, struct span name,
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
    struct span missing = log_quoted_after(error->message, "open source file \"");
    if (span_is(missing, "cuda.h")) /* kernels use its types, so the toolkit is to blame */
        return false;
    struct culprit culprit = trace_includes(job, error->file);
    const struct host_header *absent = find_host_header(missing);
    bool lacks_host_header = is_system_header(missing) || (absent && !absent->has_device_code);
    if (culprit.header && is_hosts_fault(culprit.header, error) &&
        (missing.size == 0 || lacks_host_header))
        append_verdict(job, culprit.name, culprit.header, out);
    else if (lacks_host_header && culprit.outermost.size > 0)
        buffer_printf(out, "; that is a host header, which %.*s brings in, and " HOST_ONLY_ADVICE,
                      SPAN_FORMAT(culprit.outermost));
    else if (lacks_host_header)
        append_verdict(job, missing, absent ? absent : &(struct host_header){"", REMOVE_IT, false},
                       out);
    else
        return false;
    return true;
}
