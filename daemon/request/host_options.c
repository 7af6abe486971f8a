#include "daemon/request/host_options.h"

#include "daemon/request/option_rules.h"
#include "daemon/request/options.h"
#include "proto/words.h"
#include "util/alloc.h"

enum host_action {
    HOST_KEEP,
    HOST_FLAG, /* the text is a whole option */
    HOST_PATH,
    HOST_QUOTE_PATH,
    HOST_SYSTEM_PATH,
    HOST_LAST_PATH,
    HOST_REFUSE,
};

/* A value comes directly after the name, after "=" for a name with "--", or as the next word. */
static const struct host_rule {
    const char *names;
    enum host_action action;
    const char *text; /* NVRTC's spelling up to the value, or the reason to refuse */
} host_rules[] = {
    {"-D --define-macro", HOST_KEEP, "-D"},
    {"-U --undefine-macro", HOST_KEEP, "-U"},
    {"-iquote", HOST_QUOTE_PATH, "-I"},
    {"-isystem", HOST_SYSTEM_PATH, "-I"},
    {"-idirafter --include-directory-after", HOST_LAST_PATH, "-I"},
    {"-I- --include-barrier -iprefix -iwithprefix -isysroot -imultilib --include-prefix "
     "--include-with-prefix",
     HOST_REFUSE, "it changes where headers are sought; name each folder with -I"},
    {"-I --include-directory", HOST_PATH, "-I"},
    {"-include --include -imacros --imacros", HOST_KEEP, "--pre-include="},
    {"-std= --std", HOST_KEEP, "--std="},
    {"-ffast-math -Ofast", HOST_FLAG, "-D__FAST_MATH__=1"},
    {"-funsigned-char -fno-signed-char -fshort-wchar", HOST_REFUSE,
     "it changes the limits of a type in device code, and NVRTC has nothing like it"},
    {"@ -specs --specs", HOST_REFUSE,
     "the host compiler's files of options are not read; use --options-file"},
    {"-fmacro-prefix-map -ffile-prefix-map", HOST_REFUSE, "NVRTC cannot rewrite __FILE__"},
    {"-A --assert -traditional -finput-charset -fno-operator-names -fdirectives-only "
     "-fpreprocessed",
     HOST_REFUSE, "it changes how the source is preprocessed, and NVRTC has nothing like it"},
};

static const struct host_rule *host_rule_for(struct span word, struct span *value) {
    for (const struct host_rule *rule = host_rules; rule < host_rules + COUNT_OF(host_rules);
         rule++) {
        for (struct span names = span_text(rule->names); names.size > 0;) {
            struct span name = span_cut(&names, ' ');
            if (!span_starts_with(word, name))
                continue;
            *value = span_skip(word, name.size);
            bool is_long = span_starts_with(name, span_text("--"));
            if (!is_long || value->size == 0 || span_strip(value, "=") ||
                rule->action == HOST_REFUSE)
                return rule;
        }
    }
    return NULL;
}

bool host_option_preprocesses(struct span word, bool *lacks_value) {
    struct span value;
    const struct host_rule *rule = host_rule_for(word, &value);
    *lacks_value =
        span_is(word, "-Xpreprocessor") ||
        (rule && rule->action != HOST_REFUSE && rule->action != HOST_FLAG && value.size == 0);
    return rule || *lacks_value || span_starts_with(word, span_text("-Wp,"));
}

/* As nvcc does, turns each unquoted comma into a space and removes one layer of backslashes. */
static void append_as_command_line(struct span value, struct buffer *line) {
    bool is_quoted = false;
    for (size_t i = 0; i < value.size; i++) {
        bool is_escaped = value.data[i] == '\\' && i + 1 < value.size;
        i += is_escaped;
        is_quoted ^= !is_escaped && value.data[i] == '"';
        bool is_gap = !is_escaped && !is_quoted && value.data[i] == ',';
        buffer_append(line, span_of(is_gap ? " " : value.data + i, 1));
    }
}

bool host_options_split(struct span value, struct buffer *words) {
    SCOPED_BUFFER(line);
    SCOPED_BUFFER(outer);
    append_as_command_line(value, &line);
    bool is_closed = words_split(must_span(&line), BLANKS, "\"'", &outer), lacks_value = false;
    wire_for_each (word, must_span(&outer)) {
        bool is_value = lacks_value;
        bool is_one_word = host_option_preprocesses(word, &lacks_value) || is_value ||
                           !(span_contains(word, " -") || span_contains(word, ",-"));
        if (is_one_word)
            wire_list_add(words, word);
        else
            is_closed &= words_split(word, BLANKS ",", "\"'", words);
    }
    return is_closed;
}

/* -Wp,A,B and -Xpreprocessor A pass their arguments to the preprocessor, after all others. */
static void unwrap_preprocessor_options(struct span words, struct buffer *out) {
    SCOPED_BUFFER(wrapped);
    for (struct span word; wire_list_next(&words, &word);) {
        if (span_is(word, "-Xpreprocessor") && wire_list_next(&words, &word)) {
            wire_list_add(&wrapped, word);
        } else if (span_strip(&word, "-Wp,")) {
            while (word.size > 0)
                wire_list_add(&wrapped, span_cut(&word, ','));
        } else {
            wire_list_add(out, word);
        }
    }
    buffer_append(out, must_span(&wrapped));
}

static void keep_host_option(const struct host_rule *rule, struct span value,
                             struct host_options *options, struct buffer *quote_paths) {
    struct buffer *lists[] = {[HOST_PATH] = &options->first,
                              [HOST_QUOTE_PATH] = quote_paths,
                              [HOST_SYSTEM_PATH] = &options->system_paths,
                              [HOST_LAST_PATH] = &options->last_paths};
    if (rule->action != HOST_KEEP)
        option_add_folder(lists[rule->action], value);
    else if (strcmp(rule->text, "--std=") == 0)
        option_add_dialect(&options->first, value);
    else
        option_add(&options->first, rule->text, value);
}

bool host_options_read(struct span words, struct host_options *options, struct buffer *notes,
                       struct buffer *problem) {
    SCOPED_BUFFER(unwrapped);
    SCOPED_BUFFER(quote_paths);
    SCOPED_BUFFER(dropped);
    unwrap_preprocessor_options(words, &unwrapped);
    words = must_span(&unwrapped);
    for (struct span word, value; wire_list_next(&words, &word);) {
        const struct host_rule *rule = host_rule_for(word, &value);
        if (!rule)
            buffer_printf(&dropped, "%.*s ", SPAN_FORMAT(word));
        else if (rule->action == HOST_REFUSE)
            return option_refuse(word, rule->text, problem);
        else if (rule->action == HOST_FLAG)
            wire_list_add(&options->first, span_text(rule->text));
        else if (value.size == 0 && !wire_list_next(&words, &value))
            return option_refuse(word, "it lacks its value", problem);
        else
            keep_host_option(rule, value, options, &quote_paths);
    }
    if (dropped.size > 0) {
        buffer_append_text(&dropped, "is for the host compiler, which NVRTC does not run");
        option_note(notes, "dropped", span_text("-Xcompiler"), buffer_text(&dropped));
    }
    if (quote_paths.size > 0) {
        option_note(notes, "used -I for", span_text("-iquote"),
                    "NVRTC will search that folder for <headers> too");
        buffer_append(&quote_paths, must_span(&options->first));
        buffer_free(&options->first);
        options->first = buffer_take(&quote_paths);
    }
    return true;
}
