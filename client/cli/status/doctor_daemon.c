/* The doctor's checks of a daemon. */
#include <stdlib.h>

#include "client/cli/shared/daemons.h"
#include "client/cli/shared/format.h"
#include "client/cli/status/doctor.h"
#include "client/lib/base/deadline.h"
#include "client/lib/client.h"
#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "proto/locations.h"
#include "proto/wire.h"

static void check_route(struct examination *examination, const cJSON *status) {
    SCOPED_BUFFER(services);
    const char *socket = text_at(status, "socket", "?");
    const cJSON *gpu = cJSON_GetObjectItem(status, "gpu");
    if (!environment_value("KCACHE_SOCKET"))
        list_service_sockets(&services);
    if (services.size > 0 && !wire_list_has(buffer_span(&services), span_text(socket)))
        find(examination, "daemon", DOUBTFUL,
             "no service that this user can reach has this shell's GPU, so a per-user daemon "
             "compiles apart; "
             "mend the sockets, start kcached.target, or with GPUs of several models set "
             "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    else if (!cJSON_IsObject(gpu) && examination->gpu_count > 0)
        find(examination, "daemon", DOUBTFUL,
             "the daemon at %s has no GPU, though this machine has; restart it, without --device "
             "none",
             socket);
    else
        find(examination, "daemon", HEALTHY, "pid %.0f, for %s", number_at(status, "pid"),
             text_at(gpu, "name", "no GPU"));
}

static void check_versions(struct examination *examination, const cJSON *status) {
    const char *release = text_at(status, "version", "?");
    const char *nvrtc = text_at(cJSON_GetObjectItem(status, "toolkit"), "nvrtc_version", "0");
    long major = strtol(nvrtc, NULL, 10), driver_major = examination->driver_cuda / 1000;
    bool is_same_release = strcmp(release, kcache_version()) == 0;
    bool is_driver_too_old = examination->gpu_count > 0 && driver_major > 0 && major > driver_major;
    if (!is_same_release)
        find(examination, "versions", DOUBTFUL,
             "kcache is %s, and the daemon %s; restart the daemon, or upgrade the older",
             kcache_version(), release);
    if (is_driver_too_old)
        find(examination, "versions", FAULTY,
             "the driver is for CUDA %ld, and cannot load what NVRTC %s compiles; upgrade it, or "
             "give kcached a CUDA %ld --toolkit",
             driver_major, nvrtc, driver_major);
    if (is_same_release && !is_driver_too_old)
        find(examination, "versions", HEALTHY, "kcache and kcached are %s", release);
}

/* It is made to fail, as the failure of a trial is neither stored nor served from the store. */
static const char trial_source[] =
    "#if __has_include(<cuda_fp16.h>) && __has_include(<cuda/std/type_traits>)\n"
    "#error the headers are there\n"
    "#endif\n"
    "#error the compiler runs\n";

static kcache_code compile_trial(kcache_client *client, const cJSON *status) {
    CLEANUP(rpc_free) struct rpc rpc = {.type = MESSAGE_COMPILE};
    kcache_request request = {.arch = cJSON_IsObject(cJSON_GetObjectItem(status, "gpu")) ? NULL
                                                                                         : "sm_90"};
    /* A daemon that does not count error hits stores no errors, and does not know the flag. */
    struct compile_message trial = {
        .source = span_text(trial_source),
        .name = span_text("kcache doctor"),
        .flags = cJSON_HasObjectItem(status, "error_hits") ? COMPILE_TRIAL : 0};
    rpc.error = request_encode(&request, trial, NULL, &rpc);
    exchange(client, &rpc, 1, deadline_in(STATUS_TIMEOUT_MS));
    return error_raise(rpc.error ? error_copy(rpc.error) : NULL);
}

static void check_compiler(struct examination *examination, kcache_client *client,
                           const cJSON *status) {
    const cJSON *toolkit = cJSON_GetObjectItem(status, "toolkit");
    const char *path = text_at(toolkit, "path", "?");
    if (!cJSON_IsObject(toolkit)) {
        find(examination, "toolkit", FAULTY, "%s",
             text_at(status, "toolkit_problem", "it is being loaded; try again"));
        return;
    }
    kcache_code code = compile_trial(client, status);
    const kcache_error *error = kcache_last_error();
    if (text_at(toolkit, "passed_over", NULL))
        find(examination, "toolkit", DOUBTFUL,
             "CUDA_HOME is %s, which has no libnvrtc, so %s is used; correct CUDA_HOME, and "
             "restart the daemon",
             text_at(toolkit, "passed_over", NULL), path);
    else if (code == KCACHE_ERROR_COMPILE && !strstr(error->log, "the headers are there"))
        find(examination, "toolkit", DOUBTFUL,
             "%s lacks cuda_fp16.h or libcu++; install CUDA's cudart and cccl packages beside its "
             "NVRTC",
             path);
    else
        find(examination, "toolkit", HEALTHY, "NVRTC %s in %s",
             text_at(toolkit, "nvrtc_version", "?"), path);

    if (code == KCACHE_ERROR_COMPILE)
        find(examination, "sandbox", HEALTHY, "a trial compile ran in it");
    else if (code == KCACHE_ERROR_TIMEOUT)
        find(examination, "sandbox", DOUBTFUL,
             "a trial compile got no slot in %d s; see what kcache status shows running",
             STATUS_TIMEOUT_MS / 1000);
    else
        find(examination, "sandbox", FAULTY, "%s", error->message);
}

static void check_pch(struct examination *examination, const cJSON *status) {
    const cJSON *toolkit = cJSON_GetObjectItem(status, "toolkit");
    const char *problem = text_at(toolkit, "pch_problem", NULL);
    if (!cJSON_HasObjectItem(toolkit, "pch_problem")) /* no toolkit, or a daemon of release 0.3 */
        return;
    if (number_at(status, "max_pch_bytes") == 0)
        find(examination, "pch", HEALTHY, "precompiled headers are turned off by --pch-memory 0");
    else if (problem)
        find(examination, "pch", DOUBTFUL, "%s", problem);
    else
        find(examination, "pch", HEALTHY, "the self-test made and used a precompiled header");
}

static void check_disk(struct examination *examination, const cJSON *status) {
    const char *folder = text_at(status, "cache_dir", "?");
    const char *problem = text_at(status, "store_problem", NULL),
               *warning = text_at(status, "store_warning", NULL);
    bool has_ruins = number_at(status, "ruined_stores") > 0;
    bool is_short = !problem && cJSON_IsNumber(cJSON_GetObjectItem(status, "free_bytes")) &&
                    number_at(status, "free_bytes") + number_at(status, "disk_bytes") <
                        number_at(status, "max_bytes");
    if (problem)
        find(examination, "disk", FAULTY, "%s", problem);
    if (warning)
        find(examination, "disk", DOUBTFUL, "%s", warning);
    if (is_short)
        find(examination, "disk", DOUBTFUL,
             "the disk of %s has %s free, and the store may grow to %s; free some space, or lower "
             "kcached's --max-size",
             folder, size_at(status, "free_bytes").text, size_at(status, "max_bytes").text);
    if (has_ruins)
        find(examination, "disk", DOUBTFUL,
             "%s set aside, with %s; check the disk, then delete %s/store.db.ruined-*",
             count_at(status, "ruined_stores", "ruined store was", "ruined stores were").text,
             size_at(status, "ruined_bytes").text, folder);
    if (!problem && !warning && !is_short && !has_ruins)
        find(examination, "disk", HEALTHY, "%s has %s of %s", folder,
             size_at(status, cJSON_HasObjectItem(status, "disk_bytes") ? "disk_bytes" : "bytes")
                 .text,
             size_at(status, "max_bytes").text);
}

/* The trial compile has just asked the remote, so the status is fetched again. */
static void check_remote(struct examination *examination, kcache_client *client) {
    cJSON *status = fetch_status(client);
    const cJSON *remote = cJSON_GetObjectItem(status, "remote");
    const char *url = text_at(remote, "url", NULL),
               *problem = text_at(status, "remote_problem", NULL);
    bool is_down = span_is(span_text(text_at(remote, "state", "")), "down");
    if (problem)
        find(examination, "remote", is_down ? FAULTY : DOUBTFUL, "%s", problem);
    if (url && !cJSON_IsTrue(cJSON_GetObjectItem(remote, "has_key")))
        find(examination, "remote", DOUBTFUL,
             "whoever can reach %s can read sources, and change the code that runs here; give "
             "every kcached the same --remote-key",
             url);
    if (number_at(remote, "rejected") > 0)
        find(examination, "remote", DOUBTFUL,
             "%s from %s altered or damaged; find out who else writes under its prefix",
             count_at(remote, "rejected", "value came", "values came").text, url);
    if (!is_down && number_at(remote, "timeouts") * 10 >
                        number_at(remote, "hits") + number_at(remote, "misses"))
        find(examination, "remote", DOUBTFUL,
             "%s is too slow for over a tenth of the lookups; use a nearer server, or raise "
             "kcached's --remote-timeout",
             url);
    if (url && !is_down)
        find(examination, "remote", HEALTHY, "%s answers: %s", url,
             remote_counts_phrase(remote).text);
    cJSON_Delete(status);
}

void check_daemon(struct examination *examination) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    char *json = NULL;
    options.timeout_ms = STATUS_TIMEOUT_MS;
    if (error_raise(client_connect(&options, PATIENCE_NONE, &client)) ||
        kcache_status(client, &json)) {
        const kcache_error *error = kcache_last_error();
        find(examination, "daemon", FAULTY, "%s%s", error->message,
             error->code == KCACHE_ERROR_TIMEOUT && !strstr(error->message, "restart")
                 ? "; restart it"
                 : "");
    } else {
        cJSON *status = cJSON_Parse(json);
        client->is_observer = true;
        check_route(examination, status);
        check_versions(examination, status);
        check_compiler(examination, client, status);
        check_pch(examination, status);
        check_disk(examination, status);
        check_remote(examination, client);
        cJSON_Delete(status);
    }
    free(json);
    kcache_disconnect(client);
}
