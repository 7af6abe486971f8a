#include "client/runs/launcher/events.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/runs/launcher/libc_inputs.h"
#include "client/runs/launcher/variables.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/word_sets.h"

struct reader {
    const struct watched_run *run;
    struct pins *pins;
    struct run_manifest *manifest;
    const struct places *places;
    struct libc_uses libc;

    /* Wire lists of paths. Those of outputs and of their folders are absolute and normal. */
    struct buffer outputs, output_folders, written_outputs;
    struct buffer own_files; /* made and removed again, outside the run's folder */
    struct buffer path_folders;

    bool searches_path, has_rooted_source;
    struct map seen; /* records, so that repeats cost little */
    struct buffer normal;
};

/* The result lasts until the next call. */
static struct span normal_form(struct reader *reader, struct span path) {
    SCOPED_BUFFER(absolute);
    if (path.size == 0 || path.data[0] != '/')
        buffer_printf(&absolute, "%s/", reader->places->workdir);
    buffer_append(&absolute, path);
    reader->normal.size = 0;
    path_append_normal(&reader->normal, must_string(&absolute));
    return must_string(&reader->normal);
}

static bool has_printed(const struct watched_run *run) {
    return run->streams[0].size > 0 || run->streams[1].size > 0;
}

static void read_variable(struct reader *reader, struct span name) {
    /* These only colour and wrap the diagnostics. */
    if (has_printed(reader->run) ||
        !is_among(name, "TERM COLORTERM COLUMNS GCC_COLORS GCC_URLS TERM_URLS NOCOLOR NO_COLOR"))
        variables_add(reader->pins, name);
    reader->searches_path |= span_is(name, "PATH");
}

/* With these, paths reach debug information, or the names by which code is linked, or data in
 * which a search would not find them. The steps of a run spell out options that came from files or
 * variables. */
static bool needs_exact_paths(struct span word) {
    return is_among(word, "-G --device-debug --coverage -D__CUDACC_RDC__") ||
           (starts_with_any(word, "-g") && !starts_with_any(word, "-g0 -gno- -gen -gpu")) ||
           starts_with_any(word, "--debug -fprofile -fauto-profile -fbranch-probabilities "
                                 "-ftest-coverage -fsanitize= -flto "
                                 "-frecord-gcc-switches -ffile-prefix-map -fmacro-prefix-map");
}

static bool is_preprocessor(const struct watch_record *record) {
    return record->program == PROGRAM_PREPROCESSOR || record->program == PROGRAM_CLANG;
}

/* clang starts no process whose command line would show the options that it reads from a file. */
static void assume_any_options(struct reader *reader) {
    pins_pin_all(reader->pins);
    run_manifest_add(reader->manifest, OBSERVE_PROCESSOR, span_text(""));
}

static void read_argument(struct reader *reader, const struct watch_record *record,
                          struct span word) {
    if (record->program == PROGRAM_SHELL)
        variables_add_expanded(reader->pins, word);
    if (is_preprocessor(record) && is_among(word, ". -I.")) /* see read_folder */
        pins_note_relative_path(reader->pins);
    if (record->program == PROGRAM_CLANG && starts_with_any(word, "@ --config"))
        assume_any_options(reader);
    if (needs_exact_paths(word))
        pins_pin_all(reader->pins);
    if (span_starts_with(word, span_text("-m")) && span_contains(word, "=native"))
        run_manifest_add(reader->manifest, OBSERVE_PROCESSOR, span_text(""));
}

/* Programs size their threads and their heaps by these, and make up temporary names. */
static bool cannot_reach_result(struct span path) {
    return is_among(path,
                    "/dev/null /dev/zero /dev/tty /dev/random /dev/urandom /proc/self/exe "
                    "/proc/self/maps /proc/self/cgroup /proc/cpuinfo /proc/meminfo /proc/stat") ||
           starts_with_any(path,
                           "/proc/self/stat /proc/sys/vm/ /sys/devices/system/ /sys/kernel/mm/ "
                           "/sys/fs/cgroup/");
}

static void read_write(struct reader *reader, const struct watch_record *record, struct span path) {
    struct span normal = normal_form(reader, path);
    if (wire_list_has(buffer_span(&reader->outputs), normal))
        add_once(&reader->written_outputs, normal);
    else if (record->event == WATCH_CREATE && access(path.data, F_OK) != 0)
        add_once(&reader->own_files, normal);
    else if (!wire_list_has(buffer_span(&reader->own_files), normal))
        run_manifest_refuse(reader->manifest, "it also writes %s", path.data);
}

/* Compilers look at their outputs, and at where those go, without that changing what they write. */
static bool is_no_input(struct reader *reader, const struct watch_record *record,
                        struct span path) {
    struct span normal = normal_form(reader, path);
    if (wire_list_has(buffer_span(&reader->outputs), normal)) {
        if (record->event == WATCH_READ && record->mark.size > 0 &&
            reader->written_outputs.size == 0)
            run_manifest_refuse(reader->manifest, "it reads %s, which is also its output",
                                path.data);
        return true;
    }
    return wire_list_has(buffer_span(&reader->own_files), normal) ||
           ((record->event == WATCH_STAT || record->event == WATCH_RESOLVE) &&
            path.data[0] == '/' && wire_list_has(buffer_span(&reader->output_folders), normal) &&
            !span_is(path_file_name(path), "..") && !span_is(path_file_name(path), "."));
}

static void read_listing(struct reader *reader, const struct watch_record *record,
                         struct span path) {
    struct stat status;
    struct file_mark now =
        stat(path.data, &status) == 0 ? file_mark_of(&status) : (struct file_mark){0};
    run_manifest_add_path(reader->manifest, OBSERVE_LISTING, path);
    if (memcmp(&now, &record->mark, sizeof now) != 0)
        run_manifest_refuse(reader->manifest, "the folder %s changed during the run", path.data);
}

static bool names_path(const struct reader *reader, enum word_role role, struct span path) {
    vector_for_each (word, &reader->places->command->words) {
        if (word->role == role && span_equal(word->value, path))
            return true;
    }
    return false;
}

static void read_contents(struct reader *reader, const struct watch_record *record,
                          struct span path, struct observation *file) {
    if (!S_ISREG(record->mark.mode))
        return;
    if (record->has_hash && file->has_hash &&
        !span_equal(BYTES_OF(file->hash), BYTES_OF(record->hash)))
        run_manifest_refuse(reader->manifest, "%s changed during the run", path.data);
    if (record->has_hash) {
        file->has_hash = true;
        file->hash = record->hash;
    }
    file->is_read = true;
    file->is_source |=
        is_preprocessor(record) && record->program != PROGRAM_CLANG; /* which reads @FILE itself */
    file->is_script |= record->program == PROGRAM_SHELL;
    /* What a driver reads is an options file, whose path goes no further. */
    if (path.data[0] != '/' &&
        (names_path(reader, WORD_INPUT, path) ||
         (record->program != PROGRAM_NVCC && record->program != PROGRAM_GCC)))
        pins_note_relative_path(reader->pins);
    if (is_preprocessor(record))
        reader->has_rooted_source |= path.data[0] != '/' ||
                                     places_has_root_for(reader->places, path.data) ||
                                     span_equal(path, reader->places->roots.renamed_file);
    if (record->program == PROGRAM_CLANG && span_is(span_text(strrchr(path.data, '.')), ".cfg"))
        assume_any_options(reader);
    if (record->program == PROGRAM_CLANG) /* it asks /proc for the real path of what it opens */
        run_manifest_add_links(reader->manifest, path, true);
}

/* A path in a folder of $PATH was probably found by a search, which may end elsewhere next time. */
static bool read_search(struct reader *reader, struct span path) {
    SCOPED_BUFFER(folder);
    path_append_plain(&folder, path_directory(path));
    if (!wire_list_has(buffer_span(&reader->path_folders), must_string(&folder)))
        return false;
    run_manifest_add(reader->manifest, OBSERVE_PROGRAM, path_file_name(path));
    return true;
}

static void read_file(struct reader *reader, const struct watch_record *record, struct span path) {
    uint64_t mode = record->mark.mode;
    if (path_is_within(path, span_text("/proc")) || path_is_within(path, span_text("/dev/fd")) ||
        (record->event == WATCH_READ && mode != 0 && !S_ISREG(mode) && !S_ISDIR(mode)))
        run_manifest_refuse(reader->manifest, "it reads %s, which is not a plain file", path.data);
    if (record->event == WATCH_RESOLVE && mode != 0) {
        run_manifest_add_resolved(reader->manifest, path, &record->mark);
        return;
    }
    /* A folder of $PATH or $LD_LIBRARY_PATH that comes or goes must not cost the hit. */
    bool is_sought = record->event == WATCH_STAT && read_search(reader, path);
    struct observation *file = run_manifest_add_file(
        reader->manifest,
        is_sought || mode != 0 ? path : run_manifest_shorten_absent(reader->manifest, path),
        &record->mark);
    if (record->event == WATCH_READ)
        read_contents(reader, record, path, file);
    if (record->event == WATCH_LOAD)
        add_once(&reader->libc.library_names, path_file_name(path));
    /* A program finds its libraries and its other parts from its real path. */
    if (record->event == WATCH_EXECUTE && mode != 0)
        run_manifest_add_links(reader->manifest, path, S_ISREG(mode));
    /* ptxas looks at the sources that the PTX names, and puts their times in the line tables. */
    if (record->event == WATCH_STAT && record->program == PROGRAM_PTXAS && S_ISREG(mode) &&
        !names_path(reader, WORD_INPUT, path) &&
        (reader->places->wants_exact_paths ||
         !folder_is_beneath_root(path_directory(normal_form(reader, path)))))
        run_manifest_add_path(reader->manifest, OBSERVE_TIME, path);
}

/* A preprocessor drops an include folder that is the same as another, and never looks into it. It
 * also looks at the working directory under both its names, whatever the options are. */
static void read_folder(struct reader *reader, struct span path) {
    const struct places *places = reader->places;
    bool is_workdir = span_is(path, ".") || span_is(path, places->workdir) ||
                      span_is(path, places->shell_workdir);
    if (is_workdir && !names_path(reader, WORD_FOLDER, path))
        return;
    run_manifest_add_links(reader->manifest, path, false);
    if (path.data[0] != '/')
        pins_note_relative_path(reader->pins);
}

static void read_path(struct reader *reader, const struct watch_record *record, struct span path) {
    if (record->event == WATCH_EXECUTE && record->program == PROGRAM_UNKNOWN)
        run_manifest_refuse(reader->manifest, "it runs %s, which kcache cannot watch",
                            path_file_name(path).data);
    if ((path_is_within(path, span_text(reader->run->folder)) && !span_contains(path, "/../")) ||
        cannot_reach_result(path) ||
        (record->program == PROGRAM_CLANG && record->event != WATCH_READ &&
         path_is_within(path, span_text("/proc/self/fd"))))
        return;
    if (record->event == WATCH_STAT && is_preprocessor(record) && S_ISDIR(record->mark.mode))
        read_folder(reader, path);
    if (record->event == WATCH_WRITE || record->event == WATCH_CREATE)
        read_write(reader, record, path);
    else if (record->event == WATCH_LIBRARY_FOLDER)
        add_once(&reader->libc.library_folders, path);
    else if (record->event == WATCH_LIST)
        read_listing(reader, record, path);
    else if (!is_no_input(reader, record, path))
        read_file(reader, record, path);
}

static void read_record(struct reader *reader, const struct watch_record *record) {
    struct span text = span_text(record->text), whole = span_of(record, record->size);
    if (map_find(&reader->seen, whole))
        return;
    map_insert(&reader->seen, must_alloc(sizeof(struct map_node)), whole);
    if (record->event == WATCH_VARIABLE)
        read_variable(reader, text);
    else if (record->event == WATCH_ARGUMENT)
        read_argument(reader, record, text);
    else if (record->event == WATCH_TRANSLATIONS)
        add_once(&reader->libc.translations, text);
    else if (record->event == WATCH_UNREPEATABLE)
        run_manifest_refuse(reader->manifest, "%s", text.data);
    else
        read_path(reader, record, text);
}

static void read_records(struct reader *reader) {
    const struct watch_log *log = reader->run->log;
    uint64_t used = log->used;
    if (used > WATCH_LOG_ROOM)
        run_manifest_refuse(reader->manifest, "it does more than the watch log can hold");
    for (uint64_t at = 0; at < used && reader->manifest->refusal.size == 0;) {
        const struct watch_record *record = (const struct watch_record *)(log->records + at);
        if (record->size <= sizeof *record || record->size > used - at) {
            run_manifest_refuse(reader->manifest,
                                "one of its processes was killed, or outlives it");
            break;
        }
        read_record(reader, record);
        at += record->size;
    }
    if (log->unwatched != 0)
        run_manifest_refuse(reader->manifest,
                            "it runs a program that cannot be watched: one that is "
                            "static or setuid, or is not given LD_PRELOAD");
}

static void list_outputs(struct reader *reader) {
    vector_for_each (output, &reader->places->command->outputs) {
        char *real = realpath(*output, NULL);
        const char *spellings[] = {*output, real ? real : *output};
        for (size_t i = 0; i < COUNT_OF(spellings); i++) {
            struct span normal = normal_form(reader, span_text(spellings[i]));
            add_once(&reader->outputs, normal);
            add_once(&reader->output_folders, path_directory(normal));
        }
        free(real);
    }
    add_once(&reader->output_folders, span_text(reader->places->workdir));
    add_once(&reader->output_folders, span_text(reader->places->shell_workdir));
}

/* Returns false if $PATH cannot be judged by its folders, and must be observed whole. */
static bool list_path_folders(struct reader *reader) {
    struct span rest = span_text(getenv("PATH"));
    bool is_plain = rest.size > 0 && rest.data[rest.size - 1] != ':';
    while (rest.size > 0) {
        SCOPED_BUFFER(folder);
        path_append_plain(&folder, span_cut(&rest, ':'));
        is_plain &= must_string(&folder).data[0] == '/';
        add_once(&reader->path_folders, buffer_span(&folder));
    }
    return is_plain;
}

static void check_outputs_were_written(struct reader *reader) {
    vector_for_each (output, &reader->places->command->outputs) {
        char *real = realpath(*output, NULL);
        struct span written = buffer_span(&reader->written_outputs);
        if (!wire_list_has(written, normal_form(reader, span_text(*output))) &&
            !wire_list_has(written, span_text(real)))
            run_manifest_refuse(reader->manifest, "it did not write %s", *output);
        free(real);
    }
}

bool events_read(const struct watched_run *run, struct pins *pins) {
    struct reader reader = {run, pins, pins->manifest, pins->manifest->observer.places,
                            .seen = {0}};
    list_outputs(&reader);
    bool has_plain_path = list_path_folders(&reader);
    read_records(&reader);
    check_outputs_were_written(&reader);
    libc_inputs_add(reader.manifest, &reader.libc);
    if (reader.searches_path && !has_plain_path)
        run_manifest_add(reader.manifest, OBSERVE_VARIABLE, span_text("PATH"));
    if (has_printed(run))
        run_manifest_add(reader.manifest, OBSERVE_TERMINAL, span_text(""));

    libc_uses_free(&reader.libc);
    map_clear(&reader.seen, map_node_free);
    struct buffer *buffers[] = {&reader.outputs,   &reader.output_folders, &reader.written_outputs,
                                &reader.own_files, &reader.path_folders,   &reader.normal};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    return reader.has_rooted_source;
}
