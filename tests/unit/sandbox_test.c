/* Tries what a worker might do if a hostile source took it over. Each attempt is first shown to
 * work outside the sandbox. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/compiler/sandbox/sandbox.h"
#include "tests/support/scratch.h"

enum { MEMORY_LIMIT = 64 << 20 };

static bool reads_a_file(void) {
    return open("own.txt", O_RDONLY) >= 0;
}

static bool writes_a_file(void) {
    return creat("new.txt", 0600) >= 0 || unlink("own.txt") == 0;
}

static bool learns_of_a_file(void) {
    return stat("own.txt", &(struct stat){0}) == 0 || access("own.txt", F_OK) == 0;
}

static bool opens_a_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool forks(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0;
}

static bool runs_a_program(void) {
    execl("/bin/true", "true", (char *)NULL);
    return false;
}

static pid_t test_pid;

static bool signals_another_process(void) {
    return kill(test_pid, 0) == 0 || syscall(SYS_tgkill, test_pid, test_pid, 0) == 0;
}

static bool passes_the_memory_limit(void) {
    setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    return mmap(NULL, (size_t)MEMORY_LIMIT * 2, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
           MAP_FAILED;
}

enum { DID_IT, WAS_REFUSED, HAS_NO_SANDBOX };

static int outcome_of(bool (*attempt)(void), bool is_confined) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        if (is_confined && !sandbox_enter(STDIN_FILENO, MEMORY_LIMIT))
            _exit(HAS_NO_SANDBOX);
        _exit(attempt() ? DID_IT : WAS_REFUSED);
    }
    require(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(a_worker_can_reach_nothing) {
    bool (*const attempts[])(void) = {
        reads_a_file, writes_a_file,  learns_of_a_file,        opens_a_socket,
        forks,        runs_a_program, signals_another_process, passes_the_memory_limit};
    test_pid = getpid();
    write_text("own.txt", "");
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        assert_int_equal(outcome_of(attempts[i], false), DID_IT);
        assert_int_equal(outcome_of(attempts[i], true), WAS_REFUSED);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_worker_can_reach_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
