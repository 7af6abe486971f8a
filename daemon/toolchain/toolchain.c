#include "daemon/toolchain/toolchain.h"

#include <assert.h>

#include "daemon/base/log.h"
#include "util/io.h"

/* A load scans the headers while the fork server starts, and ends when both are done. */
struct toolchain_load {
    struct task scan;
    struct toolchain_manager *manager; /* NULL once the manager has stopped */
    struct toolchain *toolchain;
    bool is_scanning, is_starting;
    struct buffer problem, scan_problem; /* the second is written on another thread */
};

struct toolchain *toolchain_ref(struct toolchain *toolchain) {
    if (toolchain)
        toolchain->references++;
    return toolchain;
}

void toolchain_unref(struct toolchain *toolchain) {
    if (!toolchain || --toolchain->references > 0)
        return;
    fork_server_free(toolchain->server);
    toolkit_headers_free(&toolchain->headers);
    watch_close(&toolchain->watch);
    toolkit_free(&toolchain->toolkit);
    buffer_free(&toolchain->archs);
    free(toolchain->nvrtc_version);
    free(toolchain->build_id);
    free(toolchain->pch_problem);
    free(toolchain);
}

struct request_context toolchain_context(const struct toolchain *toolchain, unsigned gpu_arch) {
    return (struct request_context){
        .toolchain = BYTES_OF(toolchain->identity[0]),
        .timed_toolchain = span_of(toolchain->identity, sizeof toolchain->identity),
        .include_dirs = buffer_span(&toolchain->toolkit.include_dirs),
        .archs = buffer_span(&toolchain->archs),
        .build_id = span_text(toolchain->build_id),
        .gpu_arch = gpu_arch,
    };
}

static void make_current(struct toolchain_manager *manager, struct toolchain *toolchain) {
    struct key identity = key_extend(toolchain->headers.contents_key, span_text(COMPILER_REVISION));
    toolchain->identity[0] = key_extend(identity, span_text(toolchain->build_id));
    toolchain->identity[1] = toolchain->headers.mtimes_key;
    assert(!manager->current);
    manager->current = toolchain_ref(toolchain);
    if (toolchain->toolkit.passed_over)
        log_line(LOG_WARNING, "CUDA_HOME is %s, which has no libnvrtc",
                 toolchain->toolkit.passed_over);
    log_line(LOG_INFO, "compiling with NVRTC %s from %s", toolchain->nvrtc_version,
             toolchain->toolkit.root);
}

static void finish_if_done(struct toolchain_load *load) {
    struct toolchain_manager *manager = load->manager;
    if (load->is_scanning || load->is_starting)
        return;
    if (manager) {
        if (load->problem.size == 0)
            buffer_append(&load->problem, buffer_span(&load->scan_problem));
        const char *problem = load->problem.size > 0 ? buffer_text(&load->problem) : NULL;
        if (!problem)
            make_current(manager, load->toolchain);
        else if (!manager->last_problem || strcmp(problem, manager->last_problem) != 0)
            log_line(LOG_ERR, "%s", problem);
        free(manager->last_problem);
        manager->last_problem = problem ? must_copy(span_text(problem)) : NULL;
        manager->load = NULL;

        struct list waiters;
        list_move(&waiters, &manager->waiters);
        for (struct list *item; (item = list_pop(&waiters));) {
            struct toolchain_waiter *waiter = CONTAINER_OF(item, struct toolchain_waiter, node);
            waiter->loaded(waiter, problem);
        }
    }
    toolchain_unref(load->toolchain);
    buffer_free(&load->problem);
    buffer_free(&load->scan_problem);
    free(load);
}

static void on_server_started(void *owner, const struct ready_message *ready, const char *problem) {
    struct toolchain_load *load = owner;
    if (ready) {
        load->toolchain->nvrtc_version = must_copy(ready->nvrtc_version);
        load->toolchain->build_id = must_copy(ready->build_id);
        buffer_append(&load->toolchain->archs, ready->archs);
        load->toolchain->pch_problem = ready->has_pch ? NULL : must_copy(ready->pch_problem);
    } else {
        buffer_append_text(&load->problem, problem);
    }
    load->is_starting = false;
    finish_if_done(load);
}

static void scan_headers(struct task *task) {
    struct toolchain_load *load = CONTAINER_OF(task, struct toolchain_load, scan);
    struct toolchain *toolchain = load->toolchain;
    toolkit_headers_scan(&toolchain->headers, buffer_span(&toolchain->toolkit.include_dirs),
                         &toolchain->watch, &load->scan_problem);
}

static void on_scanned(struct task *task) {
    struct toolchain_load *load = CONTAINER_OF(task, struct toolchain_load, scan);
    load->is_scanning = false;
    finish_if_done(load);
}

static void watch_layout(struct toolchain *toolchain) {
    const struct toolkit *toolkit = &toolchain->toolkit;
    const char *paths[] = {toolkit->library, toolkit->builtins, toolkit->linker,
                           toolkit->device_runtime};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        watch_route(&toolchain->watch, paths[i]);
        watch_contents(&toolchain->watch, paths[i]);
    }
    wire_for_each (path, buffer_span(&toolkit->spelled_dirs))
        watch_route(&toolchain->watch, path.data);
    wire_for_each (path, buffer_span(&toolkit->growing_dirs))
        watch_names(&toolchain->watch, path.data);
}

void toolchain_manager_load(struct toolchain_manager *manager, struct toolchain_waiter *waiter) {
    if (waiter)
        list_append(&manager->waiters, &waiter->node);
    if (manager->load)
        return;
    struct toolchain *toolchain = must_alloc(sizeof *toolchain);
    struct toolchain_load *load = manager->load = must_alloc(sizeof *load);
    *load =
        (struct toolchain_load){.manager = manager, .toolchain = toolchain, .is_scanning = true};
    toolchain->references = 1;
    watch_open(&toolchain->watch);
    if (toolkit_find(manager->chosen_toolkit, &toolchain->toolkit, &load->problem)) {
        watch_layout(toolchain);
        toolchain->server = fork_server_start(&toolchain->toolkit, manager->compile_memory,
                                              on_server_started, load, &load->problem);
        load->is_starting = toolchain->server != NULL;
    }
    work_queue_submit(&manager->work_queue, &load->scan, scan_headers, on_scanned);
}

static struct toolchain *current_if_unchanged(struct toolchain_manager *manager) {
    struct toolchain *toolchain = manager->current;
    if (toolchain && (toolchain->is_outdated || !fork_server_is_alive(toolchain->server) ||
                      watch_saw_change(&toolchain->watch))) {
        toolchain->is_outdated = true;
        manager->on_outdated(manager->owner);
        /* Otherwise its unread event would keep every client's invalidation fd ready. */
        watch_close(&toolchain->watch);
        manager->current = NULL;
        toolchain_unref(toolchain);
    }
    return manager->current;
}

struct toolchain *toolchain_manager_current_for_requests(struct toolchain_manager *manager) {
    struct toolchain *toolchain = manager->current;
    return toolchain && !endpoints_were_read_since(&toolchain->read_mark) && !toolchain->is_outdated
               ? toolchain
               : current_if_unchanged(manager);
}

void toolchain_manager_await(struct toolchain_manager *manager, struct toolchain_waiter *waiter) {
    if (current_if_unchanged(manager))
        waiter->loaded(waiter, NULL);
    else
        toolchain_manager_load(manager, waiter);
}

/* A client that reuses modules without asking learns of a new mount only from the daemon. */
static void on_mounts_changed(uv_poll_t *handle, int status, int events) {
    (void)status;
    (void)events;
    current_if_unchanged(CONTAINER_OF(handle, struct toolchain_manager, mounts_poll));
}

void toolchain_manager_init(struct toolchain_manager *manager, const char *chosen_toolkit,
                            uint64_t compile_memory, void (*on_outdated)(void *), void *owner) {
    *manager =
        (struct toolchain_manager){chosen_toolkit, compile_memory, on_outdated, .owner = owner};
    list_init(&manager->waiters);
    work_queue_init(&manager->work_queue);
    manager->mounts = mounts_open();
    if (manager->mounts >= 0 &&
        uv_poll_init(uv_default_loop(), &manager->mounts_poll, manager->mounts) == 0)
        uv_poll_start(&manager->mounts_poll, UV_PRIORITIZED, on_mounts_changed);
    else
        fd_close(&manager->mounts);
}

void toolchain_manager_stop(struct toolchain_manager *manager) {
    struct toolchain_load *load = manager->load;
    if (manager->mounts >= 0)
        uv_close((uv_handle_t *)&manager->mounts_poll, NULL);
    fd_close(&manager->mounts);
    toolchain_unref(manager->current);
    free(manager->last_problem);
    if (!load)
        return;
    load->manager = NULL;
    fork_server_free(load->toolchain->server);
    load->toolchain->server = NULL;
    load->is_starting = false;
    finish_if_done(load);
}
