/*
 * release-user LIBRARY WORD... compiles k.cu once, and prints every output that the release has.
 *
 * A word that starts with a dash is an option for NVRTC. The others are in set_up().
 */
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Calls NVRTC's function of that name, whose parameters have the types in parentheses. */
#define CALL(name, types, ...) (__extension__(int(*) types) dlsym(library, name))(__VA_ARGS__)

enum { MOST_OPTIONS = 32 };

static void *library;
static bool lists_variables;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): it is libc's
__attribute__((visibility("default"))) char *getenv(const char *name) {
    Dl_info caller;
    size_t length = strlen(name);
    if (lists_variables && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "libnvrtc"))
        printf("variable: %s\n", name);
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

static void flush_denormals(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 1 << 15 | 1 << 6);
#else
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

static void set_up(const char *word) {
    if (strcmp(word, "variables") == 0)
        lists_variables = true;
    else if (strcmp(word, "round-up") == 0)
        fesetround(FE_UPWARD);
    else if (strcmp(word, "flush-denormals") == 0)
        flush_denormals();
    else if (strcmp(word, "utf-8") != 0 || !setlocale(LC_ALL, "C.UTF-8"))
        abort();
}

static void print_output(void *program, const char *kind) {
    char get_size[64], get[64];
    size_t size = 0;
    snprintf(get_size, sizeof get_size, "nvrtcGet%sSize", kind);
    snprintf(get, sizeof get, "nvrtcGet%s", kind);
    if (!dlsym(library, get))
        return;
    int size_result = CALL(get_size, (void *, size_t *), program, &size);
    char *bytes = malloc(size + 1);
    if (!bytes)
        abort();
    int result = CALL(get, (void *, char *), program, memset(bytes, '#', size + 1));
    uint64_t hash = 0;
    for (size_t i = 0; i <= size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
    printf("%s: %zu bytes, results %d %d, hash %016llx\n", kind, size, size_result, result,
           (unsigned long long)hash);
    if (strcmp(kind, "ProgramLog") == 0)
        printf("%.*s\n", (int)size, bytes);
    free(bytes);
}

int main(int argc, char **argv) {
    static char source[1 << 16];
    const char *options[MOST_OPTIONS];
    int count = 0;
    for (int i = 2; i < argc && count < MOST_OPTIONS; i++) {
        if (argv[i][0] == '-')
            options[count++] = argv[i];
        else
            set_up(argv[i]);
    }
    FILE *file = fopen("k.cu", "rb");
    library = dlopen(argv[1], RTLD_NOW);
    if (!file || !library || fread(source, 1, sizeof source - 1, file) == 0)
        abort();
    fclose(file);

    void *program = NULL;
    CALL("nvrtcCreateProgram", (void **, const char *, const char *, int, void *, void *), &program,
         source, "k.cu", 0, NULL, NULL);
    printf("compile: %d\n",
           CALL("nvrtcCompileProgram", (void *, int, const char **), program, count, options));
    const char *const kinds[] = {"ProgramLog", "CUBIN", "PTX", "LTOIR", "TileIR"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        print_output(program, kinds[i]);
    return CALL("nvrtcDestroyProgram", (void **), &program);
}
