#include "daemon/compiler/nvrtc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/bundled_folder.h"
#include "daemon/compiler/mishap.h"
#include "daemon/compiler/pch_hazards.h"
#include "daemon/compiler/virtual_files.h"
#include "daemon/request/option_rules.h"
#include "proto/cuda/build_id.h"
#include "proto/limits.h"
#include "util/text.h"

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
    if (api.SetPCHHeapSize) /* an older NVRTC that a program lends then refuses the PCH's options */
        api.SetPCHHeapSize(PCH_HEAP_BYTES);
}

static void push_pointer(struct buffer *array, const char *pointer) {
    buffer_append(array, span_of(&pointer, sizeof pointer));
}

static int pointer_count(const struct buffer *array) {
    return (int)(array->size / sizeof(char *));
}

static int create_program(const struct job_message *job, program_t *program) {
    SCOPED_BUFFER(names);
    SCOPED_BUFFER(texts);
    struct named_text header;
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);) {
        push_pointer(&names, header.name.data);
        push_pointer(&texts, header.text.data);
    }
    int result = api.CreateProgram(program, job->source.data, job->name.data, pointer_count(&names),
                                   (const char **)texts.data, (const char **)names.data);
    wire_for_each (expression, job->name_expressions) {
        if (result == NVRTC_SUCCESS)
            result = api.AddNameExpression(*program, expression.data);
    }
    return result;
}

/* Appends the job's options, with --use-bundled-headers turned into the two folders that it adds.
 * An NVRTC that lacks that option gets it as it is, and says so. */
static bool settle_options(const struct job_message *job, struct buffer *options,
                           struct product *output) {
    wire_for_each (option, job->options) {
        struct span folder = span_trim(option, BLANKS);
        if (!api.InstallBundledHeaders || !span_strip(&folder, BUNDLED_HEADERS_OPTION)) {
            wire_list_add(options, option);
            continue;
        }
        if (!bundled_folder_open(folder, api.InstallBundledHeaders, major, minor, output))
            return false;
        SCOPED_BUFFER(include);
        buffer_printf(&include, "-I%.*s", SPAN_FORMAT(folder));
        wire_list_add(options, buffer_span(&include));
        buffer_append_text(&include, "/cccl");
        wire_list_add(options, buffer_span(&include));
    }
    return true;
}

static int compile_program(struct span settled_options, program_t program) {
    SCOPED_BUFFER(options);
    /* The cache that NVRTC has had since 12.9 would load libcuda. */
    bool wants_no_cache = major > 12 || minor >= 9;
    wire_for_each (option, settled_options) {
        push_pointer(&options, option.data);
        if (span_is(option, "--no-cache") || span_is(option, "-no-cache"))
            wants_no_cache = false;
    }
    if (wants_no_cache)
        push_pointer(&options, "--no-cache");
    return api.CompileProgram(program, pointer_count(&options), (const char **)options.data);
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
    case NVRTC_SUCCESS:
        return FAILURE_NONE;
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

/* The daemon knows the options that put the working directory in an output. This catches any other,
 * such as one that is passed on to a part of NVRTC or that a later release adds. */
static void check_for_workdir(const struct product *output) {
    const struct buffer *outputs[] = {&output->cubin, &output->ptx, &output->ltoir,
                                      &output->tile_ir};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (files_shows_made_up_workdir(buffer_span(outputs[i])))
            mishap_note(FAILURE_INVALID, "an option that kcache does not know puts the working "
                                         "directory in the output; remove it, or add -lineinfo");
    }
}

static void check_new_pch(const struct job_message *job) {
    wire_for_each (option, job->options) {
        if (span_starts_with(option, span_text("--create-pch=")) &&
            pch_has_hazard(job, major, minor))
            mishap_note(FAILURE_INVALID, "this NVRTC would precompile these headers wrongly");
    }
}

/* ptxas warns that it got two archs, though the daemon meant it so. */
static void drop_arch_warning(const struct job_message *job, struct buffer *log) {
    if ((job->flags & COMPILE_RAW) || !span_contains(job->options, ASSEMBLER_ARCH_OPTION))
        return;
    CLEANUP(buffer_free) struct buffer before = buffer_take(log);
    text_append_replacing(log, buffer_span(&before),
                          span_text("ptxas warning : incompatible redefinition for option "
                                    "'gpu-name', the last value of this option was used\n"),
                          span_text(""));
}

void nvrtc_compile(const struct job_message *job, struct product *output) {
    SCOPED_BUFFER(options);
    program_t program = NULL;
    size_t total = 0;
    mishap_reset();
    if (!settle_options(job, &options, output))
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
    output->failure = failure_for(result);
    if (total > LIMIT_OUTPUT_BYTES) {
        output->failure = FAILURE_LIMIT;
        buffer_printf(&output->problem,
                      "the compiler's output passes the limit of %d MiB; a large initialized array "
                      "is better filled at run time",
                      LIMIT_OUTPUT_BYTES >> 20);
    } else if (result != NVRTC_SUCCESS) {
        buffer_printf(&output->problem, "NVRTC failed with %s", api.GetErrorString(result));
    }
    mishap_judge(output, job->flags & COMPILE_RAW);
    if (program)
        api.DestroyProgram(&program);
}
