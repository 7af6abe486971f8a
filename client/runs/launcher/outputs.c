#include "client/runs/launcher/outputs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/runs/launcher/process_tree.h"
#include "proto/limits.h"
#include "proto/outputs.h"
#include "util/alloc.h"
#include "util/io.h"
#include "util/path.h"

/* Stands at the start of a dependency file for the first output, as the target of its rule. */
#define TARGET_PLACEHOLDER ROOT_PREFIX "target"

static const char *const stream_names[STREAMS] = {"stdout", "stderr"};

struct output_name {
    char text[sizeof "output-" + 20];
};

static struct output_name name_of(size_t index) {
    struct output_name name;
    snprintf(name.text, sizeof name.text, "output-%zu", index);
    return name;
}

static bool is_dependency_file(const struct command *command, size_t index) {
    return command->has_dependency_file && index == command->outputs.count - 1;
}

static bool is_read_by(const struct command *command, const struct stat *file) {
    vector_for_each (word, &command->words) {
        struct stat status;
        if ((word->role == WORD_INPUT || word->role == WORD_FILE) &&
            stat(word->value.data, &status) == 0 && status.st_dev == file->st_dev &&
            status.st_ino == file->st_ino)
            return true;
    }
    return false;
}

void outputs_check_paths(const struct command *command, struct buffer *refusal) {
    vector_for_each (output, &command->outputs) {
        struct stat status;
        bool exists = lstat(*output, &status) == 0;
        if (refusal->size > 0)
            return;
        if (exists ? !S_ISREG(status.st_mode) : strcmp(*output, "-") == 0)
            buffer_printf(refusal, "its output %s is not a plain file", *output);
        else if (exists && access(*output, W_OK) != 0)
            buffer_printf(refusal, "its output %s is read-only", *output);
        else if (exists && is_read_by(command, &status))
            buffer_printf(refusal, "its output %s is also an input", *output);
    }
}

static void capture_text(struct pins *pins, struct span text, struct buffer *out) {
    if (span_contains(text, ROOT_PREFIX))
        run_manifest_refuse(pins->manifest, "it prints a path that starts with " ROOT_PREFIX);
    size_t start = out->size;
    places_contract_text(pins->manifest->observer.places, text, out);
    pins_scan_output(pins, text);
    /* A path that is left, as in the middle of a longer one, would not become the asker's. */
    const struct roots *roots = &pins->manifest->observer.places->roots;
    struct span left = span_skip(must_string(out), start);
    for (size_t i = 0; i < roots->count; i++)
        pins->is_pinned[i] |=
            memmem(left.data, left.size, roots->folders[i].data, roots->folders[i].size) != NULL;
}

static void capture_dependencies(struct pins *pins, struct span text, struct buffer *out) {
    const struct command *command = pins->manifest->observer.places->command;
    struct span rest = text;
    if (!command->has_own_target && span_strip(&rest, command->outputs.items[0]) && rest.size > 0 &&
        strchr(" :", rest.data[0])) {
        buffer_append_text(out, TARGET_PLACEHOLDER);
        text = rest;
    } else if (!command->has_own_target) {
        pins->pins_outputs = true; /* the target is the output's name in some other form */
    }
    capture_text(pins, text, out);
}

static void capture_file(struct pins *pins, size_t index, struct buffer *outputs) {
    SCOPED_BUFFER(contents);
    SCOPED_BUFFER(text);
    const struct places *places = pins->manifest->observer.places;
    const char *path = places->command->outputs.items[index];
    int result = file_read(path, LIMIT_OUTPUT_BYTES, &contents);
    if (result == -EFBIG)
        run_manifest_refuse(pins->manifest, "%s passes the limit of %d MiB", path,
                            LIMIT_OUTPUT_BYTES >> 20);
    else if (result < 0)
        run_manifest_refuse(pins->manifest, "its output %s cannot be read back (%s)", path,
                            strerror(-result));
    if (result < 0)
        return;
    struct span bytes = buffer_span(&contents), renamed = places->roots.renamed_file;
    if (is_dependency_file(places->command, index)) {
        capture_dependencies(pins, bytes, &text);
        bytes = must_string(&text);
    } else {
        /* Such a file holds paths and times in a form of the compiler's own. */
        if (program_is_host_compiler(places->command->program) &&
            !span_starts_with(bytes, span_text(ELFMAG)))
            run_manifest_refuse(pins->manifest,
                                "it makes a precompiled header or bitcode, not an object");
        pins_scan_output(pins, bytes);
        pins_scan_code(pins, bytes);
        if (places->command->program == PROGRAM_PTXAS && renamed.size > 0)
            pins->is_pinned[RENAMED_INPUT] |= span_contains(bytes, renamed.data);
    }
    outputs_add(outputs, name_of(index).text, bytes);
}

void outputs_capture(const struct watched_run *run, struct pins *pins, struct buffer *outputs) {
    for (size_t i = 0; i < pins->manifest->observer.places->command->outputs.count; i++)
        capture_file(pins, i, outputs);
    for (size_t i = 0; i < STREAMS; i++) {
        SCOPED_BUFFER(text);
        capture_text(pins, buffer_span(&run->streams[i]), &text);
        outputs_add(outputs, stream_names[i], must_string(&text));
    }
    if (must_string(outputs).size > LIMIT_OUTPUT_BYTES)
        run_manifest_refuse(pins->manifest, "its outputs pass the limit of %d MiB",
                            LIMIT_OUTPUT_BYTES >> 20);
}

/* A caller may have made the file itself, and read it through the descriptor that it still has. It
 * would never see a file that took this one's name. */
static int open_if_in_use(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && is_open_in_caller(&status) ? open(path, O_WRONLY | O_CLOEXEC)
                                                                  : -1;
}

struct pending_file {
    const char *path;
    struct span bytes;
    struct buffer text;      /* `bytes` of a dependency file */
    struct buffer temporary; /* the path under which it is written; empty once it has none */
    int fd_in_use;
};

static bool write_temporary(struct pending_file *file) {
    struct span folder = path_directory(span_text(file->path));
    buffer_printf(&file->temporary, "%.*s%s.kcache-XXXXXX", SPAN_FORMAT(folder),
                  folder.size > 0 ? "/" : "");
    must_string(&file->temporary);
    int fd = mkostemp(file->temporary.data, O_CLOEXEC);
    if (fd < 0) {
        file->temporary.size = 0;
        return false;
    }
    mode_t mask = umask(0);
    umask(mask);
    struct stat old;
    fchmod(fd, stat(file->path, &old) == 0 ? old.st_mode & 0777 : 0666 & ~mask);
    bool is_written = fd_write_all(fd, file->bytes) == 0;
    return close(fd) == 0 && is_written; /* NFS reports a full disk only now */
}

static bool publish(struct pending_file *file) {
    if (file->fd_in_use >= 0) {
        bool is_written =
            ftruncate(file->fd_in_use, 0) == 0 && fd_write_all(file->fd_in_use, file->bytes) == 0;
        return (is_written || ftruncate(file->fd_in_use, 0) == 0) && is_written;
    }
    if (rename(file->temporary.data, file->path) < 0)
        return false;
    file->temporary.size = 0;
    return true;
}

static bool prepare(const struct places *places, struct span outputs, size_t index,
                    struct pending_file *file) {
    const struct command *command = places->command;
    *file = (struct pending_file){command->outputs.items[index],
                                  outputs_find(outputs, name_of(index).text),
                                  .fd_in_use = open_if_in_use(command->outputs.items[index])};
    if (is_dependency_file(command, index)) {
        if (span_strip(&file->bytes, TARGET_PLACEHOLDER))
            buffer_append_text(&file->text, command->outputs.items[0]);
        roots_expand(&places->roots, file->bytes, &file->text);
        file->bytes = must_string(&file->text);
    }
    return file->fd_in_use >= 0 || write_temporary(file);
}

/* The first output comes last, so that a build that finds it finds its dependency file too. */
static bool restore_files(const struct places *places, struct span outputs) {
    size_t count = places->command->outputs.count, prepared = 0;
    struct pending_file *files = must_alloc(count * sizeof *files);
    bool is_whole = true;
    for (; is_whole && prepared < count; prepared++)
        is_whole = prepare(places, outputs, prepared, &files[prepared]);
    while (prepared-- > 0) {
        struct pending_file *file = &files[prepared];
        is_whole = is_whole && publish(file);
        if (file->temporary.size > 0)
            unlink(file->temporary.data);
        fd_close(&file->fd_in_use);
        buffer_free(&file->temporary);
        buffer_free(&file->text);
    }
    free(files);
    return is_whole;
}

bool outputs_restore(const struct places *places, struct span outputs) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before); /* so that no temporary file is left behind */
    bool is_whole = restore_files(places, outputs);
    sigprocmask(SIG_SETMASK, &before, NULL);
    for (size_t i = 0; is_whole && i < STREAMS; i++) {
        SCOPED_BUFFER(text);
        roots_expand(&places->roots, outputs_find(outputs, stream_names[i]), &text);
        fd_write_all(STDOUT_FILENO + (int)i, must_string(&text));
    }
    return is_whole;
}
