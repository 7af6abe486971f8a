#include "daemon/compiler/symbols/demangle.h"

#include <ctype.h>
#include <stdlib.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): libstdc++'s, which has no C header
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

/* -rdc gives a static symbol a prefix: "__nv_static_", a length, "_", that many bytes, and "_". */
static struct span without_static_prefix(struct span symbol) {
    struct span rest = symbol;
    if (!span_strip(&rest, "__nv_static_"))
        return symbol;
    size_t length = 0;
    for (; rest.size > 0 && isdigit((unsigned char)rest.data[0]); rest = span_skip(rest, 1))
        length = (length * 10 + (size_t)(rest.data[0] - '0')) % 100000;
    return length + 2 < rest.size ? span_skip(rest, length + 2) : symbol;
}

static bool strip_unnamed_scope(struct span *text) {
    if (span_strip(text, "(anonymous namespace)::"))
        return true;
    struct span rest = *text;
    if (!span_strip(&rest, "_INTERNAL_"))
        return false;
    while (rest.size > 0 && (isalnum((unsigned char)rest.data[0]) || rest.data[0] == '_'))
        rest = span_skip(rest, 1);
    if (!span_strip(&rest, "::"))
        return false;
    *text = rest;
    return true;
}

void demangle(struct buffer *out, struct span symbol) {
    SCOPED_BUFFER(terminated);
    symbol = without_static_prefix(symbol);
    struct span rest = symbol; /* LTO tells two statics of one name apart by "$" and a number */
    buffer_append(&terminated, span_cut(&rest, '$'));
    /* Without the check, a kernel named "f" would come back as the type "float". */
    char *demangled = span_starts_with(symbol, span_text("_Z"))
                          ? __cxa_demangle(buffer_text(&terminated), NULL, NULL, NULL)
                          : NULL;
    if (!demangled) {
        buffer_append(out, symbol);
        return;
    }
    struct span text = span_text(demangled);
    span_strip(&text, "void ");
    while (text.size > 0) {
        if (strip_unnamed_scope(&text))
            continue;
        buffer_append(out, span_of(text.data, 1));
        text = span_skip(text, 1);
    }
    free(demangled);
}

struct span demangle_without_params(struct span signature) {
    size_t depth = 0;
    if (signature.size == 0 || signature.data[signature.size - 1] != ')')
        return signature;
    for (size_t at = signature.size; at-- > 0;) {
        depth += signature.data[at] == ')';
        if (signature.data[at] == '(' && --depth == 0)
            return span_of(signature.data, at);
    }
    return signature;
}
