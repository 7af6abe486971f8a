/*
 * jitlink-user LIBRARY SUFFIX WORD...
 *
 * Uses nvJitLink as the words say, and prints all that it is told. SUFFIX is empty for the plain
 * names of the functions, or else a version such as _12_0.
 *
 *   create=OPTION,...   starts a link, and destroys the one before
 *   data=TYPE,FILE      AddData, from a buffer that is overwritten and freed after the call
 *   half=TYPE,FILE      the same, but the size that it gives is half the true one
 *   file=TYPE,FILE      AddFile
 *   complete, outputs   Complete and then every getter, or the getters alone
 *   misuse              calls with NULL
 *   copy=FROM,TO        replaces a file; remove=FILE deletes one
 *   fork                a child does the remaining words, and then the parent does
 *   round-up            from now on, the thread's arithmetic does
 *   threads             four threads each do the remaining words
 *   merge               what the library prints appears among the results, at the call that did it
 *   pause               once the library is at work, makes the file "paused" and waits for "resume"
 *
 * The file "work" gets a number that grows with the work that the library did in Adds and
 * Completes.
 */
#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, MOST_OPTIONS = 16, UNWRITTEN = 0xaa };

struct user {
    char **words;
    void *handle;
    FILE *out;
    char *printed;
    size_t printed_size;
};

static void *library;
static const char *suffix;
static atomic_int work;
static atomic_bool should_pause;
static _Thread_local bool is_in_step;

static void require(bool condition) {
    if (!condition)
        abort();
}

static void write_file(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "w");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static char *read_file(const char *path, size_t *size) {
    struct stat status = {0};
    FILE *file = fopen(path, "r");
    require(file && fstat(fileno(file), &status) == 0);
    *size = (size_t)status.st_size;
    char *bytes = calloc(1, *size + 1);
    require(bytes && fread(bytes, 1, *size, file) == *size && fclose(file) == 0);
    return bytes;
}

/* Every release reads variables whenever it compiles, which shows its work without a clock. */
__attribute__((visibility("default"))) char *getenv(const char *name) {
    Dl_info caller;
    if (is_in_step && dladdr(__builtin_return_address(0), &caller) &&
        strstr(caller.dli_fname, "libnvJitLink")) {
        work++;
        if (atomic_exchange(&should_pause, false)) {
            write_file("paused", "", 0);
            while (access("resume", F_OK) != 0)
                usleep(1000);
        }
    }
    return secure_getenv(name);
}

static void *function(const char *name, const char *ending) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%snvJitLink%s%s%s", *suffix ? "__" : "", name, ending, suffix);
    return dlsym(library, symbol);
}

static int call(const char *name, const char *ending, void *first, uintptr_t second,
                const void *third, size_t fourth, const void *fifth) {
    int (*real)(void *, uintptr_t, const void *, size_t, const void *) = function(name, ending);
    return real(first, second, third, fourth, fifth);
}

/* The bytes past the size show whether the getter writes more than it says. */
static void print_output(struct user *user, const char *getter) {
    size_t size = UNWRITTEN;
    if (!function(getter, ""))
        return;
    int result = call(getter, "Size", user->handle, (uintptr_t)&size, NULL, 0, NULL);
    fprintf(user->out, "  %sSize: %d, %zu\n", getter, result, size);
    if (result != 0)
        return;
    char *bytes = malloc(size + 2);
    require(bytes);
    memset(bytes, UNWRITTEN, size + 2);
    result = call(getter, "", user->handle, (uintptr_t)bytes, NULL, 0, NULL);
    uint64_t hash = 0;
    for (size_t i = 0; i < size + 2; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3 + 1;
    fprintf(user->out, "  %s: %d, %llx %.*s\n", getter, result, (unsigned long long)hash,
            strstr(getter, "Log") ? (int)size : 0, bytes);
    free(bytes);
}

static void print_result(struct user *user, const char *action, int result) {
    fprintf(user->out, "%s: %d\n", action, result);
    print_output(user, "GetErrorLog");
    print_output(user, "GetInfoLog");
}

static void print_outputs(struct user *user) {
    print_output(user, "GetLinkedCubin");
    print_output(user, "GetLinkedPtx");
    print_output(user, "GetLinkedLTOIR");
}

static void destroy(struct user *user) {
    if (!user->handle)
        return;
    int result = call("Destroy", "", &user->handle, 0, NULL, 0, NULL);
    fprintf(user->out, "destroy: %d, %s\n", result, user->handle ? "kept" : "cleared");
}

static void create(struct user *user, const char *list) {
    char *copy = strdup(list), *options[MOST_OPTIONS];
    size_t count = 0;
    for (char *rest = copy; rest && *rest && count < MOST_OPTIONS;)
        options[count++] = strsep(&rest, ",");
    destroy(user);
    print_result(user, "create", call("Create", "", &user->handle, count, options, 0, NULL));
    free(copy);
}

/* An Add of LTO-IR or of a cubin compiles nothing, so it does not count as work. */
static void step(struct user *user, const char *name, uintptr_t type, const void *input,
                 size_t size, const char *input_name) {
    const char *path = input_name ? input_name : input;
    is_in_step = !path || (!strstr(path, ".ltoir") && !strstr(path, ".cubin"));
    int result = call(name, "", user->handle, type, input, size, input_name);
    is_in_step = false;
    print_result(user, name, result);
}

static void add(struct user *user, const char *word) {
    char *comma = NULL;
    uintptr_t type = strtoul(strchr(word, '=') + 1, &comma, 10);
    const char *path = comma + 1;
    if (word[0] == 'f') {
        step(user, "AddFile", type, path, 0, NULL);
        return;
    }
    size_t size = 0;
    char *bytes = read_file(path, &size);
    step(user, "AddData", type, bytes, word[0] == 'h' ? size / 2 : size, path);
    explicit_bzero(bytes, size);
    free(bytes);
}

static void misuse(struct user *user) {
    size_t size = 0;
    fprintf(user->out, "misuse: %d",
            call("GetLinkedCubin", "Size", NULL, (uintptr_t)&size, 0, 0, 0));
    fprintf(user->out, " %d", call("Complete", "", NULL, 0, NULL, 0, NULL));
    fprintf(user->out, " %d", call("Destroy", "", NULL, 0, NULL, 0, NULL));
    fprintf(user->out, " %d", call("GetLinkedPtx", "", user->handle, 0, NULL, 0, NULL));
    fprintf(user->out, " %d\n", call("AddData", "", user->handle, 2, NULL, 0, "nothing"));
}

static void copy_file(const char *pair) {
    size_t size = 0;
    char *from = strndup(pair, strcspn(pair, ",")), *bytes = read_file(from, &size);
    write_file(strchr(pair, ',') + 1, bytes, size);
    free(from);
    free(bytes);
}

static void let_child_go_first(void) {
    int status = 0;
    fflush(stdout);
    pid_t child = fork();
    require(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

static bool starts(const char *word, const char *prefix) {
    return strncmp(word, prefix, strlen(prefix)) == 0;
}

static void obey(struct user *user, const char *word) {
    if (starts(word, "create=")) {
        create(user, word + strlen("create="));
    } else if (starts(word, "data=") || starts(word, "half=") || starts(word, "file=")) {
        add(user, word);
    } else if (starts(word, "complete")) {
        step(user, "Complete", 0, NULL, 0, NULL);
        print_outputs(user);
    } else if (starts(word, "outputs")) {
        print_outputs(user);
    } else if (starts(word, "misuse")) {
        misuse(user);
    } else if (starts(word, "copy=")) {
        copy_file(word + strlen("copy="));
    } else if (starts(word, "remove=")) {
        require(unlink(word + strlen("remove=")) == 0);
    } else if (starts(word, "merge")) {
        setvbuf(stdout, NULL, _IONBF, 0);
        dup2(STDOUT_FILENO, STDERR_FILENO);
    } else if (starts(word, "round-up")) {
        require(fesetround(FE_UPWARD) == 0);
    } else if (starts(word, "fork")) {
        let_child_go_first();
    } else {
        require(starts(word, "pause"));
        should_pause = true;
    }
}

static void *obey_all(void *argument) {
    struct user *user = argument;
    for (; *user->words && !starts(*user->words, "threads"); user->words++)
        obey(user, *user->words);
    destroy(user);
    return NULL;
}

static void obey_in_threads(char **words) {
    pthread_t threads[THREADS];
    struct user users[THREADS] = {0};
    for (size_t i = 0; i < THREADS; i++) {
        users[i].words = words;
        users[i].out = open_memstream(&users[i].printed, &users[i].printed_size);
        require(pthread_create(&threads[i], NULL, obey_all, &users[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        fclose(users[i].out);
        fputs(users[i].printed, stdout);
    }
}

int main(int count, char **words) {
    require(count > 3 && (library = dlopen(words[1], RTLD_LAZY)));
    suffix = words[2];
    struct user user = {.words = words + 3, .out = stdout};
    obey_all(&user);
    if (*user.words)
        obey_in_threads(user.words + 1);
    char number[16];
    write_file("work", number, (size_t)snprintf(number, sizeof number, "%d", work));
    return 0;
}
