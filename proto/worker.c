#include "proto/worker.h"

#include "proto/locations.h"

void compiler_environment(char *kept[COMPILER_VARIABLES]) {
    /* malloc gets huge pages, as page faults take a quarter of a large compile in a new fork. */
    static char tunables[] = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
    kept[0] = tunables;
    keep_environment((const char *const[COMPILER_VARIABLES - 1]){"TZ", "LD_LIBRARY_PATH"},
                     kept + 1);
}

// clang-format off
SCHEMA(ready, LENIENT,
       FIELD(ready_message, 1, BYTES, release),
       FIELD(ready_message, 2, BYTES, nvrtc_version),
       FIELD(ready_message, 3, BYTES, build_id),
       FIELD(ready_message, 4, LIST, archs),
       FIELD(ready_message, 5, NUMBER, has_pch),
       FIELD(ready_message, 6, BYTES, pch_problem));

SCHEMA(pch, STRICT,
       FIELD(pch_message, 1, NUMBER, is_to_be_made),
       FIELD(pch_message, 2, NUMBER, image_size),
       FIELD(pch_message, 3, NUMBER, size));

SCHEMA(exited, STRICT,
       FIELD(exited_message, 1, NUMBER, wait_status));

SCHEMA(job, STRICT,
       FIELD(job_message, 1, BYTES, toolchain),
       FIELD(job_message, 2, BYTES, source),
       FIELD(job_message, 3, BYTES, name),
       FIELD(job_message, 4, BYTES, arch),
       FIELD(job_message, 5, LIST, options),
       FIELD(job_message, 6, LIST, headers),
       FIELD(job_message, 7, LIST, name_expressions),
       FIELD(job_message, 8, BYTES, workdir),
       FIELD(job_message, 9, BYTES, shell_workdir),
       FIELD(job_message, 10, NUMBER, flags),
       FIELD(job_message, 11, LIST, link_inputs));

SCHEMA(probe, STRICT,
       FIELD(probe_message, 1, BYTES, path));

SCHEMA(probed, STRICT,
       FIELD(probed_message, 1, NUMBER, state),
       FIELD(probed_message, 2, NUMBER, device),
       FIELD(probed_message, 3, NUMBER, inode),
       FIELD(probed_message, 4, NUMBER, mtime),
       FIELD(probed_message, 5, BYTES, contents));
// clang-format on
