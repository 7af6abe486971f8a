// nvcc compiles this: it includes the headers of these names by itself.
__global__ void bare(uint *a, ushort b, ulong c, int8_t d, int32_t e, ssize_t f, u_int32_t g, off_t h,
                     float_t *x, std::size_t i) {
    static_assert(std::is_same<uint, unsigned>::value && offsetof(int2, y) == 4 && INT_MAX == 0x7fffffff, "");
    constexpr int digits = std::numeric_limits<float>::digits;
    a[0] = a == NULL ? CHAR_BIT : b + c + d + e + f + g + h + i + RAND_MAX + EOF;
    x[0] = std::sqrt(x[1]) * M_PI + M_SQRT1_2 + digits;
    x[1] = INFINITY, x[2] = NAN, x[3] = -HUGE_VAL;
}
