/* kcache compile: reads the arguments and the file, asks, and writes the output. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/module_report.h"
#include "client/cli/save.h"
#include "proto/io.h"
#include "proto/limits.h"

static const char usage[] =
    "Usage: kcache compile FILE [OPTION]... [-- NVRTC-OPTION...]\n"
    "Compiles FILE ('-' for standard input), or fetches the result from the cache.\n"
    "\n"
    "  --arch ARCH             sm_90, or compute_90 for PTX alone (the daemon's GPU)\n"
    "  --kernel NAME           instantiate and lower this name; may be repeated\n"
    "  --emit cubin|ptx|ltoir  the output to write (the cubin, if there is one)\n"
    "  -o, --output OUT        write the output there ('-' for standard output)\n"
    "  --json                  print the result as JSON\n"
    "\n"
    "Examples:\n"
    "  kcache compile saxpy.cu -o saxpy.cubin\n"
    "  kcache compile blur.cu --arch sm_90 --kernel 'blur<float, 3>' -- -Iinclude -DRADIUS=4\n";

enum {
    KEEP_GOING = -1
};

struct arguments {
    const char *file;
    const char *output_path;
    kcache_output output;
    bool as_json;
    kcache_request request;
    const char **kernels, **options; /* each has room for all of argv */
};

static void arguments_free(struct arguments *arguments) {
    free(arguments->kernels);
    free(arguments->options);
}

static const char *const output_names[] = {
    [KCACHE_OUTPUT_CUBIN] = "cubin", [KCACHE_OUTPUT_PTX] = "ptx", [KCACHE_OUTPUT_LTOIR] = "ltoir"};

static int read_emit(struct arguments *arguments, const char *name) {
    for (size_t i = KCACHE_OUTPUT_CUBIN; i < COUNT_OF(output_names); i++) {
        if (strcmp(name, output_names[i]) == 0) {
            arguments->output = (kcache_output)i;
            return KEEP_GOING;
        }
    }
    return report_usage("compile", "--emit takes cubin, ptx or ltoir, not \"%s\"", name);
}

/* `word` is the argument as it was typed. */
static int read_flag(struct arguments *arguments, int flag, const char *word) {
    switch (flag) {
    case 1:
        if (arguments->file)
            return report_usage("compile", "give one FILE, not also \"%s\"", optarg);
        arguments->file = optarg;
        return KEEP_GOING;
    case 'A':
        arguments->request.arch = optarg;
        return KEEP_GOING;
    case 'K':
        arguments->kernels[arguments->request.kernel_count++] = optarg;
        return KEEP_GOING;
    case 'L':
        return report_usage("compile", "this release cannot link; leave out --link");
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

static void read_nvrtc_options(struct arguments *arguments, char **words) {
    bool needs_lto = arguments->output == KCACHE_OUTPUT_LTOIR;
    for (; *words; words++) {
        arguments->options[arguments->request.option_count++] = *words;
        needs_lto &= strcmp(*words, "-dlto") != 0 && strcmp(*words, "--dlink-time-opt") != 0;
    }
    if (needs_lto)
        arguments->options[arguments->request.option_count++] = "-dlto";
}

static int read_arguments(struct arguments *arguments, int argc, char **argv) {
    static const struct option flags[] = {
        {"arch", required_argument, NULL, 'A'},   {"kernel", required_argument, NULL, 'K'},
        {"link", required_argument, NULL, 'L'},   {"emit", required_argument, NULL, 'E'},
        {"output", required_argument, NULL, 'o'}, {"json", no_argument, NULL, 'J'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    arguments->request.kernels = arguments->kernels = calloc((size_t)argc, sizeof(char *));
    arguments->request.options = arguments->options = calloc((size_t)argc, sizeof(char *));
    if (!arguments->kernels || !arguments->options)
        return report_failure(KCACHE_ERROR_MEMORY, false, "out of memory");
    opterr = 0;
    for (int flag, word = 1; (flag = getopt_long(argc, argv, "-:o:h", flags, NULL)) != -1;
         word = optind) {
        int status = read_flag(arguments, flag, argv[word]);
        if (status != KEEP_GOING)
            return status;
    }
    read_nvrtc_options(arguments, argv + optind);
    if (!arguments->file)
        return report_usage("compile", "give the FILE to compile");
    if (arguments->as_json && span_is(span_text(arguments->output_path), "-"))
        return report_usage("compile", "--json and -o - cannot share standard output");
    if (arguments->output_path && is_same_file(arguments->file, arguments->output_path))
        return report_usage("compile", "-o %s would overwrite the source", arguments->output_path);
    return KEEP_GOING;
}

static int read_source(struct arguments *arguments, struct buffer *source) {
    bool is_stdin = span_is(span_text(arguments->file), "-");
    int result = is_stdin ? fd_read_all(STDIN_FILENO, LIMIT_REQUEST_BYTES, source)
                          : file_read(arguments->file, LIMIT_REQUEST_BYTES, source);
    if (result == -EFBIG)
        return report_failure(KCACHE_ERROR_LIMIT, arguments->as_json,
                              "%s passes the limit of %d MiB for a request", arguments->file,
                              LIMIT_REQUEST_BYTES >> 20);
    if (result < 0)
        return report_failure(KCACHE_ERROR_FILE, arguments->as_json, "cannot read %s: %s",
                              arguments->file, strerror(-result));
    arguments->request.name = is_stdin ? "stdin.cu" : arguments->file;
    arguments->request.source = buffer_text(source);
    arguments->request.source_size = source->size;
    return KEEP_GOING;
}

static int deliver(const struct arguments *arguments, const kcache_module *module, double seconds) {
    struct span output;
    output.data = kcache_module_output(module, arguments->output, &output.size);
    if (!output.data && arguments->output != KCACHE_OUTPUT_IMAGE)
        return report_failure(KCACHE_ERROR_INVALID, arguments->as_json,
                              "there is no %s to emit: %s", output_names[arguments->output],
                              kcache_module_output(module, KCACHE_OUTPUT_LTOIR, NULL)
                                  ? "-dlto gives only LTO-IR; drop it, or use --emit ltoir"
                                  : "compute_NN gives only PTX; use sm_NN, or --emit ptx");
    bool to_stdout = span_is(span_text(arguments->output_path), "-");
    if (to_stdout && isatty(STDOUT_FILENO) && span_has_nul(output))
        return report_usage("compile", "a terminal cannot show binary output; use -o FILE");
    int result = to_stdout                ? fd_write_all(STDOUT_FILENO, output)
                 : arguments->output_path ? save_file(arguments->output_path, output)
                                          : 0;
    if (result < 0)
        return report_failure(KCACHE_ERROR_FILE, arguments->as_json, "cannot write %s: %s",
                              arguments->output_path, strerror(-result));
    if (arguments->as_json)
        module_print_json(module, seconds);
    else
        module_print_summary(to_stdout ? stderr : stdout, arguments->request.name, module, seconds);
    return EXIT_DONE;
}

int command_compile(int argc, char **argv) {
    CLEANUP(arguments_free) struct arguments arguments = {.request = KCACHE_REQUEST_INIT};
    SCOPED_BUFFER(source);
    int status = read_arguments(&arguments, argc, argv);
    if (status == KEEP_GOING)
        status = read_source(&arguments, &source);
    if (status != KEEP_GOING)
        return status;

    kcache_client *client = NULL;
    kcache_module *module = NULL;
    uint64_t started_us = monotonic_us();
    if (kcache_connect(NULL, &client) || kcache_compile(client, &arguments.request, &module))
        status = report_error(kcache_last_error(), arguments.as_json);
    else
        status = deliver(&arguments, module, (double)(monotonic_us() - started_us) / 1e6);
    kcache_module_free(module);
    kcache_disconnect(client);
    return status;
}
