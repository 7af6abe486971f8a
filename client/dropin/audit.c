/* libkcache-audit.so; see hooks.h. It uses no libc, as the loader would give it a second one. */
#include "client/dropin/bare.h"
#include "client/dropin/hooks.h"
#include "client/dropin/static_tls.h"

#define EXPORTED __attribute__((visibility("default")))

enum { MOST_COPIED_SYMBOLS = 8192, LEAST_HOOKS_OF_A_LIBRARY = 12 };

struct symbol_table {
    ElfW(Dyn) * entry; /* DT_SYMTAB's */
    const ElfW(Sym) * symbols;
    const char *names;
    size_t count;
};

static struct hook *hooks;
static ElfW(Addr) thunks[MOST_HOOKS];
static unsigned hooks_used;
static bool is_starting, has_started;

/* A library's own table is read-only, and making it writable would need rights that some lack. */
static ElfW(Sym) copies[MOST_COPIED_SYMBOLS];
static size_t copies_used;

static bool is(const char *text, const char *other) {
    const char *rest = after(text, other);
    return rest && *rest == '\0';
}

static const char *base_name(const char *path) {
    for (const char *at = path; *at; at++)
        path = *at == '/' ? at + 1 : path;
    return path;
}

static size_t count_by_gnu_hash(const uint32_t *table) {
    uint32_t bucket_count = table[0], first_hashed = table[1], last = 0;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + table[2]);
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last < first_hashed)
        return first_hashed;
    while (!(buckets[bucket_count + last - first_hashed] & 1))
        last++;
    return last + 1;
}

/* No symbols, unless the loader has written addresses there, and so left the section writable. */
static struct symbol_table symbols_of(const struct link_map *map) {
    struct symbol_table table = {0};
    for (ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        const void *target = pointer_to(entry->d_un.d_ptr);
        if (map->l_addr == 0 || entry->d_un.d_ptr < map->l_addr)
            continue;
        if (entry->d_tag == DT_SYMTAB) {
            table.entry = entry;
            table.symbols = target;
        } else if (entry->d_tag == DT_STRTAB) {
            table.names = target;
        } else if (entry->d_tag == DT_HASH) {
            table.count = ((const uint32_t *)target)[1];
        } else if (entry->d_tag == DT_GNU_HASH) {
            table.count = count_by_gnu_hash(target);
        }
    }
    table.count = table.symbols && table.names ? table.count : 0;
    return table;
}

static unsigned hex_digit(char digit) {
    return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
}

static void learn_dropin(const struct link_map *map) {
    struct symbol_table table = symbols_of(map);
    for (size_t i = 0; i < table.count; i++) {
        const char *name = table.names + table.symbols[i].st_name;
        const char *digits = after(name, THUNK_PREFIX);
        ElfW(Addr) address = map->l_addr + table.symbols[i].st_value;
        if (digits)
            thunks[(hex_digit(digits[0]) * 16 + hex_digit(digits[1])) % MOST_HOOKS] = address;
        else if (is(name, HOOKS_SYMBOL))
            hooks = pointer_to(address);
    }
}

/* Those that take no program stay, as dladdr of one is how some find the toolkit's folder. */
static bool needs_hook(const struct symbol_table *table, size_t index) {
    const ElfW(Sym) *symbol = &table->symbols[index];
    const char *name = table->names + symbol->st_name;
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           !is(name, "nvrtcVersion") && !is(name, "nvrtcGetErrorString") &&
           !is(name, "nvrtcGetNumSupportedArchs") && !is(name, "nvrtcGetSupportedArchs") &&
           (after(name, "nvrtc") || after(name, "__nvrtc"));
}

/* All of its entry points or none: one that is missed would see a program that never compiled. */
static void hook_nvrtc(struct link_map *map) {
    struct symbol_table table = symbols_of(map);
    unsigned first = hooks_used, needed = 0;
    for (size_t i = 0; i < table.count; i++)
        needed += needs_hook(&table, i);
    if (needed < LEAST_HOOKS_OF_A_LIBRARY || needed > MOST_HOOKS - hooks_used ||
        table.count > MOST_COPIED_SYMBOLS - copies_used)
        return;
    ElfW(Sym) *copy = &copies[copies_used];
    copies_used += table.count;
    for (size_t i = 0; i < table.count; i++) {
        copy[i] = table.symbols[i];
        if (!needs_hook(&table, i))
            continue;
        hooks[hooks_used] = (struct hook){table.names + copy[i].st_name,
                                          map->l_addr + copy[i].st_value, map, first};
        copy[i].st_value = thunks[hooks_used++] - map->l_addr;
    }
    table.entry->d_un.d_ptr = (ElfW(Addr))copy;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The loader makes these calls one at a time. */
EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
    (void)cookie;
    const char *name = base_name(map->l_name);
    is_starting |= space == LM_ID_BASE;
    if (space == LM_ID_BASE && !has_started)
        static_tls_make_room(map);
    if (space == LM_ID_BASE && !hooks && is(name, DROPIN_LIBRARY))
        learn_dropin(map);
    else if (space == LM_ID_BASE && hooks && after(name, "libnvrtc"))
        hook_nvrtc(map);
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned activity) {
    (void)cookie;
    has_started |= is_starting && activity == LA_ACT_CONSISTENT;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
