#include "client/dropin/hooks.h"

static bool wants(const char *symbol) {
    (void)symbol;
    return false;
}

const struct interposer jitlink_interposer = {"libnvJitLink", wants, NULL};
