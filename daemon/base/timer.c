#include "daemon/base/timer.h"

#include <uv.h>

#include "util/alloc.h"

struct timer {
    uv_timer_t handle;
    void (*expired)(void *owner);
};

struct timer *timer_new(void (*expired)(void *owner), void *owner) {
    struct timer *timer = must_alloc(sizeof *timer);
    uv_timer_init(uv_default_loop(), &timer->handle);
    timer->handle.data = owner;
    timer->expired = expired;
    return timer;
}

static void on_closed(uv_handle_t *handle) {
    free(handle);
}

void timer_free(struct timer *timer) {
    if (timer)
        uv_close((uv_handle_t *)&timer->handle, on_closed);
}

static void on_expired(uv_timer_t *handle) {
    CONTAINER_OF(handle, struct timer, handle)->expired(handle->data);
}

void timer_start(struct timer *timer, uint64_t delay_ms) {
    uv_timer_start(&timer->handle, on_expired, delay_ms, 0);
}

void timer_stop(struct timer *timer) {
    uv_timer_stop(&timer->handle);
}
