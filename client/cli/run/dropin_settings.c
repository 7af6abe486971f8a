#include "client/cli/run/dropin_settings.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/shared/audit_library.h"
#include "proto/dropin.h"
#include "proto/locations.h"

static void add(struct dropin_settings *settings, const char *name, const char *folder,
                const char *value) {
    struct setting *setting = &settings->items[settings->count++];
    *setting = (struct setting){.name = name, .kind = folder ? SETTING_LIBRARIES : SETTING_PLAIN};
    buffer_printf(&setting->value, "%s%s%s", folder ? folder : "", folder ? "/" : "", value);
    buffer_text(&setting->value); /* `data` is used as a string */
    if (setting->value.failed)
        abort();
}

int dropin_settings_find(struct dropin_settings *settings, bool turns_off_own_caches) {
    SCOPED_BUFFER(path);
    char folder[PATH_MAX];
    helper_locate(&path, DROPIN_LIBRARY);
    *strrchr(buffer_text(&path), '/') = '\0';
    const char *found = realpath(path.data, folder) ? folder : path.data;
    buffer_append_text(&settings->folder, found);
    add(settings, "LD_PRELOAD", found, DROPIN_LIBRARY);
    for (size_t i = 0; i < settings->count; i++) {
        if (access(buffer_text(&settings->items[i].value), R_OK) != 0)
            return report_failure(KCACHE_ERROR_FILE, false, "%s is missing; reinstall kcache",
                                  settings->items[i].value.data);
    }
    if (strpbrk(found, " :$\n"))
        return report_failure(
            KCACHE_ERROR_FILE, false,
            "the loader cannot take libraries from %s; install kcache in a folder "
            "with no space, colon or dollar sign in its path",
            found);
    /* AddressSanitizer would refuse to start behind a preloaded library. */
    add(settings, "ASAN_OPTIONS", NULL, "verify_asan_link_order=0");
    settings->items[settings->count - 1].kind = SETTING_OPTIONS;
    if (turns_off_own_caches) {
        add(settings, "CUPY_CACHE_IN_MEMORY", NULL, "1");
        add(settings, "USE_PYTORCH_KERNEL_CACHE", NULL, "0");
    }
    /* A list of libraries with no value adds nothing, and only takes the old entry out. */
    if (has_inherited_audit_library()) {
        add(settings, "LD_AUDIT", NULL, "");
        settings->items[settings->count - 1].kind = SETTING_LIBRARIES;
    }
    return KEEP_GOING;
}

void dropin_settings_free(struct dropin_settings *settings) {
    buffer_free(&settings->folder);
    for (size_t i = 0; i < settings->count; i++)
        buffer_free(&settings->items[i].value);
}

/* Another copy of the same library is dropped: one drop-in is enough. */
static void append_other_libraries(struct buffer *out, const char *rest, const char *own_name) {
    while (*rest) {
        struct span item = span_of(rest, strcspn(rest, ": "));
        if (item.size > 0 && !span_contains(item, own_name))
            buffer_printf(out, ":%.*s", SPAN_FORMAT(item));
        rest += item.size + (rest[item.size] != '\0');
    }
}

/* Unlike LD_PRELOAD, this list is not split at spaces. */
static void append_other_auditors(struct buffer *out, struct span rest) {
    for (const char *separator = ""; rest.size > 0;) {
        struct span item = span_cut(&rest, ':');
        if (item.size > 0 && !is_audit_library(item)) {
            buffer_printf(out, "%s%.*s", separator, SPAN_FORMAT(item));
            separator = ":";
        }
    }
}

void setting_append_joined(struct buffer *out, const struct setting *setting) {
    const char *value = buffer_span(&setting->value).data;
    const char *earlier = environment_value(setting->name);
    bool is_there = earlier && setting->kind == SETTING_OPTIONS && strstr(earlier, value);
    buffer_append_text(out, is_there ? earlier : value);
    if (setting->kind == SETTING_LIBRARIES && !*value)
        append_other_auditors(out, span_text(earlier));
    else if (earlier && setting->kind == SETTING_LIBRARIES)
        append_other_libraries(out, earlier, strrchr(value, '/'));
    else if (earlier && setting->kind == SETTING_OPTIONS && !is_there)
        buffer_printf(out, ":%s", earlier);
}
