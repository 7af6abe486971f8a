#include "client/cli/status/doctor.h"

#include "client/cli/shared/terminal.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache doctor [--json]\n"
    "Checks the driver, the sockets' rights, and the release, toolkit, sandbox and disk of the "
    "daemon\n"
    "that this shell's compiles go to, and gives the cure for each fault. Like a compile, it "
    "starts a\n"
    "per-user daemon if there is no other. The exit status is 1 if there is a fault.\n"
    "\n"
    "  --json   print the findings as JSON\n"
    "\n"
    "Example:\n"
    "  sudo -u trainer kcache doctor\n";

static const struct {
    const char *name;
    enum colour colour;
} healths[] = {
    [HEALTHY] = {"ok", GREEN}, [DOUBTFUL] = {"warning", YELLOW}, [FAULTY] = {"fault", RED}};

static void print_finding(const char *check, enum health health, struct span found,
                          struct span cure) {
    SCOPED_BUFFER(lines);
    text_append_line(&lines, found);
    if (cure.size > 0)
        buffer_printf(&lines, "\n%19sCure: ", "");
    text_append_line(&lines, cure);
    print_coloured(stdout, healths[health].colour, 9, healths[health].name);
    printf("%-10s%s\n", check, buffer_text(&lines));
    fflush(stdout);
}

void find(struct examination *examination, const char *check, enum health health,
          const char *format, ...) {
    SCOPED_BUFFER(sentence);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&sentence, format, arguments);
    va_end(arguments);
    struct span found = buffer_span(&sentence), cure = health == HEALTHY ? span_text("") : found;
    if (span_skip_past(&cure, "; "))
        found.size -= cure.size + strlen("; ");
    else if (health != HEALTHY)
        cure = span_text("see the daemon's log, and docs/troubleshooting.md");
    if (health > examination->worst)
        examination->worst = health;
    if (!examination->as_json) {
        print_finding(check, health, found, cure);
        return;
    }
    cJSON *finding = cJSON_CreateObject();
    cJSON_AddStringToObject(finding, "check", check);
    cJSON_AddStringToObject(finding, "state", healths[health].name);
    json_add_text(finding, "found", found);
    json_add_text(finding, "cure", cure);
    cJSON_AddItemToArray(examination->findings, finding);
}

int command_doctor(int argc, char **argv) {
    struct examination examination = {0};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return print_usage(usage);
        if (strcmp(argv[i], "--json") != 0)
            return report_usage("doctor", "%s is not an option", argv[i]);
        examination.as_json = true;
    }
    cJSON *report = cJSON_CreateObject();
    examination.findings = cJSON_AddArrayToObject(report, "findings");
    check_driver(&examination);
    check_sockets(&examination);
    check_daemon(&examination);
    cJSON_AddStringToObject(report, "state", healths[examination.worst].name);
    if (examination.as_json)
        json_print(report);
    else
        cJSON_Delete(report);
    return examination.worst == FAULTY ? EXIT_FAILED : EXIT_DONE;
}
