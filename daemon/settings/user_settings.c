#include "daemon/settings/user_settings.h"

#include <limits.h>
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
static bool read_flags_value(struct span value, struct buffer *words, struct buffer *flaw) {
    SCOPED_BUFFER(parts);
    SCOPED_BUFFER(unquoted);
    bool is_quoted =
        span_starts_with(value, span_text("\"")) || span_starts_with(value, span_text("'"));
    if (is_quoted && words_split(value, " \t", "\"'", &parts)) {
        append_joined(&unquoted, must_span(&parts));
        value = must_span(&unquoted);
    }
    words->size = 0;
    return words_expand(value, words, flaw);
}

/* `names` lists the variables that the file has set so far, which a later line may replace. */
static bool set_variable(const struct assignment *assignment, struct buffer *names,
                         struct buffer *flaw) {
    SCOPED_BUFFER(name);
    SCOPED_BUFFER(words);
    SCOPED_BUFFER(value);
    buffer_append(&name, assignment->name);
    if (span_is(assignment->name, "KCACHE_OPTIONS")) {
        buffer_append_text(flaw, "means nothing; write " OPTIONS_VARIABLE);
        return false;
    }
    if (getenv(must_string(&name).data) && !wire_list_has(must_span(names), assignment->name))
        return true;
    if (!words_expand(assignment->value, &words, flaw))
        return false;
    append_joined(&value, must_span(&words));
    wire_list_add(names, assignment->name);
    must(setenv(name.data, must_string(&value).data, 1) == 0);
    return true;
}

/* bash has these two, but does not export them. */
static void set_shell_variables(void) {
    char host[HOST_NAME_MAX + 1] = "", *user = must_format("%u", geteuid());
    gethostname(host, sizeof host - 1);
    must(setenv("HOSTNAME", host, 0) == 0 && setenv("UID", user, 0) == 0);
    free(user);
}

static bool apply_file(const char *path, struct span text, struct user_flags *flags,
                       struct buffer *problem) {
    SCOPED_BUFFER(names);
    struct assignment assignment = {0};
    enum assignment_result result;
    while ((result = assignment_next(&text, &assignment)) == ASSIGNMENT_FOUND) {
        bool has_flags = span_is(assignment.name, OPTIONS_VARIABLE);
        SCOPED_BUFFER(flaw);
        if (!(has_flags ? read_flags_value(assignment.value, &flags->words, &flaw)
                        : set_variable(&assignment, &names, &flaw))) {
            buffer_printf(problem, "%s:%u: %.*s %s", path, assignment.line,
                          SPAN_FORMAT(assignment.name), buffer_text(&flaw));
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
    SCOPED_BUFFER(flaw);
    set_shell_variables();
    if (!read_file(&flags[FLAGS_OF_FILE], problem))
        return false;
    flags[FLAGS_OF_VARIABLE].origin = must_format("$" OPTIONS_VARIABLE);
    if (words_expand(span_text(environment_value(OPTIONS_VARIABLE)),
                     &flags[FLAGS_OF_VARIABLE].words, &flaw))
        return true;
    buffer_printf(problem, "$" OPTIONS_VARIABLE " %s", buffer_text(&flaw));
    return false;
}

void user_flags_free(struct user_flags *flags) {
    free(flags->origin);
    buffer_free(&flags->words);
}
