/* kcache import. It checks the bundle's checksum, and then sends the entries to the daemon twice:
 * first as a dry run, so that nothing is stored unless every entry is sound. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/cli/shared/format.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/store/bundle.h"
#include "client/cli/store/manage_arguments.h"
#include "client/lib/manage/manage.h"
#include "proto/limits.h"
#include "util/io.h"

enum { ADDED, PRESENT, FOREIGN, EVICTED, COUNTS };
static const char *const count_names[COUNTS] = {"added", "present", "foreign", "evicted"};

struct import_command {
    const struct manage_arguments *arguments;
    struct bundle bundle;
    kcache_client *client;
    struct progress_bar bar;
    double counts[COUNTS];
    cJSON *report; /* the daemon's report on the latest batch */
};

static void import_free(struct import_command *import) {
    kcache_disconnect(import->client);
    cJSON_Delete(import->report);
}

/* The copy may take at most half of the free disk space. */
static uint64_t room_for_copy(int copy) {
    struct statvfs disk;
    uint64_t most = (uint64_t)LIMIT_PIPED_BUNDLE_GIB << 30;
    if (fstatvfs(copy, &disk) < 0 || disk.f_blocks == 0)
        return most;
    uint64_t half = disk.f_bavail * (uint64_t)disk.f_frsize / 2;
    return half < most ? half : most;
}

/* Stops early if the bytes cannot be a bundle; bundle_read will then say what is wrong. */
static int copy_bundle(int from, int to) {
    char bytes[1 << 16];
    struct bundle_scanner scanner = {0};
    uint64_t room = room_for_copy(to);
    for (ssize_t count; (count = read(from, bytes, sizeof bytes)) != 0; room -= (uint64_t)count) {
        if (count < 0)
            return -errno;
        if ((uint64_t)count > room)
            return -EFBIG;
        int result = fd_write_all(to, span_of(bytes, (size_t)count));
        if (result < 0 || !bundle_scan(&scanner, span_of(bytes, (size_t)count)))
            return result;
    }
    return 0;
}

/* Copies a pipe, which cannot be read twice, to a file. Returns its descriptor, or -errno. */
static int spool(int fd) {
    FILE *copy = tmpfile();
    if (!copy)
        return -errno;
    int result = copy_bundle(fd, fileno(copy));
    result = result < 0 ? result : dup(fileno(copy));
    fclose(copy);
    return result;
}

/* The mapping lasts until the process ends. Returns 0 or -errno. */
static int map_file(const char *path, struct span *contents) {
    struct stat status;
    CLEANUP(fd_close) int given = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    if (given < 0 || fstat(given, &status) < 0)
        return -errno;
    if (S_ISCHR(status.st_mode)) /* a device may have no end, so it is taken as empty */
        return 0;
    CLEANUP(fd_close) int fd = S_ISREG(status.st_mode) ? fd_take(&given) : spool(given);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    if (status.st_size == 0)
        return 0;
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    *contents = span_of(mapping, (size_t)status.st_size);
    return 0;
}

/* Batches are small, because the daemon's other writes wait while it stores one. */
static struct span take_batch(struct span *entries) {
    enum { ENOUGH_BYTES = 1 << 20 };
    struct span batch = span_of(entries->data, 0), entry;
    for (size_t count = 0; count < LIMIT_IMPORTED_ENTRIES && batch.size < ENOUGH_BYTES &&
                           wire_list_next(entries, &entry);
         count++)
        batch.size = (size_t)(entries->data - batch.data);
    return batch;
}

static kcache_code send_batch(struct import_command *import, const struct import_message *message) {
    char *json = NULL;
    kcache_code code = manage_import(import->client, message, &json);
    if (code != KCACHE_OK)
        return code;
    cJSON_Delete(import->report);
    import->report = cJSON_Parse(json);
    free(json);
    for (size_t i = 0; i < COUNTS; i++)
        import->counts[i] += number_at(import->report, count_names[i]);
    const char *problem = text_at(import->report, "problem", NULL);
    if (!problem)
        return KCACHE_OK;
    double stored =
        message->flags & IMPORT_DRY_RUN ? 0 : import->counts[ADDED] + import->counts[PRESENT];
    return manage_fail(KCACHE_ERROR_FILE, "the store in %s took %.0f of the %.0f entries: %s",
                       text_at(import->report, "cache_dir", "?"), stored,
                       (double)import->bundle.count, problem);
}

static kcache_code send_all(struct import_command *import, bool is_dry_run) {
    const struct manage_message *given = &import->arguments->message;
    struct import_message message = {.flags = is_dry_run ? IMPORT_DRY_RUN : 0, .user = given->user};
    message.flags |= given->flags & MANAGE_ONE_USER ? IMPORT_FOR_USER : 0;
    struct span rest = import->bundle.entries;
    kcache_code code;
    memset(import->counts, 0, sizeof import->counts);
    do {
        message.entries = take_batch(&rest);
        code = send_batch(import, &message);
        progress_show(&import->bar, is_dry_run ? "Checking" : "Importing",
                      (uint64_t)(import->counts[ADDED] + import->counts[PRESENT]),
                      import->bundle.count);
    } while (code == KCACHE_OK && rest.size > 0);
    progress_erase(&import->bar);
    return code;
}

static void print_result(const struct import_command *import) {
    const double *counts = import->counts;
    const char *folder = text_at(import->report, "cache_dir", "?");
    bool is_private = cJSON_IsTrue(item_at(import->report, "private"));
    if (import->arguments->as_json) {
        SCOPED_JSON(result) = cJSON_CreateObject();
        json_add_text(result, "cache_dir", span_text(folder));
        cJSON_AddNumberToObject(result, "entries", (double)import->bundle.count);
        for (size_t i = 0; i < COUNTS; i++)
            cJSON_AddNumberToObject(result, count_names[i], counts[i]);
        cJSON_AddBoolToObject(result, "private", is_private);
        json_print(result);
        return;
    }
    print_text(stdout, "%s %s into %s%s; %.0f there already.\n",
               import->arguments->is_dry_run ? "Would import" : "Imported",
               count_phrase(counts[ADDED], "entry", "entries").text, folder,
               is_private ? ", for one user alone" : "", counts[PRESENT]);
    if (counts[FOREIGN] > 0)
        fprintf(stderr,
                "This daemon will not serve %s, made with another toolkit or bound to its path; "
                "compile and export with the toolkit that kcache status shows.\n",
                count_phrase(counts[FOREIGN], "entry", "entries").text);
    if (counts[EVICTED] > 0)
        fprintf(stderr,
                "To make room, the store evicted %s, perhaps from this bundle; raise "
                "kcached's --max-size or --user-store.\n",
                count_phrase(counts[EVICTED], "entry", "entries").text);
}

int command_import(char **argv) {
    CLEANUP(manage_arguments_free) struct manage_arguments arguments;
    int status = manage_arguments_read(&arguments, argv);
    if (status != KEEP_GOING)
        return status;
    CLEANUP(import_free) struct import_command import = {.arguments = &arguments};
    struct span file = span_text("");
    int result = map_file(arguments.file, &file);
    if (result == -EFBIG)
        return report_failure(KCACHE_ERROR_LIMIT, arguments.as_json,
                              "a bundle from a pipe passes the limit of %d GiB, or of half the "
                              "free space in %s; save it as a file, and import that",
                              LIMIT_PIPED_BUNDLE_GIB, P_tmpdir);
    if (result < 0)
        return report_file_error(arguments.as_json, "read", arguments.file, result);
    const char *problem = bundle_read(file, &import.bundle);
    if (problem)
        return report_failure(KCACHE_ERROR_INVALID, arguments.as_json, "%s %s", arguments.file,
                              problem);
    if (kcache_connect(NULL, &import.client) || send_all(&import, true) ||
        (!arguments.is_dry_run && send_all(&import, false)))
        return report_error(kcache_last_error(), arguments.as_json);
    print_result(&import);
    return EXIT_DONE;
}
