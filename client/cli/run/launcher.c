#include "client/cli/run/launcher.h"

#include <errno.h>
#include <unistd.h>

#include "client/runs/programs.h"
#include "proto/dropin.h"
#include "proto/locations.h"

bool names_compiler(const char *word) {
    return (strchr(word, '/') && access(word, X_OK) == 0) ||
           program_can_be_launched(program_named(word));
}

int command_launcher(char **argv) {
    SCOPED_BUFFER(path);
    helper_locate(&path, LAUNCHER_PROGRAM);
    argv[-1] = (char *)buffer_text(&path); /* in the place of "kcache" */
    execv(argv[-1], argv - 1);
    return report_failure(KCACHE_ERROR_FILE, false, "cannot run %s: %s; reinstall kcache", argv[-1],
                          strerror(errno));
}
