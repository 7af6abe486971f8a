/*
 * make-input LIBNVRTC SOURCE PTX|LTOIR|CUBIN OUTPUT OPTION...
 *
 * Compiles an input for a link. The daemon's own NVRTC may be too new for the nvJitLink under test.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BYTES = 1 << 20, FIRST_OPTION = 5 };

int main(int count, const char **words) {
    static char source[MOST_BYTES], output[MOST_BYTES];
    char getter[64], sizer[64];
    void *library = count > FIRST_OPTION ? dlopen(words[1], RTLD_NOW) : NULL, *program = NULL;
    FILE *in = library ? fopen(words[2], "r") : NULL, *out = in ? fopen(words[4], "w") : NULL;
    if (!out || fread(source, 1, sizeof source - 1, in) == 0)
        return 1;
    snprintf(getter, sizeof getter, "nvrtcGet%s", words[3]);
    snprintf(sizer, sizeof sizer, "nvrtcGet%sSize", words[3]);
    int (*create)(void **, const char *, const char *, int, void *, void *) =
        dlsym(library, "nvrtcCreateProgram");
    int (*compile)(void *, int, const char **) = dlsym(library, "nvrtcCompileProgram");
    int (*get_size)(void *, size_t *) = dlsym(library, sizer);
    int (*get)(void *, char *) = dlsym(library, getter);
    size_t size = 0;
    if (create(&program, source, words[2], 0, NULL, NULL) != 0 ||
        compile(program, count - FIRST_OPTION, words + FIRST_OPTION) != 0 ||
        get_size(program, &size) != 0 || size > sizeof output || get(program, output) != 0)
        return 1;
    fwrite(output, 1, size - (strcmp(words[3], "PTX") == 0), out);
    return fclose(out) != 0;
}
