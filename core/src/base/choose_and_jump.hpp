// `dlsym` reads its return address to learn what `RTLD_NEXT` and `RTLD_DEFAULT` mean for its caller. A
// function that stands in for it must therefore jump to it, and C++ cannot promise a jump in place of a call.
//
// TWINMEM_CHOOSE_AND_JUMP(name, chooser) is the assembler text of a function `name` with two arguments. It
// calls `chooser` with them, and then jumps to the function that `chooser` returns. The macro exists on
// x86-64 and AArch64.
#pragma once

// NOLINTBEGIN(*-macro-usage)
#if defined(__x86_64__)
#define TWINMEM_CALL_AND_JUMP(chooser)     \
  "endbr64\n"                              \
  "push %rdi\n .cfi_adjust_cfa_offset 8\n" \
  "push %rsi\n .cfi_adjust_cfa_offset 8\n" \
  "push %rax\n .cfi_adjust_cfa_offset 8\n" \
  "call " chooser                          \
  "\n"                                     \
  "pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
  "pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
  "pop %rdi\n .cfi_adjust_cfa_offset -8\n" \
  "jmp *%rax\n"
#elif defined(__aarch64__)
#define TWINMEM_CALL_AND_JUMP(chooser)                                                               \
  "hint #34\n" /* This is `bti c`, which older assemblers lack. */                                   \
  "stp x29, x30, [sp, #-32]!\n .cfi_def_cfa_offset 32\n .cfi_offset 29, -32\n .cfi_offset 30, -24\n" \
  "stp x0, x1, [sp, #16]\n"                                                                          \
  "bl " chooser                                                                                      \
  "\n"                                                                                               \
  "mov x16, x0\n"                                                                                    \
  "ldp x0, x1, [sp, #16]\n"                                                                          \
  "ldp x29, x30, [sp], #32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"            \
  "br x16\n"
#endif

#ifdef TWINMEM_CALL_AND_JUMP
#define TWINMEM_CHOOSE_AND_JUMP(name, chooser)                                                     \
  ".pushsection .text\n .globl " name "\n .type " name ", %function\n .p2align 4\n" name           \
  ":\n .cfi_startproc\n" TWINMEM_CALL_AND_JUMP(chooser) ".cfi_endproc\n .size " name ", . - " name \
                                                        "\n .popsection\n"
#endif
// NOLINTEND(*-macro-usage)
