#include "tests/jitlink/linking.h"

#include <stdlib.h>
#include <unistd.h>

static const char *nvrtc, *jitlink;

void use_release(const struct daemon *daemon, enum release release) {
    const char *wheels = getenv("KCACHE_TEST_PYTHON");
    if (release != TOOLKITS_RELEASE && !wheels)
        skip();
    nvrtc = release == OLDEST_RELEASE ? other_nvrtc() : own_nvrtc(daemon);
    if (release == TOOLKITS_RELEASE)
        jitlink = text("%.*s/libnvJitLink%.6s", (int)(strrchr(nvrtc, '/') - nvrtc), nvrtc,
                       strstr(nvrtc, ".so."));
    else if (release == OLDEST_RELEASE)
        jitlink = text("%s/12/nvidia/nvjitlink/lib/libnvJitLink.so.12", wheels);
    else
        jitlink = text("%s/newest/nvidia/cu13/lib/libnvJitLink.so.13", wheels);
    if (access(jitlink, R_OK) != 0)
        skip();
}

void make_input(const char *source, const char *output, const char *option) {
    const char *kind = strstr(output, ".ptx")     ? "PTX"
                       : strstr(output, ".cubin") ? "CUBIN"
                                                  : "LTOIR";
    bool is_arch = option && strstr(option, "-arch=");
    expect(run(WORDS(built("tests/jitlink/make-input"), nvrtc, source, kind, output,
                     strstr(output, ".ltoir") ? "-dlto" : "-rdc=true",
                     is_arch ? option : "-arch=sm_90", is_arch ? NULL : option)),
           0);
}

void make_usual_inputs(void) {
    write_text("call.cu", case_text("extern_call.cu"));
    write_text("def.cu", case_text("extern_def.cu"));
    make_input("call.cu", "call.ptx", NULL);
    make_input("def.cu", "def.ptx", NULL);
    make_input("call.cu", "call.ltoir", NULL);
    make_input("def.cu", "def.ltoir", NULL);
}

const char *const *linker_command(bool is_versioned, const char *const *words) {
    const char *suffix = is_versioned ? text("_%s_0", strrchr(jitlink, '.') + 1) : "";
    return joined(WORDS(built("tests/jitlink/jitlink-user"), jitlink, suffix), words);
}

long work_done(void) {
    return strtol(read_bytes("work").data, NULL, 10);
}
