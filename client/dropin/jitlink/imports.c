#include "client/dropin/jitlink/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/dropin/locks.h"

struct object {
    struct link_map *map;
    ElfW(Addr) protected_start, protected_end; /* the pages that are read-only once relocated */
};

static void *pointer_to(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr): the loader gives integers
}

static ElfW(Addr) page_of(ElfW(Addr) address) {
    return address - address % (size_t)getpagesize();
}

static int find_protected_pages(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct object *object = data;
    if (info->dlpi_addr != object->map->l_addr)
        return 0;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_GNU_RELRO)
            continue;
        object->protected_start = page_of(info->dlpi_addr + segment->p_vaddr);
        object->protected_end = page_of(info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
    }
    return 1;
}

/* The loader has already added the load address to the entries that hold addresses. */
static ElfW(Addr) dynamic_value(const struct object *object, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = object->map->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_ptr : 0;
}

static bool write_slot(const struct object *object, ElfW(Addr) slot, void *value) {
    void *page = pointer_to(page_of(slot));
    bool is_protected = slot >= object->protected_start && slot < object->protected_end;
    if (is_protected && mprotect(page, (size_t)getpagesize(), PROT_READ | PROT_WRITE) < 0)
        return false;
    *(void *_Atomic *)pointer_to(slot) = value;
    if (is_protected)
        mprotect(page, (size_t)getpagesize(), PROT_READ);
    return true;
}

/* Slots are found by name, as a slot that is bound lazily does not hold the function's address. */
static bool replace_slots(const struct object *object, const struct import *imports, size_t count) {
    const ElfW(Rela) *calls = pointer_to(dynamic_value(object, DT_JMPREL));
    const ElfW(Sym) *symbols = pointer_to(dynamic_value(object, DT_SYMTAB));
    const char *names = pointer_to(dynamic_value(object, DT_STRTAB));
    size_t call_count = dynamic_value(object, DT_PLTRELSZ) / sizeof *calls;
    bool has_first = false;
    for (size_t call = 0; calls && symbols && names && call < call_count; call++) {
        const char *name = names + symbols[ELF64_R_SYM(calls[call].r_info)].st_name;
        for (size_t i = 0; i < count; i++) {
            if (strcmp(name, imports[i].name) != 0)
                continue;
            if (!write_slot(object, object->map->l_addr + calls[call].r_offset,
                            imports[i].replacement))
                return false;
            has_first |= i == 0;
        }
    }
    return has_first;
}

bool imports_replace(void *library, const struct import *imports, size_t count) {
    struct object object = {0};
    if (dlinfo(library, RTLD_DI_LINKMAP, &object.map) != 0 ||
        !dl_iterate_phdr(find_protected_pages, &object))
        return false;
    lock_take(LOCK_LINKERS); /* so that no thread protects a page while another writes to it */
    bool is_replaced = replace_slots(&object, imports, count);
    lock_release(LOCK_LINKERS);
    return is_replaced;
}
