// This function has a file of its own so that the build needs a device link.
__device__ int weight(int value) { return value * value; }
