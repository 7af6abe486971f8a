#include "daemon/compiler/nvrtc/nvrtc.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/base/lexer.h"
#include "daemon/compiler/files/bundled_headers.h"
#include "daemon/compiler/files/virtual_files.h"
#include "daemon/compiler/sandbox/interference.h"
#include "daemon/request/option_rules.h"
#include "proto/cuda/build_id.h"
#include "proto/limits.h"
#include "util/text.h"
#include "util/vector.h"

typedef struct nvrtc_program *program_t;
typedef int (*size_getter)(program_t, size_t *);
typedef int (*data_getter)(program_t, char *);

enum {
    NVRTC_SUCCESS = 0,
    NVRTC_ERROR_OUT_OF_MEMORY = 1,
    NVRTC_ERROR_INVALID_OPTION = 5,
    NVRTC_ERROR_COMPILATION = 6,
    NVRTC_ERROR_BUILTIN_OPERATION_FAILURE = 7,
    NVRTC_ERROR_INTERNAL_ERROR = 11,
    OLDEST_MAJOR_VERSION = 12,
};

static struct {
    int (*Version)(int *, int *);
    int (*GetNumSupportedArchs)(int *);
    int (*GetSupportedArchs)(int *);
    const char *(*GetErrorString)(int);
    int (*CreateProgram)(program_t *, const char *, const char *, int, const char *const *,
                         const char *const *);
    int (*DestroyProgram)(program_t *);
    int (*AddNameExpression)(program_t, const char *);
    int (*CompileProgram)(program_t, int, const char *const *);
    int (*GetLoweredName)(program_t, const char *, const char **);
    size_getter GetProgramLogSize, GetCUBINSize, GetPTXSize, GetLTOIRSize;
    data_getter GetProgramLog, GetCUBIN, GetPTX, GetLTOIR;
    /* Older releases lack these. */
    int (*SetPCHHeapSize)(size_t);          /* 12.8 */
    size_getter GetTileIRSize;              /* 13.2 */
    data_getter GetTileIR;                  /* 13.2 */
    header_installer InstallBundledHeaders; /* 13.3 */
} api;

static struct nvrtc_info info;
static int major, minor;

static bool bind_api(void *library) {
#define BIND(name) (*(void **)&api.name = dlsym(library, "nvrtc" #name))
    BIND(SetPCHHeapSize);
    BIND(GetTileIRSize);
    BIND(GetTileIR);
    BIND(InstallBundledHeaders);
    return BIND(Version) && BIND(GetNumSupportedArchs) && BIND(GetSupportedArchs) &&
           BIND(GetErrorString) && BIND(CreateProgram) && BIND(DestroyProgram) &&
           BIND(AddNameExpression) && BIND(CompileProgram) && BIND(GetLoweredName) &&
           BIND(GetProgramLogSize) && BIND(GetCUBINSize) && BIND(GetPTXSize) &&
           BIND(GetLTOIRSize) && BIND(GetProgramLog) && BIND(GetCUBIN) && BIND(GetPTX) &&
           BIND(GetLTOIR);
#undef BIND
}

static void list_archs(void) {
    int count = 0;
    api.GetNumSupportedArchs(&count);
    int *archs = calloc((size_t)count + 1, sizeof *archs);
    if (archs && api.GetSupportedArchs(archs) == NVRTC_SUCCESS) {
        for (int i = 0; i < count; i++) {
            char number[16];
            snprintf(number, sizeof number, "%d", archs[i]);
            wire_list_add(&info.archs, span_text(number));
        }
    }
    free(archs);
}

struct nvrtc_info *nvrtc_load(const char *library_path, const char *chosen_builtins,
                              struct buffer *problem) {
    void *library = dlopen(library_path, RTLD_NOW);
    if (!library) {
        buffer_printf(problem, "cannot load NVRTC: %s", dlerror());
        return NULL;
    }
    if (!bind_api(library) || api.Version(&major, &minor) != NVRTC_SUCCESS ||
        major < OLDEST_MAJOR_VERSION) {
        buffer_printf(problem, "%s is not the NVRTC of CUDA %d or later", library_path,
                      OLDEST_MAJOR_VERSION);
        return NULL;
    }
    snprintf(info.version, sizeof info.version, "%d.%d", major, minor);

    /* NVRTC asks for its built-ins by name alone, and so gets the copy that is already loaded. */
    SCOPED_BUFFER(builtins_path);
    const char *slash = strrchr(library_path, '/');
    buffer_printf(&builtins_path, "%.*slibnvrtc-builtins.so.%s",
                  slash ? (int)(slash + 1 - library_path) : 0, library_path, info.version);
    void *builtins =
        dlopen(chosen_builtins ? chosen_builtins : buffer_text(&builtins_path), RTLD_NOW);
    if (!builtins) {
        buffer_printf(problem, "NVRTC needs its built-ins beside it; reinstall the toolkit (%s)",
                      dlerror());
        return NULL;
    }
    build_id_append(&info.build_id, library);
    buffer_append_text(&info.build_id, "-");
    build_id_append(&info.build_id, builtins);
    list_archs();
    info.has_pch = api.SetPCHHeapSize != NULL;
    return &info;
}

void nvrtc_prepare_pch(void) {
    if (api.SetPCHHeapSize) /* a program's own NVRTC may lack this, and then refuses PCH options */
        api.SetPCHHeapSize(PCH_HEAP_BYTES);
}

static int create_program(const struct job_message *job, program_t *program) {
    SCOPED_VECTOR(const char *, names);
    SCOPED_VECTOR(const char *, texts);
    struct span rest = job->headers;
    for (struct named_text header; wire_list_next_message(&rest, &named_text_schema, &header);) {
        vector_push(&names, header.name.data);
        vector_push(&texts, header.text.data);
    }
    int result = api.CreateProgram(program, job->source.data, job->name.data, (int)names.count,
                                   texts.items, names.items);
    wire_for_each (expression, job->name_expressions) {
        if (result == NVRTC_SUCCESS)
            result = api.AddNameExpression(*program, expression.data);
    }
    return result;
}

/* A folder that has the marker file is all the client's, as it would be for NVRTC alone. */
static bool provide_bundled_headers(struct span folder, struct job_output *output) {
    static bool is_overlaid; /* by an earlier compile of this worker's job */
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(version);
    if (is_overlaid)
        return true;
    buffer_printf(&path, "%.*s/" BUNDLED_MARKER, SPAN_FORMAT(folder));
    buffer_printf(&version, "\nformat_version=1\ncuda_major=%d\ncuda_minor=%d\n", major, minor);
    struct probed_message marker = virtual_files_read(buffer_text(&path));
    if (marker.state != FILE_ABSENT)
        return span_contains(marker.contents, buffer_text(&version)) ||
               job_output_fail(
                   output, FAILURE_INVALID,
                   "%s does not say that its folder has the headers of NVRTC %d.%d; give "
                   "--use-bundled-headers another folder",
                   buffer_text(&path), major, minor);
    is_overlaid = bundled_headers_overlay(folder, api.InstallBundledHeaders);
    return is_overlaid ||
           job_output_fail(output, FAILURE_INVALID,
                           "kcache cannot unpack the bundled headers of NVRTC %d.%d; give their "
                           "folders with -I instead, or upgrade kcache",
                           major, minor);
}

/* Appends the job's options, with --use-bundled-headers turned into the two folders that it adds.
 * An NVRTC that lacks the option gets it unchanged, and reports the error itself. */
static bool expand_options(const struct job_message *job, struct buffer *options,
                           struct job_output *output) {
    wire_for_each (option, job->options) {
        struct span folder = span_trim(option, BLANKS);
        if (!api.InstallBundledHeaders || !span_strip(&folder, BUNDLED_HEADERS_OPTION)) {
            wire_list_add(options, option);
            continue;
        }
        if (!provide_bundled_headers(folder, output))
            return false;
        SCOPED_BUFFER(include);
        buffer_printf(&include, "-I%.*s", SPAN_FORMAT(folder));
        wire_list_add(options, buffer_span(&include));
        buffer_append_text(&include, "/cccl");
        wire_list_add(options, buffer_span(&include));
    }
    return true;
}

static int compile_program(struct span option_list, program_t program) {
    SCOPED_VECTOR(const char *, options);
    /* The cache that NVRTC has had since 12.9 would load libcuda. */
    bool wants_no_cache = major > 12 || minor >= 9;
    wire_for_each (option, option_list) {
        vector_push(&options, option.data);
        if (span_is(option, "--no-cache") || span_is(option, "-no-cache"))
            wants_no_cache = false;
    }
    if (wants_no_cache)
        vector_push(&options, "--no-cache");
    return api.CompileProgram(program, (int)options.count, options.items);
}

/* Sizes come from NVRTC and never from strlen: a log can hold a NUL before the real error. */
static void fetch(program_t program, size_getter get_size, data_getter get_data, bool is_text,
                  struct buffer *into, size_t *total) {
    size_t size = 0;
    if (get_size(program, &size) != NVRTC_SUCCESS || size == 0)
        return;
    *total += size;
    char *data = *total <= LIMIT_OUTPUT_BYTES ? buffer_reserve(into, size) : NULL;
    if (data && get_data(program, data) == NVRTC_SUCCESS)
        into->size = size - is_text;
}

static void lower_names(const struct job_message *job, program_t program, struct buffer *list) {
    wire_for_each (expression, job->name_expressions) {
        const char *symbol = NULL;
        if (api.GetLoweredName(program, expression.data, &symbol) == NVRTC_SUCCESS)
            wire_list_add_message(list, &named_text_schema,
                                  &(struct named_text){expression, span_text(symbol)});
    }
}

static enum failure failure_for(int result) {
    switch (result) {
    case NVRTC_ERROR_COMPILATION:
    case NVRTC_ERROR_INVALID_OPTION:
        return FAILURE_COMPILE;
    case NVRTC_ERROR_OUT_OF_MEMORY:
        return FAILURE_LIMIT;
    case NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
        return FAILURE_TOOLKIT;
    case NVRTC_ERROR_INTERNAL_ERROR:
        return FAILURE_CRASH;
    default:
        return FAILURE_INVALID;
    }
}

/* The daemon knows the options that put the working directory in an output. This catches any other
 * such option, for instance one that is passed on to a part of NVRTC or that a later release
 * adds. */
static void check_for_workdir(const struct job_output *output) {
    const struct buffer *outputs[] = {&output->cubin, &output->ptx, &output->ltoir,
                                      &output->tile_ir};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (virtual_files_shows_fake_workdir(buffer_span(outputs[i])))
            interference_note(FAILURE_INVALID,
                              "an option that kcache does not know puts the working "
                              "directory in the output; remove it, or add -lineinfo");
    }
}

/* The pragma may come from a macro, so any line with "pragma" or "PRAGMA" before "pack" counts. */
static bool may_set_packing(struct span text) {
    for (struct span rest = text; span_skip_past(&rest, "pack");) {
        const char *word = rest.data - strlen("pack"), *start = word;
        if ((word > text.data && is_word_byte(word[-1])) ||
            (rest.size > 0 && is_word_byte(rest.data[0])))
            continue;
        /* A line that ends in a backslash continues on the next. */
        while (start > text.data &&
               (start[-1] != '\n' || (start - text.data > 2 && memchr(start - 3, '\\', 2))))
            start--;
        struct span before = span_of(start, (size_t)(word - start));
        if (span_contains(before, "ragma") || span_contains(before, "RAGMA"))
            return true;
    }
    return false;
}

/* NVRTC 13.5 acts on #pragma pack only at the next declaration, and writes the PCH before that. A
 * header that ends with pack(pop) then leaves every later struct packed. */
static bool has_packing_bug(const struct job_message *job) {
    if (major < 13 || (major == 13 && minor < 5))
        return false;
    for (struct job_text header = {0}; virtual_files_next_opened(&header);) {
        if (may_set_packing(header.contents))
            return true;
    }
    return may_set_packing(job->source) || may_set_packing(job->options) ||
           may_set_packing(job->headers);
}

static void check_new_pch(const struct job_message *job) {
    wire_for_each (option, job->options) {
        if (span_starts_with(option, span_text("--create-pch=")) && has_packing_bug(job))
            interference_note(FAILURE_INVALID, "this NVRTC would precompile these headers wrongly");
    }
}

/* ptxas warns that it got two archs, but the daemon added the second on purpose. */
static void drop_arch_warning(const struct job_message *job, struct buffer *log) {
    if (job_is_raw(job) || !span_contains(job->options, ASSEMBLER_ARCH_OPTION))
        return;
    CLEANUP(buffer_free) struct buffer before = buffer_take(log);
    text_append_replacing(log, buffer_span(&before),
                          span_text("ptxas warning : incompatible redefinition for option "
                                    "'gpu-name', the last value of this option was used\n"),
                          span_text(""));
}

void nvrtc_compile(const struct job_message *job, struct job_output *output) {
    SCOPED_BUFFER(options);
    program_t program = NULL;
    size_t total = 0;
    assert(output->failure == FAILURE_NONE && output->log.size == 0);
    interference_reset();
    if (!expand_options(job, &options, output))
        return;
    int result = create_program(job, &program);
    if (result == NVRTC_SUCCESS) {
        result = compile_program(buffer_span(&options), program);
        fetch(program, api.GetProgramLogSize, api.GetProgramLog, true, &output->log, &total);
        fetch(program, api.GetCUBINSize, api.GetCUBIN, false, &output->cubin, &total);
        fetch(program, api.GetPTXSize, api.GetPTX, true, &output->ptx, &total);
        fetch(program, api.GetLTOIRSize, api.GetLTOIR, false, &output->ltoir, &total);
        if (api.GetTileIRSize && api.GetTileIR)
            fetch(program, api.GetTileIRSize, api.GetTileIR, false, &output->tile_ir, &total);
        check_for_workdir(output);
        drop_arch_warning(job, &output->log);
    }
    if (result == NVRTC_SUCCESS) {
        lower_names(job, program, &output->lowered_names);
        check_new_pch(job);
    }
    output->nvrtc_result = result;
    if (total > LIMIT_OUTPUT_BYTES)
        job_output_fail(
            output, FAILURE_LIMIT,
            "the compiler's output passes the limit of %d MiB; a large initialized array "
            "is better filled at run time",
            LIMIT_OUTPUT_BYTES >> 20);
    else if (result != NVRTC_SUCCESS)
        job_output_fail(output, failure_for(result), "NVRTC failed with %s",
                        api.GetErrorString(result));
    interference_check(output, job_is_raw(job));
    if (program)
        api.DestroyProgram(&program);
}
