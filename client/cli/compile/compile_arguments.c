#include "client/cli/compile/compile_arguments.h"

#include "client/cli/shared/save.h"

static const char usage[] =
    "Usage: kcache compile FILE [OPTION]... [-- NVRTC-OPTION...]\n"
    "Compiles FILE ('-' for standard input), or fetches the result from the cache.\n"
    "\n"
    "  --arch ARCH             sm_90, or compute_90 for PTX alone (default: the daemon's GPU)\n"
    "  --compiler NAME         nvrtc, nvcc, or auto (the default): nvcc for what only it compiles\n"
    "  --kernel NAME           require this kernel, or instantiate this template\n"
    "  --link FILE             a source, PTX, cubin, LTO-IR, object or archive to link with FILE\n"
    "  --any-name IDENT        an identifier whose spelling must not cause a miss\n"
    "  --emit KIND             cubin, ptx, ltoir or tileir (default: by OUT's ending,\n"
    "                          or else the image that the driver loads)\n"
    "  -o, --output OUT        write the output there ('-' for standard output)\n"
    "  --explain               on a miss, say what differs from the nearest stored request\n"
    "  --raw                   give NVRTC the source and options as they are, and nothing more\n"
    "  --json                  print the result as JSON\n"
    "\n"
    "--kernel, --link and --any-name may be repeated. Examples:\n"
    "  kcache compile saxpy.cu -o saxpy.cubin\n"
    "  kcache compile blur.cu --arch sm_90 --kernel 'blur<float, 3>' -- -Iinclude -DRADIUS=4\n"
    "  kcache compile main.cu --link helpers.cu -o all.cubin -- -dlto\n";

const char *const output_names[] = {[KCACHE_OUTPUT_CUBIN] = "cubin",
                                    [KCACHE_OUTPUT_PTX] = "ptx",
                                    [KCACHE_OUTPUT_LTOIR] = "ltoir",
                                    [KCACHE_OUTPUT_TILEIR] = "tileir"};

static const char *read_emit(const char *name, void *output) {
    for (size_t i = KCACHE_OUTPUT_CUBIN; i < COUNT_OF(output_names); i++) {
        if (strcmp(name, output_names[i]) == 0) {
            *(kcache_output *)output = (kcache_output)i;
            return NULL;
        }
    }
    return "cubin, ptx, ltoir or tileir";
}

static void choose_output_by_ending(struct compile_arguments *arguments) {
    const char *ending = arguments->output_path ? strrchr(arguments->output_path, '.') : NULL;
    for (size_t i = KCACHE_OUTPUT_PTX; ending && i < COUNT_OF(output_names); i++) {
        if (arguments->output == KCACHE_OUTPUT_IMAGE && strcmp(ending + 1, output_names[i]) == 0)
            arguments->output = (kcache_output)i;
    }
}

static void read_nvrtc_options(struct compile_arguments *arguments, char **words) {
    bool needs_lto = arguments->output == KCACHE_OUTPUT_LTOIR;
    for (; *words; words++) {
        vector_push(&arguments->options, *words);
        needs_lto &= strcmp(*words, "-dlto") != 0 && strcmp(*words, "--dlink-time-opt") != 0;
    }
    if (needs_lto)
        vector_push(&arguments->options, "-dlto");
    require_memory(!arguments->options.failed);
}

static int check_files(const struct compile_arguments *arguments) {
    const char *output = arguments->output_path;
    if (!arguments->files.items[0])
        return report_usage("compile", "give the FILE to compile");
    if (arguments->as_json && span_is(span_text(output), "-"))
        return report_usage("compile", "--json and -o - cannot share standard output");
    vector_for_each (file, &arguments->files) {
        if (output && is_same_file(*file, output))
            return report_usage("compile", "-o %s would overwrite the source", output);
    }
    return KEEP_GOING;
}

int compile_arguments_read(struct compile_arguments *arguments, char **argv) {
    kcache_request *request = &arguments->request;
    bool explains = false, is_raw = false;
    uint64_t compiler = KCACHE_REQUEST_AUTO;
    const struct cli_option rules[] = {
        {"arch", .text = &request->arch},
        {"compiler", .read = read_compiler, .target = &compiler},
        {"kernel", .list = &arguments->kernels},
        {"link", .list = &arguments->files},
        {"any-name", .list = &arguments->any_names},
        {"emit", .read = read_emit, .target = &arguments->output},
        {"output", 'o', .text = &arguments->output_path},
        {"explain", .flag = &explains},
        {"raw", .flag = &is_raw},
        {"json", .flag = &arguments->as_json},
        {"help", 'h', .usage = usage},
        {0},
    };
    struct option_parser parser = {"compile", argv + 1, rules, .hint = "NVRTC's own go after --"};
    *request = (kcache_request)KCACHE_REQUEST_INIT;
    require_memory(vector_push(&arguments->files, NULL)); /* the source may follow a --link */
    while (option_parser_next(&parser)) {
        if (parser.operand && arguments->files.items[0])
            return report_usage("compile", "give one FILE, and link others: --link %s",
                                parser.operand);
        if (parser.operand)
            arguments->files.items[0] = parser.operand;
    }
    if (parser.status != KEEP_GOING)
        return parser.status;
    if (is_raw && compiler == KCACHE_REQUEST_NVCC)
        return report_usage("compile", "--raw is for NVRTC; remove it, or --compiler nvcc");
    choose_output_by_ending(arguments);
    read_nvrtc_options(arguments, parser.words);
    request->flags =
        (explains ? KCACHE_REQUEST_EXPLAIN : 0) | (is_raw ? KCACHE_REQUEST_RAW : compiler);
    request->kernels = arguments->kernels.items;
    request->kernel_count = arguments->kernels.count;
    request->options = arguments->options.items;
    request->option_count = arguments->options.count;
    request->any_names = arguments->any_names.items;
    request->any_name_count = arguments->any_names.count;
    return check_files(arguments);
}

void compile_arguments_free(struct compile_arguments *arguments) {
    vector_free(&arguments->files);
    vector_free(&arguments->kernels);
    vector_free(&arguments->options);
    vector_free(&arguments->any_names);
}
