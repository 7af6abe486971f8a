/* What a client and the daemon say to each other. Numbers and tags are never reused. */
#pragma once

#include "proto/wire.h"

enum message_type {
    /* From the client. Each but FILES, PREFACE and STAMPS opens a request that one reply with the
       same id ends. */
    MESSAGE_COMPILE = 1,      /* compile_message; MODULE or ERROR */
    MESSAGE_OPEN = 2,         /* open_message; MODULE or ERROR */
    MESSAGE_STATUS = 3,       /* no fields; REPORT */
    MESSAGE_IDENTIFY = 4,     /* no fields; IDENTITY */
    MESSAGE_FILES = 5,        /* files_message, the answer to QUESTION */
    MESSAGE_ATTACH = 6,       /* attach_message; ATTACHED or ERROR */
    MESSAGE_MANAGE = 7,       /* manage_message, of manage.h; REPORT or ERROR */
    MESSAGE_BATCH_HEADER = 8, /* preface_message, of survey.h */
    MESSAGE_STAMPS = 9,       /* stamps_message, the answer to a SURVEY that has none */
    MESSAGE_IMPORT = 10,      /* import_message, of manage.h; REPORT or ERROR */

    /* From the daemon. */
    MESSAGE_MODULE = 64,      /* module_message */
    MESSAGE_ERROR = 65,       /* error_message; with id 0 it ends the connection */
    MESSAGE_REPORT = 66,      /* report_message */
    MESSAGE_IDENTITY = 67,    /* identity_message */
    MESSAGE_QUESTION = 68,    /* question_message */
    MESSAGE_REMARK = 69,      /* remark_message, before a COMPILE's reply */
    MESSAGE_ATTACHED = 70,    /* attached_message, with a socket for what launch.h describes */
    MESSAGE_LEASE = 71,       /* lease_message, with a worker's socket, before a COMPILE's reply */
    MESSAGE_PROGRESS = 72,    /* progress_message, before a MANAGE's reply */
    MESSAGE_STAMP_QUERY = 73, /* survey_message, before a COMPILE's reply */
    MESSAGE_INVALIDATION_FD =
        74, /* no fields, and a descriptor; with the id of the PREFACE that wanted it */
    MESSAGE_REVOKE = 75, /* no fields; with that id too */
    MESSAGE_OFFER =
        76, /* module_message; the reply if its SURVEY finds known stamps, else nothing */
};

/* The values of kcache_code that a daemon or an executor can send. */
enum failure {
    FAILURE_NONE = 0,
    FAILURE_INVALID = 1,
    FAILURE_COMPILE = 4,
    FAILURE_LIMIT = 5,
    FAILURE_NOT_FOUND = 6,
    FAILURE_TOOLKIT = 7,
    FAILURE_CRASH = 8,
    FAILURE_FILE = 9,
    FAILURE_PROTOCOL = 10,
    FAILURE_DRIVER = 12,
    FAILURE_LINK = 13,
    FAILURE_FAULT = 14,
    /* Only for COMPILE_ROOTED, and no kcache_code: ask again with the real paths. */
    FAILURE_NEEDS_EXACT_PATHS = 1000,
};

enum origin {
    ORIGIN_COMPILED = 1,
    ORIGIN_JOINED = 2,
    ORIGIN_MEMORY = 3,
    ORIGIN_DISK = 4,
    ORIGIN_REMOTE = 5,
};

enum { MODULE_ID_BYTES = 16 };

enum compile_flag {
    COMPILE_RAW = 1,
    COMPILE_EXPLAIN = 2,
    /* The source is one unit of a link to come: relocatable, and free to lack the named kernels. */
    COMPILE_UNIT = 4,
    /* The one link input is only read, and becomes the module as it is. */
    COMPILE_IMPORT = 8,
    COMPILE_UPLOAD = 16,
    /* The source describes a step of a link, which the client performs with its own nvJitLink. */
    COMPILE_CLIENTS_LINK = 32,
    /* These two are explained in virtual_paths.h. The name or an option has a path beneath a root:
     */
    COMPILE_ROOTED = 64,
    /* The text of each in-memory header is the names of its pieces: */
    COMPILE_IN_PIECES = 128,
    /* The point is that the compiler runs, so a compile error is not kept. */
    COMPILE_TRIAL = 256,
    COMPILE_KNOWN_FLAGS = 511,
};

/* What stands for the any-name with a given index, in the compile and in its module. */
#define ANY_NAME_PREFIX "kcache_any_name_"
#define ANY_NAME_FORMAT ANY_NAME_PREFIX "%02zu"

/* With link inputs it has no source, and asks for their link. */
struct compile_message {
    struct span source;
    struct span name;
    struct span arch;
    struct span options;          /* list of strings */
    struct span headers;          /* list of named_text */
    struct span name_expressions; /* list of strings */
    struct span workdir;          /* as getcwd gives it */
    struct span shell_workdir;    /* $PWD, where that is another path to the same directory */
    uint64_t flags;
    struct span link_inputs; /* list of link_record */
    struct span any_names;   /* list of strings */
    /* Of a raw request: the NVRTC that must decide its output. Unless that is the daemon's own, the
     * client gets a LEASE, and compiles with a kcached-compile of this COMPILER_REVISION. */
    struct span nvrtc_id;
    struct span worker_revision;
};

struct lease_message {
    uint64_t memory_limit;
    uint64_t is_for_pch; /* that worker runs beside the request's own, and may end later */
};

struct link_record {
    struct span name;
    struct span bytes;
    uint64_t is_unit; /* the bytes are the module_body of a COMPILE_UNIT */
};

/* What concerns one request, and not the entry that serves it. */
struct remark_message {
    struct span notes; /* lines for the start of the log */
    struct span explanation;
};

/* An in-memory header, or a name expression with its lowered name. */
struct named_text {
    struct span name;
    struct span text;
};

struct open_message {
    struct span id;
};

/* Asks for an executor. The connection stands for one client of it, and is charged its memory. */
struct attach_message {
    uint64_t is_exclusive;
    struct span avoided; /* a run of uint64_t: executors that will not do */
};

struct attached_message {
    uint64_t executor;
};

struct module_message {
    struct span id;
    uint64_t origin;
    uint64_t compile_us;
    struct span body; /* a module_body; if absent, the frame's descriptor holds it */
    uint64_t epoch; /* unless 0, the client may use it again until REVOKE, while its proof holds */
    uint64_t proof; /* a SURVEY's number; 0 if it depends on no file that can change */
    uint64_t is_to_be_kept; /* later modules of this connection may leave out its lists */
    uint64_t omitted_lists; /* a bit for each shared_list that is as in the kept module */
};

/* What a body says of a library's headers can be 20 times its kernel, and is the same for the next.
 */
enum shared_list { SHARED_HEADERS, SHARED_NON_KERNELS, SHARED_LISTS };

/* Whether a kernel can change any variable of a module. */
enum mutability { MODULE_IS_FIXED = 1, MODULE_IS_MUTABLE = 2 };

struct module_body {
    struct span arch;
    struct span cubin;
    struct span ptx;
    struct span ltoir;
    struct span log;
    struct span options;       /* list of strings, as NVRTC got them */
    struct span lowered_names; /* list of named_text */
    struct span kernels;       /* list of kernel_record */
    struct span globals;       /* list of global_record */
    struct span image;         /* a cubin that loads, where the outputs above need linking */
    struct span undefined;     /* list of global_record */
    struct span headers;       /* list of paths */
    struct span non_kernels;   /* list of absentee_record */
    uint64_t mutability;       /* 0 in what kcache 0.1 stored */
    uint64_t is_movable; /* the toolkit's path has reached it in no way that it does not show */
    struct span tile_ir;
};

static inline struct span *body_shared_list(struct module_body *body, size_t list) {
    return list == SHARED_HEADERS ? &body->headers : &body->non_kernels;
}

/* From the most telling cause to the least. */
enum absence {
    ABSENT_TEMPLATE = 1,
    ABSENT_CONDITIONAL = 2,
    ABSENT_UNDEFINED = 3, /* declared, with no body */
    ABSENT_DEVICE_FUNCTION = 4,
};

/* A name that the source declares, and that someone may take for a kernel of the module. */
struct non_kernel_record {
    struct span name;
    uint64_t absence;
    struct span place;  /* "file:line" */
    struct span detail; /* the #if around it, or an instance of a template */
};

struct kernel_record {
    struct span symbol;
    struct span name;
    struct span signature;
    struct span params; /* list of param_record */
    uint64_t registers;
    uint64_t shared_bytes;
    uint64_t local_bytes;
    uint64_t max_threads;
};

struct param_record {
    uint64_t offset;
    uint64_t size;
};

struct global_record {
    struct span symbol;
    struct span name;
    uint64_t size;
};

struct error_message {
    uint64_t code;
    struct span message;
    struct span log;
    /* The same request and headers always fail so, and the cache keeps the error. */
    uint64_t is_repeatable;
    uint64_t nvrtc_result; /* what nvrtcCompileProgram returned, if that is what failed */
    /* Of a raw request: a module_body, as NVRTC gives PTX if only ptxas fails. */
    struct span outputs;
    /* The daemon adds these two to a repeatable error, as a module_message has them. */
    uint64_t origin;
    uint64_t compile_us;
};

struct report_message {
    struct span json;
};

struct identity_message {
    struct span gpu_uuid; /* absent for a compile-only daemon */
};

struct question_message {
    struct span paths; /* list of strings */
    uint64_t wants_contents;
};

/* Answers the question's first path and any number of those that follow it, in order. */
struct files_message {
    struct span files; /* list of file_record */
};

enum file_state {
    FILE_ABSENT = 1,
    FILE_REGULAR = 2,
    FILE_DIRECTORY = 3,
    FILE_UNREADABLE = 4, /* no permission, or neither a regular file nor a directory */
    FILE_TOO_LARGE = 5,
    /* The client could not find out (EIO, EMFILE). Taking that for absence could pick a
     * shadowed header, so the request fails. */
    FILE_FAILED = 6,
};

struct file_record {
    uint64_t state;
    /* FILE_ABSENT: the length of the path's shallowest absent directory, if it has one. */
    uint64_t absent_prefix;
    uint64_t error_number; /* FILE_FAILED */
    struct span identity;  /* equal for links to one file */
    /* Changes whenever the contents may have. Absent if the file's times cannot promise that. */
    struct span stamp;
    uint64_t mtime;
    struct span contents;
};

enum { FILE_IDENTITY_MAX_BYTES = 32, FILE_STAMP_MAX_BYTES = 96 };

extern const struct schema empty_schema, compile_schema, named_text_schema, open_schema,
    module_schema, module_body_schema, kernel_schema, param_schema, global_schema, error_schema,
    report_schema, identity_schema, question_schema, files_schema, file_schema, link_schema,
    remark_schema, non_kernel_schema, attach_schema, attached_schema, lease_schema;
