#include "client/runs/launcher/record_run.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/runs/launcher/events.h"
#include "client/runs/launcher/outputs.h"
#include "client/runs/launcher/variables.h"
#include "util/alloc.h"
#include "util/io.h"

static void on_file_read(void *owner, const struct observation *file, struct span contents) {
    struct pins *pins = owner;
    if (span_contains(contents, "GCC dependency"))
        run_manifest_refuse(pins->manifest, "#pragma GCC dependency compares the times of files");
    if (file->is_script)
        variables_add_for_script(pins, contents);
    if (file->is_source)
        pins_scan_source(pins, contents);
    else
        pins_scan_input(pins, contents);
}

/* A host compiler leaves no preprocessed source behind, so it is asked for one. */
static void preprocess(const struct watched_run *run, const struct command *command) {
    SCOPED_BUFFER(path);
    SCOPED_VECTOR(const char *, words);
    buffer_printf(&path, "%s/host.ii", run->folder);
    vector_push(&words, command->argv[0]);
    for (size_t i = 0; i < command->words.count; i++) {
        if (!command->words.items[i].is_about_outputs)
            vector_push(&words, command->argv[i + 1]);
    }
    const char *last[] = {"-E", "-o", must_string(&path).data, NULL};
    for (size_t i = 0; i < COUNT_OF(last); i++)
        must(vector_push(&words, last[i]));

    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int status = -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (posix_spawn(&child, command->path, &actions, NULL, (char **)words.items, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    if (status != 0)
        unlink(path.data);
}

/* Returns how many of the run's temporary files have this extension. */
static size_t scan_temporary_files(const struct watched_run *run, struct pins *pins,
                                   const char *extension) {
    enum { READ_MARGIN = 64 << 10 };
    SCOPED_BUFFER(contents);
    size_t count = 0;
    DIR *folder = opendir(run->folder);
    for (const struct dirent *item; folder && (item = readdir(folder));) {
        if (!span_is(span_text(strrchr(item->d_name, '.')), extension))
            continue;
        CLEANUP(fd_close) int fd = openat(dirfd(folder), item->d_name, O_RDONLY | O_CLOEXEC);
        contents.size = 0;
        count++;
        struct stat status;
        /* Reserving first spares the page faults of a buffer that grows. */
        if (fd < 0 || fstat(fd, &status) < 0 ||
            !buffer_reserve(&contents, (size_t)status.st_size + READ_MARGIN) ||
            fd_read_all(fd, SIZE_MAX - 1, &contents) < 0)
            pins_pin_all(pins);
        else if (strcmp(extension, ".ii") == 0)
            pins_scan_preprocessed(pins, &contents);
        else
            pins_scan_code(pins, buffer_span(&contents));
    }
    if (folder)
        closedir(folder);
    return count;
}

/* Finds out whether the code has used the name of a file beneath a root. */
static void scan_source(const struct watched_run *run, const struct command *command,
                        struct pins *pins) {
    size_t inputs = 0;
    vector_for_each (word, &command->words)
        inputs += word->role == WORD_INPUT;
    if (inputs == 1 && program_is_host_compiler(command->program))
        preprocess(run, command);
    /* nvcc hands a file that is not CUDA straight to the host compiler. */
    if (inputs != 1 || scan_temporary_files(run, pins, ".ii") == 0)
        pins_pin_all(pins);
    else
        scan_temporary_files(run, pins, ".ptx");
}

/* Appends what changes if another process writes one of the outputs. */
static void mark_outputs(const struct command *command, struct buffer *marks) {
    vector_for_each (output, &command->outputs) {
        struct stat status = {0};
        stat(*output, &status);
        struct file_mark mark = file_mark_of(&status);
        buffer_append(marks, span_of(&mark, sizeof mark));
    }
}

void record_run(const struct watched_run *run, const struct places *places, struct lease *lease,
                struct recorded_run *out) {
    SCOPED_BUFFER(first_marks);
    SCOPED_BUFFER(last_marks);
    mark_outputs(places->command, &first_marks);
    CLEANUP(run_manifest_free) struct run_manifest manifest;
    struct pins pins = {.manifest = &manifest};
    run_manifest_init(&manifest, places);
    manifest.observer.lease = lease;
    bool has_source = events_read(run, &pins);
    if (places->wants_exact_paths)
        pins.pins_workdir = true;
    vector_for_each (word, &places->command->words) {
        if (word->role == WORD_PLAIN || !is_plain_path(word->value))
            pins_scan_input(&pins, word->value);
    }
    if (manifest.refusal.size == 0 && has_source && pins_are_open(&pins))
        scan_source(run, places->command, &pins);
    run_manifest_read_files(&manifest, on_file_read, &pins);
    if (manifest.refusal.size == 0)
        outputs_capture(run, &pins, &out->outputs);
    mark_outputs(places->command, &last_marks);
    if (!span_equal(must_span(&first_marks), must_span(&last_marks)))
        run_manifest_refuse(&manifest, "another process has written one of its outputs");
    pins_add_to_manifest(&pins);
    if (manifest.refusal.size == 0)
        run_manifest_finish(&manifest, &out->paths, &out->files);
    out->refusal = buffer_take(&manifest.refusal);
}

void recorded_run_free(struct recorded_run *recorded) {
    buffer_free(&recorded->outputs);
    buffer_free(&recorded->paths);
    buffer_free(&recorded->files);
    buffer_free(&recorded->refusal);
}
