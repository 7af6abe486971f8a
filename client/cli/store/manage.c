/* kcache list, rm, prune, clear, pin, unpin and verify: each is one request to the daemon. */
#include <errno.h>

#include "client/cli/shared/format.h"
#include "client/cli/shared/output.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/store/entry_list.h"
#include "client/cli/store/manage_arguments.h"
#include "client/lib/manage.h"

static const struct {
    const char *doing, *done;
} words[] = {[MANAGE_LIST] = {"Listing", "Listed"},
             [MANAGE_REMOVE] = {"Removing", "Removed"},
             [MANAGE_PIN] = {"Pinning", "Pinned"},
             [MANAGE_UNPIN] = {"Unpinning", "Unpinned"},
             [MANAGE_VERIFY] = {"Verifying", "Verified"}};

struct request {
    struct rpc rpc;
    uint64_t action;
    struct progress_bar bar;
    struct buffer entries;
};

static void request_free(struct request *request) {
    rpc_free(&request->rpc);
    buffer_free(&request->entries);
}

static int take_progress(struct rpc *rpc, struct span payload) {
    struct request *request = (struct request *)rpc;
    struct progress_message progress;
    if (wire_decode(payload, &progress_schema, &progress) < 0)
        return -EBADMSG;
    if (progress.done == 0) /* a daemon that died may have sent some */
        request->entries.size = 0;
    buffer_append(&request->entries, progress.entries);
    bool is_at_file = progress.done == progress.total;
    progress_show(&request->bar,
                  !is_at_file                        ? words[request->action].doing
                  : request->action == MANAGE_VERIFY ? "Checking the file"
                                                     : "Finishing",
                  progress.done, progress.total);
    return request->entries.failed ? -ENOMEM : 0;
}

static void print_summary(const struct manage_arguments *arguments, const cJSON *report) {
    const char *verb = arguments->is_dry_run ? "Would remove" : words[arguments->order.action].done;
    print_text(stdout, "%s %s (%s) in %s.\n", verb,
               count_at(report, "entries", "entry", "entries").text, size_at(report, "bytes").text,
               text_at(report, "cache_dir", "?"));
    if (number_at(report, "spared") > 0)
        printf("Kept %s; kcache unpin, rm and clear --pinned let go of those.\n",
               count_at(report, "spared", "pinned entry", "pinned entries").text);
    if (arguments->order.action != MANAGE_VERIFY)
        return;
    if (number_at(report, "damaged") > 0)
        printf("Dropped %s, which will be compiled again. If this recurs, check the disk.\n",
               count_at(report, "damaged", "damaged entry", "damaged entries").text);
    if (text_at(report, "file_problem", NULL))
        print_text(
            stdout,
            "The database file was ruined (%s). It is set aside, and a new store is in use.\n",
            text_at(report, "file_problem", NULL));
    else if (number_at(report, "damaged") == 0)
        puts("Nothing is damaged.");
}

static int print_result(const struct manage_arguments *arguments, const struct request *request) {
    cJSON *report = cJSON_Parse(request->rpc.text);
    uint64_t action = arguments->order.action;
    bool is_damaged = number_at(report, "damaged") > 0 || text_at(report, "file_problem", NULL);
    bool has_no_match =
        action != MANAGE_LIST && action != MANAGE_UNPIN && arguments->order.name.size > 0 &&
        !(arguments->order.flags & MANAGE_SPARE_PINNED) && number_at(report, "entries") == 0;
    int status = is_damaged ? EXIT_FAILED : EXIT_DONE;
    if (has_no_match) {
        status = report_failure(KCACHE_ERROR_NOT_FOUND, arguments->as_json,
                                "you have no entry with a name like \"%s\"; see kcache list",
                                arguments->order.name.data);
    } else if (arguments->as_json) {
        printf("%.*s,\"list\":", (int)strlen(request->rpc.text) - 1, request->rpc.text);
        print_entry_json(buffer_span(&request->entries));
        puts("}");
    } else {
        print_entry_table(buffer_span(&request->entries));
        if (action != MANAGE_LIST)
            print_summary(arguments, report);
        else if (request->entries.size == 0)
            print_text(stderr, "No entries in %s%s.\n", text_at(report, "cache_dir", "?"),
                       arguments->order.name.size > 0 ? " have such a name" : "");
    }
    cJSON_Delete(report);
    return status;
}

int command_manage(int argc, char **argv) {
    CLEANUP(manage_arguments_free) struct manage_arguments arguments;
    int status = manage_arguments_read(&arguments, argc, argv);
    if (status != KEEP_GOING)
        return status;
    struct manage_message order = arguments.order;
    order.action = arguments.is_dry_run ? MANAGE_LIST : order.action;
    CLEANUP(request_free)
    struct request request = {.rpc = {.take_progress = take_progress}, .action = order.action};
    order_carry_out(&request.rpc, &order);
    progress_erase(&request.bar);
    return request.rpc.error ? report_error(request.rpc.error, arguments.as_json)
                             : print_result(&arguments, &request);
}
