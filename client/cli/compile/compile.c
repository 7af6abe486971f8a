/* kcache compile: reads the files, asks, and writes the output. */
#include <unistd.h>

#include "client/cli/compile/compile_arguments.h"
#include "client/cli/shared/inputs.h"
#include "client/cli/shared/module_report.h"
#include "client/cli/shared/save.h"
#include "util/io.h"

static const char *why_no_output(const struct compile_arguments *arguments,
                                 const kcache_module *module) {
    if (arguments->file_count > 1)
        return "a link gives only a cubin";
    if (arguments->output == KCACHE_OUTPUT_TILEIR)
        return "it takes tile kernels, a recent NVRTC, and --enable-tile or --tile-only";
    if (kcache_module_output(module, KCACHE_OUTPUT_TILEIR, NULL) &&
        !kcache_module_output(module, KCACHE_OUTPUT_PTX, NULL))
        return "--tile-only gives only Tile IR; use --emit tileir";
    if (kcache_module_output(module, KCACHE_OUTPUT_LTOIR, NULL))
        return "-dlto gives only LTO-IR; drop it, or add -dlink for a cubin";
    return arguments->output == KCACHE_OUTPUT_CUBIN
               ? "compute_NN gives only PTX; use sm_NN, or --emit ptx"
               : "only CUDA source can be compiled to that";
}

static int deliver(const struct compile_arguments *arguments, const kcache_module *module,
                   double seconds) {
    struct span output;
    output.data = kcache_module_output(module, arguments->output, &output.size);
    if (!output.data && arguments->output != KCACHE_OUTPUT_IMAGE)
        return report_failure(KCACHE_ERROR_INVALID, arguments->as_json,
                              "there is no %s to emit: %s", output_names[arguments->output],
                              why_no_output(arguments, module));
    output = output.data ? output : span_text("");
    const char *ending = arguments->output_path ? strrchr(arguments->output_path, '.') : NULL;
    if (arguments->output == KCACHE_OUTPUT_IMAGE && span_is(span_text(ending), ".cubin") &&
        output.data == kcache_module_output(module, KCACHE_OUTPUT_TILEIR, NULL))
        return report_failure(KCACHE_ERROR_INVALID, arguments->as_json,
                              "there is no cubin to emit: %s", why_no_output(arguments, module));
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
        module_print_json(module, &arguments->request, seconds);
    else
        module_print_summary(to_stdout ? stderr : stdout, &arguments->request, module, seconds);
    return EXIT_DONE;
}

static int compile_and_deliver(const struct compile_arguments *arguments) {
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    uint64_t started_us = monotonic_us();
    int status =
        kcache_connect(NULL, &client) || kcache_compile(client, &arguments->request, &module)
            ? report_error(kcache_last_error(), arguments->as_json)
            : deliver(arguments, module, (double)(monotonic_us() - started_us) / 1e6);
    kcache_module_free(module);
    kcache_disconnect(client);
    return status;
}

int command_compile(int argc, char **argv) {
    CLEANUP(compile_arguments_free)
    struct compile_arguments arguments = {.request = KCACHE_REQUEST_INIT};
    int status = compile_arguments_read(&arguments, argc, argv);
    if (status != KEEP_GOING)
        return status;
    CLEANUP(inputs_free) struct inputs inputs = {0};
    status = inputs_read(&inputs, arguments.files, arguments.file_count, arguments.as_json);
    if (status != KEEP_GOING)
        return status;
    inputs_fill_request(&inputs, &arguments.request);
    return compile_and_deliver(&arguments);
}
