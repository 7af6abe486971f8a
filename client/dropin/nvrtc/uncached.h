/*
 * Counts and times the compiles that are left to the real library.
 *
 * The real function returns straight to its caller, as the drop-in must leave the stack alone. But
 * a caller that has compiled asks for the result at once, so the time runs until that thread's next
 * call to NVRTC.
 */
#pragma once

void uncached_compile_begin(void);

/* Does nothing unless this thread has begun one. */
void uncached_compile_end(void);
