#include "tests/support/plain_nvrtc.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

enum { MOST_STRINGS = 1024 };

static void *nvrtc;
static bool turns_cache_off;

/* Calls nvrtcNAME, whose type is taken from the arguments' types in parentheses. */
#define CALL(name, types, ...) (__extension__(int(*) types) dlsym(nvrtc, "nvrtc" name))(__VA_ARGS__)

void plain_nvrtc_open(const char *library, bool uses_own_cache) {
    SCOPED_BUFFER(builtins);
    int major = 0, minor = 0;
    nvrtc = dlopen(library, RTLD_NOW);
    if (!nvrtc)
        errx(1, "%s", dlerror());
    CALL("Version", (int *, int *), &major, &minor);
    turns_cache_off = !uses_own_cache && major * 100 + minor >= 1209;
    buffer_printf(&builtins, "%.*s/libnvrtc-builtins.so.%d.%d",
                  (int)(strrchr(library, '/') - library), library, major, minor);
    if (!dlopen(buffer_text(&builtins), RTLD_NOW))
        errx(1, "%s", dlerror());
}

static struct span fetch(void *program, const char *what, size_t closing_nuls,
                         struct buffer *into) {
    SCOPED_BUFFER(name);
    size_t size = 0;
    buffer_printf(&name, "nvrtcGet%sSize", what);
    (__extension__(int (*)(void *, size_t *)) dlsym(nvrtc, buffer_text(&name)))(program, &size);
    name.size -= strlen("Size");
    if (size > 0) {
        (__extension__(int (*)(void *, char *))
             dlsym(nvrtc, buffer_text(&name)))(program, buffer_reserve(into, size));
        into->size = size - closing_nuls;
    }
    return buffer_span(into);
}

static void append_outputs(void *program, const struct job_message *job, struct buffer *body) {
    struct buffer parts[5] = {0};
    wire_for_each (expression, job->name_expressions) {
        const char *symbol = NULL;
        CALL("GetLoweredName", (void *, const char *, const char **), program, expression.data,
             &symbol);
        wire_list_add_message(&parts[4], &named_text_schema,
                              &(struct named_text){expression, span_text(symbol)});
    }
    wire_encode(body, &module_body_schema,
                &(struct module_body){.cubin = fetch(program, "CUBIN", 0, &parts[0]),
                                      .ptx = fetch(program, "PTX", 1, &parts[1]),
                                      .ltoir = fetch(program, "LTOIR", 0, &parts[2]),
                                      .log = fetch(program, "ProgramLog", 1, &parts[3]),
                                      .lowered_names = buffer_span(&parts[4])});
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_free(&parts[i]);
}

bool plain_nvrtc_compile(const struct job_message *job, struct buffer *body) {
    const char *options[MOST_STRINGS], *names[MOST_STRINGS], *texts[MOST_STRINGS];
    int option_count = 0, header_count = 0;
    wire_for_each (option, job->options)
        options[option_count++] = option.data;
    if (turns_cache_off)
        options[option_count++] = "--no-cache";
    struct named_text header;
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header); header_count++) {
        names[header_count] = header.name.data;
        texts[header_count] = header.text.data;
    }
    void *program = NULL;
    CALL("CreateProgram", (void **, const char *, const char *, int, const char **, const char **),
         &program, job->source.data, job->name.data, header_count, texts, names);
    wire_for_each (expression, job->name_expressions)
        CALL("AddNameExpression", (void *, const char *), program, expression.data);
    int result =
        CALL("CompileProgram", (void *, int, const char **), program, option_count, options);
    append_outputs(program, job, body);
    CALL("DestroyProgram", (void **), &program);
    return result == 0;
}
