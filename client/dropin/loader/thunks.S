/* See thunks.h. A thunk's index travels in a register that the ABI leaves to the PLT as scratch. */
#include "client/dropin/loader/thunks.h"

#if defined(__x86_64__)

#define FEATURE_PROPERTY 0xc0000002 /* GNU_PROPERTY_X86_FEATURE_1_AND */
#define FEATURES 3 /* indirect branch tracking and the shadow stack */

/* The x87, SSE, AVX and AVX-512 state, in XSAVE's standard layout. FXSAVE, for a processor that has
 * no XSAVE and so no AVX, writes the first 512 bytes of the same layout. */
#define VECTOR_FEATURES 0xe7
#define VECTOR_BYTES 2752

    .text
    .balign THUNK_BYTES
    .globl thunks
    .hidden thunks
    .type thunks, @function
thunks:
    .cfi_startproc
    .set index, 0
    .rept MOST_HOOKS
    endbr64
    mov $index, %r11d
    jmp enter
    .balign THUNK_BYTES
    .set index, index + 1
    .endr

enter:
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $(80 + VECTOR_BYTES), %rsp
    and $-64, %rsp
    mov %rdi, -80(%rbp)
    mov %rsi, -72(%rbp)
    mov %rdx, -64(%rbp)
    mov %rcx, -56(%rbp)
    mov %r8, -48(%rbp)
    mov %r9, -40(%rbp)
    mov %rax, -32(%rbp)
    mov %r10, -24(%rbp)

    cmpb $0, thunks_save_wide_vectors(%rip)
    jne 1f
    fxsave64 (%rsp)
    jmp 2f
    /* XRSTOR refuses a header whose reserved bytes are not zero. */
1:  xor %eax, %eax
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov %rax, \offset(%rsp)
    .endr
    mov $VECTOR_FEATURES, %eax
    xor %edx, %edx
    xsave64 (%rsp)

2:  mov %r11d, %edi
    lea -80(%rbp), %rsi
    lea -16(%rbp), %rdx
    lea -8(%rbp), %rcx
    call thunk_dispatch
    mov %eax, %r11d

    cmpb $0, thunks_save_wide_vectors(%rip)
    jne 3f
    fxrstor64 (%rsp)
    jmp 4f
3:  mov $VECTOR_FEATURES, %eax
    xor %edx, %edx
    xrstor64 (%rsp)

4:  test %r11b, %r11b
    mov -80(%rbp), %rdi
    mov -72(%rbp), %rsi
    mov -64(%rbp), %rdx
    mov -56(%rbp), %rcx
    mov -48(%rbp), %r8
    mov -40(%rbp), %r9
    mov -32(%rbp), %rax
    mov -24(%rbp), %r10
    mov -8(%rbp), %r11
    cmovnz -16(%rbp), %rax
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    jnz 5f
    jmp *%r11
5:  ret
    .cfi_endproc
    .size thunks, . - thunks

#elif defined(__aarch64__)

#define FEATURE_PROPERTY 0xc0000000 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND */
#define FEATURES 7 /* branch targets, signed return addresses and the guarded control stack */

/* These are spelled as hints, which old assemblers accept and old processors ignore. */
#define BTI_C hint 34
#define PACIASP hint 25
#define AUTIASP hint 29

/* The frame holds x29 and x30, then x0 to x15 and x18, then what thunk_dispatch gives back. */
#define ARGUMENTS 16
#define RESULT 152
#define REAL 160
#define FRAME_BYTES 176

    .arch_extension sve

.macro integers pair, single
    \pair x0, x1, [x29, ARGUMENTS]
    \pair x2, x3, [x29, ARGUMENTS + 16]
    \pair x4, x5, [x29, ARGUMENTS + 32]
    \pair x6, x7, [x29, ARGUMENTS + 48]
    \pair x8, x9, [x29, ARGUMENTS + 64]
    \pair x10, x11, [x29, ARGUMENTS + 80]
    \pair x12, x13, [x29, ARGUMENTS + 96]
    \pair x14, x15, [x29, ARGUMENTS + 112]
    \single x18, [x29, ARGUMENTS + 128]
.endm

/* A function that takes vectors also promises to preserve registers 8 to 23 whole, and p4 to p15,
 * which the C code of the drop-in does not. So those are saved with the arguments. */
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23

.macro neon_registers move
    .irp number, VECTORS
    \move q\number, [sp, 16 * \number]
    .endr
.endm

/* The 16 predicates are as large as two vectors, and lie below the vectors. */
.macro sve_registers move
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \move p\number, [sp, \number, mul vl]
    .endr
    .irp number, VECTORS
    \move z\number, [sp, 2 + \number, mul vl]
    .endr
.endm

.macro branch_if_sve label
    adrp x17, thunks_save_wide_vectors
    ldrb w17, [x17, :lo12:thunks_save_wide_vectors]
    cbnz w17, \label
.endm

    .text
    .balign THUNK_BYTES
    .globl thunks
    .hidden thunks
    .type thunks, %function
thunks:
    .cfi_startproc
    .set index, 0
    .rept MOST_HOOKS
    BTI_C
    mov w16, index
    b enter
    .balign THUNK_BYTES
    .set index, index + 1
    .endr

enter:
    PACIASP
    .cfi_window_save /* on this processor it says that the return address is signed */
    stp x29, x30, [sp, -FRAME_BYTES]!
    .cfi_def_cfa_offset FRAME_BYTES
    .cfi_offset x29, -FRAME_BYTES
    .cfi_offset x30, -FRAME_BYTES + 8
    mov x29, sp
    .cfi_def_cfa_register x29
    integers stp, str

    branch_if_sve 1f
    sub sp, sp, 16 * 24
    neon_registers str
    b 2f
1:  addvl sp, sp, -26
    sve_registers str

2:  mov w0, w16
    add x1, x29, ARGUMENTS
    add x2, x29, RESULT
    add x3, x29, REAL
    bl thunk_dispatch
    and w16, w0, 0xff

    branch_if_sve 3f
    neon_registers ldr
    b 4f
3:  sve_registers ldr

4:  integers ldp, ldr
    ldr x17, [x29, REAL]
    cbz w16, 5f
    ldr w0, [x29, RESULT]
5:  mov sp, x29
    ldp x29, x30, [sp], FRAME_BYTES
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    AUTIASP
    .cfi_window_save
    cbnz w16, 6f
    br x17 /* the landing pad of a function accepts a jump only through x16 or x17 */
6:  ret
    .cfi_endproc
    .size thunks, . - thunks

#else
#error "the drop-in has no thunks for this processor"
#endif

/* The linker keeps a protection only if every object file claims it, and one library that lacks it
 * can switch it off for the whole program. */
    .section .note.gnu.property, "a", %note
    .balign 8
    .long 4, 16, 5 /* the sizes of the name and of the property, and NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long FEATURE_PROPERTY, 4, FEATURES, 0

    .section .note.GNU-stack, "", %progbits
