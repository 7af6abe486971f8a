#include "tests/bench/measure.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/scratch.h"

double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

void samples_add(struct buffer *samples, double value) {
    buffer_append(samples, span_of(&value, sizeof value));
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double samples_take_median(struct buffer *samples) {
    return samples_take_quantile(samples, 0.5);
}

double samples_take_quantile(struct buffer *samples, double share) {
    size_t count = samples->size / sizeof(double);
    require(samples->data);
    qsort(samples->data, count, sizeof(double), compare_doubles);
    double value = ((double *)samples->data)[(size_t)((double)count * share)];
    buffer_free(samples);
    return value;
}

double resident_mb(pid_t pid) {
    const char *line = strstr(read_bytes(text("/proc/%d/status", pid)).data, "VmRSS:");
    require(line);
    return strtod(line + strlen("VmRSS:"), NULL) * 1024 / 1e6;
}

void print_target(const char *name, double value, enum bound bound, double target,
                  const char *unit) {
    bool is_met = bound == AT_MOST ? value <= target : value >= target;
    printf("  %-50s %8.3f%s, target %s %g%s: %s\n", name, value, unit,
           bound == AT_MOST ? "at most" : "at least", target, unit, is_met ? "met" : "MISSED");
}
