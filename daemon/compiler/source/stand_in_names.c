#include "daemon/compiler/source/stand_in_names.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/diagnostics/tool_log.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/cuda/diagnostics.h"

#define ON_DEMAND_HEADER "__kcache_on_demand.h"
#define NEEDS "__KCACHE_NEEDS_"
#define NEEDS_STD NEEDS "std_"
#define OWN "__KCACHE_OWN_"
#define RIVAL "__KCACHE_RIVAL_"
#define ALL_OF_LIBCUDACXX "ALL_OF_LIBCUDACXX"

/* NVRTC gives these errors for a second declaration of a name, or for a macro in the place of a
 * declared name. The last error comes when libcu++ lacks a name that a stand-in takes from it. */
#define CLASHES                                                                                    \
    "already been|redeclar|is incompatible with|is ambiguous|cannot overload|conflicts with|"      \
    "expected an identifier|invalid combination of type|namespace \"cuda::std\" has no member"

struct fitting {
    struct buffer *options;
    struct text_set offered; /* the macros that the stand-ins test */
    struct text_set defined; /* the options so far */
    bool may_use_std_unqualified;
    bool has_libcudacxx;
};

static void fitting_free(struct fitting *fitting) {
    text_set_free(&fitting->offered);
    text_set_free(&fitting->defined);
}

static void collect_macros(struct text_set *macros, struct span text) {
    for (struct span rest = text; span_skip_past(&rest, "defined(__KCACHE_");) {
        const char *start = rest.data - strlen("__KCACHE_");
        struct span end = span_cut(&rest, ')');
        text_set_add(macros, span_of(start, (size_t)(end.data + end.size - start)));
    }
}

static bool opens_std(struct span text) {
    return span_contains(text, "namespace std;");
}

static void read_opened_headers(struct fitting *fitting) {
    for (struct job_text header = {0}; virtual_files_next_opened(&header);) {
        fitting->has_libcudacxx |= span_contains(header.path, "/cuda/std/");
        if (header.is_from_client)
            fitting->may_use_std_unqualified |= opens_std(header.contents);
        else if (span_contains(header.path, "/stand_ins/"))
            collect_macros(&fitting->offered, job_texts_contents(&header));
    }
}

/* The daemon puts the folder of the stand-ins among the options. */
static void read_on_demand_header(struct fitting *fitting) {
    SCOPED_BUFFER(path);
    wire_for_each (option, buffer_span(fitting->options)) {
        if (span_strip(&option, "-I") && span_contains(option, "/stand_ins")) {
            path.size = 0;
            buffer_printf(&path, "%s/" ON_DEMAND_HEADER, option.data);
        }
    }
    if (path.size > 0)
        collect_macros(&fitting->offered, virtual_files_read(buffer_text(&path)).contents);
}

/* Adds an option for the macro, and returns true, if a stand-in tests the macro and it is new. */
static bool define(struct fitting *fitting, const char *prefix, struct span name) {
    SCOPED_BUFFER(option);
    buffer_printf(&option, "-D%s%.*s", prefix, SPAN_FORMAT(name));
    if (!text_set_has(&fitting->offered, span_skip(buffer_span(&option), strlen("-D"))) ||
        !text_set_add(&fitting->defined, buffer_span(&option)))
        return false;
    wire_list_add(fitting->options, buffer_span(&option));
    return true;
}

static bool leave_out_clashing_name(struct fitting *fitting, const struct logged_error *error) {
    struct span name = tool_log_quoted_after(error->message, "overloaded function \"");
    span_strip(&name, "std::");
    if (name.size > 0)
        return span_contains(error->details, "cuda::std::") && define(fitting, OWN, name);
    return contains_any(error->message, CLASHES) && define(fitting, OWN, error->word);
}

static bool supply_missing_name(struct fitting *fitting, const struct logged_error *error) {
    struct span global = tool_log_quoted_after(error->message, "identifier \"");
    struct span member =
        tool_log_quoted_after(error->message, "namespace \"std\" has no member \"");
    if (global.size == 0)
        global = tool_log_quoted_after(error->message, "the global scope has no \"");
    if (global.size == 0 && span_contains(error->message, "is not a template"))
        global = error->word;
    if (span_contains(error->message, "must be a class or namespace name") &&
        span_contains(error->quote, "std::"))
        member = error->word;
    return define(fitting, NEEDS, global) || define(fitting, NEEDS_STD, member) ||
           (fitting->may_use_std_unqualified && define(fitting, NEEDS_STD, global));
}

/* The last resort is a using-directive for cuda::std. It finds what a later libcu++ has added, and
 * what libcu++ offers before the standard does, but can make a source's names ambiguous. */
static bool supply_all_of_libcudacxx(struct fitting *fitting, struct span log) {
    return fitting->has_libcudacxx &&
           contains_any(log, "namespace \"std\" has no member|must be a class or namespace name") &&
           define(fitting, NEEDS, span_text(ALL_OF_LIBCUDACXX));
}

/* The request's own pre-includes may need the names too, so the on-demand header goes first. */
static void pre_include_first(struct buffer *options) {
    const struct span own = span_text("--pre-include=" ON_DEMAND_HEADER);
    CLEANUP(buffer_free) struct buffer before = buffer_take(options);
    bool is_added = wire_list_has(buffer_span(&before), own);
    wire_for_each (option, buffer_span(&before)) {
        if (!is_added && (span_starts_with(option, span_text("--pre-include=")) ||
                          span_starts_with(option, span_text("-D" NEEDS)))) {
            wire_list_add(options, own);
            is_added = true;
        }
        wire_list_add(options, option);
    }
}

static bool for_each_error(struct fitting *fitting, struct span log,
                           bool (*mend)(struct fitting *, const struct logged_error *)) {
    bool has_changed = false;
    for (struct logged_error error; tool_log_next_error(&log, &error);)
        has_changed |= mend(fitting, &error);
    return has_changed;
}

bool stand_in_names_fit(struct buffer *options, struct span source, struct span log) {
    CLEANUP(fitting_free)
    struct fitting fitting = {.options = options, .may_use_std_unqualified = opens_std(source)};
    wire_for_each (option, buffer_span(options))
        text_set_add(&fitting.defined, option);
    read_opened_headers(&fitting);
    /* Clashes are mended first, as a clash can make other names look undefined. */
    if (for_each_error(&fitting, log, leave_out_clashing_name))
        return true;
    read_on_demand_header(&fitting);
    bool has_changed = for_each_error(&fitting, log, supply_missing_name) ||
                       supply_all_of_libcudacxx(&fitting, log);
    pre_include_first(options);
    return has_changed;
}

static bool may_end_type(struct span word) {
    if (is_identifier(word))
        return !span_is(word, "return") && !span_is(word, "else");
    return span_is(word, "*") || span_is(word, "&") || span_is(word, ">");
}

/* Lists the functions that the text seems to declare, and collects the names after "std::". */
static void list_functions(struct span text, struct buffer *declared, struct text_set *qualified) {
    struct span last = span_text(""), before_last = last;
    for (struct token token; (token = lexer_next(&text)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_SPACE || token.kind == TOKEN_COMMENT)
            continue;
        if (span_is(token.text, "(") && is_identifier(last) && may_end_type(before_last))
            wire_list_add(declared, last);
        if (span_is(token.text, "std") && span_strip(&text, "::"))
            text_set_add(qualified, lexer_next(&text).text);
        before_last = last;
        last = token.text;
    }
}

bool stand_in_names_withdraw_rivals(struct buffer *options, const struct job_message *job) {
    CLEANUP(fitting_free) struct fitting fitting = {.options = options};
    SCOPED_BUFFER(declared);
    SCOPED_TEXT_SET(qualified);
    bool has_changed = false;
    if (!job_texts_any(job, opens_std))
        return false;
    read_opened_headers(&fitting);
    for (struct job_text text = {0}; job_texts_next_of_client(job, &text);)
        list_functions(text.contents, &declared, &qualified);
    wire_for_each (name, buffer_span(&declared))
        has_changed |= !text_set_has(&qualified, name) && define(&fitting, RIVAL, name);
    return has_changed;
}

static void log_names(struct span options, const char *prefix, const char *lead,
                      struct job_output *output) {
    SCOPED_BUFFER(note);
    wire_for_each (name, options) {
        if (!span_strip(&name, prefix))
            continue;
        buffer_append_text(&note, note.size > 0 ? ", " : lead);
        buffer_append_text(&note, span_strip(&name, "std_") ? "std::" : "");
        buffer_append_text(&note, span_is(name, ALL_OF_LIBCUDACXX) ? "all of cuda::std in std"
                                                                   : name.data);
    }
    if (note.size > 0)
        job_output_log(output, NOTE_PREFIX "%s", buffer_text(&note));
}

void stand_in_names_log(struct span options, struct job_output *output) {
    log_names(options, "-D" NEEDS, "compiled again with what NVRTC does not declare: ", output);
    log_names(options, "-D" OWN, "compiled again without the stand-in headers' own ", output);
    log_names(
        options, "-D" RIVAL,
        "compiled again so that the source's own function is called, and not std's: ", output);
}

struct span stand_in_names_find_host_call(struct span options, struct span symbols) {
    SCOPED_TEXT_SET(supplied);
    wire_for_each (name, options) {
        if (span_strip(&name, "-D" NEEDS_STD) || span_strip(&name, "-D" NEEDS))
            text_set_add(&supplied, name);
    }
    wire_for_each (symbol, symbols) {
        if (text_set_has(&supplied, symbol))
            return symbol;
    }
    return span_text("");
}
