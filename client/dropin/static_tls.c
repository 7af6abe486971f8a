#include "client/dropin/static_tls.h"

#include <sys/syscall.h>

#include "client/dropin/bare.h"

#define TUNABLES "GLIBC_TUNABLES="
#define TUNABLE "glibc.rtld.optional_static_tls="
#define GRANTED "KCACHE_STATIC_TLS=" /* what an earlier start has added to the tunable */

enum { ALWAYS_FREE_BYTES = 1024, USUAL_TUNABLE = 512, MOST_VARIABLES = 4096, MOST_TEXT = 4096 };

static char **arguments, **environment;
static size_t needed;

__attribute__((constructor)) static void remember_start(int count, char **argv, char **envp) {
    (void)count;
    arguments = argv;
    environment = envp;
}

static size_t static_tls_of(const struct link_map *map) {
    bool is_static = false;
    for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        is_static |= entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS);
    const ElfW(Ehdr) *header = pointer_to(map->l_addr);
    if (!is_static || !header || !map->l_name[0] || !after((const char *)header, ELFMAG))
        return 0;
    const ElfW(Phdr) *segments = pointer_to(map->l_addr + header->e_phoff);
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    }
    return 0;
}

static const char *value_of(const char *name) {
    for (char **variable = environment; *variable; variable++) {
        if (after(*variable, name))
            return after(*variable, name);
    }
    return "";
}

static size_t number_at(const char *text) {
    size_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (size_t)(*text - '0');
    return number;
}

struct text {
    char bytes[MOST_TEXT];
    size_t size;
};

static void add_text(struct text *text, const char *more) {
    while (*more && text->size < MOST_TEXT - 1)
        text->bytes[text->size++] = *more++;
}

static void add_number(struct text *text, size_t number) {
    size_t unit = 1;
    while (number / unit >= 10)
        unit *= 10;
    for (; unit > 0; unit /= 10)
        add_text(text, (char[]){(char)('0' + number / unit % 10), '\0'});
}

/* Of two settings of a tunable, the later holds. */
static void start_again(size_t granted) {
    static struct text tunables, grant, program;
    static char *changed[MOST_VARIABLES + 3] = {tunables.bytes, grant.bytes};
    const char *earlier = value_of(TUNABLES);
    size_t present = USUAL_TUNABLE, count = 2;
    for (const char *at = earlier; *at; at++)
        present = after(at, TUNABLE) ? number_at(after(at, TUNABLE)) : present;
    add_text(&tunables, TUNABLES);
    add_text(&tunables, earlier);
    add_text(&tunables, *earlier ? ":" TUNABLE : TUNABLE);
    add_number(&tunables, present + needed - granted);
    add_text(&grant, GRANTED);
    add_number(&grant, needed);
    for (char **variable = environment; *variable; variable++) {
        if (count == MOST_VARIABLES)
            return;
        if (!after(*variable, TUNABLES) && !after(*variable, GRANTED))
            changed[count++] = *variable;
    }
#ifdef SYS_readlink
    if (system_call(SYS_readlink, "/proc/self/exe", program.bytes, MOST_TEXT - 1) > 0)
        system_call(SYS_execve, program.bytes, arguments, (long)changed);
#endif
}

void static_tls_make_room(const struct link_map *map) {
    static bool has_failed;
    needed += static_tls_of(map);
    if (!environment || has_failed || needed <= ALWAYS_FREE_BYTES)
        return;
    size_t granted = *value_of(TUNABLES) ? number_at(value_of(GRANTED)) : 0;
    has_failed = needed > granted + ALWAYS_FREE_BYTES;
    if (has_failed)
        start_again(granted);
}
