/* What a job has made so far. A zeroed one is empty. */
#pragma once

#include "daemon/compiler/symbols/symbols.h"

struct product {
    enum failure failure;
    int nvrtc_result;      /* of the last compile */
    struct buffer problem; /* a sentence, if there is a failure */

    /* As in module_body. */
    struct buffer arch, log, cubin, ptx, ltoir, tile_ir, image;
    struct buffer options, lowered_names, headers, non_kernels;
    struct symbols symbols;
    bool is_stateless;
    bool is_movable;
};

void product_free(struct product *product);

/* Points into the product, until that changes. */
struct module_body product_body(struct product *product);

/* Replaces any earlier failure. Returns false. */
bool product_fail(struct product *product, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);

/* Adds a line to the log, after one of advice.h's prefixes. */
void product_remark(struct product *product, const char *prefix, const char *text);

/* Reads the symbols of its best output. False, with a failure, if that is malformed. */
bool product_read_symbols(struct product *product);
