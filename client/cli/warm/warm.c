/* kcache warm. Each thread asks for one compile after another, so that progress shows as each ends.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/shared/daemons.h"
#include "client/cli/shared/format.h"
#include "client/cli/shared/inputs.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/warm/warm_plan.h"
#include "client/cli/warm/warm_uploads.h"
#include "client/lib/base/deadline.h"
#include "client/lib/exchange.h"
#include "proto/manage.h"
#include "util/io.h"

enum { MOST_THREADS = 256, LOOK_US = 10 * 1000, MOST_WAITING_UPLOADS = 32 };

struct outcome {
    kcache_error *error;
    kcache_origin origin;
    char id[2 * MODULE_ID_BYTES + 1], arch[32];
};

struct warming {
    const struct warm_job *jobs;
    struct outcome *outcomes;
    size_t count;
    kcache_client *client;
    cJSON *first_status; /* or NULL */
    atomic_size_t next, done;
    atomic_bool has_lost_daemon;
};

static kcache_error *do_job(const struct warming *warming, const struct warm_job *job,
                            struct outcome *outcome) {
    const struct compile_arguments *arguments = &job->line->arguments;
    kcache_request request = arguments->request;
    kcache_module *module = NULL;
    CLEANUP(inputs_free) struct inputs inputs = {0};
    kcache_error *error = inputs_load(&inputs, arguments->files, arguments->file_count);
    if (error)
        return error;
    inputs_fill_request(&inputs, &request);
    request.arch = job->arch;
    if (uploads_are_possible(warming->first_status)) {
        request.flags |= KCACHE_REQUEST_UPLOAD;
        /* Hits come faster than the daemon can send them. */
        uploads_await(warming->client, MOST_WAITING_UPLOADS);
    }
    if (kcache_compile(warming->client, &request, &module))
        return error_copy(kcache_last_error());
    outcome->origin = kcache_module_origin(module);
    snprintf(outcome->id, sizeof outcome->id, "%s", kcache_module_id(module));
    snprintf(outcome->arch, sizeof outcome->arch, "%s", kcache_module_arch(module));
    kcache_module_free(module);
    return NULL;
}

static void *work(void *argument) {
    struct warming *warming = argument;
    for (size_t i; (i = warming->next++) < warming->count; warming->done++) {
        struct outcome *outcome = &warming->outcomes[i];
        outcome->error = warming->has_lost_daemon
                             ? error_new(KCACHE_ERROR_NO_DAEMON, "not tried, as the daemon is gone")
                             : do_job(warming, &warming->jobs[i], outcome);
        if (outcome->error && (outcome->error->code == KCACHE_ERROR_NO_DAEMON ||
                               outcome->error->code == KCACHE_ERROR_TIMEOUT))
            warming->has_lost_daemon = true;
    }
    return NULL;
}

/* Twice as many as slots, so that none idles between two compiles, but within the user's limit. */
static size_t threads_wanted(const struct warming *warming) {
    size_t wanted = 2 * (size_t)number_at(warming->first_status, "jobs"), most_files = 1;
    size_t limit =
        (size_t)number_at(cJSON_GetObjectItem(warming->first_status, "own_use"), "max_compiles");
    for (size_t i = 0; i < warming->count; i++) {
        size_t files = warming->jobs[i].line->arguments.file_count;
        most_files = files > most_files ? files : most_files;
    }
    if (limit > 0 && wanted * most_files > limit)
        wanted = limit > most_files ? limit / most_files : 1;
    return wanted;
}

static void run_jobs(struct warming *warming) {
    pthread_t threads[MOST_THREADS];
    struct progress_bar bar = {0};
    size_t wanted = threads_wanted(warming), started = 0;
    while (started < wanted && started < warming->count && started < MOST_THREADS &&
           pthread_create(&threads[started], NULL, work, warming) == 0)
        started++;
    if (started == 0)
        work(warming);
    for (; warming->done < warming->count; usleep(LOOK_US))
        progress_show(&bar, "Compiling", warming->done, warming->count);
    progress_erase(&bar);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    if (uploads_are_possible(warming->first_status) && !warming->has_lost_daemon)
        uploads_await(warming->client, 0);
}

static cJSON *describe(const struct warm_job *job, const struct outcome *outcome) {
    cJSON *object = outcome->error ? json_of_error(outcome->error) : cJSON_CreateObject();
    json_add_text(object, "name", span_text(job->line->arguments.files[0]));
    json_add_text(object, "arch", span_text(outcome->error ? job->arch : outcome->arch));
    if (!outcome->error) {
        cJSON_AddStringToObject(object, "id", outcome->id);
        cJSON_AddStringToObject(object, "origin", kcache_origin_name(outcome->origin));
    }
    return object;
}

/* The same error for the next arch is not worth its log again. */
static void print_failure(const struct warm_job *job, const kcache_error *error,
                          const kcache_error *last) {
    if (!last || strcmp(last->log, error->log) != 0)
        print_log(span_of(error->log, error->log_size));
    print_text(stderr, "kcache: %s%s%s%s%s: %s\n", span_text(job->line->place).data,
               job->line->place ? ": " : "", job->line->arguments.files[0],
               job->arch ? " for " : "", span_text(job->arch).data, error->message);
}

static int ignore_progress(struct rpc *rpc, struct span payload) {
    (void)rpc;
    (void)payload;
    return 0;
}

/* A store that is too small evicts the first for the last. */
static bool is_all_stored(const struct warming *warming) {
    enum { IDS_AT_ONCE = 4096 };
    for (size_t next = 0; next < warming->count;) {
        SCOPED_BUFFER(ids);
        CLEANUP(rpc_free)
        struct rpc rpc = {.type = MESSAGE_MANAGE, .take_progress = ignore_progress};
        for (size_t count = 0; count < IDS_AT_ONCE && next < warming->count; count++, next++) {
            if (!warming->outcomes[next].error)
                wire_list_add(&ids, span_text(warming->outcomes[next].id));
        }
        wire_encode(&rpc.payload, &manage_schema,
                    &(struct manage_message){.action = MANAGE_LIST, .ids = buffer_span(&ids)});
        if (ids.size > 0)
            exchange(warming->client, &rpc, 1, NO_DEADLINE);
        if (rpc.error && rpc.error->code == KCACHE_ERROR_NOT_FOUND)
            return false;
    }
    return true;
}

static int report(const struct warming *warming, bool as_json, double seconds) {
    cJSON *result = cJSON_CreateObject(),
          *status = warming->has_lost_daemon ? NULL : fetch_status(warming->client);
    cJSON *list = cJSON_AddArrayToObject(result, "list");
    const char *problem = text_at(status, "store_problem", NULL);
    if (status && !problem && !is_all_stored(warming))
        problem = "the store has not kept them all; raise kcached's --max-size or --user-store";
    const kcache_error *last = NULL;
    double compiled = 0, failed = 0, count = (double)warming->count;
    for (size_t i = 0; i < warming->count; i++) {
        const struct outcome *outcome = &warming->outcomes[i];
        compiled += outcome->origin == KCACHE_ORIGIN_COMPILED;
        failed += outcome->error != NULL;
        if (as_json)
            cJSON_AddItemToArray(list, describe(&warming->jobs[i], outcome));
        else if (outcome->error)
            print_failure(&warming->jobs[i], outcome->error, last);
        last = outcome->error ? outcome->error : last;
    }
    cJSON_AddNumberToObject(result, "compiled", compiled);
    cJSON_AddNumberToObject(result, "cached", count - compiled - failed);
    cJSON_AddNumberToObject(result, "failed", failed);
    cJSON_AddNumberToObject(result, "seconds", seconds);
    cJSON_AddItemToObject(result, "store_problem",
                          problem ? json_text(span_text(problem)) : cJSON_CreateNull());
    const char *remote_problem = uploads_problem(warming->first_status, status);
    cJSON_AddItemToObject(result, "remote_problem",
                          remote_problem ? json_text(span_text(remote_problem))
                                         : cJSON_CreateNull());
    if (as_json) {
        json_print(result);
    } else {
        cJSON_Delete(result);
        printf("Warmed %s in %s: %.0f compiled, %.0f cached already, %.0f failed.\n",
               count_phrase(count - failed, "module", "modules").text,
               duration_phrase(seconds).text, compiled, count - compiled - failed, failed);
        if (problem)
            print_text(stderr, "kcache: %s\n", problem);
        if (remote_problem)
            print_text(stderr, "kcache: not all are uploaded: %s\n", remote_problem);
    }
    int exit_status = warming->has_lost_daemon ? EXIT_NO_DAEMON
                      : failed > 0 || problem  ? EXIT_FAILED
                                               : EXIT_DONE;
    cJSON_Delete(status);
    return exit_status;
}

int command_warm(int argc, char **argv) {
    CLEANUP(warm_plan_free) struct warm_plan plan = {0};
    int status = warm_plan_read(&plan, argc, argv);
    if (status != KEEP_GOING)
        return status;
    uint64_t started_us = monotonic_us();
    struct warming warming = {.jobs = (const struct warm_job *)plan.jobs.data,
                              .count = plan.jobs.size / sizeof(struct warm_job)};
    if (kcache_connect(NULL, &warming.client))
        return report_error(kcache_last_error(), plan.as_json);
    warming.first_status = fetch_status(warming.client);
    warming.outcomes = calloc(warming.count, sizeof *warming.outcomes);
    if (warming.outcomes)
        run_jobs(&warming);
    status = warming.outcomes
                 ? report(&warming, plan.as_json, (double)(monotonic_us() - started_us) / 1e6)
                 : report_failure(KCACHE_ERROR_MEMORY, plan.as_json, "out of memory");
    for (size_t i = 0; warming.outcomes && i < warming.count; i++)
        kcache_error_free(warming.outcomes[i].error);
    free(warming.outcomes);
    cJSON_Delete(warming.first_status);
    kcache_disconnect(warming.client);
    return status;
}
