/* Sorts a request's options for nvcc. Most reach nvcc as the user gave them. */
#pragma once

#include "client/lib/base/error.h"
#include "proto/wire.h"

/* Start with zeros. */
struct nvcc_options {
    struct buffer passed;  /* list */
    struct buffer targets; /* list: -arch, -code and -gencode, which the daemon resolves */
    bool is_relocatable, asks_for_link, asks_for_lto;
};

/* Refuses options that would have nvcc write other files, or do something else than compile. */
kcache_error *nvcc_options_sort(struct span words, struct nvcc_options *options);
void nvcc_options_free(struct nvcc_options *options);

/* nvcc puts paths between double quotes for a shell, and splits lists of paths at commas. */
bool nvcc_takes_path(struct span path);
