/* See thunks.h. The index travels in a register that the ABI leaves to the PLT as scratch. */
#include "client/dropin/loader/thunks.h"

#if defined(__x86_64__)

/* The x87, SSE, AVX and AVX-512 state, in XSAVE's standard layout. */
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

    /* XRSTOR refuses a header whose reserved bytes are not zero. */
    xor %eax, %eax
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov %rax, \offset(%rsp)
    .endr
    mov $VECTOR_FEATURES, %eax
    xor %edx, %edx
    xsave (%rsp)

    mov %r11d, %edi
    lea -80(%rbp), %rsi
    lea -16(%rbp), %rdx
    lea -8(%rbp), %rcx
    call thunk_dispatch
    mov %eax, %r11d

    mov $VECTOR_FEATURES, %eax
    xor %edx, %edx
    xrstor (%rsp)
    test %r11b, %r11b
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
    jnz 1f
    jmp *%r11
1:  ret
    .cfi_endproc
    .size thunks, . - thunks

#else
#error "the drop-in has no thunks for this processor"
#endif

    .section .note.GNU-stack, "", %progbits
