/* kcache export. The daemon packs the entries; this process writes them, with its user's rights. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/shared/format.h"
#include "client/cli/shared/save.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/store/bundle.h"
#include "client/cli/store/manage_arguments.h"
#include "client/lib/manage/manage.h"
#include "proto/limits.h"
#include "util/io.h"

struct export {
    char *report; /* JSON; NULL unless the request succeeded */
    struct bundle_writer writer;
    struct progress_bar bar;
    int write_result;
};

static void export_free(struct export *export) {
    free(export->report);
    bundle_writer_free(&export->writer);
}

static int take_progress(void *context, const struct progress_message *progress) {
    struct export *export = context;
    export->write_result = progress->done == 0 ? bundle_start_over(&export->writer)
                                               : bundle_add(&export->writer, progress->exported);
    progress_show(&export->bar, "Exporting", progress->done, progress->total);
    return export->write_result < 0 ? -EBADMSG : 0; /* the library does not retry after EBADMSG */
}

static void print_omissions(const cJSON *report) {
    if (number_at(report, "withheld") > 0)
        fprintf(stderr,
                "Left out %s that other users imported, or made themselves, as with nvcc; --user "
                "exports a user's entries.\n",
                count_at(report, "withheld", "entry", "entries"));
    if (number_at(report, "too_large") > 0)
        fprintf(stderr,
                "Left out %s past the limit of %d MiB, compressed, or for a module %d MiB.\n",
                count_at(report, "too_large", "entry", "entries"), LIMIT_BUNDLED_BYTES >> 20,
                LIMIT_BUNDLED_MODULE_BYTES >> 20);
    if (number_at(report, "damaged") > 0)
        fprintf(stderr, "Left out %s; run kcache verify.\n",
                count_at(report, "damaged", "damaged entry", "damaged entries"));
}

static int print_result(const struct manage_arguments *arguments, const struct export *export) {
    static const char *const counts[] = {"entries", "withheld", "too_large", "damaged"};
    SCOPED_JSON(report) = cJSON_Parse(export->report);
    if (!arguments->as_json)
        print_omissions(report);
    if (export->writer.count == 0)
        return report_failure(
            KCACHE_ERROR_NOT_FOUND, arguments->as_json,
            "no entry of yours in %s matches, so nothing was written; see kcache list",
            text_at(report, "cache_dir", "?"));
    if (arguments->as_json) {
        SCOPED_JSON(result) = cJSON_CreateObject();
        json_add_text(result, "file", span_text(arguments->file));
        cJSON_AddNumberToObject(result, "file_bytes", (double)export->writer.bytes);
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            cJSON_AddNumberToObject(result, counts[i], number_at(report, counts[i]));
        json_print(result);
    } else {
        print_text(strcmp(arguments->file, "-") == 0 ? stderr : stdout, "Exported %s (%s) to %s.\n",
                   count_at(report, "entries", "entry", "entries"),
                   size_phrase((double)export->writer.bytes).text, arguments->file);
    }
    return EXIT_DONE;
}

/* Tab completion easily picks a neighbour of the bundle, such as the list for kcache warm. */
static bool is_another_kind_of_file(const char *path) {
    char start[16];
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    CLEANUP(fd_close) int fd = open(path, O_RDONLY);
    ssize_t count = fd < 0 ? 0 : read(fd, start, sizeof start);
    return count > 0 && !bundle_starts(span_of(start, (size_t)count));
}

int command_export(char **argv) {
    CLEANUP(manage_arguments_free) struct manage_arguments arguments;
    int status = manage_arguments_read(&arguments, argv);
    if (status != KEEP_GOING)
        return status;
    bool to_stdout = strcmp(arguments.file, "-") == 0;
    if (to_stdout && (arguments.as_json || isatty(STDOUT_FILENO)))
        return report_usage("export",
                            "a bundle cannot share standard output with a terminal or --json");
    if (strlen(arguments.file) >= 4 && !arguments.file[strspn(arguments.file, "0123456789abcdef")])
        return report_usage("export",
                            "%s looks like an ID; give the bundle's FILE first, or write ./%s",
                            arguments.file, arguments.file);
    if (!to_stdout && is_another_kind_of_file(arguments.file))
        return report_usage("export",
                            "%s exists, and is no bundle; choose another name, or remove it",
                            arguments.file);

    struct saving saving = {.fd = -1};
    int result = to_stdout ? 0 : save_begin(&saving, arguments.file);
    CLEANUP(export_free)
    struct export export = {.writer.fd = to_stdout ? STDOUT_FILENO : saving.fd,
                            .write_result = result};
    SCOPED_CLIENT(client);
    bool has_failed =
        result < 0 || kcache_connect(NULL, &client) ||
        manage_entries(client, &arguments.message, take_progress, &export, &export.report);
    progress_erase(&export.bar);
    bool is_wanted = export.report && export.writer.count > 0;
    result = save_end(&saving, is_wanted ? bundle_finish(&export.writer) : -ECANCELED);
    result = is_wanted ? result : export.write_result;
    if (result < 0)
        return report_failure(KCACHE_ERROR_FILE, arguments.as_json, "cannot write %s: %s",
                              arguments.file,
                              result == -ESPIPE ? "the daemon was restarted midway; export again"
                                                : strerror(-result));
    return has_failed ? report_error(kcache_last_error(), arguments.as_json)
                      : print_result(&arguments, &export);
}
