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

/* Writes the glob pattern for the environment whose bin holds this program. */
static void write_pattern(char pattern[2 * PATH_MAX + sizeof RECORD_PATTERN]) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        perror(PROGRAM ": /proc/self/exe");
    for (int i = 0; i < 2 && strrchr(self, '/'); i++)
        *strrchr(self, '/') = '\0';
    for (const char *at = self; *at; at++) {
        if (strchr("*?[{},\\", *at))
            *pattern++ = '\\';
        *pattern++ = *at;
    }
    memcpy(pattern, RECORD_PATTERN, sizeof RECORD_PATTERN);
}

int main(int argc, char **argv) {
    char pattern[2 * PATH_MAX + sizeof RECORD_PATTERN], program[PATH_MAX];
    glob_t found = {0};
    (void)argc;
    write_pattern(pattern);
    glob(pattern, GLOB_BRACE, NULL, &found);
    errno = ENOENT;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int folder_size = (int)(strlen(found.gl_pathv[i]) - strlen(RECORD_FOLDER));
        snprintf(program, sizeof program, "%.*skcache/bin/" PROGRAM, folder_size,
                 found.gl_pathv[i]);
        execv(program, argv);
    }
    fprintf(stderr,
            PROGRAM ": cannot start the program in this environment's site-packages: %s; reinstall "
                    "kcache-cuda, or use python -m kcache\n",
            strerror(errno));
    globfree(&found);
    return EXIT_NOT_FOUND;
}
