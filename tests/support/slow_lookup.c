/* For LD_PRELOAD: a name server that is silent until a file says otherwise, and then slow. A
 * lookup that finds a second file takes it, and fails. */
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
__attribute__((visibility("default"))) int getaddrinfo(const char *host, const char *service,
                                                       const struct addrinfo *hints,
                                                       struct addrinfo **found) {
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    while (access("name-server-answers", F_OK) < 0)
        usleep(10 * 1000);
    if (unlink("name-server-fails") == 0)
        return EAI_AGAIN;
    usleep(500 * 1000);
    return real(host, service, hints, found);
}
