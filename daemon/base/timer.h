/* A one-shot timer whose owner can be freed at once, which a bare uv_timer_t does not allow. */
#pragma once

#include <stdint.h>

struct timer;

struct timer *timer_new(void (*expired)(void *owner), void *owner);
void timer_free(struct timer *timer);

/* Starts the timer, or restarts it with the new delay if it is running. */
void timer_start(struct timer *timer, uint64_t delay_ms);
void timer_stop(struct timer *timer);
