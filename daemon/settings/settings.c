#include "daemon/settings/settings.h"

#include <getopt.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/base/log.h"
#include "daemon/base/process.h"
#include "daemon/remote/redis.h"
#include "daemon/scheduler/lock_file.h"
#include "proto/limits.h"
#include "proto/locations.h"
#include "util/io.h"
#include "util/quantity.h"
#include "util/users.h"

static const char usage[] =
    "Usage: kcached [OPTION]...\n"
    "Compiles CUDA source once and serves it to every process on this machine.\n"
    "\n"
    "  --socket PATH              where to listen ($KCACHE_SOCKET, else this user's socket)\n"
    "  --socket-group GROUP       let only this group connect (anyone who can reach the path)\n"
    "  --cache-dir DIR            where to keep the store ($XDG_CACHE_HOME/kcache)\n"
    "  --device INDEX|UUID|none   the GPU whose arch is the default (the first, if any)\n"
    "  --toolkit DIR              the CUDA toolkit ($CUDA_HOME, /usr/local/cuda, conda, pip)\n"
    "  --jobs N                   compiles at a time, with all daemons of the store (one a core)\n"
    "  --max-size SIZE            bound on all that the store has on disk (5G)\n"
    "  --memory-cache SIZE        bound on the entries kept in memory (256M)\n"
    "  --compile-timeout SECONDS  time limit of one compile (300)\n"
    "  --compile-memory SIZE      memory limit of one compile (8G)\n"
    "  --pch-memory SIZE          bound on precompiled headers; 0 for none (a 16th of RAM, at most "
    "4G)\n"
    "  --pch-threshold MS         precompile headers that recur and take this long (200)\n"
    "  --idle-exit SECONDS        leave after this long without a request (never)\n"
    "  --drain SECONDS            on SIGTERM, give open requests this long to finish (5)\n"
    "  --detach                   go to the background once listening, and log to SOCKET.log\n"
    "  --find-toolkit             print the toolkit's folder and its include folders, and exit\n"
    "  --help, --version\n"
    "\n"
    "For each user:\n"
    "  --user-connections N       connections (8192, or a quarter of the descriptor limit)\n"
    "  --user-compiles N          compiles that are queued or running (4096)\n"
    "  --user-bytes SIZE          requests and replies in flight (a 16th of RAM, at least 2G)\n"
    "  --user-store SIZE          stored entries (half of --max-size, once the store is full)\n"
    "\n"
    "For a fleet that shares its compiles through Redis or Valkey:\n"
    "  --remote URL               redis://HOST[:PORT][/DATABASE] or unix:///PATH\n"
    "  --remote-credentials FILE  a password, or a user and a password on two lines\n"
    "  --remote-key FILE          the fleet's key, to authenticate and encrypt entries\n"
    "  --remote-prefix TEXT       the start of every key on the server (kcache)\n"
    "  --remote-expiry AGE|never  entries that nobody fetches for this long expire (30d)\n"
    "  --remote-timeout MS        the most that the server may delay a miss (500)\n"
    "  --remote-read-only         fetch, and write nothing\n"
    "  --remote-lent              also share what a client's own NVRTC compiled, with that uid "
    "alone\n"
    "\n"
    "For launches:\n"
    "  --keep-warm USER           keep an executor running for this user; may be repeated\n"
    "  --executor-idle SECONDS    other executors leave after this long without a client (300)\n"
    "  --max-executors N          executors at a time; one user gets half of them (16)\n"
    "  --executor-modules SIZE    bound on an executor's loaded modules that no client uses "
    "(256M)\n"
    "  --user-gpu-memory SIZE     GPU memory of one user (half the GPU; all of it for the owner)\n"
    "  --user-pinned-memory SIZE  pinned memory of one user (a quarter of RAM; half for the "
    "owner)\n"
    "  --kernel-timeout SECONDS   time limit of one kernel (none)\n"
    "\n"
    "A SIZE is a number of bytes, or has one of K, M, G and T after it: 512M, 1.5G.\n"
    "\n"
    "Examples:\n"
    "  kcached --device none --socket /tmp/build.sock --cache-dir ./kernels\n"
    "  kcached --device 1 --max-size 20G --user-store 5G --keep-warm trainer\n"
    "  kcached --remote redis://cache.example.com --remote-key /etc/kcache/fleet.key\n";

enum flag {
    FLAG_SOCKET = 256,
    FLAG_CACHE_DIR,
    FLAG_DEVICE,
    FLAG_TOOLKIT,
    FLAG_JOBS,
    FLAG_MAX_SIZE,
    FLAG_MEMORY_CACHE,
    FLAG_COMPILE_TIMEOUT,
    FLAG_COMPILE_MEMORY,
    FLAG_PCH_MEMORY,
    FLAG_PCH_THRESHOLD,
    FLAG_IDLE_EXIT,
    FLAG_SOCKET_GROUP,
    FLAG_DRAIN,
    FLAG_USER_CONNECTIONS,
    FLAG_USER_COMPILES,
    FLAG_USER_BYTES,
    FLAG_USER_STORE,
    FLAG_KEEP_WARM,
    FLAG_EXECUTOR_IDLE,
    FLAG_MAX_EXECUTORS,
    FLAG_EXECUTOR_MODULES,
    FLAG_USER_GPU_MEMORY,
    FLAG_USER_PINNED_MEMORY,
    FLAG_KERNEL_TIMEOUT,
    FLAG_DETACH,
    FLAG_FIND_TOOLKIT,
    FLAG_VERSION,
    FLAG_REMOTE,
    FLAG_REMOTE_CREDENTIALS,
    FLAG_REMOTE_KEY,
    FLAG_REMOTE_PREFIX,
    FLAG_REMOTE_EXPIRY,
    FLAG_REMOTE_TIMEOUT,
    FLAG_REMOTE_READ_ONLY,
    FLAG_REMOTE_LENT,
    FLAG_HELP = 'h',
};

static const struct option flags[] = {
    {"socket", required_argument, NULL, FLAG_SOCKET},
    {"cache-dir", required_argument, NULL, FLAG_CACHE_DIR},
    {"device", required_argument, NULL, FLAG_DEVICE},
    {"toolkit", required_argument, NULL, FLAG_TOOLKIT},
    {"jobs", required_argument, NULL, FLAG_JOBS},
    {"max-size", required_argument, NULL, FLAG_MAX_SIZE},
    {"memory-cache", required_argument, NULL, FLAG_MEMORY_CACHE},
    {"compile-timeout", required_argument, NULL, FLAG_COMPILE_TIMEOUT},
    {"compile-memory", required_argument, NULL, FLAG_COMPILE_MEMORY},
    {"pch-memory", required_argument, NULL, FLAG_PCH_MEMORY},
    {"pch-threshold", required_argument, NULL, FLAG_PCH_THRESHOLD},
    {"idle-exit", required_argument, NULL, FLAG_IDLE_EXIT},
    {"socket-group", required_argument, NULL, FLAG_SOCKET_GROUP},
    {"drain", required_argument, NULL, FLAG_DRAIN},
    {"user-connections", required_argument, NULL, FLAG_USER_CONNECTIONS},
    {"user-compiles", required_argument, NULL, FLAG_USER_COMPILES},
    {"user-bytes", required_argument, NULL, FLAG_USER_BYTES},
    {"user-store", required_argument, NULL, FLAG_USER_STORE},
    {"keep-warm", required_argument, NULL, FLAG_KEEP_WARM},
    {"executor-idle", required_argument, NULL, FLAG_EXECUTOR_IDLE},
    {"max-executors", required_argument, NULL, FLAG_MAX_EXECUTORS},
    {"executor-modules", required_argument, NULL, FLAG_EXECUTOR_MODULES},
    {"user-gpu-memory", required_argument, NULL, FLAG_USER_GPU_MEMORY},
    {"user-pinned-memory", required_argument, NULL, FLAG_USER_PINNED_MEMORY},
    {"kernel-timeout", required_argument, NULL, FLAG_KERNEL_TIMEOUT},
    {"detach", no_argument, NULL, FLAG_DETACH},
    {"find-toolkit", no_argument, NULL, FLAG_FIND_TOOLKIT},
    {"remote", required_argument, NULL, FLAG_REMOTE},
    {"remote-credentials", required_argument, NULL, FLAG_REMOTE_CREDENTIALS},
    {"remote-key", required_argument, NULL, FLAG_REMOTE_KEY},
    {"remote-prefix", required_argument, NULL, FLAG_REMOTE_PREFIX},
    {"remote-expiry", required_argument, NULL, FLAG_REMOTE_EXPIRY},
    {"remote-timeout", required_argument, NULL, FLAG_REMOTE_TIMEOUT},
    {"remote-read-only", no_argument, NULL, FLAG_REMOTE_READ_ONLY},
    {"remote-lent", no_argument, NULL, FLAG_REMOTE_LENT},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"help", no_argument, NULL, FLAG_HELP},
    {0},
};

enum { MOST_SECONDS = 365 * 24 * 3600, MOST_OF_A_USER = 1 << 20, LEAST_COMPILE_MIB = 64 };

#define REFUSE(...)                                                                                \
    do {                                                                                           \
        log_line(LOG_ERR, __VA_ARGS__);                                                            \
        exit(EXIT_USAGE);                                                                          \
    } while (0)

static unsigned count_from(const char *flag, const char *text, unsigned most) {
    uint64_t count = 0;
    if (!parse_count(text, most, &count))
        REFUSE("--%s takes a whole number from 1 to %u, not \"%s\"", flag, most, text);
    return (unsigned)count;
}

static unsigned count_or_zero_from(const char *flag, const char *text) {
    return strcmp(text, "0") == 0 ? 0 : count_from(flag, text, MOST_SECONDS);
}

static uint64_t size_from(const char *flag, const char *text) {
    uint64_t bytes = 0;
    if (!parse_size(text, &bytes))
        REFUSE("--%s takes a size such as 512M or 5G, not \"%s\"", flag, text);
    return bytes;
}

static uint64_t size_of_at_least(uint64_t least_mib, const char *flag, const char *text) {
    uint64_t bytes = size_from(flag, text);
    if (bytes < least_mib << 20)
        REFUSE("--%s must be at least %uM, not \"%s\"", flag, (unsigned)least_mib, text);
    return bytes;
}

/* A detached daemon leaves its working directory. */
static void set_path(char **setting, const char *flag, const char *text) {
    if (text[0] == '\0')
        REFUSE("--%s takes a path, not an empty string", flag);
    char *workdir = text[0] == '/' ? NULL : getcwd(NULL, 0);
    free(*setting);
    *setting = workdir ? must_format("%s/%s", workdir, text) : must_copy(span_text(text));
    free(workdir);
}

static void add_user(struct buffer *users, const char *flag, const char *text) {
    uid_t user = 0;
    if (!parse_user(text, &user))
        REFUSE("--%s takes a user's name or number, and there is no user \"%s\"", flag, text);
    buffer_append(users, span_of(&user, sizeof user));
}

static gid_t group_from(const char *flag, const char *text) {
    const struct group *named = getgrnam(text);
    uint64_t number = 0;
    if (!named && !parse_count(text, ANY_GROUP - 1, &number))
        REFUSE("--%s takes a group's name or number, and there is no group \"%s\"", flag, text);
    return named ? named->gr_gid : (gid_t)number;
}

static void read_secret(struct remote_config *remote, const char *flag, const char *path,
                        const char *(*parse)(struct span, struct remote_config *)) {
    enum { MOST_BYTES = 64 << 10 };
    SCOPED_BUFFER(contents);
    struct stat status;
    int result = file_read(path, MOST_BYTES, &contents);
    if (result < 0)
        REFUSE("cannot read --%s %s: %s; name a small file that kcached's user may read", flag,
               path, strerror(-result));
    const char *flaw = parse(buffer_span(&contents), remote);
    if (flaw)
        REFUSE("--%s %s %s", flag, path, flaw);
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & (S_IRWXG | S_IRWXO)))
        log_line(LOG_WARNING, "other users may have access to --%s %s; chmod 600 it", flag, path);
}

static uint64_t expiry_from(const char *flag, const char *text) {
    uint64_t microseconds = 0;
    if (strcmp(text, "never") != 0 &&
        (!parse_duration(text, &microseconds) || microseconds < 1000 * 1000ULL))
        REFUSE("--%s takes never, or a time from 1s with its unit, such as 12h or 30d, not \"%s\"",
               flag, text);
    return microseconds / 1000 / 1000;
}

static void apply_to_remote(struct remote_config *remote, enum flag flag, const char *name,
                            const char *value) {
    enum { LONGEST_PREFIX = 200, MOST_TIMEOUT_MS = 60 * 1000 };
    const char *flaw =
        flag == FLAG_REMOTE ? remote_address_parse(span_text(value), &remote->address) : NULL;
    if (!redis_is_built_in)
        REFUSE("this kcached was built without hiredis; install libhiredis-dev and build it again, "
               "or leave out --%s",
               name);
    if (flaw)
        REFUSE("--%s %s", name, flaw);
    if (flag == FLAG_REMOTE_PREFIX && (strlen(value) > LONGEST_PREFIX || strpbrk(value, "{}")))
        REFUSE("--%s takes up to %d bytes, with no braces", name, LONGEST_PREFIX);
    if (flag == FLAG_REMOTE)
        remote->url = value;
    else if (flag == FLAG_REMOTE_CREDENTIALS || flag == FLAG_REMOTE_KEY)
        read_secret(remote, name, value,
                    flag == FLAG_REMOTE_KEY ? remote_key_parse : remote_credentials_parse);
    else if (flag == FLAG_REMOTE_PREFIX)
        remote->prefix = value;
    else if (flag == FLAG_REMOTE_EXPIRY)
        remote->expiry_s = expiry_from(name, value);
    else if (flag == FLAG_REMOTE_TIMEOUT)
        remote->timeout_ms = count_from(name, value, MOST_TIMEOUT_MS);
    else
        *(flag == FLAG_REMOTE_LENT ? &remote->shares_lent : &remote->is_read_only) = true;
}

static void apply(struct settings *settings, enum flag flag, const char *name, const char *value) {
    switch (flag) {
    case FLAG_SOCKET:
        set_path(&settings->socket_path, name, value);
        break;
    case FLAG_CACHE_DIR:
        set_path(&settings->cache_dir, name, value);
        break;
    case FLAG_TOOLKIT:
        set_path(&settings->toolkit, name, value);
        break;
    case FLAG_DEVICE:
        settings->device = value;
        break;
    case FLAG_JOBS:
        settings->jobs = count_from(name, value, MOST_SLOTS);
        break;
    case FLAG_MAX_SIZE:
        settings->max_size = size_from(name, value);
        break;
    case FLAG_MEMORY_CACHE:
        settings->memory_cache = size_from(name, value);
        break;
    case FLAG_COMPILE_TIMEOUT:
        settings->compile_timeout_s = count_from(name, value, MOST_SECONDS);
        break;
    case FLAG_COMPILE_MEMORY:
        settings->compile_memory = size_of_at_least(LEAST_COMPILE_MIB, name, value);
        break;
    case FLAG_SOCKET_GROUP:
        settings->socket_group = group_from(name, value);
        break;
    case FLAG_DRAIN:
        settings->drain_s = count_or_zero_from(name, value);
        break;
    case FLAG_USER_CONNECTIONS:
        settings->user_connections = count_from(name, value, MOST_OF_A_USER);
        break;
    case FLAG_USER_COMPILES:
        settings->user_compiles = count_from(name, value, MOST_OF_A_USER);
        break;
    case FLAG_USER_BYTES:
        settings->user_bytes = size_of_at_least(1, name, value);
        break;
    case FLAG_USER_STORE:
        settings->user_store = size_from(name, value);
        break;
    case FLAG_PCH_MEMORY:
        settings->pch_memory = size_from(name, value);
        break;
    case FLAG_PCH_THRESHOLD:
        settings->pch_threshold_ms = count_or_zero_from(name, value);
        break;
    case FLAG_IDLE_EXIT:
        settings->idle_exit_s = count_from(name, value, MOST_SECONDS);
        break;
    case FLAG_KEEP_WARM:
        add_user(&settings->warm_users, name, value);
        break;
    case FLAG_EXECUTOR_IDLE:
        settings->executor_idle_s = count_from(name, value, MOST_SECONDS);
        break;
    case FLAG_MAX_EXECUTORS:
        settings->max_executors = count_from(name, value, LIMIT_EXECUTORS);
        break;
    case FLAG_EXECUTOR_MODULES:
        settings->executor_modules = size_from(name, value);
        break;
    case FLAG_USER_GPU_MEMORY:
        settings->user_gpu_memory = size_from(name, value);
        break;
    case FLAG_USER_PINNED_MEMORY:
        settings->user_pinned_memory = size_from(name, value);
        break;
    case FLAG_KERNEL_TIMEOUT:
        settings->kernel_timeout_s = count_from(name, value, MOST_SECONDS);
        break;
    case FLAG_DETACH:
        settings->detaches = true;
        break;
    case FLAG_FIND_TOOLKIT:
        settings->only_finds_toolkit = true;
        break;
    case FLAG_VERSION:
        puts("kcached " KCACHE_RELEASE);
        exit(EXIT_SUCCESS);
    case FLAG_HELP:
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    default:
        apply_to_remote(&settings->remote, flag, name, value);
    }
}

static char *default_cache_dir(void) {
    const char *base = environment_value("XDG_CACHE_HOME"), *home = environment_value("HOME");
    if (base && base[0] == '/')
        return must_format("%s/kcache", base);
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (!home && !user) /* the store then fails to open, status says so, and memory serves */
        return must_format("/dev/null/no-home-folder/set-XDG_CACHE_HOME");
    home = home ? home : user->pw_dir;
    return must_format("%s/.cache/kcache", strcmp(home, "/") == 0 ? "" : home);
}

void settings_read(struct settings *settings, int argc, char **argv) {
    uint64_t ram_share = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 16;
    *settings = (struct settings){
        .jobs = usable_cores(),
        .max_size = 5ULL << 30,
        .memory_cache = 256 << 20,
        .compile_timeout_s = 300,
        .compile_memory = 8ULL << 30,
        .socket_group = ANY_GROUP,
        .drain_s = 5,
        .user_compiles = LIMIT_USER_COMPILES,
        .user_bytes = ram_share > 2ULL << 30 ? ram_share : 2ULL << 30,
        .pch_memory = ram_share < 4ULL << 30 ? ram_share : 4ULL << 30,
        .pch_threshold_ms = 200,
        .user_store = SIZE_NOT_SET,
        .max_executors = 16,
        .executor_idle_s = 300,
        .executor_modules = 256 << 20,
        .user_gpu_memory = SIZE_NOT_SET,
        .user_pinned_memory = SIZE_NOT_SET,
        .remote = {.prefix = "kcache", .expiry_s = 30ULL * 24 * 3600, .timeout_ms = 500}};
    const char *remote_flag = NULL;
    opterr = 0;
    for (int flag, index = 0, word = 1;
         (flag = getopt_long(argc, argv, "+:h", flags, &index)) != -1; word = optind) {
        if (flag == ':')
            REFUSE("%s needs a value; see kcached --help", argv[word]);
        if (flag == '?')
            REFUSE("%s is not an option; see kcached --help", argv[word]);
        apply(settings, (enum flag)flag, flags[index].name, optarg);
        remote_flag = flag > FLAG_REMOTE ? flags[index].name : remote_flag;
    }
    if (remote_flag && !settings->remote.url)
        REFUSE("--%s needs --remote", remote_flag);
    if (optind < argc)
        REFUSE("\"%s\" is not an option; see kcached --help", argv[optind]);
    if (!settings->socket_path && environment_value("KCACHE_SOCKET"))
        set_path(&settings->socket_path, "socket", environment_value("KCACHE_SOCKET"));
    if (!settings->cache_dir)
        settings->cache_dir = default_cache_dir();
}

void settings_free(struct settings *settings) {
    free(settings->socket_path);
    free(settings->cache_dir);
    free(settings->toolkit);
    buffer_free(&settings->warm_users);
    remote_config_free(&settings->remote);
}
