#include "client/runs/launcher/pins.h"

#include <ctype.h>

#include "client/runs/launcher/elf_file.h"
#include "util/alloc.h"
#include "util/path.h"

static const struct places *places_of(const struct pins *pins) {
    return pins->manifest->observer.places;
}

/* The text whose presence shows the place; empty if there is no such place, or it is pinned. */
static struct span open_spelling(const struct pins *pins, size_t place) {
    const struct roots *roots = &places_of(pins)->roots;
    if (place == RENAMED_INPUT && roots->renamed_file.size > 0 && !pins->is_pinned[place])
        return path_file_name(roots->renamed_file); /* __FILE_NAME__ has no folder */
    return place < roots->count && !pins->is_pinned[place] ? roots->folders[place] : span_text("");
}

static const char *find(struct span text, struct span wanted) {
    return wanted.size > 0 ? memmem(text.data, text.size, wanted.data, wanted.size) : NULL;
}

static struct span from(struct span text, const char *position) {
    return span_skip(text, (size_t)(position - text.data));
}

/* Finds a path that is `wanted` or lies beneath it, but not "/tmp/ab" for "/tmp/a". */
static bool has_path(struct span text, struct span wanted) {
    for (const char *found; (found = find(text, wanted));) {
        text = from(text, found + wanted.size);
        if (text.size == 0 || text.data[0] == '/' || !is_plain_path_byte(text.data[0]))
            return true;
    }
    return false;
}

void pins_pin_all(struct pins *pins) {
    memset(pins->is_pinned, true, sizeof pins->is_pinned);
    pins->pins_outputs = pins->pins_workdir = true;
}

bool pins_are_open(const struct pins *pins) {
    for (size_t place = 0; place < PLACES; place++) {
        if (open_spelling(pins, place).size > 0)
            return true;
    }
    return false;
}

/* Compilers make internal names, and line tables, of a file's full path. */
void pins_note_relative_path(struct pins *pins) {
    pins->pins_workdir |= !places_of(pins)->has_rooted_workdir;
}

static bool is_in_comment(struct span text, const char *position) {
    const char *end = memrchr(text.data, '\n', (size_t)(position - text.data));
    struct span line = from(text, end ? end + 1 : text.data);
    line = span_trim(span_of(line.data, (size_t)(position - line.data)), " \t");
    return span_strip(&line, "//") || span_strip(&line, "*") ||
           (span_strip(&line, "/*") && !span_contains(line, "*/"));
}

/* With /tmp/a as a folder to search, `#include "inc/x.h"` reads a file beneath the root /tmp/a/inc,
 * and would read it there even if the asker's root were elsewhere. */
static bool leads_into_root(const struct pins *pins, struct span text, size_t root) {
    SCOPED_BUFFER(step);
    buffer_printf(&step, "%.*s/", SPAN_FORMAT(path_file_name(open_spelling(pins, root))));
    struct span wanted = must_string(&step);
    for (const char *found, *at = text.data; (found = find(from(text, at), wanted));) {
        SCOPED_BUFFER(path);
        at = found + wanted.size;
        if ((found > text.data && found[-1] != '/' && is_plain_path_byte(found[-1])) ||
            is_in_comment(text, found))
            continue;
        buffer_printf(&path, ROOT_PREFIX "%zu/", root);
        for (const char *end = at; end < text.data + text.size && !strchr("/\">\n", *end); end++)
            buffer_append(&path, span_of(end, 1));
        if (run_manifest_has_beneath(pins->manifest, must_string(&path)))
            return true;
    }
    return false;
}

static void scan_for_outputs(struct pins *pins, struct span text) {
    vector_for_each (output, &places_of(pins)->command->outputs)
        pins->pins_outputs = pins->pins_outputs || has_path(text, span_text(*output));
}

void pins_scan_input(struct pins *pins, struct span text) {
    scan_for_outputs(pins, text);
    pins_scan_source(pins, text);
}

void pins_scan_source(struct pins *pins, struct span text) {
    const struct roots *roots = &places_of(pins)->roots;
    for (size_t place = 0; place < PLACES; place++) {
        struct span spelling = open_spelling(pins, place);
        /* Every mention of a root has its last name, so one search rules out most files. */
        if (!find(text, path_file_name(spelling)) ||
            !(has_path(text, spelling) ||
              (place != RENAMED_INPUT && leads_into_root(pins, text, place))))
            continue;
        pins->is_pinned[place] = true;
        struct span path = place == RENAMED_INPUT ? roots->renamed_file : spelling;
        for (size_t outer = 0; outer < roots->count; outer++)
            pins->is_pinned[outer] |= path_is_within(path, roots->folders[outer]);
    }
}

static void blank_line_markers(struct buffer *source) {
    for (struct span rest = buffer_span(source); rest.size > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (line.size > 2 && line.data[0] == '#' && line.data[1] == ' ' &&
            isdigit((unsigned char)line.data[2]))
            memset(source->data + (line.data - source->data), ' ', line.size);
    }
}

static bool take_byte(struct span *text, char wanted) {
    while (text->size > 0 && isspace((unsigned char)text->data[0]))
        *text = span_skip(*text, 1);
    return span_strip(text, (char[]){wanted, '\0'});
}

/* Takes a string literal off `text`, and returns false if none is next. */
static bool take_string(struct span *text, struct span *string) {
    size_t size = 0;
    if (!take_byte(text, '"'))
        return false;
    while (size < text->size && text->data[size] != '"')
        size += text->data[size] == '\\' ? 2 : 1;
    if (size >= text->size)
        return false;
    *string = span_of(text->data, size);
    *text = span_skip(*text, size + 1);
    return true;
}

/* From glibc 2.38 on, an assert in C++ gets its file in this way. */
static bool take_file_builtin(struct span *text, struct span *call) {
    const char *start = text->data;
    if (!take_byte(text, '_') || !span_strip(text, "_builtin_FILE") || !take_byte(text, '(') ||
        !take_byte(text, ')'))
        return false;
    *call = span_of(start, (size_t)(text->data - start));
    return true;
}

/* An assert becomes: __assert_fail("CONDITION", "FILE", LINE, FUNCTION) */
static void blank_files_of_asserts(struct pins *pins, struct buffer *source) {
    for (struct span rest = buffer_span(source), file; span_skip_past(&rest, "__assert_fail");) {
        if (!take_byte(&rest, '('))
            continue;
        while (take_string(&rest, &file))
            continue;
        if (!take_byte(&rest, ','))
            continue;
        bool is_literal = take_string(&rest, &file);
        if ((!is_literal && !take_file_builtin(&rest, &file)) || !take_byte(&rest, ','))
            continue;
        for (size_t place = 0; place < PLACES; place++)
            pins->is_in_assert[place] |= !is_literal || has_path(file, open_spelling(pins, place));
        memset(source->data + (file.data - source->data), ' ', file.size);
    }
}

void pins_scan_preprocessed(struct pins *pins, struct buffer *source) {
    blank_line_markers(source);
    blank_files_of_asserts(pins, source);
    struct span text = buffer_span(source);
    for (size_t place = 0; place < PLACES; place++)
        pins->is_pinned[place] |= has_path(text, open_spelling(pins, place));
    pins->has_file_builtin = pins->has_file_builtin || span_contains(text, "__builtin_FILE") ||
                             span_contains(text, "__builtin_source_location");
}

/* PTX spells the bytes of a string as numbers. Its line tables have the paths as text. */
static void scan_ptx(struct pins *pins, struct span ptx) {
    for (size_t place = 0; place < PLACES; place++) {
        SCOPED_BUFFER(numbers);
        struct span spelling = open_spelling(pins, place);
        for (size_t i = 0; i < spelling.size; i++)
            buffer_printf(&numbers, "%d, ", spelling.data[i]);
        if (pins->has_file_builtin || !pins->is_in_assert[place])
            pins->is_pinned[place] |= find(ptx, must_string(&numbers)) != NULL;
    }
}

/* Whether `position` is in a string that is a path and nothing more, as an assert's file is. */
static bool is_in_bare_path(struct span data, const char *position) {
    const char *start = position, *end = position;
    while (start > data.data && is_plain_path_byte(start[-1]))
        start--;
    while (end < data.data + data.size && is_plain_path_byte(*end))
        end++;
    return (start == data.data || start[-1] == '\0') &&
           (end == data.data + data.size || *end == '\0');
}

static void scan_data(struct pins *pins, struct span data) {
    enum { REGISTER_BYTES = 8 };
    for (size_t place = 0; place < PLACES; place++) {
        struct span wanted = open_spelling(pins, place);
        bool excuses_paths = pins->is_in_assert[place] && !pins->has_file_builtin;
        /* An optimizer copies a string in pieces, which it keeps apart. */
        if (pins->has_file_builtin && wanted.size > REGISTER_BYTES)
            wanted.size = REGISTER_BYTES;
        for (const char *found, *at = data.data;
             !pins->is_pinned[place] && (found = find(from(data, at), wanted)); at = found + 1)
            pins->is_pinned[place] = !excuses_paths || !is_in_bare_path(data, found);
    }
}

/* Pins the places in which the inputs' full paths lie. */
static void pin_inputs(struct pins *pins) {
    const struct places *places = places_of(pins);
    pins->is_pinned[RENAMED_INPUT] = true;
    vector_for_each (word, &places->command->words) {
        if (word->role != WORD_INPUT)
            continue;
        pins->pins_workdir |= word->value.data[0] != '/';
        for (size_t i = 0; i < places->roots.count; i++)
            pins->is_pinned[i] |= path_is_within(word->value, places->roots.folders[i]);
    }
}

void pins_scan_code(struct pins *pins, struct span code) {
    struct elf_file file;
    if (!span_starts_with(code, span_text(ELFMAG))) {
        scan_ptx(pins, code);
        return;
    }
    if (!elf_file_open(&file, code)) {
        pins_pin_all(pins);
        return;
    }
    Elf64_Shdr section;
    for (uint64_t i = 0; elf_file_section(&file, i, &section); i++) {
        struct span bytes = elf_section_bytes(&file, &section);
        /* The device code within a host object is scanned in the form of its PTX. */
        bool is_fatbin = span_starts_with(bytes, span_text("\x50\xed\x55\xba"));
        if ((section.sh_flags & SHF_ALLOC) && bytes.size > 0 && !is_fatbin)
            scan_data(pins, bytes);
        /* nvcc names an anonymous namespace after a hash of the input's path, and lets the linker
         * see its members. Two objects with one hash would share them. */
        if (file.header.e_machine != EM_CUDA && elf_defines_global(&file, &section, "_GLOBAL__N__"))
            pin_inputs(pins);
    }
}

void pins_scan_output(struct pins *pins, struct span output) {
    const struct places *places = places_of(pins);
    scan_for_outputs(pins, output);
    const char *spellings[] = {places->workdir, places->shell_workdir};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        pins->pins_workdir = pins->pins_workdir || (!places_has_root_for(places, spellings[i]) &&
                                                    has_path(output, span_text(spellings[i])));
}

void pins_add_to_manifest(const struct pins *pins) {
    const struct roots *roots = &places_of(pins)->roots;
    for (size_t i = 0; i < roots->count; i++) {
        if (pins->is_pinned[i])
            run_manifest_add_path(pins->manifest, OBSERVE_SPELLING, roots->folders[i]);
    }
    if (pins->is_pinned[RENAMED_INPUT] && roots->renamed_file.size > 0)
        run_manifest_add_path(pins->manifest, OBSERVE_SPELLING, roots->renamed_file);
    if (pins->pins_outputs)
        run_manifest_add(pins->manifest, OBSERVE_OUTPUTS, span_text(""));
    if (pins->pins_workdir)
        run_manifest_add(pins->manifest, OBSERVE_WORKDIR, span_text(""));
}
