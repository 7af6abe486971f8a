#include "client/cli/compile/compile_arguments.h"

#include <getopt.h>
#include <stdlib.h>

#include "client/cli/shared/save.h"

static const char usage[] =
    "Usage: kcache compile FILE [OPTION]... [-- NVRTC-OPTION...]\n"
    "Compiles FILE ('-' for standard input), or fetches the result from the cache.\n"
    "\n"
    "  --arch ARCH             sm_90, or compute_90 for PTX alone (the daemon's GPU)\n"
    "  --kernel NAME           a kernel that must be there, or a template's instance to make\n"
    "  --link FILE             a source, PTX, cubin, LTO-IR, object or archive to link with FILE\n"
    "  --any-name IDENT        an identifier whose spelling must not cause a miss\n"
    "  --emit KIND             cubin, ptx, ltoir or tileir (by OUT's ending, else what loads)\n"
    "  -o, --output OUT        write the output there ('-' for standard output)\n"
    "  --explain               on a miss, say what differs from the nearest stored request\n"
    "  --raw                   give NVRTC the source and options as they are, and nothing more\n"
    "  --json                  print the result as JSON\n"
    "\n"
    "--kernel, --link and --any-name may be repeated. Examples:\n"
    "  kcache compile saxpy.cu -o saxpy.cubin\n"
    "  kcache compile blur.cu --arch sm_90 --kernel 'blur<float, 3>' -- -Iinclude -DRADIUS=4\n"
    "  kcache compile main.cu --link helpers.cu -o all.cubin -- -dlto\n";

void compile_arguments_free(struct compile_arguments *arguments) {
    free(arguments->files);
    free(arguments->kernels);
    free(arguments->options);
    free(arguments->any_names);
}

const char *const output_names[] = {[KCACHE_OUTPUT_CUBIN] = "cubin",
                                    [KCACHE_OUTPUT_PTX] = "ptx",
                                    [KCACHE_OUTPUT_LTOIR] = "ltoir",
                                    [KCACHE_OUTPUT_TILEIR] = "tileir"};

static int read_emit(struct compile_arguments *arguments, const char *name) {
    for (size_t i = KCACHE_OUTPUT_CUBIN; i < COUNT_OF(output_names); i++) {
        if (strcmp(name, output_names[i]) == 0) {
            arguments->output = (kcache_output)i;
            return KEEP_GOING;
        }
    }
    return report_usage("compile", "--emit takes cubin, ptx, ltoir or tileir, not \"%s\"", name);
}

/* `word` is the argument as it was typed. */
static int read_flag(struct compile_arguments *arguments, int flag, const char *word) {
    switch (flag) {
    case 1:
        if (arguments->files[0])
            return report_usage("compile", "give one FILE, and link others: --link %s", optarg);
        arguments->files[0] = optarg;
        return KEEP_GOING;
    case 'A':
        arguments->request.arch = optarg;
        return KEEP_GOING;
    case 'K':
        arguments->kernels[arguments->request.kernel_count++] = optarg;
        return KEEP_GOING;
    case 'L':
        arguments->files[arguments->file_count++] = optarg;
        return KEEP_GOING;
    case 'N':
        arguments->any_names[arguments->request.any_name_count++] = optarg;
        return KEEP_GOING;
    case 'X':
    case 'R':
        arguments->request.flags |= flag == 'R' ? KCACHE_REQUEST_RAW : KCACHE_REQUEST_EXPLAIN;
        return KEEP_GOING;
    case 'E':
        return read_emit(arguments, optarg);
    case 'o':
        arguments->output_path = optarg;
        return KEEP_GOING;
    case 'J':
        arguments->as_json = true;
        return KEEP_GOING;
    case 'h':
        fputs(usage, stdout);
        return EXIT_DONE;
    case ':':
        return report_usage("compile", "%s needs a value", word);
    default:
        return report_usage("compile", "%s is not an option; NVRTC's own go after --", word);
    }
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
        arguments->options[arguments->request.option_count++] = *words;
        needs_lto &= strcmp(*words, "-dlto") != 0 && strcmp(*words, "--dlink-time-opt") != 0;
    }
    if (needs_lto)
        arguments->options[arguments->request.option_count++] = "-dlto";
}

int compile_arguments_read(struct compile_arguments *arguments, int argc, char **argv) {
    static const struct option flags[] = {
        {"arch", required_argument, NULL, 'A'},
        {"kernel", required_argument, NULL, 'K'},
        {"link", required_argument, NULL, 'L'},
        {"emit", required_argument, NULL, 'E'},
        {"output", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'J'},
        {"any-name", required_argument, NULL, 'N'},
        {"explain", no_argument, NULL, 'X'},
        {"raw", no_argument, NULL, 'R'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    arguments->request.kernels = arguments->kernels = calloc((size_t)argc, sizeof(char *));
    arguments->request.options = arguments->options = calloc((size_t)argc, sizeof(char *));
    arguments->request.any_names = arguments->any_names = calloc((size_t)argc, sizeof(char *));
    arguments->files = calloc((size_t)argc, sizeof(char *));
    arguments->file_count = 1;
    if (!arguments->kernels || !arguments->options || !arguments->any_names || !arguments->files)
        return report_failure(KCACHE_ERROR_MEMORY, false, "out of memory");
    opterr = 0;
    for (int flag, word = 1; (flag = getopt_long(argc, argv, "-:o:h", flags, NULL)) != -1;
         word = optind) {
        int status = read_flag(arguments, flag, argv[word]);
        if (status != KEEP_GOING)
            return status;
    }
    choose_output_by_ending(arguments);
    read_nvrtc_options(arguments, argv + optind);
    if (!arguments->files[0])
        return report_usage("compile", "give the FILE to compile");
    if (arguments->as_json && span_is(span_text(arguments->output_path), "-"))
        return report_usage("compile", "--json and -o - cannot share standard output");
    for (size_t i = 0; arguments->output_path && i < arguments->file_count; i++) {
        if (is_same_file(arguments->files[i], arguments->output_path))
            return report_usage("compile", "-o %s would overwrite the source",
                                arguments->output_path);
    }
    return KEEP_GOING;
}
