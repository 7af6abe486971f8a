/*
 * A program that uses NVRTC and has never heard of kcache. It prints all that NVRTC tells it.
 *
 * nvrtc-user LIBRARY WORD... With LINKED it is linked to NVRTC, and LIBRARY is ignored. The words
 * file=, name=, option=, kernel=, header=NAME=TEXT and header-file=NAME=PATH describe a program;
 * the others are in act().
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// clang-format off
#define FUNCTIONS(X) \
    X(nvrtcVersion, int *, int *) \
    X(nvrtcCreateProgram, void **, const char *, const char *, int, const char **, const char **) \
    X(nvrtcDestroyProgram, void **) \
    X(nvrtcAddNameExpression, void *, const char *) \
    X(nvrtcCompileProgram, void *, int, const char **) \
    X(nvrtcGetLoweredName, void *, const char *, const char **) \
    X(nvrtcSetFlowCallback, void *, int (*)(void *, void *), void *) \
    X(nvrtcGetProgramLogSize, void *, size_t *) X(nvrtcGetProgramLog, void *, char *) \
    X(nvrtcGetCUBINSize, void *, size_t *) X(nvrtcGetCUBIN, void *, char *) \
    X(nvrtcGetPTXSize, void *, size_t *) X(nvrtcGetPTX, void *, char *) \
    X(nvrtcGetLTOIRSize, void *, size_t *) X(nvrtcGetLTOIR, void *, char *) \
    X(nvrtcGetOptiXIRSize, void *, size_t *) X(nvrtcGetOptiXIR, void *, char *)
#ifdef LINKED
#define DECLARE(name, ...) int name(__VA_ARGS__);
#define BIND(name, ...)
#else
#define DECLARE(name, ...) static int (*(name))(__VA_ARGS__);
#define BIND(name, ...) *(void **)&(name) = dlsym(library, #name);
#endif
FUNCTIONS(DECLARE)
// clang-format on

enum { MOST = 16, MOST_KERNELS = 10000, THREADS = 8, MOST_SOURCE_BYTES = 1 << 20 };

static const char *library_path;
static void *library;
static struct {
    char source[MOST_SOURCE_BYTES];
    const char *name, *options[MOST], *kernels[MOST_KERNELS], *header_names[MOST],
        *header_texts[MOST];
    int option_count, kernel_count, header_count;
} job;

static void load(void) {
#ifndef LINKED
    library = dlopen(library_path, RTLD_NOW);
    if (!library)
        abort();
#endif
    FUNCTIONS(BIND)
}

/* The getters are passed by address, which a linked program binds in another way than a call. */
static void print_output(FILE *out, const char *label, void *program,
                         int (*get_size)(void *, size_t *), int (*get)(void *, char *)) {
    size_t size = 0;
    int size_result = get_size(program, &size);
    char *bytes = malloc(size + 1);
    if (!bytes)
        abort();
    int result = get(program, memset(bytes, '#', size + 1));
    uint64_t hash = 0;
    for (size_t i = 0; i <= size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
    fprintf(out, "%s: %d %d, %zu bytes, hash %016llx\n", label, size_result, result, size,
            (unsigned long long)hash);
    if (strcmp(label, "log") == 0 || (strcmp(label, "PTX") == 0 && getenv("SHOW_PTX")))
        fprintf(out, "%.*s\n", (int)size, bytes);
    free(bytes);
}

static void print_name(FILE *out, void *program, const char *expression) {
    const char *symbol = "(unset)";
    int result = nvrtcGetLoweredName(program, expression, &symbol);
    fprintf(out, "%s: %d %s\n", expression, result, symbol);
}

static void print_results(FILE *out, void *program) {
    print_output(out, "log", program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    print_output(out, "cubin", program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
    print_output(out, "PTX", program, nvrtcGetPTXSize, nvrtcGetPTX);
    print_output(out, "LTO-IR", program, nvrtcGetLTOIRSize, nvrtcGetLTOIR);
    for (int i = 0; i < job.kernel_count; i++)
        print_name(out, program, job.kernels[i]);
}

static void *create(FILE *out) {
    void *program = NULL;
    fprintf(out, "create: %d\n",
            nvrtcCreateProgram(&program, job.source, job.name, job.header_count, job.header_texts,
                               job.header_names));
    for (int i = 0; i < job.kernel_count; i++)
        fprintf(out, "add: %d\n", nvrtcAddNameExpression(program, job.kernels[i]));
    return program;
}

static void *compile(FILE *out, void *program) {
    fprintf(out, "compile: %d\n", nvrtcCompileProgram(program, job.option_count, job.options));
    print_results(out, program);
    return program;
}

static void destroy(FILE *out, void *program) {
    int result = nvrtcDestroyProgram(&program);
    fprintf(out, "destroy: %d %p\n", result, program);
}

/* Prints only the seconds that the compile took. */
static void time_compile(void) {
    struct timespec start, end;
    void *program = NULL;
    nvrtcCreateProgram(&program, job.source, job.name, job.header_count, job.header_texts,
                       job.header_names);
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (nvrtcCompileProgram(program, job.option_count, job.options) != 0)
        abort();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n",
           (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
    nvrtcDestroyProgram(&program);
}

static void misuse(void) {
    void *program = create(stdout);
    print_results(stdout, program);
    print_name(stdout, compile(stdout, program), "unasked");
    print_results(stdout, program);
    destroy(stdout, program);
    program = compile(stdout, create(stdout));
    printf("late: %d\n", nvrtcAddNameExpression(program, "late"));
    destroy(stdout, program);
    program = compile(stdout, create(stdout));
    printf("null: %d %d\n", nvrtcGetPTXSize(program, NULL), nvrtcGetPTX(NULL, job.source));
    destroy(stdout, program);
    program = compile(stdout, create(stdout));
    print_output(stdout, "OptiX", program, nvrtcGetOptiXIRSize, nvrtcGetOptiXIR);
    destroy(stdout, program);
    program = compile(stdout, create(stdout));
    printf("again: %d\n", nvrtcCompileProgram(program, 1, (const char *[]){"-arch=compute_80"}));
    print_results(stdout, program);
    destroy(stdout, program);
    printf("none: %d %d %d\n", nvrtcCompileProgram(NULL, 0, NULL), nvrtcDestroyProgram(NULL),
           nvrtcCreateProgram(NULL, "", "", 0, NULL, NULL));
}

/* Its header goes before it has read the results, and after it has asked for what only NVRTC knows.
 */
static void compile_and_lose_header(void) {
    void *program = create(stdout);
    size_t size = 0;
    printf("compile: %d\n", nvrtcCompileProgram(program, job.option_count, job.options));
    rename("gain.h", "hidden.h");
    printf("OptiX: %d\n", nvrtcGetOptiXIRSize(program, &size));
    print_results(stdout, program);
    destroy(stdout, program);
    rename("hidden.h", "gain.h");
}

static void become_reaper(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    destroy(stdout, compile(stdout, create(stdout)));
    while (wait(NULL) > 0) {
    }
}

static int cancel(void *payload, void *unused) {
    (void)unused;
    return *(int *)payload = 1;
}

static void compile_with_callback(void) {
    void *program = create(stdout);
    int was_called = 0;
    printf("set: %d\n", nvrtcSetFlowCallback(program, cancel, &was_called));
    destroy(stdout, compile(stdout, program));
    printf("called: %d\n", was_called);
}

static void *compile_to_text(void *text) {
    size_t size = 0;
    FILE *out = open_memstream(text, &size);
    destroy(out, compile(out, create(out)));
    fclose(out);
    return NULL;
}

/* The forks come while the threads are at work. With NVRTC itself, such a child could hang. */
static void compile_side_by_side(bool forks) {
    pthread_t threads[THREADS];
    char *texts[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, compile_to_text, &texts[i]);
    for (int i = 0; forks && i < THREADS; i++) {
        int status = 0;
        pid_t child = fork();
        if (child == 0) {
            compile_to_text(&texts[0]);
            _exit(strstr(texts[0], "compile: 0") == NULL);
        }
        if (waitpid(child, &status, 0) != child || status != 0)
            abort();
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        fputs(texts[i], stdout);
        free(texts[i]);
    }
}

/* As a daemonizing program does. Sockets of its own then have the numbers of any that were open. */
static void reuse_descriptors(void) {
    enum { LAST_FD = 40 };
    int ends[LAST_FD][2];
    for (int fd = STDERR_FILENO + 1; fd < LAST_FD; fd++)
        close(fd);
    for (int i = 0; i < LAST_FD; i++)
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends[i]);
    destroy(stdout, compile(stdout, create(stdout)));
    for (int i = 0; i < 2 * LAST_FD; i++) {
        if (read(ends[i / 2][i % 2], &(char){0}, 1) >= 0 || fcntl(ends[i / 2][i % 2], F_GETFD) < 0)
            printf("socket %d was touched\n", i);
    }
}

static bool act(const char *word) {
    Dl_info place;
    if (strcmp(word, "compile") == 0) {
        destroy(stdout, compile(stdout, create(stdout)));
    } else if (strcmp(word, "time") == 0) {
        time_compile();
    } else if (strcmp(word, "misuse") == 0) {
        misuse();
    } else if (strcmp(word, "lose-header") == 0) {
        compile_and_lose_header();
    } else if (strcmp(word, "reap") == 0) {
        become_reaper();
    } else if (strcmp(word, "reuse-stderr") == 0) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
    } else if (strcmp(word, "callback") == 0) {
        compile_with_callback();
    } else if (strcmp(word, "threads") == 0 || strcmp(word, "threads-and-forks") == 0) {
        compile_side_by_side(strlen(word) > strlen("threads"));
    } else if (strcmp(word, "fork") == 0) { /* the child does the next words first */
        if (fork() > 0)
            wait(NULL);
    } else if (strcmp(word, "children") == 0) {
        printf("children: %d\n", waitpid(-1, NULL, WNOHANG));
    } else if (strcmp(word, "reuse-descriptors") == 0) {
        reuse_descriptors();
    } else if (strcmp(word, "reload") == 0) {
        dlclose(library);
        load();
    } else if (strcmp(word, "where") == 0) {
        printf("where: %s\n", dladdr((void *)nvrtcVersion, &place) ? place.dli_fname : "nowhere");
    } else {
        return false;
    }
    return true;
}

static void read_source(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    memset(&job, 0, sizeof job);
    if (fread(job.source, 1, sizeof job.source - 1, file) == sizeof job.source - 1)
        abort();
    fclose(file);
}

static char *read_whole(const char *path) {
    char *text = NULL;
    FILE *file = fopen(path, "rb");
    if (!file || getdelim(&text, &(size_t){0}, '\0', file) < 0)
        abort();
    fclose(file);
    return text;
}

static void describe(const char *key, char *value) {
    if (strcmp(key, "file") == 0) {
        read_source(value);
    } else if (strcmp(key, "name") == 0) {
        job.name = value;
    } else if (strcmp(key, "option") == 0) {
        job.options[job.option_count++] = value;
    } else if (strcmp(key, "kernel") == 0) {
        job.kernels[job.kernel_count++] = value;
    } else if (strcmp(key, "header") == 0) {
        job.header_names[job.header_count] = strsep(&value, "=");
        job.header_texts[job.header_count++] = value;
    } else if (strcmp(key, "header-file") == 0) {
        job.header_names[job.header_count] = strsep(&value, "=");
        job.header_texts[job.header_count++] = read_whole(value);
    } else if (strcmp(key, "chdir") == 0) {
        if (chdir(value) != 0)
            abort();
    } else if (strcmp(key, "library") == 0) {
        library_path = value;
        load();
    } else if (strcmp(key, "await") == 0) {
        while (access(value, F_OK) != 0)
            usleep(2000);
    } else {
        abort();
    }
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    library_path = argv[1];
    load();
    for (int i = 2; i < argc; i++) {
        char *value = argv[i];
        const char *key = strsep(&value, "=");
        if (value)
            describe(key, value);
        else if (!act(key))
            abort();
    }
    return 0;
}
