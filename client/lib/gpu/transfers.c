/*
 * Copies and fills. The GPU can reach only pinned host memory, so ordinary memory is staged: copied
 * through the queue's pinned staging area. That area is divided into segments, so that this process
 * fills or empties one segment while the GPU works on another.
 */
#include <inttypes.h>

#include "client/lib/gpu/heap.h"
#include "client/lib/gpu/host_buffers.h"
#include "client/lib/gpu/modules.h"
#include "client/lib/gpu/queue.h"

static struct memory_command command_for(enum command_type type, uint64_t address, size_t bytes) {
    return (struct memory_command){
        .header = {type, 0, sizeof(struct memory_command)}, .address = address, .bytes = bytes};
}

/* Cuts a `piece` of at most one segment off `whole`, and waits for staging memory for it. */
static kcache_error *stage(struct gpu_call *call, struct memory_command *whole,
                           struct memory_command *piece) {
    kcache_queue *queue = call->queue;
    *piece = *whole;
    piece->bytes = whole->bytes < SEGMENT_BYTES ? whole->bytes : SEGMENT_BYTES;
    if (queue->segment_used + piece->bytes > SEGMENT_BYTES) {
        size_t next = (queue->segment + 1) % STAGING_SEGMENTS;
        kcache_error *error =
            gpu_call_wait(call, call->queue, queue->segment_busy_until[next], true);
        if (error)
            return error;
        queue->segment = next;
        queue->segment_used = 0;
    }
    piece->host_slot = STAGING_SLOT;
    piece->host_offset = queue->segment * SEGMENT_BYTES + queue->segment_used;
    queue->segment_used += round_up(piece->bytes, CACHE_LINE);
    whole->address += piece->bytes;
    whole->bytes -= piece->bytes;
    return NULL;
}

static kcache_error *push_staged(struct gpu_call *call, const struct memory_command *piece) {
    kcache_error *error = queue_push(call, &piece->header);
    if (!error)
        call->queue->segment_busy_until[call->queue->segment] = call->queue->submitted;
    return error;
}

static kcache_error *upload_staged(struct gpu_call *call, struct memory_command rest,
                                   const char *data) {
    kcache_error *error = NULL;
    for (struct memory_command piece; !error && rest.bytes > 0; data += piece.bytes) {
        error = stage(call, &rest, &piece);
        if (error)
            break;
        memcpy(call->queue->memory->staging + piece.host_offset, data, piece.bytes);
        error = push_staged(call, &piece);
    }
    return error;
}

/* Keeps one piece ahead: the GPU writes the next piece while this thread copies the last out. */
static kcache_error *download_staged(struct gpu_call *call, struct memory_command rest,
                                     char *data) {
    struct memory_command arriving = {0};
    for (uint64_t arrival = 0; rest.bytes > 0 || arriving.bytes > 0;) {
        struct memory_command next = {0};
        kcache_error *error = rest.bytes > 0 ? stage(call, &rest, &next) : NULL;
        if (!error && next.bytes > 0)
            error = push_staged(call, &next);
        if (!error && next.bytes > 0)
            error = queue_push_bare(call, COMMAND_MARK);
        uint64_t next_arrival = call->queue->submitted;
        if (!error && arriving.bytes > 0)
            error = queue_confirm(call, arrival);
        if (error)
            return error;
        memcpy(data, call->queue->memory->staging + arriving.host_offset, arriving.bytes);
        data += arriving.bytes;
        arriving = next;
        arrival = next_arrival;
    }
    return NULL;
}

/* The GPU uses the caller's memory directly, so no interruption may end the call before the copy.
 */
static kcache_error *transfer_directly(struct gpu_call *call,
                                       const struct memory_command *command) {
    kcache_error *error = queue_push(call, &command->header);
    if (error || !interrupt_has_check())
        return error ? error : queue_sync(call);
    struct interruption suspended = interrupt_suspend();
    error = queue_sync(call);
    interrupt_resume(suspended);
    return error;
}

/* True if a direct copy would have to wait for earlier work, where it could not be interrupted. */
static bool would_outlast_check(kcache_queue *queue) {
    return interrupt_has_check() && queue_has_work(queue);
}

/* Copies either way, and returns once the caller may use `data` again. */
static kcache_error *transfer(struct gpu_call *call, struct memory_command command, void *data) {
    kcache_queue *queue = call->queue;
    if (host_buffers_locate(call->gpu, data, &command) && would_outlast_check(queue)) {
        kcache_error *error = queue_push_bare(call, COMMAND_MARK);
        if (error || (error = gpu_call_wait(call, queue, queue->submitted, true)))
            return error;
    }
    /* If another thread has queued more work meanwhile, the copy is staged. */
    if (host_buffers_locate(call->gpu, data, &command) && !would_outlast_check(queue))
        return transfer_directly(call, &command);
    if (!queue_has_work(queue)) /* keeps small copies on pages that are in the cache */
        queue->segment = queue->segment_used = 0;
    return command.header.type == COMMAND_UPLOAD ? upload_staged(call, command, data)
                                                 : download_staged(call, command, data);
}

static kcache_error *check_data(const void *data) {
    return data ? NULL : error_new(KCACHE_ERROR_INVALID, "the host's side of a copy is NULL");
}

static kcache_code copy_buffer(kcache_queue *queue, struct memory_command command, const void *data,
                               bool is_async) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, is_async ? CALL_PLAIN : CALL_TRANSFER, 0);
    if (error || command.bytes == 0)
        return gpu_call_end(&call, error);
    error = check_data(data);
    if (!error)
        error = heap_check(call.gpu, command.address, command.bytes);
    if (error || !is_async)
        return gpu_call_end(&call, error ? error : transfer(&call, command, (void *)data));
    if (host_buffers_locate(call.gpu, data, &command))
        error = queue_push(&call, &command.header);
    else
        error = error_new(KCACHE_ERROR_INVALID,
                          "the %" PRIu64
                          " bytes at %p are not in one host buffer; an asynchronous copy "
                          "needs memory from kcache_host_alloc",
                          command.bytes, data);
    return gpu_call_end(&call, error);
}

kcache_code kcache_queue_upload(kcache_queue *queue, uint64_t to, const void *from, size_t size) {
    return copy_buffer(queue, command_for(COMMAND_UPLOAD, to, size), from, false);
}

kcache_code kcache_queue_download(kcache_queue *queue, void *to, uint64_t from, size_t size) {
    return copy_buffer(queue, command_for(COMMAND_DOWNLOAD, from, size), to, false);
}

kcache_code kcache_queue_upload_async(kcache_queue *queue, uint64_t to, const void *from,
                                      size_t size) {
    return copy_buffer(queue, command_for(COMMAND_UPLOAD, to, size), from, true);
}

kcache_code kcache_queue_download_async(kcache_queue *queue, void *to, uint64_t from, size_t size) {
    return copy_buffer(queue, command_for(COMMAND_DOWNLOAD, from, size), to, true);
}

kcache_code kcache_queue_copy(kcache_queue *queue, uint64_t to, uint64_t from, size_t size) {
    struct gpu_call call;
    struct memory_command command = command_for(COMMAND_COPY, to, size);
    command.source = from;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_PLAIN, 0);
    if (error || size == 0)
        return gpu_call_end(&call, error);
    error = heap_check(call.gpu, to, size);
    if (!error)
        error = heap_check(call.gpu, from, size);
    if (!error && to < from + size && from < to + size)
        error = error_new(KCACHE_ERROR_INVALID, "the two sides of a copy overlap");
    return gpu_call_end(&call, error ? error : queue_push(&call, &command.header));
}

static kcache_error *fill(struct gpu_call *call, struct memory_command command, const void *pattern,
                          size_t pattern_size) {
    uint32_t value = 0;
    if (!pattern || (pattern_size != 1 && pattern_size != 2 && pattern_size != 4))
        return error_new(KCACHE_ERROR_INVALID, "a fill needs a pattern of 1, 2 or 4 bytes, not %zu",
                         pattern ? pattern_size : 0);
    if (command.address % pattern_size != 0 || command.bytes % pattern_size != 0)
        return error_new(KCACHE_ERROR_INVALID,
                         "the address and size of a fill must be multiples of its pattern's %zu "
                         "bytes",
                         pattern_size);
    memcpy(&value, pattern, pattern_size);
    command.pattern = value;
    command.pattern_size = (uint32_t)pattern_size;
    kcache_error *error = heap_check(call->gpu, command.address, command.bytes);
    return error ? error : queue_push(call, &command.header);
}

kcache_code kcache_queue_fill(kcache_queue *queue, uint64_t address, size_t size,
                              const void *pattern, size_t pattern_size) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_PLAIN, 0);
    if (!error && size > 0)
        error = fill(&call, command_for(COMMAND_FILL, address, size), pattern, pattern_size);
    return gpu_call_end(&call, error);
}

/* Turns the command's address from an offset within the variable into an address on the GPU. */
static kcache_error *locate_global(struct gpu_call *call, const kcache_module *module,
                                   const char *name, struct memory_command *command) {
    struct global_record global;
    struct gpu_module *loaded = NULL;
    struct gpu_reply reply;
    if (!module || !name)
        return error_new(KCACHE_ERROR_INVALID, "the module or the name of a variable is NULL");
    kcache_error *error = module_find_global(module, name, &global);
    if (error)
        return error;
    if (command->address > global.size || command->bytes > global.size - command->address)
        return error_new(KCACHE_ERROR_INVALID,
                         "%" PRIu64 " bytes from offset %" PRIu64 " pass the end of %s, which has "
                         "%" PRIu64,
                         command->bytes, command->address, global.name.data, global.size);
    error = gpu_module_get(call, module, true, &loaded);
    if (error)
        return error;
    loaded->has_state = true; /* even for a read, as the address holds only in this executor */
    error = gpu_rpc(
        call,
        GPU_REQUEST(LAUNCH_FIND_GLOBAL, -1, false, .slot = loaded->slot, .symbol = global.symbol),
        &reply);
    if (!error)
        command->address += reply.message.address;
    return error;
}

static kcache_code copy_global(kcache_queue *queue, const kcache_module *module, const char *name,
                               struct memory_command command, const void *data) {
    struct gpu_call call;
    kcache_error *error = gpu_call_begin_on(&call, queue, CALL_TRANSFER, 0);
    if (!error && command.bytes > 0)
        error = check_data(data);
    if (!error)
        error = locate_global(&call, module, name, &command);
    if (!error && command.bytes > 0)
        error = transfer(&call, command, (void *)data);
    return gpu_call_end(&call, error);
}

kcache_code kcache_queue_write_global(kcache_queue *queue, const kcache_module *module,
                                      const char *name, size_t offset, const void *from,
                                      size_t size) {
    return copy_global(queue, module, name, command_for(COMMAND_UPLOAD, offset, size), from);
}

kcache_code kcache_queue_read_global(kcache_queue *queue, const kcache_module *module,
                                     const char *name, size_t offset, void *to, size_t size) {
    return copy_global(queue, module, name, command_for(COMMAND_DOWNLOAD, offset, size), to);
}
