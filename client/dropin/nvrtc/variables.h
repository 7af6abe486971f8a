/* The state of the calling process that NVRTC heeds, and that a worker does not share. */
#pragma once

/* The name of an environment variable that is set and can change what NVRTC gives or does, or NULL.
 * For this thread's floating-point mode it is a phrase that can stand where such a name does. */
const char *nvrtc_steering_variable(void);
