#pragma once

#include <cstddef>
#include <cstdint>

namespace twinmem::detail {

/// Describes the memory operand of an x86-64 instruction.
struct X86Operand {
  std::size_t least_bytes = 0;  ///< It is 0 for an instruction that the decoder does not know.
  std::size_t most_bytes = 0;   ///< It is larger than `least_bytes` if a mask may leave out elements.
  bool reads_what_it_writes = false;
  bool copies = false;  ///< The instruction is `movs`, which reads its source again after a fault.
  bool repeats =
      false;  ///< The instruction is `rep movs` or `rep stos`, and the sizes are those of an element.
};

/// Decodes the loads, stores and arithmetic that compilers and `memcpy` commonly use. It reads only the
/// prefixes and the opcode. Shuffles count as unknown, since they load more bytes than they use.
X86Operand x86_operand_of(const std::uint8_t* code) noexcept;

}  // namespace twinmem::detail
