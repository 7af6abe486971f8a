/* Assembles the extension from its files. */
#include "client/python/native/arrays.h"
#include "client/python/native/client.h"
#include "client/python/native/dlpack.h"
#include "client/python/native/executor.h"
#include "client/python/native/instance.h"
#include "client/python/native/keyed.h"
#include "client/python/native/launcher.h"
#include "client/python/native/module.h"

static bool add_functions(PyObject *extension) {
    PyMethodDef *tables[] = {
        client_functions,   dlpack_functions, executor_functions, array_functions,
        instance_functions, keyed_functions,  module_functions,   NULL};
    for (PyMethodDef **table = tables; *table; table++) {
        if (PyModule_AddFunctions(extension, *table) < 0)
            return false;
    }
    return true;
}

static bool add_constants(PyObject *extension) {
#define ADD(name) (PyModule_AddIntConstant(extension, #name, KCACHE_##name) == 0)
    return PyModule_AddStringConstant(extension, "VERSION", kcache_version()) == 0 &&
           ADD(CONNECT_NO_START) && ADD(CONNECT_NO_REPEATS) && ADD(REQUEST_RAW) &&
           ADD(REQUEST_EXPLAIN) && ADD(REQUEST_NVCC) && ADD(REQUEST_AUTO) && ADD(OUTPUT_IMAGE) &&
           ADD(OUTPUT_CUBIN) && ADD(OUTPUT_PTX) && ADD(OUTPUT_LTOIR) && ADD(OUTPUT_TILEIR);
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kcache._native",
                                     .m_size = -1};
    OWNED extension = PyModule_Create(&definition);
    bool is_whole = extension && add_functions(extension) && add_constants(extension) &&
                    handle_add_type(extension) && launcher_add_type(extension) && arrays_init();
    return is_whole ? new_reference(extension) : NULL;
}
