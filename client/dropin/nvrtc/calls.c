/*
 * NVRTC's functions, as the drop-in answers them.
 *
 * Every program is a real one, made by the real library; only its compile is skipped. Whatever the
 * drop-in does not know how to answer, it leaves to that library, after making up for the compile.
 * So errors, odd uses and newer functions are exactly NVRTC's.
 */
#include "client/dropin/arithmetic.h"
#include "client/dropin/nvrtc/serve.h"
#include "client/dropin/nvrtc/uncached.h"

enum { NVRTC_SUCCESS = 0, NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID = 10 };

static int create(const struct hook *hook, void *const *args) {
    int (*real)(void **, const char *, const char *, int, const char *const *,
                const char *const *) = (void *)hook->real;
    int header_count = (int)(intptr_t)args[3];
    int result = real(args[0], args[1], args[2], header_count, args[4], args[5]);
    if (result == NVRTC_SUCCESS)
        program_add(*(void **)args[0], hook, args[1], args[2], header_count, args[4], args[5]);
    return result;
}

static int add_name(const struct hook *hook, struct program *program, const char *expression) {
    int result = ((int (*)(void *, const char *))hook->real)(program->handle, expression);
    if (result == NVRTC_SUCCESS)
        program_add_string(program, &program->expressions, expression);
    return result;
}

/* What was served stays the result, as the headers may have changed or gone since. */
static void make_up_for_compile(struct program *program) {
    int (*compile)(void *, int, const char *const *) = (void *)program->compile_hook;
    program->compile_hook = 0;
    if (!compile)
        return;
    CLEANUP(arithmetic_restore) const struct arithmetic callers = arithmetic_use_default();
    compile(program->handle, (int)strings_count(&program->options), strings_of(&program->options));
}

static bool compile(const struct hook *hook, struct program *program, void *const *args) {
    int count = (int)(intptr_t)args[1];
    const char *const *options = args[2];
    if (count < 0 || (count > 0 && !options))
        return false;
    for (int i = 0; i < count; i++)
        program_add_string(program, &program->options, options[i]);
    if (program->state != PROGRAM_NEW || !serve(program))
        return false;
    program->state = PROGRAM_SERVED;
    program->compile_hook = hook->real;
    return true;
}

static int give_lowered_name(const struct program *program, const char *expression,
                             const char **symbol) {
    *symbol = program->module ? module_lowered_exactly(program->module, expression) : NULL;
    return *symbol ? NVRTC_SUCCESS : NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}

enum reading { READ_ANSWERED, READ_AS_IF_NEW, READ_UNKNOWN };

/* Release 0.3 stored no Tile IR, so its absence from a result does not show that there is none. */
static bool may_lack_tile_ir(const struct program *program) {
    for (size_t i = 0; program->body.tile_ir.size == 0 && i < strings_count(&program->options);
         i++) {
        const char *option = strings_of(&program->options)[i];
        if (strstr(option, "-enable-tile") || strstr(option, "-tile-only"))
            return true;
    }
    return false;
}

/* Of a binary that the compile did not give, NVRTC says the same as before any compile. */
static enum reading read_result(const struct program *program, struct span name, void *const *args,
                                int *result) {
    const struct module_body *body = &program->body;
    const struct {
        const char *name;
        struct span bytes;
        bool ends_in_nul;
    } outputs[] = {
        {"nvrtcGetCUBIN", body->cubin, false},
        {"nvrtcGetPTX", body->ptx, true},
        {"nvrtcGetLTOIR", body->ltoir, false},
        {"nvrtcGetTileIR", body->tile_ir, false},
        {"nvrtcGetProgramLog", buffer_span(&program->log), true},
    };
    if (span_starts_with(name, span_text("nvrtcGetTileIR")) && may_lack_tile_ir(program))
        return READ_UNKNOWN;
    if (span_is(name, "nvrtcGetLoweredName") && program->result != NVRTC_SUCCESS)
        return READ_AS_IF_NEW;
    if (span_is(name, "nvrtcGetLoweredName") && args[1] && args[2]) {
        *result = give_lowered_name(program, args[1], args[2]);
        return READ_ANSWERED;
    }
    for (size_t i = 0; args[1] && i < COUNT_OF(outputs); i++) {
        struct span rest = name, bytes = outputs[i].bytes;
        if (!span_strip(&rest, outputs[i].name) || (rest.size > 0 && !span_is(rest, "Size")))
            continue;
        if (bytes.size == 0 && !outputs[i].ends_in_nul)
            return READ_AS_IF_NEW;
        if (rest.size > 0)
            *(size_t *)args[1] = bytes.size + outputs[i].ends_in_nul;
        else
            memcpy(args[1], bytes.data, bytes.size + outputs[i].ends_in_nul);
        return READ_ANSWERED;
    }
    return READ_UNKNOWN;
}

/* cuDNN compiles through the second of these, whose arguments are NVIDIA's secret. */
static bool is_compile(struct span name) {
    return span_is(name, "nvrtcCompileProgram") || span_starts_with(name, span_text("__nvrtcCP"));
}

/* False if the real function is to be called, for which the real program is then ready. */
static bool answer_for_program(const struct hook *hook, struct program *program, void *const *args,
                               int *result) {
    struct span name = span_text(hook->name);
    *result = NVRTC_SUCCESS;
    if (program->state == PROGRAM_NEW && span_is(name, "nvrtcAddNameExpression")) {
        *result = add_name(hook, program, args[1]);
        return true;
    }
    if (program->state == PROGRAM_NEW && span_is(name, "nvrtcCompileProgram") &&
        compile(hook, program, args)) {
        *result = program->result;
        return true;
    }
    if (program->state == PROGRAM_NEW && span_starts_with(name, span_text("nvrtcGet")))
        return false;
    enum reading reading =
        program->state == PROGRAM_SERVED ? read_result(program, name, args, result) : READ_UNKNOWN;
    if (reading != READ_UNKNOWN)
        return reading == READ_ANSWERED;
    make_up_for_compile(program);
    if (program->state == PROGRAM_NEW || is_compile(name))
        program->state = PROGRAM_REAL;
    return false;
}

/* Of a function that is not known, the first argument is only compared with the programs' handles.
 */
static bool answer(const struct hook *hook, void *const *args, int *result) {
    struct span name = span_text(hook->name);
    uncached_compile_end();
    if (span_is(name, "nvrtcCreateProgram")) {
        *result = create(hook, args);
        return true;
    }
    if (span_is(name, "nvrtcDestroyProgram")) {
        program_remove(args[0] ? program_find(*(void **)args[0], hook) : NULL);
        return false;
    }
    struct program *program = program_find(args[0], hook);
    if (program && answer_for_program(hook, program, args, result))
        return true;
    if (is_compile(name) && (program || !span_is(name, "nvrtcCompileProgram")))
        uncached_compile_begin();
    return false;
}

/* The functions that are left out take no program, and so cannot depend on a compile. */
static bool wants(const char *symbol) {
    struct span name = span_text(symbol);
    return (span_strip(&name, "nvrtc") || span_strip(&name, "__nvrtc")) &&
           !span_starts_with(name, span_text("_builtins")) && !span_is(name, "Version") &&
           !span_is(name, "GetErrorString") && !span_is(name, "GetNumSupportedArchs") &&
           !span_is(name, "GetSupportedArchs");
}

const struct interposer nvrtc_interposer = {"libnvrtc", wants, answer};
