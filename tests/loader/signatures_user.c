/* Makes ten calls that the drop-in passes on, with every way of passing an argument or a result. */
#include <errno.h>

#include "tests/loader/fake_nvrtc.h"

static vector counting_from(double first) {
    vector lanes = {0};
    for (size_t lane = 0; lane < sizeof lanes / sizeof(double); lane++)
        lanes[lane] = first + (double)lane;
    return lanes;
}

/* The distances are the same in every run, wherever the program and its stack lie. */
__attribute__((noinline)) static void show_caller(void) {
    void *return_address, *frame;
    nvrtcCaller(&return_address, &frame);
    printf("%td %td\n", (char *)return_address - (char *)show_caller,
           (char *)&frame - (char *)frame);
}

int main(void) {
    __nvrtcCPEx(1, 2, 3, 4, 5, 6, 7, 8, 9);
    nvrtcMany(-1, -2, -3, -4, -5, -6, -7, -8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 0.5,
              1.5, 2.5, 3.5, 4.5, 5.5, 6.5F, 7.5F, 8.5, 9.5, 10.5F, 11.5);
    nvrtcVectors(counting_from(10), counting_from(20), counting_from(30), counting_from(40),
                 counting_from(50), counting_from(60), counting_from(70), counting_from(80),
                 counting_from(90));
    nvrtcPrint("%s %d %g %Lg %g %d %d %d %d %d %d %g\n", "varargs", 1, 2.5, 3.25L, 4.5, 5, 6, 7, 8,
               9, 10, 11.5);
    struct large large =
        nvrtcLarge((struct large){{1, 2, 3, 4, 5, 6, 7, 8, 9}}, (struct mixed){100, 200});
    printf("%ld %ld %ld\n", large.values[0], large.values[4], large.values[8]);
    struct mixed mixed = nvrtcMixed((struct mixed){41, 1.25});
    printf("%ld %g\n", mixed.integer, mixed.real);
    printf("%La\n", nvrtcLongDouble(1, 3));
    errno = EXDEV;
    int first = nvrtcSwapErrno(ENOTTY), second = nvrtcSwapErrno(0);
    printf("%d %d\n", first, second);
    show_caller();
    return 0;
}
