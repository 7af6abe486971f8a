#include "daemon/compiler/link/jitlink.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/compiler/diagnostics/tool_log.h"
#include "proto/cuda/build_id.h"
#include "proto/limits.h"
#include "util/io.h"
#include "util/text.h"
#include "util/vector.h"

typedef struct jitlink *linker_t;
typedef int (*size_getter)(linker_t, size_t *);
typedef int (*data_getter)(linker_t, char *);

static struct {
    int (*Create)(linker_t *, uint32_t, const char *const *);
    int (*AddData)(linker_t, int, const void *, size_t, const char *);
    int (*Complete)(linker_t);
    size_getter GetLinkedCubinSize, GetErrorLogSize, GetInfoLogSize;
    data_getter GetLinkedCubin, GetErrorLog, GetInfoLog;
} api;

static bool is_loaded;
static struct buffer device_runtime;
static off_t stderr_read;

/* Early releases of CUDA 12 have only the versioned names. */
static void *find_function(void *library, const char *name) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "nvJitLink%s", name);
    void *function = dlsym(library, symbol);
    snprintf(symbol, sizeof symbol, "__nvJitLink%s_12_0", name);
    return function ? function : dlsym(library, symbol);
}

void jitlink_load(const char *library_path, const char *device_runtime_path,
                  struct buffer *build_id) {
    void *library = library_path[0] ? dlopen(library_path, RTLD_NOW) : NULL;
#define BIND(name) (*(void **)&api.name = find_function(library, #name))
    is_loaded = library && BIND(Create) && BIND(AddData) && BIND(Complete) &&
                BIND(GetLinkedCubinSize) && BIND(GetErrorLogSize) && BIND(GetInfoLogSize) &&
                BIND(GetLinkedCubin) && BIND(GetErrorLog) && BIND(GetInfoLog);
#undef BIND
    if (!is_loaded)
        return;
    buffer_append_text(build_id, "-");
    build_id_append(build_id, library);
    if (file_read(device_runtime_path, LIMIT_REQUEST_BYTES, &device_runtime) < 0)
        buffer_free(&device_runtime);
    XXH128_hash_t digest = XXH3_128bits(buffer_text(&device_runtime), device_runtime.size);
    buffer_append_text(build_id, "-");
    text_append_hex(build_id, span_of(&digest, sizeof digest));
}

bool jitlink_is_loaded(void) {
    return is_loaded;
}

struct link_input jitlink_device_runtime(void) {
    return (struct link_input){"libcudadevrt.a", INPUT_ARCHIVE, buffer_span(&device_runtime)};
}

bool jitlink_capture_stderr(void) {
    CLEANUP(fd_close) int file = memfd_create("complaints", 0);
    return dup2(file, STDERR_FILENO) >= 0;
}

static void fetch_stderr(struct buffer *log) {
    SCOPED_BUFFER(text);
    char bytes[4096];
    fflush(stderr);
    for (ssize_t count; (count = pread(STDERR_FILENO, bytes, sizeof bytes, stderr_read)) > 0;
         stderr_read += count)
        buffer_append(&text, span_of(bytes, (size_t)count));
    text_append_replacing(log, buffer_span(&text), span_text("@E@"), span_text(""));
}

static void fetch(linker_t linker, size_getter get_size, data_getter get_data,
                  struct buffer *into) {
    size_t size = 0;
    char *data = get_size(linker, &size) == 0 && size > 0 ? buffer_reserve(into, size + 1) : NULL;
    if (data)
        memset(data, 0, size); /* a log may be shorter than its size says */
    if (data && get_data(linker, data) == 0)
        into->size += size;
}

static int create(linker_t *linker, struct span option_list) {
    enum { UNRECOGNIZED_OPTION = 1 };
    SCOPED_VECTOR(const char *, options);
    wire_for_each (option, option_list)
        vector_push(&options, option.data);
    /* nvJitLink's cache would load libcuda. Releases without a cache do not know the option. */
    vector_push(&options, "-no-cache");
    uint32_t count = (uint32_t)options.count;
    int result = api.Create(linker, count, options.items);
    return result == UNRECOGNIZED_OPTION ? api.Create(linker, count - 1, options.items) : result;
}

/* No linker is destroyed: the worker ends with its job, and a failed linker is unsafe to touch. */
bool jitlink_link(const struct link_input *inputs, size_t count, struct span options,
                  struct buffer *cubin, struct buffer *log) {
    static const int types[] = {[INPUT_CUBIN] = 1,  [INPUT_PTX] = 2,    [INPUT_LTOIR] = 3,
                                [INPUT_FATBIN] = 4, [INPUT_OBJECT] = 5, [INPUT_ARCHIVE] = 6};
    linker_t linker = NULL;
    int result = create(&linker, options);
    /* Complete can succeed after a failed AddData, so the first failure must end the link. */
    for (size_t i = 0; result == 0 && i < count; i++)
        result = api.AddData(linker, types[inputs[i].kind], inputs[i].bytes.data,
                             inputs[i].bytes.size + (inputs[i].kind == INPUT_PTX), inputs[i].name);
    if (result == 0)
        result = api.Complete(linker);
    if (result == 0)
        fetch(linker, api.GetLinkedCubinSize, api.GetLinkedCubin, cubin);
    if (linker) {
        fetch(linker, api.GetInfoLogSize, api.GetInfoLog, log);
        fetch(linker, api.GetErrorLogSize, api.GetErrorLog, log);
    }
    fetch_stderr(log);
    tool_log_drop_nuls(log);
    return result == 0 && cubin->size > 0;
}
