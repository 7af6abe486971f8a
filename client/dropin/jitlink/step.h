/* A step is a call that changes a link: an AddData, an AddFile or the Complete. */
#pragma once

#include "client/dropin/hooks.h"
#include "client/dropin/jitlink/input_file.h"
#include "client/dropin/jitlink/watch.h"
#include "util/fast_hash.h"

enum step_kind { STEP_ADD_DATA, STEP_ADD_FILE, STEP_COMPLETE };

struct step {
    enum step_kind kind;
    const struct hook *hook;
    int type;         /* an nvJitLinkInputType */
    const char *name; /* a file's path, or the name of data, which may be NULL */
    struct span bytes;
    struct key key; /* of the bytes, once the step is loaded */
    struct input_file file;
    struct buffer own_bytes, own_name; /* of a detached step */
};

void step_free(struct step *step);

/* Reads the file of an AddFile, and sets the key. False if no key can stand for the input. */
bool step_load(struct step *step);

/* Appends a line that differs for any two loaded steps that may have different effects. */
void step_describe(const struct step *step, struct buffer *text);

/* Copies what a loaded step borrows, as the caller may free that once its call returns. */
bool step_detach(struct step *step);

/* Makes the call in the real library, and returns its result. */
int step_perform(const struct step *step, void *handle, struct watch *watch);

/* The same for a detached step, whose file may have changed or gone since. */
int step_replay(const struct step *step, void *handle);

/* False if a loaded step's file no longer has the bytes that were described. */
bool step_is_current(const struct step *step);
