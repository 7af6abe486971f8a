#include "daemon/executor/instances.h"

#include "daemon/executor/deferred_work.h"
#include "daemon/executor/gate.h"

enum { GATE_PATIENCE_US = 250 * 1000, MOST_UNUSED = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list shared = {&shared, &shared}; /* the latest to be put back comes last */
static uint64_t unused_bytes, unused_count, most_unused_bytes;

void instances_start(uint64_t unused_bytes_limit) {
    most_unused_bytes = unused_bytes_limit;
}

/* By the bytes, as a client's word for a module's id could be false. */
static struct instance *share(const struct load_message *load) {
    struct instance *found = NULL;
    pthread_mutex_lock(&lock);
    list_for_each (item, &shared) {
        struct instance *instance = CONTAINER_OF(item, struct instance, node);
        if (span_equal(buffer_span(&instance->table), load->kernels) &&
            span_equal(buffer_span(&instance->image), load->image)) {
            found = instance;
            break;
        }
    }
    if (found && found->users++ == 0) {
        unused_bytes -= found->bytes;
        unused_count--;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static struct instance *load_anew(const struct load_message *load, struct problem *problem) {
    struct instance *instance = instance_load(load, problem);
    if (!instance)
        return NULL;
    instance->users = 1;
    if (instance->is_shared) {
        pthread_mutex_lock(&lock);
        list_append(&shared, &instance->node);
        pthread_mutex_unlock(&lock);
    }
    return instance;
}

struct instance *instances_take(const struct load_message *load, struct problem *problem) {
    struct instance *instance = load->is_shared ? share(load) : NULL;
    if (instance)
        return instance;
    bool is_closed = gate_close(GATE_PATIENCE_US);
    instance = load->is_shared ? share(load) : NULL; /* another client may have been first */
    if (!is_closed) {
        COMPLAIN(problem, FAILURE_ELSEWHERE, "the driver loads no module while a kernel runs");
        return instance;
    }
    if (!instance)
        instance = load_anew(load, problem);
    gate_open();
    return instance;
}

static void evict_oldest_unused(void) {
    list_for_each (item, &shared) {
        struct instance *instance = CONTAINER_OF(item, struct instance, node);
        if (instance->users == 0) {
            list_remove(item);
            unused_bytes -= instance->bytes;
            unused_count--;
            deferred_work_release(instance_unload, instance, CHARGE_GPU, 0);
            return;
        }
    }
}

void instances_put_back(struct instance *instance) {
    if (!instance->is_shared) {
        deferred_work_release(instance_unload, instance, CHARGE_GPU, instance->bytes);
        return;
    }
    pthread_mutex_lock(&lock);
    list_remove(&instance->node);
    list_append(&shared, &instance->node);
    if (--instance->users == 0) {
        unused_bytes += instance->bytes;
        unused_count++;
    }
    while (unused_bytes > most_unused_bytes || unused_count > MOST_UNUSED)
        evict_oldest_unused();
    pthread_mutex_unlock(&lock);
}
