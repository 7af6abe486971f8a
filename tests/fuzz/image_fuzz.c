/* Whatever the bytes, the readers stay inside them and give tables that decode. */
#include "tests/fuzz/image_fuzz.h"

#include <stdlib.h>

#include "daemon/compiler/symbols.h"

static void require_whole(const struct buffer *list, const struct schema *schema) {
    union {
        struct kernel_record kernel;
        struct global_record global;
    } record;
    struct span rest = buffer_span(list);
    while (wire_list_next_message(&rest, schema, &record)) {
    }
    if (rest.size > 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(symbols_free) struct symbols symbols = {0};
    if (!symbols_from_cubin(&symbols, span_of(data, size)))
        symbols_from_ptx(&symbols, span_of(data, size));
    require_whole(&symbols.kernels, &kernel_schema);
    require_whole(&symbols.globals, &global_schema);
    require_whole(&symbols.undefined, &global_schema);
    return 0;
}
