#include "client/cli/run/env.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/shared/audit_library.h"
#include "client/cli/shared/format.h"
#include "proto/locations.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache env [--format shell|systemd|docker] [--no-framework-cache]\n"
    "Prints the settings with which 'kcache run' sends a program's compiles through the daemon.\n"
    "\n"
    "Examples:\n"
    "  eval \"$(kcache env)\"                                for this shell\n"
    "  kcache env --format systemd                         for the [Service] part of a unit\n"
    "  docker run $(kcache env --format docker) IMAGE ...  for docker or podman\n";

/* How a setting is joined with the value that its variable already has. */
enum setting_kind {
    SETTING_PLAIN,   /* replaces that value */
    SETTING_PRELOAD, /* goes before the other libraries */
    SETTING_OPTIONS, /* goes before the other options, unless it is there already */
    SETTING_AUDIT,   /* has no value, and only removes kcache's audit library from the list */
};

struct setting {
    const char *name, *value;
    enum setting_kind kind;
};

struct dropin_settings {
    struct buffer folder;  /* holds the drop-in and kcached-compile */
    struct buffer library; /* the drop-in's path */
    struct buffer triton;  /* the folder of the cache manager for Triton */
    VECTOR(struct setting) list;
};

static void add(struct dropin_settings *settings, enum setting_kind kind, const char *name,
                const char *value) {
    require_memory(vector_push(&settings->list, (struct setting){name, value, kind}));
}

/* An enclosing kcache run may have set the variable, and then it is not the user's. */
static bool has_users_triton_manager(void) {
    const char *manager = environment_value(TRITON_MANAGER_VARIABLE);
    return manager && (strcmp(manager, TRITON_MANAGER) != 0 || !environment_value(TRITON_VARIABLE));
}

static void add_triton_manager(struct dropin_settings *settings) {
    buffer_printf(&settings->triton, "%s/" TRITON_PACKAGE, buffer_text(&settings->folder));
    add(settings, SETTING_PLAIN, TRITON_MANAGER_VARIABLE, TRITON_MANAGER);
    add(settings, SETTING_PLAIN, TRITON_VARIABLE, buffer_text(&settings->triton));
    require_memory(!settings->triton.failed);
}

static int dropin_settings_find(struct dropin_settings *settings, bool turns_off_framework_caches) {
    SCOPED_BUFFER(path);
    char folder[PATH_MAX];
    /* Only an executable can be located, and the package's libraries lack that mode. */
    helper_locate(&path, "kcached-compile");
    *strrchr(buffer_text(&path), '/') = '\0';
    const char *found = realpath(path.data, folder) ? folder : path.data;
    buffer_append_text(&settings->folder, found);
    buffer_printf(&settings->library, "%s/" DROPIN_LIBRARY, found);
    const char *library = buffer_text(&settings->library);
    require_memory(!settings->library.failed);
    if (access(library, R_OK) != 0)
        return report_failure(KCACHE_ERROR_FILE, false, "%s is missing; reinstall kcache", library);
    if (strpbrk(found, " :$\n"))
        return report_failure(KCACHE_ERROR_FILE, false,
                              "the loader cannot take libraries from %s; install kcache in a "
                              "folder with no space, colon or dollar sign in its path",
                              found);
    add(settings, SETTING_PRELOAD, "LD_PRELOAD", library);
    /* AddressSanitizer would refuse to start behind a preloaded library. */
    add(settings, SETTING_OPTIONS, "ASAN_OPTIONS", "verify_asan_link_order=0");
    if (!has_users_triton_manager())
        add_triton_manager(settings);
    if (turns_off_framework_caches) {
        add(settings, SETTING_PLAIN, "CUPY_CACHE_IN_MEMORY", "1");
        add(settings, SETTING_PLAIN, "USE_PYTORCH_KERNEL_CACHE", "0");
    }
    if (has_inherited_audit_library())
        add(settings, SETTING_AUDIT, "LD_AUDIT", "");
    return KEEP_GOING;
}

static void dropin_settings_free(struct dropin_settings *settings) {
    buffer_free(&settings->folder);
    buffer_free(&settings->library);
    buffer_free(&settings->triton);
    vector_free(&settings->list);
}

/* Leaves out any other copy of the drop-in, since one is enough. */
static void append_other_libraries(struct buffer *out, const char *rest, const char *own_name) {
    while (*rest) {
        struct span item = span_of(rest, strcspn(rest, ": "));
        if (item.size > 0 && !span_contains(item, own_name))
            buffer_printf(out, ":%.*s", SPAN_FORMAT(item));
        rest += item.size + (rest[item.size] != '\0');
    }
}

/* Unlike LD_PRELOAD, LD_AUDIT is not split at spaces. */
static void append_other_auditors(struct buffer *out, struct span rest) {
    for (const char *separator = ""; rest.size > 0;) {
        struct span item = span_cut(&rest, ':');
        if (item.size > 0 && !is_audit_library(item)) {
            buffer_printf(out, "%s%.*s", separator, SPAN_FORMAT(item));
            separator = ":";
        }
    }
}

/* Appends the setting's value, joined with the variable's value in this process. */
static void setting_append_joined(struct buffer *out, const struct setting *setting) {
    const char *value = setting->value, *earlier = environment_value(setting->name);
    bool is_there = earlier && setting->kind == SETTING_OPTIONS && strstr(earlier, value);
    buffer_append_text(out, is_there ? earlier : value);
    if (setting->kind == SETTING_AUDIT)
        append_other_auditors(out, span_text(earlier));
    else if (earlier && setting->kind == SETTING_PRELOAD)
        append_other_libraries(out, earlier, strrchr(value, '/'));
    else if (earlier && setting->kind == SETTING_OPTIONS && !is_there)
        buffer_printf(out, ":%s", earlier);
}

int dropin_list_variables(bool turns_off_framework_caches, struct buffer *variables) {
    CLEANUP(dropin_settings_free) struct dropin_settings settings = {0};
    int status = dropin_settings_find(&settings, turns_off_framework_caches);
    vector_for_each (setting, &settings.list) {
        SCOPED_BUFFER(variable);
        buffer_printf(&variable, "%s=", setting->name);
        setting_append_joined(&variable, setting);
        wire_list_add(variables, buffer_span(&variable));
    }
    return status;
}

static int print_for_shell(struct dropin_settings *settings) {
    vector_for_each (setting, &settings->list) {
        SCOPED_BUFFER(value);
        SCOPED_BUFFER(quoted);
        setting_append_joined(&value, setting);
        text_append_replacing(&quoted, buffer_span(&value), span_text("'"), span_text("'\\''"));
        printf("export %s='%s'\n", setting->name, buffer_text(&quoted));
    }
    return EXIT_DONE;
}

static void print_unit_line(const char *name, struct span value) {
    printf("Environment=\"%s=", name);
    for (size_t i = 0; i < value.size; i++) {
        unsigned char byte = (unsigned char)value.data[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            printf("\\x%02x", byte);
        else
            printf(byte == '%' ? "%%%c" : "%c", byte);
    }
    puts("\"");
}

static int print_for_systemd(struct dropin_settings *settings) {
    const char *socket = environment_value("KCACHE_SOCKET");
    vector_for_each (setting, &settings->list) {
        if (*setting->value)
            print_unit_line(setting->name, span_text(setting->value));
    }
    if (socket)
        print_unit_line("KCACHE_SOCKET", span_text(socket));
    return EXIT_DONE;
}

/* auditwheel puts the libraries that kcached-compile needs here. */
#define WHEEL_LIBRARIES_FROM_HELPERS "../../../kcache_cuda.libs"

/* Mounts the socket's folder and not the socket, because a restarted daemon makes a new socket. */
static int print_for_container(struct dropin_settings *settings) {
    SCOPED_CLIENT(client);
    SCOPED_JSON(status) = NULL;
    if (kcache_connect(NULL, &client) || !(status = fetch_status(client)))
        return report_error(kcache_last_error(), false);
    const char *folder = buffer_text(&settings->folder), *socket = text_at(status, "socket", NULL);
    const char *slash = socket ? strrchr(socket, '/') : NULL;
    if (!slash || slash == socket || strpbrk(socket, " \t\n:,*?[") || strpbrk(folder, "\t,*?["))
        return report_failure(KCACHE_ERROR_INVALID, false,
                              "%s or %s cannot be mounted without quoting; move it to a folder "
                              "of its own with a simpler name",
                              socket ? socket : "the socket", folder);
    int length = (int)(slash - socket);
    printf("-v %s:%s:ro -v %.*s:%.*s:ro -e KCACHE_SOCKET=%s", folder, folder, length, socket,
           length, socket, socket);
    char libraries[PATH_MAX];
    SCOPED_BUFFER(beside);
    buffer_printf(&beside, "%s/" WHEEL_LIBRARIES_FROM_HELPERS, folder);
    if (KCACHE_IS_WHEEL && realpath(buffer_text(&beside), libraries))
        printf(" -v %s:%s:ro", libraries, libraries);
    vector_for_each (setting, &settings->list) {
        if (*setting->value)
            printf(" -e %s=%s", setting->name, setting->value);
    }
    struct stat file;
    if (stat(socket, &file) == 0 && !(file.st_mode & S_IWOTH))
        printf(" --group-add %u", file.st_gid);
    putchar('\n');
    return EXIT_DONE;
}

int command_env(char **argv) {
    CLEANUP(dropin_settings_free) struct dropin_settings settings = {0};
    const char *format = "shell";
    bool turns_off_framework_caches = false;
    const struct cli_option rules[] = {{"format", .text = &format},
                                       {"no-framework-cache", .flag = &turns_off_framework_caches},
                                       {"help", 'h', .usage = usage},
                                       {0}};
    struct option_parser parser = {"env", argv + 1, rules, .is_strict = true};
    if (option_parser_read_all(&parser, NULL) != KEEP_GOING)
        return parser.status;
    int (*print)(struct dropin_settings *) = strcmp(format, "shell") == 0     ? print_for_shell
                                             : strcmp(format, "systemd") == 0 ? print_for_systemd
                                             : strcmp(format, "docker") == 0  ? print_for_container
                                                                              : NULL;
    if (!print)
        return report_usage("env", "--format takes shell, systemd or docker, not \"%s\"", format);
    int status = dropin_settings_find(&settings, turns_off_framework_caches);
    return status == KEEP_GOING ? print(&settings) : status;
}
