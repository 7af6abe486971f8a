/* What the benchmarks share: a fine clock, medians, and the verdict on a target. */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"

double now_us(void);

void samples_add(struct buffer *samples, double value);
/* Empties them. */
double samples_take_median(struct buffer *samples);
double samples_take_quantile(struct buffer *samples, double share);

double resident_mb(pid_t pid);

enum bound { AT_MOST, AT_LEAST };
void print_target(const char *name, double value, enum bound bound, double target,
                  const char *unit);
