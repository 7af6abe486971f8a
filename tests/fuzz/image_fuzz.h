#pragma once

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's entry point. The unit tests call it too, on seeded input. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
