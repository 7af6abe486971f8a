#include "client/runs/launcher/variables.h"

#include <ctype.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/text.h"
#include "util/word_sets.h"

/* An empty item stands for the working directory. */
static bool has_relative_folder(struct span folders) {
    bool is_relative = folders.size > 0 && folders.data[folders.size - 1] == ':';
    while (folders.size > 0)
        is_relative |= !span_starts_with(span_cut(&folders, ':'), span_text("/"));
    return is_relative;
}

void variables_add(struct pins *pins, struct span name) {
    /* PATH and LD_LIBRARY_PATH are observed by what they lead to, and PWD as a place. */
    if (is_among(name, "PATH LD_LIBRARY_PATH PWD OLDPWD TMPDIR TMP TEMP TEMPDIR MAKEFLAGS "
                       "_ " WATCH_LOG_VARIABLE))
        return;
    size_t count = pins->manifest->all.count;
    const struct observation *variable = run_manifest_add(pins->manifest, OBSERVE_VARIABLE, name);
    struct span value = span_text(getenv(variable->name + strlen(OBSERVE_VARIABLE)));
    if (pins->manifest->all.count == count)
        return;
    pins_scan_input(pins, value);
    if ((span_is(name, "CPATH") || span_contains(name, "INCLUDE_PATH")) &&
        has_relative_folder(value))
        pins_note_relative_path(pins);
}

static void add_shell_name(struct pins *pins, struct span name) {
    if (is_among(name, "RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME"))
        run_manifest_refuse(pins->manifest, "a script uses $%.*s", SPAN_FORMAT(name));
    else if (is_among(name, "PWD pwd"))
        pins->pins_workdir = true;
    else if (name.size > 0 && !isdigit((unsigned char)name.data[0]))
        variables_add(pins, name);
}

void variables_add_expanded(struct pins *pins, struct span command) {
    pins->pins_workdir |= span_contains(command, "`pwd");
    while (span_skip_past(&command, "$")) {
        command = span_trim(command, "{(");
        add_shell_name(pins, text_take_name(&command));
    }
}

/* A script can read a variable without a dollar sign, as in [[ -v NAME ]], so every name counts. */
void variables_add_for_script(struct pins *pins, struct span script) {
    if (span_contains(script, "${!"))
        run_manifest_refuse(pins->manifest, "a script reads variables whose names it computes");
    while (script.size > 0) {
        struct span name = text_take_name(&script);
        add_shell_name(pins, name);
        script = span_skip(script, name.size == 0);
    }
}
