#include "tests/support/toolkits.h"

#include "tests/support/daemon.h"

const char *real_library(void) {
    struct daemon *daemon = daemon_start("finder", NULL);
    const cJSON *toolkit = cJSON_GetObjectItem(status_of(daemon->client), "toolkit");
    daemon_stop(daemon);
    return json_string(toolkit, "library");
}

void make_toolkit(const char *library, const char *lib_dir, const char *include_dir, int mark) {
    write_text(text("%s/mark.h", include_dir), text("#define MARK %d\n", mark));
    const char *script = "mkdir -p \"$2\" && ln -s \"${1%/*}\"/libnvrtc*.so.* \"$2\"";
    assert_int_equal(run(WORDS("sh", "-c", script, "sh", library, lib_dir))->status, 0);
}
