#include "daemon/compiler/symbols/symbols.h"

#include <assert.h>
#include <ctype.h>

#include "daemon/compiler/symbols/demangle.h"
#include "proto/cuda/kernel_names.h"

void symbols_free(struct symbols *symbols) {
    buffer_free(&symbols->kernels);
    buffer_free(&symbols->globals);
    buffer_free(&symbols->undefined);
    buffer_free(&symbols->functions);
    buffer_free(&symbols->writables);
    list_index_free(symbols->plain_kernels);
    *symbols = (struct symbols){0};
}

static bool starts_with_any(struct span symbol, const char *prefixes) {
    for (struct span rest = span_text(prefixes); rest.size > 0;) {
        if (span_starts_with(symbol, span_cut(&rest, ' ')))
            return true;
    }
    return false;
}

static bool is_internal(struct span symbol) {
    return symbol.size == 0 || starts_with_any(symbol, "$ . __unnamed_ cudartError __CNPRT_") ||
           span_contains(symbol, "_cuda_device_runtime_");
}

void symbols_add_kernel(struct symbols *symbols, struct kernel_record kernel) {
    assert(!symbols->plain_kernels);
    if (span_contains(kernel.symbol, "_cuda_device_runtime_"))
        return;
    SCOPED_BUFFER(signature);
    demangle(&signature, kernel.symbol);
    kernel.signature = buffer_span(&signature);
    kernel.name = demangle_without_params(kernel.signature);
    wire_list_add_message(&symbols->kernels, &kernel_schema, &kernel);
}

static void add_named(struct buffer *list, struct span symbol, uint64_t size) {
    SCOPED_BUFFER(name);
    if (is_internal(symbol))
        return;
    demangle(&name, symbol);
    wire_list_add_message(list, &global_schema,
                          &(struct global_record){symbol, buffer_span(&name), size});
}

void symbols_add_global(struct symbols *symbols, struct span symbol, uint64_t size) {
    add_named(&symbols->globals, symbol, size);
}

/* String literals lie among the writable variables, but no kernel writes them. */
void symbols_add_writable(struct symbols *symbols, struct span symbol) {
    if (!starts_with_any(symbol, "$str __unnamed_"))
        wire_list_add(&symbols->writables, symbol);
}

void symbols_add_undefined(struct symbols *symbols, struct span symbol) {
    bool is_drivers =
        span_is(symbol, "vprintf") || span_is(symbol, "malloc") || span_is(symbol, "free") ||
        starts_with_any(symbol, "__assertfail __cuda_syscall __profile cnp __UFT __UDT");
    if (!is_drivers)
        add_named(&symbols->undefined, symbol, 0);
}

/* Returns the kernel's identifier, or an empty span for an instance of a template. */
static struct span plain_identifier(struct span record) {
    struct kernel_record kernel;
    return wire_skim(record, &kernel_schema, &kernel) < 0 || span_contains(kernel.name, "<")
               ? span_text("")
               : names_identifier(kernel.name);
}

static void hash_plain_identifier(struct span record, list_hashes *hashes) {
    vector_push(hashes, list_hash(plain_identifier(record)));
}

bool symbols_have_plain_kernel(struct symbols *symbols, struct span identifier) {
    struct span kernels = buffer_span(&symbols->kernels);
    if (!symbols->plain_kernels)
        symbols->plain_kernels = list_index_new(kernels, hash_plain_identifier);
    for (struct list_search search =
             list_search(kernels, symbols->plain_kernels, list_hash(identifier));
         list_search_next(&search);) {
        if (span_equal(plain_identifier(search.item), identifier))
            return true;
    }
    return false;
}

bool symbols_is_runtime_call(struct span symbol) {
    span_strip(&symbol, "__");
    return span_strip(&symbol, "cuda") && symbol.size > 0 && isupper((unsigned char)symbol.data[0]);
}

size_t symbols_count_runtime_calls(const struct symbols *symbols) {
    size_t count = 0;
    struct span rest = buffer_span(&symbols->undefined);
    for (struct global_record record; wire_list_next_message(&rest, &global_schema, &record);)
        count += symbols_is_runtime_call(record.symbol);
    return count;
}

void symbols_list_undefined(const struct symbols *symbols, struct buffer *list) {
    struct span rest = buffer_span(&symbols->undefined);
    for (struct global_record record; wire_list_next_message(&rest, &global_schema, &record);)
        wire_list_add(list, record.symbol);
}
