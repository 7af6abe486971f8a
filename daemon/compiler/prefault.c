#include "daemon/compiler/prefault.h"

#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Linux 5.14's. An older kernel refuses them, and the faults come as they would have. */
enum { POPULATE_READ = 22, POPULATE_WRITE = 23, STEP_BYTES = 1 << 20 };

/* About what a compile with a few hundred headers adds. */
enum { HEAP_ROOM_BYTES = 16 << 20 };

/* False if a job came first. */
static bool populate(int socket, uintptr_t start, size_t size, int advice) {
    uintptr_t end = start + size;
    start -= start % (uintptr_t)sysconf(_SC_PAGESIZE);
    for (; start < end; start += STEP_BYTES) {
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 0) != 0)
            return false;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
        madvise((void *)start, end - start < STEP_BYTES ? end - start : STEP_BYTES, advice);
    }
    return true;
}

static int populate_object(struct dl_phdr_info *object, size_t size, void *socket) {
    (void)size;
    if (strstr(object->dlpi_name, "nvJitLink")) /* large, and seldom used */
        return 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            !populate(*(int *)socket, object->dlpi_addr + segment->p_vaddr, segment->p_memsz,
                      segment->p_flags & PF_W ? POPULATE_WRITE : POPULATE_READ))
            return 1;
    }
    return 0;
}

void prefault_until_readable(int socket) {
    void *volatile room = malloc(HEAP_ROOM_BYTES); /* the heap keeps it */
    free(room);
    size_t heap_size = mallinfo2().arena;
    if (populate(socket, (uintptr_t)sbrk(0) - heap_size, heap_size, POPULATE_WRITE))
        dl_iterate_phdr(populate_object, &socket);
}
