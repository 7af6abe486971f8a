/* The environment variables that NVRTC reads. A worker gets none of them. */
#pragma once

/* The name of a variable that is set and can change what NVRTC gives, or NULL. */
const char *nvrtc_steering_variable(void);
