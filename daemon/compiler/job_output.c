#include "daemon/compiler/job_output.h"

#include "daemon/base/alloc.h"

void product_free(struct product *product) {
    struct buffer *buffers[] = {&product->problem, &product->arch,        &product->log,
                                &product->cubin,   &product->ptx,         &product->ltoir,
                                &product->image,   &product->options,     &product->lowered_names,
                                &product->headers, &product->non_kernels, &product->tile_ir};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    symbols_free(&product->symbols);
    product->failure = FAILURE_NONE;
    product->is_stateless = product->is_movable = false;
}

struct module_body product_body(struct product *product) {
    buffer_text(&product->arch);
    return (struct module_body){
        .arch = buffer_span(&product->arch),
        .cubin = buffer_span(&product->cubin),
        .ptx = buffer_span(&product->ptx),
        .ltoir = buffer_span(&product->ltoir),
        .tile_ir = buffer_span(&product->tile_ir),
        .image = buffer_span(&product->image),
        .log = buffer_span(&product->log),
        .options = buffer_span(&product->options),
        .lowered_names = buffer_span(&product->lowered_names),
        .headers = buffer_span(&product->headers),
        .non_kernels = buffer_span(&product->non_kernels),
        .kernels = buffer_span(&product->symbols.kernels),
        .globals = buffer_span(&product->symbols.globals),
        .undefined = buffer_span(&product->symbols.undefined),
        .mutability = product->is_stateless ? MODULE_IS_FIXED : MODULE_IS_MUTABLE,
        .is_movable = product->is_movable,
    };
}

bool product_fail(struct product *product, enum failure failure, const char *format, ...) {
    struct buffer problem = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&problem, format, arguments);
    va_end(arguments);
    buffer_free(&product->problem);
    product->problem = problem;
    product->failure = failure;
    return false;
}

void product_remark(struct product *product, const char *prefix, const char *text) {
    struct buffer *log = &product->log;
    bool is_mid_line = log->size > 0 && log->data[log->size - 1] != '\n';
    buffer_printf(log, "%s%s%s\n", is_mid_line ? "\n" : "", prefix, text);
}

bool product_read_symbols(struct product *product) {
    const struct buffer *cubin = product->image.size > 0 ? &product->image : &product->cubin;
    symbols_free(&product->symbols);
    if (cubin->size == 0)
        symbols_from_ptx(&product->symbols, buffer_span(&product->ptx));
    else if (!symbols_from_cubin(&product->symbols, buffer_span(cubin)))
        return product_fail(
            product, FAILURE_TOOLKIT,
            "this toolkit writes a kind of cubin that kcache cannot read; upgrade kcache");
    /* Headers leave thousands of variables that no code mentions. A linked image has more code
     * than the PTX shows. */
    struct span code = product->image.size > 0 ? span_text("") : buffer_span(&product->ptx);
    product->is_stateless = ptx_only_declares(code, must_span(&product->symbols.writables));
    return true;
}
