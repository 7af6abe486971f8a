#include "daemon/compiler/symbols.h"

#include "daemon/compiler/demangle.h"

void symbols_free(struct symbols *symbols) {
    buffer_free(&symbols->kernels);
    buffer_free(&symbols->globals);
}

void symbols_add_kernel(struct symbols *symbols, struct kernel_record kernel) {
    SCOPED_BUFFER(signature);
    demangle(&signature, kernel.symbol);
    kernel.signature = buffer_span(&signature);
    kernel.name = signature_name(kernel.signature);
    wire_list_add_message(&symbols->kernels, &kernel_schema, &kernel);
}

void symbols_add_global(struct symbols *symbols, struct span symbol, uint64_t size) {
    if (symbol.size == 0 || symbol.data[0] == '$' || symbol.data[0] == '.' ||
        span_starts_with(symbol, span_text("__unnamed_")))
        return;
    SCOPED_BUFFER(name);
    demangle(&name, symbol);
    wire_list_add_message(&symbols->globals, &global_schema,
                          &(struct global_record){symbol, buffer_span(&name), size});
}
