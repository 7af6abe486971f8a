/* The library's decisions that need no daemon and no GPU. */
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/gpu/launch_check.h"
#include "client/lib/visible_gpu.h"
#include "tests/support/scratch.h"

static void add_gpu(const char *bus, const char *model, const char *uuid, int minor) {
    write_text(
        text("proc/driver/nvidia/gpus/%s/information", bus),
        text("Model: \t\t %s\nGPU UUID: \t GPU-%s\nDevice Minor: \t %d\n", model, uuid, minor));
    write_text(text("dev/nvidia%d", minor), "");
}

static const char *first_gpu(const char *visible_devices) {
    SCOPED_BUFFER(uuid);
    if (visible_devices)
        setenv("CUDA_VISIBLE_DEVICES", visible_devices, 1);
    else
        unsetenv("CUDA_VISIBLE_DEVICES");
    enum visible_gpu result = visible_gpu(".", &uuid);
    return result == GPU_KNOWN  ? text("%s", buffer_text(&uuid))
           : result == GPU_NONE ? "none"
                                : "unsure";
}

TEST(the_first_visible_gpu_is_found_as_cuda_would) {
    unsetenv("CUDA_DEVICE_ORDER");
    assert_string_equal(first_gpu(NULL), "none");
    write_text("dev/nvidiactl", "");
    assert_string_equal(first_gpu(NULL), "unsure");

    add_gpu("0000:1b:00.0", "H100", "aa", 2);
    add_gpu("0000:4e:00.0", "H100", "bb", 0);
    add_gpu("0000:9a:00.0", "H100", "cc", 1);
    assert_string_equal(first_gpu(NULL), "aa");
    assert_string_equal(first_gpu("2,0"), "cc");
    assert_string_equal(first_gpu("GPU-bb,0"), "bb");
    for (const char *const *hiding = WORDS("", "-1", "3"); *hiding; hiding++)
        assert_string_equal(first_gpu(*hiding), "none");

    unlink("dev/nvidia2"); /* a container that was not given it */
    assert_string_equal(first_gpu("0"), "bb");
    add_gpu("0000:ca:00.0", "L4", "dd", 3);
    assert_string_equal(first_gpu("0"), "unsure");
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    assert_string_equal(first_gpu("2"), "dd");
}

static const char *complaint(kcache_error *error) {
    const char *message = text("%s", error ? error->message : "");
    kcache_error_free(error);
    return message;
}

TEST(launches_are_checked_against_the_kernel_table) {
    const kcache_param params[] = {{0, 8}, {8, 4}};
    kcache_kernel kernel = {.name = "k", .params = params, .param_count = 2, .max_threads = 128};
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    char packed[32] = "";
    void *args[] = {packed, NULL};
    assert_string_equal(complaint(check_launch_args(&kernel, args, 1)),
                        "k takes 2 arguments, but got 1");
    assert_contains(complaint(check_launch_args(&kernel, args, 2)), "args[1] for k is NULL");
    for (size_t size = 0; size < sizeof packed; size++)
        assert_int_equal(complaint(check_launch_packed(&kernel, packed, size))[0] == '\0',
                         size >= 12 && size <= 16);
    config.block[0] = 128;
    assert_string_equal(complaint(check_launch_shape(&kernel, config.grid, config.block)), "");
    config.block[1] = 2;
    assert_contains(complaint(check_launch_shape(&kernel, config.grid, config.block)),
                    "__launch_bounds__ allow 128");
    config.grid[2] = 0;
    assert_contains(complaint(check_launch_shape(&kernel, config.grid, config.block)),
                    "grid 1x1x0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_first_visible_gpu_is_found_as_cuda_would),
        SCRATCH_TEST(launches_are_checked_against_the_kernel_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
