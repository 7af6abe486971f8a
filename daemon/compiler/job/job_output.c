#include "daemon/compiler/job/job_output.h"

#include <assert.h>

#include "util/alloc.h"

void job_output_free(struct job_output *output) {
    struct buffer *buffers[] = {&output->problem, &output->arch,        &output->log,
                                &output->cubin,   &output->ptx,         &output->ltoir,
                                &output->image,   &output->options,     &output->lowered_names,
                                &output->headers, &output->non_kernels, &output->tile_ir};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    symbols_free(&output->symbols);
    output->failure = FAILURE_NONE;
    output->is_stateless = output->is_movable = false;
}

struct module_body job_output_body(struct job_output *output) {
    buffer_text(&output->arch);
    return (struct module_body){
        .arch = buffer_span(&output->arch),
        .cubin = buffer_span(&output->cubin),
        .ptx = buffer_span(&output->ptx),
        .ltoir = buffer_span(&output->ltoir),
        .tile_ir = buffer_span(&output->tile_ir),
        .image = buffer_span(&output->image),
        .log = buffer_span(&output->log),
        .options = buffer_span(&output->options),
        .lowered_names = buffer_span(&output->lowered_names),
        .headers = buffer_span(&output->headers),
        .non_kernels = buffer_span(&output->non_kernels),
        .kernels = buffer_span(&output->symbols.kernels),
        .globals = buffer_span(&output->symbols.globals),
        .undefined = buffer_span(&output->symbols.undefined),
        .mutability = output->is_stateless ? MODULE_IS_FIXED : MODULE_IS_MUTABLE,
        .is_movable = output->is_movable,
    };
}

bool job_output_fail(struct job_output *output, enum failure failure, const char *format, ...) {
    assert(failure != FAILURE_NONE);
    struct buffer problem = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&problem, format, arguments);
    va_end(arguments);
    buffer_free(&output->problem);
    output->problem = problem;
    output->failure = failure;
    return false;
}

void job_output_log(struct job_output *output, const char *format, ...) {
    struct buffer *log = &output->log;
    if (log->size > 0 && log->data[log->size - 1] != '\n')
        buffer_append_text(log, "\n");
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(log, format, arguments);
    va_end(arguments);
    buffer_append_text(log, "\n");
}

bool job_output_read_symbols(struct job_output *output) {
    const struct buffer *cubin = output->image.size > 0 ? &output->image : &output->cubin;
    symbols_free(&output->symbols);
    if (cubin->size == 0)
        symbols_from_ptx(&output->symbols, buffer_span(&output->ptx));
    else if (!symbols_from_cubin(&output->symbols, buffer_span(cubin)))
        return job_output_fail(
            output, FAILURE_TOOLKIT,
            "this toolkit writes a kind of cubin that kcache cannot read; upgrade kcache");
    /* Headers leave thousands of variables that no code mentions, and such variables hold no state.
     * The PTX cannot prove that for a linked image, which has more code than the PTX shows. */
    struct span code = output->image.size > 0 ? span_text("") : buffer_span(&output->ptx);
    output->is_stateless = ptx_only_declares(code, must_span(&output->symbols.writables));
    return true;
}
