/* kcache launch: gets the module, copies the buffers in, runs the kernel, and copies them out. */
#include <stdlib.h>

#include "client/cli/launch/launch_report.h"
#include "client/cli/launch/type_check.h"
#include "client/cli/shared/inputs.h"
#include "proto/cuda/input_kind.h"

enum { DOWNLOAD_STEP = 8 << 20 };

struct run {
    struct launch_arguments *arguments;
    struct inputs inputs; /* none for an id */
    kcache_client *client;
    kcache_gpu *gpu;
    kcache_queue *queue;
    kcache_module *module;
    kcache_arg *values;
    char *piece, *printed;
    struct launch_outcome outcome;
};

static void run_free(struct run *run) {
    kcache_gpu_close(run->gpu);
    kcache_module_free(run->module);
    kcache_disconnect(run->client);
    inputs_free(&run->inputs);
    buffer_free(&run->outcome.log);
    free(run->values);
    free(run->piece);
    free(run->printed);
}

static kcache_code get_module(struct run *run) {
    const struct launch_arguments *arguments = run->arguments;
    kcache_request request = KCACHE_REQUEST_INIT;
    if (run->inputs.count == 0)
        return kcache_open(run->client, arguments->files[0], &run->module);
    enum input_kind kind = input_kind_of(buffer_span(&run->inputs.contents[0]));
    bool is_alone =
        run->inputs.count == 1 && arguments->compile_option_count == 0 && !arguments->arch;
    if (is_alone && (kind == INPUT_CUBIN || kind == INPUT_PTX))
        return kcache_import(run->client, &run->inputs.files[0], &run->module);
    inputs_fill_request(&run->inputs, &request);
    request.options = arguments->compile_options;
    request.option_count = arguments->compile_option_count;
    request.arch = arguments->arch;
    request.kernels = &arguments->kernel;
    request.kernel_count = 1;
    return kcache_compile(run->client, &request, &run->module);
}

static kcache_code upload_args(struct run *run) {
    kcache_code code = KCACHE_OK;
    for (size_t i = 0; code == KCACHE_OK && i < run->arguments->arg_count; i++) {
        struct kernel_arg *arg = &run->arguments->args[i];
        struct span bytes = buffer_span(&arg->array.bytes);
        run->values[i] = arg->is_buffer ? (kcache_arg)KCACHE_ARG(arg->address)
                                        : (kcache_arg){bytes.data, bytes.size};
        if (arg->is_buffer)
            code = kcache_alloc(run->gpu, bytes.size, &arg->address);
        if (arg->is_buffer && code == KCACHE_OK)
            code = kcache_queue_upload(run->queue, arg->address, bytes.data, bytes.size);
    }
    return code;
}

/* Piece by piece, to see what changed without a second copy of all. */
static kcache_code download(struct run *run, struct kernel_arg *arg) {
    struct buffer *bytes = &arg->array.bytes;
    for (size_t at = 0; arg->is_buffer && at < bytes->size; at += DOWNLOAD_STEP) {
        size_t size = bytes->size - at < DOWNLOAD_STEP ? bytes->size - at : DOWNLOAD_STEP;
        kcache_code code = kcache_queue_download(run->queue, run->piece, arg->address + at, size);
        if (code != KCACHE_OK)
            return code;
        arg->has_changed |= memcmp(bytes->data + at, run->piece, size) != 0;
        memcpy(bytes->data + at, run->piece, size);
    }
    return KCACHE_OK;
}

/* Without a GPU, that is said before anything is compiled. */
static bool perform(struct run *run) {
    struct launch_arguments *arguments = run->arguments;
    struct launch_outcome *outcome = &run->outcome;
    if (kcache_connect(NULL, &run->client) ||
        kcache_gpu_open(run->client, &arguments->gpu_options, &run->gpu) || get_module(run))
        return false;
    if (kcache_module_find_kernel(run->module, arguments->kernel, &outcome->kernel))
        return false;
    struct span log;
    log.data = kcache_module_log(run->module, &log.size);
    append_type_warnings(&outcome->log, outcome->kernel, arguments);
    buffer_append(&outcome->log, log);
    if (!arguments->as_json)
        print_log(buffer_span(&outcome->log));
    outcome->module = run->module;
    if (kcache_gpu_load(run->gpu, run->module) || kcache_queue_open(run->gpu, &run->queue) ||
        upload_args(run) || kcache_queue_start_timer(run->queue) ||
        kcache_queue_launch(run->queue, run->module, arguments->kernel, &arguments->options,
                            run->values, arguments->arg_count) ||
        kcache_queue_stop_timer(run->queue, &outcome->gpu_seconds))
        return false;
    for (size_t i = 0; i < arguments->arg_count; i++) {
        if (download(run, &arguments->args[i]))
            return false;
    }
    if (kcache_gpu_take_output(run->gpu, &run->printed, &outcome->printed.size))
        return false;
    outcome->printed.data = run->printed;
    return true;
}

static int deliver(const struct run *run) {
    const struct launch_arguments *arguments = run->arguments;
    for (size_t i = 0; i < arguments->arg_count; i++) {
        const struct kernel_arg *arg = &arguments->args[i];
        int result = arg->output_path ? kernel_arg_save(arg) : 0;
        if (result < 0)
            return report_failure(KCACHE_ERROR_FILE, arguments->as_json, "cannot write %s: %s",
                                  arg->output_path, strerror(-result));
    }
    if (arguments->as_json)
        launch_print_json(arguments, &run->outcome);
    else
        launch_print_summary(arguments, &run->outcome);
    return EXIT_DONE;
}

int command_launch(int argc, char **argv) {
    CLEANUP(launch_arguments_free) struct launch_arguments arguments = {0};
    CLEANUP(run_free) struct run run = {.arguments = &arguments};
    int status = launch_arguments_read(&arguments, argc, argv);
    if (status != KEEP_GOING)
        return status;
    if (!names_a_module_id(arguments.files[0]))
        status = inputs_read(&run.inputs, arguments.files, arguments.file_count, arguments.as_json);
    else if (arguments.file_count > 1 || arguments.compile_option_count > 0 || arguments.arch)
        status =
            report_usage("launch", "a module's ID takes no --link, --arch or options for NVRTC");
    if (status != KEEP_GOING)
        return status;
    run.values = calloc(arguments.arg_count + 1, sizeof *run.values);
    run.piece = malloc(DOWNLOAD_STEP);
    if (!run.values || !run.piece)
        return report_failure(KCACHE_ERROR_MEMORY, arguments.as_json, "out of memory");
    return perform(&run) ? deliver(&run) : report_error(kcache_last_error(), arguments.as_json);
}
