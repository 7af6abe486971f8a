#include "daemon/settings/user_settings.h"

#include <unistd.h>

#include "daemon/settings/variables_file.h"
#include "proto/locations.h"
#include "proto/user_daemon.h"
#include "proto/words.h"
#include "util/alloc.h"
#include "util/io.h"
#include "util/text.h"

static void append_joined(struct buffer *out, struct span words) {
    wire_for_each (word, words)
        buffer_printf(out, "%s%.*s", out->size > 0 ? " " : "", SPAN_FORMAT(word));
}

/* The flags stand in quotes as one value, and may have quotes of their own within those. */
static const char *read_flags_value(struct span value, struct buffer *words) {
    SCOPED_BUFFER(parts);
    SCOPED_BUFFER(unquoted);
    words->size = 0;
    if (!span_starts_with(value, span_text("\"")) && !span_starts_with(value, span_text("'")))
        return words_expand(value, words);
    if (!words_split(value, " \t", "\"'", &parts))
        return "has an open quote";
    append_joined(&unquoted, must_span(&parts));
    return words_expand(must_span(&unquoted), words);
}

/* `names` lists the variables that the file has set so far, which a later line may replace. */
static const char *set_variable(const struct assignment *assignment, struct buffer *names) {
    SCOPED_BUFFER(name);
    SCOPED_BUFFER(words);
    SCOPED_BUFFER(value);
    buffer_append(&name, assignment->name);
    if (getenv(must_string(&name).data) && !wire_list_has(must_span(names), assignment->name))
        return NULL;
    const char *flaw = words_expand(assignment->value, &words);
    append_joined(&value, must_span(&words));
    wire_list_add(names, assignment->name);
    must(setenv(name.data, must_string(&value).data, 1) == 0);
    return flaw;
}

static bool apply_file(const char *path, struct span text, struct user_flags *flags,
                       struct buffer *problem) {
    SCOPED_BUFFER(names);
    struct assignment assignment = {0};
    enum assignment_result result;
    while ((result = assignment_next(&text, &assignment)) == ASSIGNMENT_FOUND) {
        bool has_flags = span_is(assignment.name, OPTIONS_VARIABLE);
        const char *flaw = has_flags ? read_flags_value(assignment.value, &flags->words)
                                     : set_variable(&assignment, &names);
        if (flaw) {
            buffer_printf(problem, "%s:%u: %.*s %s", path, assignment.line,
                          SPAN_FORMAT(assignment.name), flaw);
            return false;
        }
        if (has_flags) {
            free(flags->origin);
            flags->origin = must_format("%s:%u", path, assignment.line);
        }
    }
    if (result == ASSIGNMENT_MALFORMED)
        buffer_printf(
            problem,
            "%s:%u: this line is not NAME=VALUE in UTF-8; write flags as " OPTIONS_VARIABLE
            "=\"--max-size 20G\"",
            path, assignment.line);
    return result == ASSIGNMENT_END;
}

static bool read_file(struct user_flags *flags, struct buffer *problem) {
    enum { MOST_BYTES = 64 << 10 };
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(saved);
    SCOPED_BUFFER(text);
    /* After su, $HOME can be a folder that this user may not enter. */
    if (!user_settings_path(&path) || access(must_string(&path).data, F_OK) < 0)
        return true;
    int result = file_read(path.data, MOST_BYTES, &saved);
    if (result < 0) {
        buffer_printf(problem, "cannot read %s: %s; it must be a file of at most 64 KiB", path.data,
                      strerror(-result));
        return false;
    }
    struct span lines = must_span(&saved);
    span_strip(&lines, "\xef\xbb\xbf");
    text_append_replacing(&text, lines, span_text("\r\n"), span_text("\n"));
    return apply_file(path.data, must_span(&text), flags, problem);
}

bool user_settings_read(struct user_flags flags[USER_FLAG_SOURCES], struct buffer *problem) {
    if (!read_file(&flags[FLAGS_OF_FILE], problem))
        return false;
    flags[FLAGS_OF_VARIABLE].origin = must_format("$" OPTIONS_VARIABLE);
    const char *flaw = words_expand(span_text(environment_value(OPTIONS_VARIABLE)),
                                    &flags[FLAGS_OF_VARIABLE].words);
    if (flaw)
        buffer_printf(problem, "$" OPTIONS_VARIABLE " %s", flaw);
    return !flaw;
}

void user_flags_free(struct user_flags *flags) {
    free(flags->origin);
    buffer_free(&flags->words);
}
