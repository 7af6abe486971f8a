/* The compiler's memory: kept warm, and watched for running out. */
#pragma once

/* Makes malloc keep what NVRTC frees, which spares each compile thousands of page faults. */
void heap_keep_freed_memory(void);

/*
 * From now on a failed allocation ends the process with WORKER_EXIT_MEMORY. NVRTC would report it
 * as an ordinary compile error, or carry on without. A thread that cannot start for another reason
 * than memory is noted as a mishap.
 */
void heap_exit_when_exhausted(void);

/* Makes forks allocate in new, huge pages, and not in gaps of this heap, which they must copy. */
void heap_retire_free_memory(void);
