/* What the drop-in keeps beside each nvrtcProgram. Like that, it is for one thread at a time. */
#pragma once

#include "client/dropin/hooks.h"
#include "client/lib/module.h"

enum program_state {
    PROGRAM_NEW,
    PROGRAM_SERVED, /* compiled, as far as the caller knows, but not by the real library */
    PROGRAM_REAL,   /* the real library's from here on */
};

struct program {
    struct program *next;
    void *handle;
    struct hooked_library *library;
    enum program_state state;

    struct buffer texts;   /* of char *: the source, then the name */
    struct buffer headers; /* of char *, in pairs that are laid out as kcache_header */
    struct buffer expressions, options;

    void *compile_hook; /* while the real library has yet to compile what was served */
    int result;         /* of the served compile */
    /* Kept to the end, as lowered names point into it. Its bytes are the module's or, after a
     * compile error, those of `error_outputs`. */
    struct module_body body;
    kcache_module *module;
    struct buffer error_outputs;
    struct buffer log;
};

/* Without memory it adds none, and the program is the real library's. */
void program_add(void *handle, const struct hook *hook, const char *source, const char *name,
                 int header_count, const char *const *header_texts,
                 const char *const *header_names);

/* NULL unless `handle`, which may be any word at all, is a program of that hook's library. */
struct program *program_find(const void *handle, const struct hook *hook);
void program_remove(struct program *program);

/* Adds a copy. Without memory, or for NULL, the program becomes the real library's. */
void program_add_string(struct program *program, struct buffer *strings, const char *text);

static inline const char *const *strings_of(const struct buffer *strings) {
    return (const char *const *)strings->data;
}

static inline size_t strings_count(const struct buffer *strings) {
    return strings->size / sizeof(char *);
}
