/* kcache env: the drop-in's settings, for something other than kcache run to apply. */
#include <stdlib.h>
#include <sys/stat.h>

#include "client/cli/run/dropin_settings.h"
#include "proto/locations.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache env [--format shell|systemd|docker] [" OWN_CACHES_FLAG "]\n"
    "Prints the settings with which 'kcache run' sends NVRTC's compiles through the daemon.\n"
    "\n"
    "Examples:\n"
    "  eval \"$(kcache env)\"                                for this shell\n"
    "  kcache env --format systemd                         for the [Service] part of a unit\n"
    "  docker run $(kcache env --format docker) IMAGE ...  for a container; podman takes the "
    "same\n";

static void print_export(const char *name, struct span value) {
    SCOPED_BUFFER(quoted);
    text_append_replacing(&quoted, value, span_text("'"), span_text("'\\''"));
    printf("export %s='%s'\n", name, buffer_text(&quoted));
}

static int print_for_shell(const struct dropin_settings *settings) {
    for (size_t i = 0; i < settings->count; i++) {
        SCOPED_BUFFER(value);
        setting_append_joined(&value, &settings->items[i]);
        print_export(settings->items[i].name, buffer_span(&value));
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

static int print_for_systemd(const struct dropin_settings *settings) {
    const char *socket = environment_value("KCACHE_SOCKET");
    for (size_t i = 0; i < settings->count; i++) {
        if (settings->items[i].value.size > 0)
            print_unit_line(settings->items[i].name, buffer_span(&settings->items[i].value));
    }
    if (socket)
        print_unit_line("KCACHE_SOCKET", span_text(socket));
    return EXIT_DONE;
}

/* The socket's folder is mounted, as a daemon that restarts makes a new socket. */
static int print_container_flags(struct dropin_settings *settings, const char *socket) {
    const char *folder = buffer_text(&settings->folder),
               *slash = socket ? strrchr(socket, '/') : NULL;
    if (!slash || slash == socket || strpbrk(socket, " \t\n:,*?[") || strpbrk(folder, "\t,*?["))
        return report_failure(
            KCACHE_ERROR_INVALID, false,
            "%s or %s cannot be mounted by a plain word; move it to a folder of its "
            "own with a simpler name",
            socket ? socket : "the socket", folder);
    int length = (int)(slash - socket);
    printf("-v %s:%s:ro -v %.*s:%.*s:ro -e KCACHE_SOCKET=%s", folder, folder, length, socket,
           length, socket, socket);
    for (size_t i = 0; i < settings->count; i++) {
        if (settings->items[i].value.size > 0)
            printf(" -e %s=%s", settings->items[i].name, buffer_text(&settings->items[i].value));
    }
    struct stat status;
    if (stat(socket, &status) == 0 && !(status.st_mode & S_IWOTH))
        printf(" --group-add %u", status.st_gid);
    putchar('\n');
    return EXIT_DONE;
}

static int print_for_container(struct dropin_settings *settings) {
    kcache_client *client = NULL;
    char *json = NULL;
    bool has_failed = kcache_connect(NULL, &client) || kcache_status(client, &json);
    kcache_disconnect(client);
    if (has_failed)
        return report_error(kcache_last_error(), false);
    cJSON *status = cJSON_Parse(json);
    int result = print_container_flags(settings,
                                       cJSON_GetStringValue(cJSON_GetObjectItem(status, "socket")));
    cJSON_Delete(status);
    free(json);
    return result;
}

int command_env(int argc, char **argv) {
    CLEANUP(dropin_settings_free) struct dropin_settings settings = {0};
    struct span format = span_text("shell");
    bool turns_off_own_caches = false;
    for (int i = 1; i < argc; i++) {
        struct span word = span_text(argv[i]);
        if (span_is(word, "--help") || span_is(word, "-h"))
            return print_usage(usage);
        if (span_is(word, OWN_CACHES_FLAG))
            turns_off_own_caches = true;
        else if (span_is(word, "--format"))
            format = span_text(argv[++i]);
        else if (span_strip(&word, "--format="))
            format = word;
        else
            return report_usage("env", "%s is not an option", argv[i]);
    }
    if (!span_is(format, "shell") && !span_is(format, "systemd") && !span_is(format, "docker"))
        return report_usage("env", "--format takes shell, systemd or docker, not \"%s\"",
                            format.data);
    int status = dropin_settings_find(&settings, turns_off_own_caches);
    if (status != KEEP_GOING)
        return status;
    return span_is(format, "shell")     ? print_for_shell(&settings)
           : span_is(format, "systemd") ? print_for_systemd(&settings)
                                        : print_for_container(&settings);
}
