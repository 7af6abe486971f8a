#pragma once

constexpr int COUNT = 128;

// Replaces COUNT values on the GPU with the running sums of their weights.
void scan_weights(int *values);
