#include "proto/cuda/kernel_names.h"

#include <ctype.h>

enum { MOST_NAMES_LISTED = 12, LONGEST_COMPARED = 128 };

/* The ways to match a name, from the most exact on. The first way that has any match decides. */
enum closeness {
    BY_SYMBOL,
    BY_SPELLING,
    WITHOUT_CONST,
    WITHOUT_SCOPE,
    WITHOUT_ARGUMENTS,
    CLOSENESSES
};

/* A kernel or a variable. */
struct named {
    struct span symbol, name, signature;
};

struct table {
    const char *noun;
    struct span list;
    const struct list_index *index;
    bool (*read)(struct span record, struct named *named);
};

static bool read_kernel(struct span record, struct named *named) {
    struct kernel_record kernel;
    if (wire_skim(record, &kernel_schema, &kernel) < 0)
        return false;
    *named = (struct named){kernel.symbol, kernel.name, kernel.signature};
    return true;
}

static bool read_global(struct span record, struct named *named) {
    struct global_record global;
    if (wire_decode(record, &global_schema, &global) < 0)
        return false;
    *named = (struct named){global.symbol, global.name, global.name};
    return true;
}

static struct span past_filler(struct span text, bool skips_const) {
    while (text.size > 0) {
        if (text.data[0] == ' ' || text.data[0] == '\t')
            text = span_skip(text, 1);
        else if (!skips_const || !(span_strip(&text, "const") || span_strip(&text, "__restrict__")))
            break;
    }
    return text;
}

static bool same_spelling(struct span a, struct span b, bool skips_const) {
    for (;; a = span_skip(a, 1), b = span_skip(b, 1)) {
        a = past_filler(a, skips_const);
        b = past_filler(b, skips_const);
        if (a.size == 0 || b.size == 0 || a.data[0] != b.data[0])
            return a.size == 0 && b.size == 0;
    }
}

bool names_equal(struct span a, struct span b) {
    return same_spelling(a, b, false);
}

/* FNV-1a of the bytes that same_spelling never skips. */
uint64_t names_hash(struct span name) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; (name = past_filler(name, true)).size > 0; name = span_skip(name, 1))
        hash = (hash ^ (unsigned char)name.data[0]) * 0x100000001b3;
    return hash;
}

static struct span without_arguments(struct span name) {
    name = span_cut(&name, '(');
    return span_cut(&name, '<');
}

/* Takes the outermost scope off a name. False if it has none. */
static bool leave_scope(struct span *name) {
    struct span head = without_arguments(*name), rest = head;
    if (!span_skip_past(&rest, "::"))
        return false;
    *name = span_skip(*name, head.size - rest.size);
    return true;
}

struct span names_identifier(struct span name) {
    while (leave_scope(&name)) {
    }
    return span_trim(without_arguments(name), " &");
}

static bool is_named(struct named item, struct span wanted, enum closeness closeness) {
    if (closeness == BY_SYMBOL)
        return span_equal(item.symbol, wanted);
    if (closeness == WITHOUT_ARGUMENTS)
        item.name = without_arguments(item.name);
    bool skips_const = closeness >= WITHOUT_CONST && span_contains(wanted, "(");
    do {
        if (names_equal(item.name, wanted) || same_spelling(item.signature, wanted, skips_const))
            return true;
    } while (closeness >= WITHOUT_SCOPE && leave_scope(&item.name) && leave_scope(&item.signature));
    return false;
}

/* Adds a hash for every spelling that is_named could accept. */
static void hash_named(struct named item, list_hashes *hashes) {
    vector_push(hashes, names_hash(item.symbol));
    do {
        vector_push(hashes, names_hash(item.name));
        vector_push(hashes, names_hash(without_arguments(item.name)));
        vector_push(hashes, names_hash(item.signature));
    } while (leave_scope(&item.name) && leave_scope(&item.signature));
}

static void hash_kernel(struct span record, list_hashes *hashes) {
    struct named item;
    if (read_kernel(record, &item))
        hash_named(item, hashes);
}

static void hash_global(struct span record, list_hashes *hashes) {
    struct named item;
    if (read_global(record, &item))
        hash_named(item, hashes);
}

static void hash_named_text(struct span record, list_hashes *hashes) {
    struct named_text item;
    if (wire_decode(record, &named_text_schema, &item) == 0)
        vector_push(hashes, names_hash(item.name));
}

struct list_index *names_index_kernels(struct span kernels) {
    return list_index_new(kernels, hash_kernel);
}

struct list_index *names_index_globals(struct span globals) {
    return list_index_new(globals, hash_global);
}

struct list_index *names_index_texts(struct span named_texts) {
    return list_index_new(named_texts, hash_named_text);
}

struct span names_find_text(struct span named_texts, const struct list_index *index,
                            struct span name, bool (*is_same)(struct span, struct span)) {
    struct named_text item;
    for (struct list_search search = list_search(named_texts, index, names_hash(name));
         list_search_next(&search);) {
        if (wire_decode(search.item, &named_text_schema, &item) == 0 && is_same(item.name, name))
            return item.text;
    }
    return span_of(NULL, 0);
}

static void list_name(struct buffer *out, size_t position, struct span name) {
    if (!out)
        return;
    if (position < MOST_NAMES_LISTED)
        buffer_printf(out, "%s%.*s", position ? ", " : "", SPAN_FORMAT(name));
    else if (position == MOST_NAMES_LISTED)
        buffer_append_text(out, ", and more");
}

/* Returns the number of matches, and sets `last` to the last. `candidates` may be NULL. */
static size_t find(struct table table, const char *lowered, struct span wanted,
                   struct list_search *last, struct buffer *candidates) {
    size_t count = 0;
    enum closeness end = span_strip(&wanted, "::") ? WITHOUT_SCOPE : CLOSENESSES;
    for (enum closeness closeness = BY_SYMBOL; count == 0 && closeness < end; closeness++) {
        struct span sought = lowered && closeness == BY_SYMBOL ? span_text(lowered) : wanted;
        struct list_search search =
            list_search(table.list, table.index, table.index ? names_hash(sought) : 0);
        for (struct named item; list_search_next(&search);) {
            if (!table.read(search.item, &item) || !is_named(item, sought, closeness))
                continue;
            list_name(candidates, count++, item.signature);
            *last = search;
        }
    }
    return count;
}

static size_t edit_distance(struct span a, struct span b) {
    size_t row[LONGEST_COMPARED + 1];
    a.size = a.size < LONGEST_COMPARED ? a.size : LONGEST_COMPARED;
    b.size = b.size < LONGEST_COMPARED ? b.size : LONGEST_COMPARED;
    for (size_t j = 0; j <= b.size; j++)
        row[j] = j;
    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b.size; j++) {
            bool differs =
                tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j - 1]);
            size_t gap = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1, swap = diagonal + differs;
            diagonal = row[j];
            row[j] = gap < swap ? gap : swap;
        }
    }
    return row[b.size];
}

static void offer_alternatives(struct table table, struct span wanted, struct buffer *out) {
    SCOPED_BUFFER(present);
    struct span identifier = names_identifier(wanted), nearest = span_text("");
    size_t count = 0, least = identifier.size / 2 + 1;
    struct named item;
    wire_for_each (record, table.list) {
        if (!table.read(record, &item))
            continue;
        size_t distance = edit_distance(identifier, names_identifier(item.name));
        list_name(&present, count++, distance == 0 ? item.signature : item.name);
        if (distance < least) {
            least = distance;
            nearest = distance == 0 ? item.signature : item.name;
        }
    }
    if (nearest.size > 0)
        buffer_printf(out, "; the nearest is %s", nearest.data);
    if (count > 0)
        buffer_printf(out, "; its %ss are: %s", table.noun, buffer_text(&present));
    else
        buffer_printf(out, "; it has no %s at all", table.noun);
}

struct non_kernel_record names_find_non_kernel(const struct module_body *body,
                                               struct span identifier) {
    struct non_kernel_record best = {0}, non_kernel;
    for (struct span rest = body->non_kernels;
         wire_list_next_message(&rest, &non_kernel_schema, &non_kernel);) {
        if ((identifier.size == 0 || span_equal(non_kernel.name, identifier)) &&
            (!best.absence || non_kernel.absence < best.absence))
            best = non_kernel;
    }
    return best;
}

void names_explain_non_kernel(const struct module_body *body,
                              const struct non_kernel_record *non_kernel, struct buffer *out) {
    const char *name = non_kernel->name.data;
    buffer_printf(out, "%s (%s) ", name, non_kernel->place.data);
    if (non_kernel->absence == ABSENT_TEMPLATE)
        buffer_printf(out,
                      "is a template, and only the instances that are named get compiled: add one "
                      "to the request's kernels, as in --kernel '%s'",
                      non_kernel->detail.data);
    else if (non_kernel->absence == ABSENT_DEVICE_FUNCTION)
        buffer_append_text(out,
                           "is a __device__ function, which only device code can call: make it "
                           "__global__, or call it from a kernel");
    else if (non_kernel->absence == ABSENT_CONDITIONAL)
        buffer_printf(out, "is left out by \"%s\" when compiled for %s with these options",
                      non_kernel->detail.data, body->arch.data);
    else
        buffer_append_text(out, "is declared but has no body: link the file that defines it");
}

static void explain_absence(const struct module_body *body, struct span wanted, struct table other,
                            struct buffer *out) {
    struct span identifier = names_identifier(wanted);
    struct non_kernel_record non_kernel = names_find_non_kernel(body, identifier);
    if (find(other, NULL, wanted, &(struct list_search){0}, NULL) > 0) {
        buffer_printf(out, ": that is a %s", other.noun);
    } else if (body->tile_ir.size > 0) {
        buffer_append_text(out, ": a tile kernel is in the Tile IR alone, which kcache cannot list "
                                "or launch");
    } else if (identifier.size > 0 && non_kernel.absence) {
        buffer_append_text(out, ": ");
        names_explain_non_kernel(body, &non_kernel, out);
    } else if (body->ltoir.size > 0 && body->image.size == 0) {
        buffer_append_text(out, ": it holds only LTO-IR, whose contents show once it is linked");
    }
}

const char *names_lowered(const struct module_names *names, const char *name) {
    return names_find_text(names->body->lowered_names, names->lowered, span_text(name), names_equal)
        .data;
}

static bool resolve(const struct module_names *names, bool is_kernel, const char *name,
                    struct list_search *found, struct buffer *problem) {
    const struct module_body *body = names->body;
    struct table tables[] = {{"global variable", body->globals, names->globals, read_global},
                             {"kernel", body->kernels, names->kernels, read_kernel}};
    struct table table = tables[is_kernel];
    struct span wanted = span_trim(span_text(name), " \t\r\n&");
    span_strip(&wanted, "void ");
    const char *lowered = names_lowered(names, name);
    size_t count = find(table, lowered, wanted, found, NULL);
    if (problem && count > 1) {
        buffer_printf(problem, "the name %s fits %zu %ss; give one of: ", name, count, table.noun);
        find(table, lowered, wanted, found, problem);
    } else if (problem && count == 0) {
        buffer_printf(problem, "the module has no %s %s", table.noun, name);
        explain_absence(body, wanted, tables[!is_kernel], problem);
        offer_alternatives(table, wanted, problem);
    }
    return count == 1;
}

bool names_find_kernel(const struct module_names *names, const char *name, size_t *index,
                       struct kernel_record *kernel, struct buffer *problem) {
    struct list_search found = {0};
    if (!resolve(names, true, name, &found, problem))
        return false;
    *index = found.position;
    return wire_decode(found.item, &kernel_schema, kernel) == 0;
}

bool names_find_global(const struct module_names *names, const char *name,
                       struct global_record *global, struct buffer *problem) {
    struct list_search found = {0};
    return resolve(names, false, name, &found, problem) &&
           wire_decode(found.item, &global_schema, global) == 0;
}
