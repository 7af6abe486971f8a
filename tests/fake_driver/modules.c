/* Modules have the variables of their cubin, with its initial values. PTX has none. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "fake.h"

enum { SHARED_WITHOUT_OPT_IN = 48 << 10 };

struct variable {
    struct variable *next;
    char *symbol;
    size_t size;
    _Alignas(16) char bytes[];
};

struct module {
    struct variable *variables;
    struct function *functions;
};

static void add_variables(struct module *module, const char *cubin, const Elf64_Shdr *sections,
                          const Elf64_Shdr *table) {
    const Elf64_Sym *symbols = (const void *)(cubin + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
        const Elf64_Sym *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF)
            continue;
        const Elf64_Shdr *home = &sections[symbol->st_shndx];
        struct variable *variable = calloc(1, sizeof *variable + symbol->st_size);
        if (!variable)
            abort();
        *variable = (struct variable){
            module->variables, strdup(cubin + sections[table->sh_link].sh_offset + symbol->st_name),
            symbol->st_size};
        if (home->sh_type != SHT_NOBITS)
            memcpy(variable->bytes, cubin + home->sh_offset + symbol->st_value, symbol->st_size);
        module->variables = variable;
    }
}

int cuModuleLoadDataEx(void **out, const void *image, unsigned count, int *options, void **values) {
    (void)count;
    (void)options;
    (void)values;
    const Elf64_Ehdr *header = image;
    bool is_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
    context_drain();
    if (!is_cubin && !strstr(image, ".version"))
        return INVALID_IMAGE;
    unsigned flags =
        !is_cubin ? 0 : header->e_flags >> (header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0);
    if (is_cubin && (flags & 0xff) != 80 + 10 * (unsigned)current_device())
        return NO_BINARY_FOR_GPU;
    struct module *module = *out = calloc(1, sizeof *module);
    for (size_t i = 0; module && is_cubin && i < header->e_shnum; i++) {
        const Elf64_Shdr *sections = (const void *)((const char *)image + header->e_shoff);
        if (sections[i].sh_type == SHT_SYMTAB)
            add_variables(module, image, sections, &sections[i]);
    }
    return module ? context_error() : OUT_OF_MEMORY;
}

int cuModuleUnload(void *thing) {
    struct module *module = thing;
    context_drain();
    for (struct variable *variable = module->variables, *next; variable; variable = next) {
        next = variable->next;
        free(variable->symbol);
        free(variable);
    }
    for (struct function *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    free(module);
    return 0;
}

void *module_variable(const struct module *module, const char *symbol, size_t *size) {
    for (struct variable *variable = module->variables; variable; variable = variable->next) {
        if (strcmp(variable->symbol, symbol) == 0) {
            *size = variable->size;
            return variable->bytes;
        }
    }
    return NULL;
}

int cuModuleGetGlobal_v2(uint64_t *address, size_t *size, void *module, const char *symbol) {
    *address = (uintptr_t)module_variable(module, symbol, size);
    return *address ? 0 : NOT_FOUND;
}

int cuModuleGetFunction(void **out, void *thing, const char *symbol) {
    struct module *module = thing;
    const struct fake_kernel *kernel = fake_kernel_named(symbol);
    struct function *function = kernel ? malloc(sizeof *function) : NULL;
    if (!function)
        return NOT_FOUND;
    *function =
        (struct function){module->functions, module, kernel,
                          SHARED_WITHOUT_OPT_IN - kernel->static_shared_bytes, current_device()};
    *out = module->functions = function;
    return 0;
}

enum { MOST_THREADS = 0, STATIC_SHARED = 1, MOST_DYNAMIC_SHARED = 8 };

int cuFuncGetAttribute(int *value, int attribute, void *thing) {
    const struct function *function = thing;
    *value = attribute == MOST_THREADS          ? 1024
             : attribute == STATIC_SHARED       ? function->kernel->static_shared_bytes
             : attribute == MOST_DYNAMIC_SHARED ? function->most_dynamic_shared
                                                : 0;
    return 0;
}

int cuFuncSetAttribute(void *thing, int attribute, int value) {
    struct function *function = thing;
    if (attribute != MOST_DYNAMIC_SHARED)
        return 0;
    if (value + function->kernel->static_shared_bytes > MOST_SHARED_BYTES)
        return INVALID_VALUE;
    function->most_dynamic_shared = value;
    return 0;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads,
                                                size_t shared_bytes) {
    (void)function;
    (void)threads;
    (void)shared_bytes;
    *blocks = BLOCKS_PER_MULTIPROCESSOR;
    return 0;
}
