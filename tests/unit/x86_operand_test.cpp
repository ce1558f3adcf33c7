#include "check/x86_operand.hpp"

#include <gtest/gtest.h>

#include <string_view>
#include <vector>

namespace twinmem::detail {
namespace {

// The bytes are those that the GNU assembler gives for each instruction.
TEST(X86Operand, GivesTheWidthOfCommonInstructions) {
  struct Case {
    std::string_view text;
    std::vector<std::uint8_t> code;
    std::size_t least;
    std::size_t most = least;
  };
  const std::vector<Case> cases = {
      {"movb %al,(%rdi)", {0x88, 0x07}, 1},
      {"movw (%rdi),%ax", {0x66, 0x8B, 0x07}, 2},
      {"movl $1,(%r8)", {0x41, 0xC7, 0x00, 0x01, 0x00, 0x00, 0x00}, 4},
      {"movq (%rdi),%rax", {0x48, 0x8B, 0x07}, 8},
      {"movzbl (%rdi),%eax", {0x0F, 0xB6, 0x07}, 1},
      {"movslq (%rdi),%rax", {0x48, 0x63, 0x07}, 4},
      {"lock addl $1,(%rdi)", {0xF0, 0x83, 0x07, 0x01}, 4},
      {"lock xaddq %rax,(%rdi)", {0xF0, 0x48, 0x0F, 0xC1, 0x07}, 8},
      {"rep movsb", {0xF3, 0xA4}, 1},
      {"rep stosq", {0xF3, 0x48, 0xAB}, 8},
      {"movsd (%rdi),%xmm0", {0xF2, 0x0F, 0x10, 0x07}, 8},
      {"addss (%rdi),%xmm0", {0xF3, 0x0F, 0x58, 0x07}, 4},
      {"mulpd (%rdi),%xmm0", {0x66, 0x0F, 0x59, 0x07}, 16},
      {"movhpd %xmm0,(%rdi)", {0x66, 0x0F, 0x17, 0x07}, 8},
      {"comisd (%rdi),%xmm0", {0x66, 0x0F, 0x2F, 0x07}, 8},
      {"cvtps2pd (%rdi),%xmm0", {0x0F, 0x5A, 0x07}, 8},
      {"cvtsi2sdl (%rdi),%xmm0", {0xF2, 0x0F, 0x2A, 0x07}, 4},
      {"movdqu (%rdi),%xmm0", {0xF3, 0x0F, 0x6F, 0x07}, 16},
      {"vmovupd (%rdi),%ymm0", {0xC5, 0xFD, 0x10, 0x07}, 32},
      {"vmovq (%r9),%xmm0", {0xC4, 0xC1, 0x7A, 0x7E, 0x01}, 8},
      {"vbroadcastsd (%rdi),%ymm0", {0xC4, 0xE2, 0x7D, 0x19, 0x07}, 8},
      {"vfmadd231sd (%rdi),%xmm1,%xmm0", {0xC4, 0xE2, 0xF1, 0xB9, 0x07}, 8},
      {"vfmadd231pd (%rdi),%ymm1,%ymm0", {0xC4, 0xE2, 0xF5, 0xB8, 0x07}, 32},
      {"vmovdqu64 (%rsi),%zmm16", {0x62, 0xE1, 0xFE, 0x48, 0x6F, 0x06}, 64},
      {"vaddpd (%rdi){1to8},%zmm1,%zmm0", {0x62, 0xF1, 0xF5, 0x58, 0x58, 0x07}, 8},
      {"vmovdqu8 %ymm16,(%rdi){%k1}", {0x62, 0xE1, 0x7F, 0x29, 0x7F, 0x07}, 1, 32},
      {"shufps $1,(%rdi),%xmm0", {0x0F, 0xC6, 0x07, 0x01}, 0},
  };
  for (const Case& one : cases) {
    const X86Operand operand = x86_operand_of(one.code.data());
    EXPECT_EQ(std::pair(operand.least_bytes, operand.most_bytes), std::pair(one.least, one.most)) << one.text;
    EXPECT_EQ(operand.repeats, one.text.starts_with("rep")) << one.text;
    if (one.text.starts_with("mov") || one.text.starts_with("lock")) {
      EXPECT_EQ(operand.reads_what_it_writes, one.text.starts_with("lock")) << one.text;
    }
  }
}

}  // namespace
}  // namespace twinmem::detail
