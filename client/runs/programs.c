#include "client/runs/programs.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static const struct {
    enum program program;
    const char *names; /* with a space on both sides of each */
} known[] = {
    {PROGRAM_NVCC, " nvcc "},
    {PROGRAM_PTXAS, " ptxas ptxas-blackwell "},
    {PROGRAM_GCC, " cc c++ gcc g++ "},
    {PROGRAM_CLANG, " clang clang++ "},
    {PROGRAM_PREPROCESSOR, " cc1 cc1plus "},
    {PROGRAM_SHELL, " sh bash dash "},
    {PROGRAM_ENV, " env "},
    {PROGRAM_OTHER, " cicc cudafe++ fatbinary nvlink bin2c tileiras as "
                    /* Wrapper scripts use these. */
                    "basename cat cp cut dirname expr grep head readlink realpath rm sed sleep "
                    "tail tr true "},
};

static enum program program_of_plain_name(struct span name) {
    char spaced[32];
    if (name.size + sizeof "  " > sizeof spaced || memchr(name.data, ' ', name.size))
        return PROGRAM_UNKNOWN;
    spaced[0] = ' ';
    memcpy(mempcpy(spaced + 1, name.data, name.size), " ", sizeof " ");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strstr(known[i].names, spaced))
            return known[i].program;
    }
    return PROGRAM_UNKNOWN;
}

enum program program_named(const char *path) {
    const char *slash = strrchr(path, '/');
    struct span name = span_text(slash ? slash + 1 : path);
    enum program program = program_of_plain_name(name);
    const char *dash = memrchr(name.data, '-', name.size);
    if (program == PROGRAM_UNKNOWN && dash && isdigit((unsigned char)dash[1])) {
        name.size = (size_t)(dash - name.data); /* g++-12 */
        program = program_of_plain_name(name);
        dash = memrchr(name.data, '-', name.size);
    }
    if (program == PROGRAM_UNKNOWN && dash &&
        span_contains(name, "-linux-")) /* x86_64-linux-gnu-as */
        program = program_of_plain_name(span_skip(name, (size_t)(dash + 1 - name.data)));
    return program;
}

static bool is_cuda_include_folder(const char *folder) {
    static const char *const headers[] = {"cuda_runtime.h", "cuda.h"};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if ((size_t)snprintf(path, sizeof path, "%s/%s", folder, headers[i]) < sizeof path &&
            access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static bool compiles_for_cuda(char *const *argv) {
    bool compiles = false;
    for (char *const *word = argv + 1; *word; word++) {
        /* An nvcc that runs uncached compiles files whose names never come again. */
        if (strstr(*word, "tmpxft_"))
            return false;
        compiles |= strcmp(*word, "-c") == 0;
    }
    for (char *const *word = argv + 1; compiles && *word; word++) {
        struct span folder = span_text(*word);
        if (!span_strip(&folder, "-I") && !span_strip(&folder, "-isystem") &&
            !span_strip(&folder, "-idirafter") && !span_strip(&folder, "-iquote"))
            continue;
        if (folder.size > 0 ? is_cuda_include_folder(folder.data)
                            : word[1] && is_cuda_include_folder(word[1]))
            return true;
    }
    return false;
}

bool program_run_is_wanted(enum program program, char *const *argv) {
    if (program_is_only_asked(argv))
        return false;
    return program == PROGRAM_NVCC || program == PROGRAM_PTXAS ||
           (program_is_host_compiler(program) && compiles_for_cuda(argv));
}
