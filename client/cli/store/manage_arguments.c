#include "client/cli/store/manage_arguments.h"

#include <getopt.h>

#include "client/cli/shared/archs.h"
#include "client/cli/shared/output.h"
#include "proto/messages.h"
#include "util/users.h"

static const struct flag {
    char letter;
    const char *name, *value, *help;
} flags[] = {
    {'s', "sort", "KEY", "used, created, size, hits, saved or name; the most first (used)"},
    {'l', "limit", "N", "only the first N"},
    {'o', "older-than", "AGE", "those not used for this long: 90s, 30m, 12h, 7d, 2w"},
    {'t', "to-size", "SIZE", "the least valuable, until this much is left: 500M, 2G"},
    {'w', "used-within", "AGE", "only those used in this last while: 30m, 12h, 7d"},
    {'a', "arch", "ARCH", "only those for this arch; may be repeated"},
    {'p', "pinned", "", "pinned ones too"},
    {'n', "name", "GLOB", "only those whose program or first kernel has such a name"},
    {'u', "user", "USER", "only this user's; for root and the daemon's owner"},
    {'d', "dry-run", "", "list what would go, and remove nothing"},
    {'U', "user", "USER", "make them this user's alone; for root and the daemon's owner"},
    {'D', "dry-run", "", "check the bundle and count, and store nothing"},
    {'j', "json", "", "print the result as JSON"},
};

static const struct command {
    const char *name;
    enum manage_action action;
    enum { NO_IDS, MAY_HAVE_IDS, NEEDS_IDS_OR_NAME } ids;
    const char *letters, *summary, *example;
    bool takes_file;
} commands[] = {
    {"list", MANAGE_LIST, MAY_HAVE_IDS, "slnuj", "Lists the stored entries.",
     "--sort saved --limit 10", false},
    {"rm", MANAGE_REMOVE, NEEDS_IDS_OR_NAME, "nudj", "Removes entries, pinned or not.",
     "--name 'experiments/*'", false},
    {"prune", MANAGE_REMOVE, NO_IDS, "otnudj",
     "Removes entries by age, or down to a size. Pinned ones stay.", "--older-than 30d", false},
    {"clear", MANAGE_REMOVE, NO_IDS, "pudj", "Removes all entries that are not pinned.",
     "--dry-run", false},
    {"pin", MANAGE_PIN, NEEDS_IDS_OR_NAME, "nuj",
     "Keeps entries from being evicted, pruned or cleared.", "--name 'attention*'", false},
    {"unpin", MANAGE_UNPIN, NEEDS_IDS_OR_NAME, "nuj", "Lets pinned entries be evicted again.",
     "--name '*'", false},
    {"verify", MANAGE_VERIFY, NO_IDS, "uj",
     "Reads every entry, and drops those that are damaged; the exit status is then 1. For root "
     "and\nthe daemon's owner it checks the database file too.",
     "--json", false},
    {"export", MANAGE_EXPORT, MAY_HAVE_IDS, "slwanuj",
     "Writes entries to a bundle ('-' for standard output), for kcache import on another machine.",
     "kernels.kcb --arch sm_90 --used-within 7d", true},
    {"import", 0, NO_IDS, "UDj",
     "Stores the entries of a bundle ('-' for standard input). A damaged one changes nothing.\n"
     "They serve you alone, unless you are root or the daemon's owner.",
     "kernels.kcb", true},
};

static int print_help(const struct command *command) {
    printf("Usage: kcache %s%s%s [OPTION]...\n%s\n", command->name,
           command->takes_file ? " FILE" : "", command->ids == NO_IDS ? "" : " [ID]...",
           command->summary);
    if (command->action)
        printf("Only your own count, unless you are root or the daemon's owner.%s\n",
               command->ids == NO_IDS ? "" : " An ID's start will do.");
    putchar('\n');
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (strchr(command->letters, flag->letter))
            printf("  --%s %-*s  %s\n", flag->name, 15 - (int)strlen(flag->name), flag->value,
                   flag->help);
    }
    printf("\nExample:\n  kcache %s %s\n", command->name, command->example);
    return EXIT_DONE;
}

static bool parse_order(const char *text, uint64_t *order) {
    static const char *const names[] = {
        [ORDER_USED] = "used", [ORDER_CREATED] = "created", [ORDER_SIZE] = "size",
        [ORDER_HITS] = "hits", [ORDER_SAVED] = "saved",     [ORDER_NAME] = "name"};
    for (*order = 0; *order < COUNT_OF(names); ++*order) {
        if (strcmp(text, names[*order]) == 0)
            return true;
    }
    return false;
}

/* These two return NULL, or what the value should have been. */
static const char *read_age(const char *value, uint64_t *microseconds) {
    if (!parse_duration(value, microseconds))
        return "a time with its unit, such as 30m, 12h or 7d";
    *microseconds += *microseconds == 0; /* which would stand for none */
    return NULL;
}

static const char *apply(struct manage_arguments *arguments, int letter, const char *value) {
    struct manage_message *order = &arguments->order;
    uid_t user = 0;
    switch (letter) {
    case 's':
        return parse_order(value, &order->order) ? NULL
                                                 : "used, created, size, hits, saved or name";
    case 'l':
        return parse_count(value, INT64_MAX, &order->limit) ? NULL : "a whole number from 1";
    case 'o':
    case 'w':
        return read_age(value, letter == 'o' ? &order->unused_us : &order->used_within_us);
    case 'a':
        archs_add(&arguments->archs, value);
        order->archs = buffer_span(&arguments->archs);
        return order->archs.size > 0 ? NULL : "an arch such as sm_90";
    case 't':
        order->flags |= MANAGE_DOWN_TO_SIZE;
        return parse_size(value, &order->size) ? NULL : "a size such as 512M or 5G";
    case 'n':
        order->name = span_text(value);
        return *value ? NULL : "a pattern such as 'blur*'";
    case 'u':
    case 'U':
        if (!parse_user(value, &user))
            return "the name or number of a user";
        order->flags |= MANAGE_ONE_USER;
        order->user = user;
        return NULL;
    case 'p':
        order->flags &= ~(uint64_t)MANAGE_SPARE_PINNED;
        return NULL;
    default:
        *(letter == 'j' ? &arguments->as_json : &arguments->is_dry_run) = true;
        return NULL;
    }
}

static int read_flags(struct manage_arguments *arguments, const struct command *command, int argc,
                      char **argv) {
    struct option options[COUNT_OF(flags) + 2] = {{"help", no_argument, NULL, 'h'}},
                                            *next = options + 1;
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (strchr(command->letters, flag->letter))
            *next++ = (struct option){flag->name, *flag->value ? required_argument : no_argument,
                                      NULL, flag->letter};
    }
    opterr = 0;
    for (int letter, index = 0, start = 1;
         (letter = getopt_long(argc, argv, ":h", options, &index)) != -1; start = optind) {
        /* getopt stays at a word like -xy. */
        const char *word = argv[optind - (optind > start && argv[optind - 1][0] == '-')];
        if (letter == 'h')
            return print_help(command);
        if (letter == '?' || letter == ':')
            return report_usage(command->name, "%s %s", word,
                                letter == ':' ? "needs a value" : "is not an option");
        const char *wanted = apply(arguments, letter, optarg ? optarg : "");
        if (wanted)
            return report_usage(command->name, "--%s takes %s, not \"%s\"", options[index].name,
                                wanted, optarg);
    }
    return KEEP_GOING;
}

enum { FEWEST_DIGITS = 4, MOST_DIGITS = 2 * MODULE_ID_BYTES };

bool read_id_start(const char *word, struct span *digits) {
    *digits = span_trim(span_text(word), " \t\r\n");
    return strspn(digits->data, "0123456789abcdefABCDEF") == digits->size &&
           digits->size >= FEWEST_DIGITS && digits->size <= MOST_DIGITS;
}

static int read_ids(struct manage_arguments *arguments, const struct command *command,
                    char **words) {
    for (; *words; words++) {
        struct span id;
        if (command->ids == NO_IDS)
            return report_usage(command->name, "\"%s\" is not an option%s", *words,
                                command->takes_file ? "; give one bundle at a time" : "");
        if (!read_id_start(*words, &id))
            return report_usage(
                command->name,
                "\"%s\" is not an ID, which is %d to %d hex digits; for a name use --name", *words,
                FEWEST_DIGITS, MOST_DIGITS);
        wire_list_add(&arguments->ids, id);
    }
    arguments->order.ids = buffer_span(&arguments->ids);
    return arguments->ids.failed || arguments->archs.failed
               ? report_failure(KCACHE_ERROR_MEMORY, arguments->as_json, "out of memory")
               : KEEP_GOING;
}

int manage_arguments_read(struct manage_arguments *arguments, int argc, char **argv) {
    const struct command *command = commands;
    const struct manage_message *order = &arguments->order;
    while (strcmp(command->name, argv[0]) != 0)
        command++;
    bool spares_pinned = command->action == MANAGE_REMOVE && command->ids == NO_IDS;
    *arguments = (struct manage_arguments){
        .command = command->name,
        .order = {.action = command->action, .flags = spares_pinned ? MANAGE_SPARE_PINNED : 0}};
    int status = read_flags(arguments, command, argc, argv);
    if (status == KEEP_GOING && command->takes_file && !(arguments->file = argv[optind++]))
        return report_usage(command->name, "give the bundle's FILE");
    if (status == KEEP_GOING)
        status = read_ids(arguments, command, argv + optind);
    if (status != KEEP_GOING)
        return status;
    if (order->ids.size > 0 &&
        (order->name.size > 0 || order->limit > 0 || order->order > 0 || order->used_within_us > 0))
        return report_usage(command->name,
                            "IDs cannot be combined with --name, --sort, --limit or an age");
    if (command->ids == NEEDS_IDS_OR_NAME && order->ids.size + order->name.size == 0)
        return report_usage(command->name, "give the entries' IDs, or --name");
    if (strchr(command->letters, 'o') &&
        (order->unused_us > 0) == ((order->flags & MANAGE_DOWN_TO_SIZE) != 0))
        return report_usage(command->name, "give either --older-than or --to-size");
    return KEEP_GOING;
}

void manage_arguments_free(struct manage_arguments *arguments) {
    buffer_free(&arguments->ids);
    buffer_free(&arguments->archs);
}
