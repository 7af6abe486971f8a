/*
 * The kcache and kcached commands of a wheel. pip puts them in the environment's bin, and the real
 * programs in site-packages, whose path is not known when the wheel is built.
 *
 * A Python script could find that path too. But it would take longer to start than a hit of
 * `kcache nvcc` takes, and Python changes the signals and the locale that `kcache run` passes on.
 */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Several Pythons can share one bin, as in ~/.local, so the release picks among their folders. The
 * last choice is the layout of pip install --target. */
#define RECORD_FOLDER "kcache_cuda-" KCACHE_RELEASE ".dist-info"
#define RECORD_PATTERN "/{lib*/python3*/*-packages/,}" RECORD_FOLDER

enum { EXIT_NOT_FOUND = 127 };

/* Cuts the last part off `path`, and returns that part. */
static const char *cut_name(char *path) {
    char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

static void find_records(const char *environment, glob_t *found) {
    char pattern[2 * (size_t)PATH_MAX + sizeof RECORD_PATTERN], *end = pattern;
    for (const char *at = environment; *at; at++) {
        if (strchr("*?[{},\\", *at))
            *end++ = '\\';
        *end++ = *at;
    }
    memcpy(end, RECORD_PATTERN, sizeof RECORD_PATTERN);
    glob(pattern, GLOB_BRACE, NULL, found);
}

int main(int argc, char **argv) {
    char self[PATH_MAX] = "", program[PATH_MAX];
    glob_t found = {0};
    (void)argc;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        perror("kcache needs /proc: /proc/self/exe");
        return EXIT_NOT_FOUND;
    }
    const char *name = cut_name(self);
    cut_name(self);
    find_records(self, &found);
    errno = ENOENT;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        cut_name(found.gl_pathv[i]);
        if ((size_t)snprintf(program, sizeof program, "%s/kcache/bin/%s", found.gl_pathv[i], name) <
            sizeof program)
            execv(program, argv);
    }
    fprintf(stderr,
            "kcache: cannot start the program in this environment's site-packages: %s; reinstall "
            "kcache-cuda, or use python -m kcache\n",
            strerror(errno));
    globfree(&found);
    return EXIT_NOT_FOUND;
}
