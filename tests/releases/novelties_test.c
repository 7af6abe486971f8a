/* These fail when a new release of NVRTC brings something that nobody has looked at yet. */
#include <stdlib.h>

#include "client/dropin/host_settings.h"
#include "daemon/request/option_rules.h"
#include "tests/releases/releases.h"

static bool is_among(struct span word, const char *words) {
    for (struct span rest = span_text(words); rest.size > 0;) {
        if (span_equal(word, span_cut(&rest, ' ')))
            return true;
    }
    return false;
}

/* A new getter may be for an output that kcache must keep. See client/dropin/nvrtc/calls.c. */
TEST(every_exported_function_is_known) {
    static const char known[] =
        /* The drop-in answers these. */
        "nvrtcCreateProgram nvrtcDestroyProgram nvrtcAddNameExpression nvrtcCompileProgram "
        "nvrtcGetLoweredName nvrtcGetProgramLog nvrtcGetProgramLogSize nvrtcGetCUBIN "
        "nvrtcGetCUBINSize nvrtcGetPTX nvrtcGetPTXSize nvrtcGetLTOIR nvrtcGetLTOIRSize "
        "nvrtcGetTileIR nvrtcGetTileIRSize "
        /* These take a program, which the real library then compiles. */
        "__nvrtcCPEx nvrtcSetFlowCallback nvrtcGetOptiXIR nvrtcGetOptiXIRSize nvrtcGetNVVM "
        "nvrtcGetNVVMSize nvrtcGetPCHCreateStatus nvrtcGetPCHHeapSizeRequired "
        /* These take none. */
        "nvrtcVersion nvrtcGetErrorString nvrtcGetNumSupportedArchs nvrtcGetSupportedArchs "
        "nvrtcGetPCHHeapSize nvrtcSetPCHHeapSize nvrtcGetBundledHeadersInfo "
        "nvrtcInstallBundledHeaders nvrtcRemoveBundledHeaders __nvrtcNvvmHandle";
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        const char *symbols =
            expect(run(WORDS("nm", "-D", "--defined-only", release_library(release))), 0);
        assert_contains(symbols, " T nvrtcCompileProgram");
        for (struct span rest = span_text(symbols); span_skip_past(&rest, " T ");) {
            struct span line = span_cut(&rest, '\n'), name = span_cut(&line, '@');
            if (!is_among(name, known))
                fail_msg("kcache does not know the function %.*s", SPAN_FORMAT(name));
        }
    }
}

static void check_variable(struct span name) {
    static const char harmless[] =
        /* A request carries it wherever it reaches the output. */
        "PWD "
        /* They concern NVRTC's own PCHs and its own cache, which no cached compile uses. */
        "NVRTC_DISABLE_PCH NVRTC_PCH_HEAP_SIZE CUDA_CACHE_DISABLE "
        /* They only decide what runs side by side, or which instructions a hash is computed with.
         */
        "NVRTC_DISABLE_CONCURRENT_NVVM NVRTC_INTERNAL_GLOBAL_LOCK LIBNVVM_DISABLE_CONCURRENT_API "
        "MAKEFLAGS OPENSSL_ia32cap "
        /* LLVM reads the first for Darwin's assembler, and the others to keep code linked in. */
        "AS_SECURE_LOG_FILE LLVM_IGNORED_ENV_VAR bar";
    const char *variable = text("%.*s", SPAN_FORMAT(name));
    if (is_among(name, harmless))
        return;
    setenv(variable, "1", 1);
    const char *found = host_setting_for_nvrtc();
    unsetenv(variable);
    if (!found || strcmp(found, variable) != 0)
        fail_msg("kcache does not know the variable %s", variable);
}

TEST(every_variable_that_a_compile_reads_is_known) {
    const char *const *commands[] = {
        RELEASE_USER(OLDEST, "variables", "-arch=sm_100", "-G"),
        RELEASE_USER(NEWEST, "variables", "-arch=sm_100", "-G", "--enable-tile", "-std=c++20"),
        RELEASE_USER(NEWEST, "variables", "-arch=sm_90", "-lineinfo", "--split-compile=2"),
        RELEASE_USER(NEWEST, "variables", "-arch=sm_90", "-dlto"),
    };
    write_text("k.cu", KERNEL "__global__ void warns() { int unused; }\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *output = plain_output(commands[i]);
        assert_contains(output, "compile: 0");
        assert_contains(output, "variable: ");
        for (struct span rest = span_text(output); span_skip_past(&rest, "variable: ");)
            check_variable(span_cut(&rest, '\n'));
    }
}

/* The manual in nvrtc.h starts each option's entry with "- \c --name". */
TEST(every_documented_option_has_a_rule) {
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        const char *library = release_library(release);
        struct span header = read_bytes(
            text("%.*s/../include/nvrtc.h", (int)(strrchr(library, '/') - library), library));
        int count = 0;
        for (struct span value; span_skip_past(&header, "- \\c --"); count++) {
            const char *option = text("--%.*s", (int)strcspn(header.data, "= \n\\"), header.data);
            if (!option_rule_for(span_text(option), &value))
                fail_msg("kcache does not know the option %s", option);
        }
        assert_in_range(count, 50, 500);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_exported_function_is_known),
        SCRATCH_TEST(every_variable_that_a_compile_reads_is_known),
        SCRATCH_TEST(every_documented_option_has_a_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
