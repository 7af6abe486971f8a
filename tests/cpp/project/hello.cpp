#include <cstdio>
#include <kcache.hpp>

int main() try {
    kcache::module module = kcache::client().compile({"__global__ void hello() {}", "", "sm_90"});
    std::printf("C++ has the kernel %s\n", module.kernel("hello").name);
} catch (const kcache::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
