/* Tests the readers of PTX and cubins on odd input. tests/fuzz gives them damaged input. */
#include "daemon/compiler/symbols/demangle.h"
#include "daemon/compiler/symbols/symbols.h"
#include "tests/support/daemon.h"

static const char ptx[] =
    "// .entry in_a_comment() {}\n"
    ".file 1 \"/odd/.entry {.cu\"\n"
    ".extern .entry elsewhere(.param .u32 a);\n"
    ".extern .global .u32 undefined;\n"
    ".global .attribute(.managed) .align 4 .u32 both;\n"
    ".const .align 4 .b8 _ZN3img4tapsE[4][4] = {0, 1};\n"
    ".global .align 1 .b8 $str[3] = {104, 105};\n"
    ".visible .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b,\n"
    "                  .param .align 16 .b8 c[32], .param .f16 d)\n"
    ".maxntid 16, 4, 2 .minnctapersm 1 { .local .b8 own[8]; { ld.global.u32 %r1, [both]; } }\n"
    ".entry bare { ret; }\n";

static const char *describe(const struct symbols *symbols) {
    SCOPED_BUFFER(out);
    struct kernel_record kernel;
    struct global_record global;
    for (struct span rest = buffer_span(&symbols->kernels);
         wire_list_next_message(&rest, &kernel_schema, &kernel);) {
        buffer_printf(&out, "%s<%d>", kernel.name.data, (int)kernel.max_threads);
        for (struct param_record param;
             wire_list_next_message(&kernel.params, &param_schema, &param);)
            buffer_printf(&out, " %d+%d", (int)param.offset, (int)param.size);
        buffer_append_text(&out, "; ");
    }
    for (struct span rest = buffer_span(&symbols->globals);
         wire_list_next_message(&rest, &global_schema, &global);)
        buffer_printf(&out, "%s[%d]; ", global.name.data, (int)global.size);
    return text("%s", buffer_text(&out));
}

TEST(every_variable_of_a_ptx_declaration_is_read_and_its_use_is_seen) {
    static const char declared[] = ".global .u32 a[2] = {1, 2}, b[3], c = 5; .const .u8 d;";
    CLEANUP(symbols_free) struct symbols symbols = {0};
    struct global_record global;
    symbols_from_ptx(&symbols, span_text(declared));
    struct span rest = buffer_span(&symbols.globals), writables = buffer_span(&symbols.writables);
    for (size_t i = 0; i < 4; i++) {
        assert_true(wire_list_next_message(&rest, &global_schema, &global));
        assert_int_equal(global.size, ((size_t[]){8, 12, 4, 1})[i]);
    }
    assert_true(
        ptx_only_declares(span_text(".global .u32 a, b, c; ld.const.u8 %r, [d];"), writables));
    assert_false(ptx_only_declares(span_text(".global .u32 a, b, c; red.global.add.u32 [b], 1;"),
                                   writables));
}

TEST(ptx_declarations_are_read) {
    CLEANUP(symbols_free) struct symbols symbols = {0};
    symbols_from_ptx(&symbols, span_text(ptx));
    assert_string_equal(describe(&symbols),
                        "k<128> 0+1 8+8 16+32 48+2; bare<0>; both[4]; img::taps[16]; ");
}

TEST(symbols_read_as_the_source_spells_them) {
    const char *const *pairs =
        WORDS("f", "f", "_Z1kPFviE", "k", "_ZN3img4blurIfLi3EEEvPT_", "img::blur<float, 3>",
              "_ZN40_GLOBAL__N__00000000_8_names_cu_b17efecc6hiddenEPi", "hidden",
              "_ZN23_INTERNAL_0000_4_k_cu_a5ownedE", "owned", "__nv_static_4__abc__Z1kv", "k",
              "_Zjunk", "_Zjunk");
    for (; *pairs; pairs += 2) {
        SCOPED_BUFFER(signature);
        demangle(&signature, span_text(pairs[0]));
        assert_span_is(demangle_without_params(buffer_span(&signature)), pairs[1]);
    }
}

TEST(a_cubin_gives_its_kernels_and_variables) {
    const char *source = text("%s%s", case_text("globals.cu"), case_text("args.cu"));
    const kcache_module *module =
        must_compile(daemon_start("a", NULL)->client, request_for(source, NULL));
    struct span cubin = output_of(module, KCACHE_OUTPUT_CUBIN);
    CLEANUP(symbols_free) struct symbols symbols = {0};
    assert_true(symbols_from_cubin(&symbols, cubin));
    for (const char *const *part =
             WORDS("weights[32]", "cfg::mode[4]", "both_sides[4]", "mix<128>");
         *part; part++)
        assert_contains(describe(&symbols), *part);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_variable_of_a_ptx_declaration_is_read_and_its_use_is_seen),
        SCRATCH_TEST(ptx_declarations_are_read),
        SCRATCH_TEST(symbols_read_as_the_source_spells_them),
        SCRATCH_TEST(a_cubin_gives_its_kernels_and_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
