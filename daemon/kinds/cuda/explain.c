/* Explains a miss by comparing the request with the stored request that is most like it. */
#include "daemon/kinds/cuda/explain.h"

#include "proto/list_index.h"

/* What differs between two requests, in words, and as a sum of the distances below. */
struct differences {
    unsigned distance;
    struct buffer text;
};

/* Another source or name says more strongly than another option that two requests are unrelated. */
enum { SETTING = 1, PROGRAM_NAME = 3, EDITED_SOURCE = 4, OTHER_SOURCE = 12, MOST_LISTED = 8 };

PRINTF_LIKE(3)
static void note(struct differences *found, unsigned distance, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_append_text(&found->text, found->text.size ? "; " : "");
    buffer_vprintf(&found->text, format, arguments);
    va_end(arguments);
    found->distance += distance;
}

static size_t note_missing(struct differences *found, struct span from, struct span in,
                           const char *noun, const char *verb) {
    size_t count = 0;
    struct list_index *index = list_index_of_strings(in);
    wire_for_each (item, from) {
        if (count < MOST_LISTED && !span_starts_with(item, span_text("-arch=")) &&
            !list_has_string(in, index, item)) {
            note(found, SETTING, "the %s %s %s", noun, item.data, verb);
            count++;
        }
    }
    list_index_free(index);
    return count;
}

static size_t compare_lists(struct differences *found, struct span asked, struct span stored,
                            const char *noun) {
    return note_missing(found, asked, stored, noun, "is new") +
           note_missing(found, stored, asked, noun, "is gone");
}

/* For lists of in-memory headers or of link inputs. Both records start with their name. */
static void compare_named(struct differences *found, struct span asked, struct span stored,
                          const struct schema *schema, const char *noun) {
    size_t count = 0;
    struct list_index *index = list_index_of_strings(stored);
    wire_for_each (item, asked) {
        union {
            struct span name;
            struct named_text header;
            struct link_record input;
        } record;
        if (count < MOST_LISTED && !list_has_string(stored, index, item) &&
            wire_decode(item, schema, &record) == 0) {
            note(found, SETTING, "the %s %s is new or changed", noun, record.name.data);
            count++;
        }
    }
    list_index_free(index);
    if (count == 0 && !span_equal(asked, stored))
        note(found, SETTING, "there are fewer %ss, or they are in another order", noun);
}

static void compare_sources(struct differences *found, struct span asked, struct span stored) {
    size_t shorter = asked.size < stored.size ? asked.size : stored.size;
    size_t start = 0, end = 0, line = 1;
    for (; start < shorter && asked.data[start] == stored.data[start]; start++)
        line += asked.data[start] == '\n';
    while (start + end < shorter &&
           asked.data[asked.size - 1 - end] == stored.data[stored.size - 1 - end])
        end++;
    if (!span_equal(asked, stored))
        note(found, (start + end) * 2 >= asked.size ? EDITED_SOURCE : OTHER_SOURCE,
             "the source differs, from line %zu", line);
}

static struct differences compare(const struct job_message *asked,
                                  const struct job_message *stored) {
    struct differences found = {0};
    compare_sources(&found, asked->source, stored->source);
    if (!span_equal(asked->name, stored->name))
        note(&found, PROGRAM_NAME, "the program name is %s, not %s", asked->name.data,
             stored->name.data);
    if (!span_equal(asked->arch, stored->arch))
        note(&found, SETTING, "the arch is %s, not %s", asked->arch.data, stored->arch.data);
    if (compare_lists(&found, asked->options, stored->options, "option") == 0 &&
        span_equal(asked->arch, stored->arch) && !span_equal(asked->options, stored->options))
        note(&found, SETTING, "the options are in another order");
    if (compare_lists(&found, asked->name_expressions, stored->name_expressions, "kernel") == 0 &&
        !span_equal(asked->name_expressions, stored->name_expressions))
        note(&found, SETTING, "the kernels are named in another order");
    compare_named(&found, asked->headers, stored->headers, &named_text_schema, "in-memory header");
    compare_named(&found, asked->link_inputs, stored->link_inputs, &link_schema, "link input");
    /* One toolchain may be the other with a hash of the headers' mtimes added. */
    if (!span_starts_with(asked->toolchain, stored->toolchain) &&
        !span_starts_with(stored->toolchain, asked->toolchain))
        note(&found, SETTING, "the toolkit is another one, or has changed");
    if (asked->workdir.size > 0 && stored->workdir.size > 0 &&
        (!span_equal(asked->workdir, stored->workdir) ||
         !span_equal(asked->shell_workdir, stored->shell_workdir)))
        note(&found, SETTING, "the working directory, which the output contains, is not %s",
             stored->shell_workdir.size ? stored->shell_workdir.data : stored->workdir.data);
    if (asked->flags != stored->flags)
        note(&found, SETTING, "one request is raw or is linked, and the other is not");
    return found;
}

void explain_request(const struct request *request, struct span stored, struct buffer *out) {
    const struct job_message *asked = &request->job;
    struct differences nearest = {.distance = OTHER_SOURCE + PROGRAM_NAME};
    struct job_message other;
    while (wire_list_next_message(&stored, &job_schema, &other)) {
        if ((asked->link_inputs.size > 0) != (other.link_inputs.size > 0))
            continue;
        struct differences found = compare(asked, &other);
        bool is_nearer = found.distance > 0 && found.distance < nearest.distance;
        buffer_free(is_nearer ? &nearest.text : &found.text);
        if (is_nearer)
            nearest = found;
    }
    if (nearest.text.size > 0)
        buffer_printf(out, "unlike in the nearest stored request, %s", buffer_text(&nearest.text));
    else
        buffer_append_text(out,
                           "you have no stored request like this one: it is new, or was evicted");
    buffer_free(&nearest.text);
}
