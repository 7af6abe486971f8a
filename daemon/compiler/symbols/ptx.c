/*
 * Reads the kernels and variables of a module that has PTX but no cubin.
 *
 * PTX is NVIDIA's virtual assembly, as text. Only its top-level declarations matter here: .target
 * names the arch, .entry is a kernel, .func is a device function, and .global and .const are
 * variables. PTX gives each parameter's type and alignment but no offset, so this file lays the
 * parameters out as ptxas would. The text may come from a user, and may be cut short anywhere.
 */
#include <ctype.h>
#include <stdio.h>

#include "daemon/compiler/symbols/symbols.h"
#include "util/alloc.h"
#include "util/map.h"

struct declaration {
    struct span name;
    uint64_t size, element_size;
    uint64_t alignment;
};

static bool is_word_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || byte == '%';
}

/* Returns a word with any leading dot, or one other byte, or an empty span at the end. */
static struct span next_token(struct span *text) {
    while (text->size > 0) {
        if (span_strip(text, "//"))
            span_skip_past(text, "\n");
        else if (span_strip(text, "/*"))
            span_skip_past(text, "*/");
        else if (span_strip(text, "\""))
            span_skip_past(text, "\"");
        else if (isspace((unsigned char)text->data[0]))
            *text = span_skip(*text, 1);
        else
            break;
    }
    size_t length = text->size > 0;
    if (length > 0 && (text->data[0] == '.' || is_word_byte(text->data[0]))) {
        while (length < text->size && is_word_byte(text->data[length]))
            length++;
    }
    struct span token = span_of(text->data, length);
    *text = span_skip(*text, length);
    return token;
}

static bool accept(struct span *text, const char *wanted) {
    struct span rest = *text;
    if (!span_is(next_token(&rest), wanted))
        return false;
    *text = rest;
    return true;
}

static uint64_t number_in(struct span token) {
    uint64_t value = 0;
    for (size_t i = 0; i < token.size && isdigit((unsigned char)token.data[i]); i++)
        value = value * 10 + (uint64_t)(token.data[i] - '0');
    return value;
}

/* Returns the size of a type such as ".u32" or ".f16x2", or 0 for another directive. */
static uint64_t type_size(struct span token) {
    if (span_is(token, ".texref") || span_is(token, ".surfref") || span_is(token, ".samplerref"))
        return sizeof(uint64_t);
    if (!span_strip(&token, ".bf") && !span_strip(&token, ".b") && !span_strip(&token, ".u") &&
        !span_strip(&token, ".s") && !span_strip(&token, ".f"))
        return 0;
    return number_in(token) / 8 * (span_contains(token, "x2") ? 2 : 1);
}

static uint64_t read_dimensions(struct span *text) {
    uint64_t count = 1;
    while (accept(text, "[")) {
        count *= number_in(next_token(text));
        accept(text, "]");
    }
    return count;
}

/* Reads from after the state space up to the end of "name[2][3]". */
static struct declaration read_declaration(struct span *text) {
    struct declaration declaration = {0};
    uint64_t lanes = 1;
    bool is_pointer = false; /* an .align after .ptr is the pointee's */
    struct span token = next_token(text);
    for (; token.size > 0 && !is_word_byte(token.data[0]); token = next_token(text)) {
        if (span_is(token, ".align")) {
            uint64_t alignment = number_in(next_token(text));
            declaration.alignment = is_pointer ? declaration.alignment : alignment;
        } else if (span_is(token, ".ptr")) {
            is_pointer = true;
        } else if (span_is(token, ".v2") || span_is(token, ".v4")) {
            lanes = number_in(span_skip(token, 2));
        } else if (type_size(token) > 0) {
            declaration.size = type_size(token) * lanes;
        }
    }
    declaration.name = token;
    if (declaration.alignment == 0)
        declaration.alignment = declaration.size ? declaration.size : 1;
    declaration.element_size = declaration.size;
    declaration.size *= read_dimensions(text);
    return declaration;
}

static uint64_t lay_out_params(struct span *text, uint64_t start, struct buffer *list) {
    uint64_t end = start;
    list->size = 0;
    for (; accept(text, ".param"); accept(text, ",")) {
        struct declaration param = read_declaration(text);
        uint64_t place = (end + param.alignment - 1) / param.alignment * param.alignment;
        wire_list_add_message(list, &param_schema,
                              &(struct param_record){place - start, param.size});
        end = place + param.size;
    }
    return end - start;
}

/*
 * Up to sm_90, ptxas aligns a parameter by its address in constant memory, where the first
 * parameter's place depends on the arch. That shows for types that are aligned to more than 16
 * bytes, such as CUtensorMap. NVIDIA does not document these places; a test compares the result
 * with cubins.
 */
static uint64_t params_start(uint64_t arch, bool are_large) {
    if (arch >= 100 || (arch < 90 && are_large))
        return 0;
    return arch >= 90 ? 0x210 : arch >= 70 ? 0x160 : 0x140;
}

static void read_params(const struct symbols *symbols, struct span *text, struct buffer *list) {
    enum { SMALL_PARAMS_BYTES = 0x1100 };
    struct span target = span_text(symbols->arch);
    span_strip(&target, "compute_");
    uint64_t arch = number_in(target);
    if (!accept(text, "("))
        return;
    struct span ahead = *text;
    bool are_large = lay_out_params(&ahead, 0, list) > SMALL_PARAMS_BYTES;
    lay_out_params(text, params_start(arch, are_large), list);
}

/* Reads up to a kernel's body. An entry without a body is only a declaration, and is skipped. */
static void read_entry(struct symbols *symbols, struct span *text) {
    SCOPED_BUFFER(params);
    struct kernel_record kernel = {.symbol = next_token(text)};
    read_params(symbols, text, &params);
    kernel.params = buffer_span(&params);
    for (struct span rest = *text; !accept(&rest, "{"); rest = *text) {
        struct span token = next_token(text);
        if (token.size == 0 || span_is(token, ";"))
            return;
        if (span_is(token, ".pragma")) {
            accept(text, ";");
        } else if (span_is(token, ".maxntid") || span_is(token, ".reqntid")) {
            kernel.max_threads = number_in(next_token(text));
            while (accept(text, ","))
                kernel.max_threads *= number_in(next_token(text));
        }
    }
    symbols_add_kernel(symbols, kernel);
}

static bool has_body(struct span text) {
    struct span token;
    while ((token = next_token(&text)).size > 0 && !span_is(token, ";") && !span_is(token, "{")) {
    }
    return span_is(token, "{");
}

/* `linkage` is the directive before .func. The name comes after the return value, if any. */
static void read_function(struct symbols *symbols, struct span linkage, struct span *text) {
    if (accept(text, "("))
        span_skip_past(text, ")");
    struct span name = next_token(text);
    if (span_is(linkage, ".extern"))
        symbols_add_undefined(symbols, name);
    else if (span_is(linkage, ".visible") && has_body(*text))
        wire_list_add(&symbols->functions, name);
}

/* Moves past any initializer. Returns true if a comma, and so another variable, follows. */
static bool skip_to_next_variable(struct span *text) {
    size_t depth = 0;
    for (struct span token; (token = next_token(text)).size > 0 && !span_is(token, ";");) {
        if (span_is(token, "{") || span_is(token, "("))
            depth++;
        else if (span_is(token, "}") || span_is(token, ")"))
            depth -= depth > 0;
        else if (depth == 0 && span_is(token, ","))
            return true;
    }
    return false;
}

static void read_variables(struct symbols *symbols, struct span linkage, struct span space,
                           struct span *text) {
    struct declaration variable = read_declaration(text);
    for (;;) {
        if (span_is(linkage, ".extern"))
            symbols_add_undefined(symbols, variable.name);
        else
            symbols_add_global(symbols, variable.name, variable.size);
        if (span_is(space, ".global"))
            symbols_add_writable(symbols, variable.name);
        if (!skip_to_next_variable(text))
            return;
        variable.name = next_token(text);
        variable.size = variable.element_size * read_dimensions(text);
    }
}

static void read_top_level(struct symbols *symbols, struct span previous, struct span token,
                           struct span *text) {
    if (span_is(token, ".entry")) {
        read_entry(symbols, text);
    } else if (span_is(token, ".func")) {
        read_function(symbols, previous, text);
    } else if (span_is(token, ".target")) {
        struct span target = next_token(text);
        span_strip(&target, "sm_");
        snprintf(symbols->arch, sizeof symbols->arch, "compute_%.*s", SPAN_FORMAT(target));
    } else if ((span_is(token, ".global") || span_is(token, ".const")) &&
               !span_is(previous, ".ptr")) {
        read_variables(symbols, previous, token, text);
    }
}

void symbols_from_ptx(struct symbols *symbols, struct span ptx) {
    size_t depth = 0;
    struct span previous = span_of("", 0);
    for (struct span token; (token = next_token(&ptx)).size > 0; previous = token) {
        if (span_is(token, "{"))
            depth++;
        else if (span_is(token, "}"))
            depth -= depth > 0;
        else if (depth == 0)
            read_top_level(symbols, previous, token, &ptx);
        else if (span_is(token, ".global") && !is_word_byte(token.data[-1]))
            symbols_add_writable(symbols, span_text("a variable of a function's own"));
    }
}

bool ptx_only_declares(struct span ptx, struct span symbol_list) {
    struct mentions {
        struct map_node node;
        size_t count;
    } *all = must_alloc((wire_list_count(symbol_list) + 1) * sizeof *all), *end = all;
    struct map by_symbol = {0};
    wire_for_each (symbol, symbol_list)
        map_insert(&by_symbol, &end++->node, symbol);
    for (struct span token; end > all && (token = next_token(&ptx)).size > 0;) {
        struct map_node *node = map_find(&by_symbol, token);
        if (node)
            CONTAINER_OF(node, struct mentions, node)->count++;
    }
    bool is_so = true;
    for (const struct mentions *mentions = all; mentions < end; mentions++)
        is_so &= mentions->count == 1;
    map_clear(&by_symbol, NULL);
    free(all);
    return is_so;
}
