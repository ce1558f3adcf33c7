#include "check/x86_operand.hpp"

#include <algorithm>
#include <initializer_list>

namespace twinmem::detail {
namespace {

/// Names the prefix that selects among an SSE or AVX opcode's forms, in the order of VEX's field `pp`.
enum class Form : std::uint8_t { None, Prefix66, PrefixF3, PrefixF2 };

struct Encoding {
  unsigned map = 0;  ///< The opcode follows no escape (0), 0F (1), 0F 38 (2) or 0F 3A (3).
  unsigned opcode = 0;
  Form form = Form::None;
  bool short_operand = false;
  bool wide = false;  ///< It is the bit W.
  std::size_t vector_bytes = 16;
  bool broadcasts = false;
  bool masked = false;

  bool is(std::initializer_list<unsigned> opcodes) const { return std::ranges::count(opcodes, opcode) != 0; }
  bool is_within(unsigned first, unsigned last) const { return first <= opcode && opcode <= last; }
  std::size_t element_bytes() const { return wide ? 8 : 4; }
  std::size_t integer_bytes() const { return short_operand && !wide ? 2 : element_bytes(); }
  /// In most integer opcodes, the lowest bit chooses between a byte and a full operand.
  std::size_t byte_or_integer() const { return (opcode & 1U) != 0 ? integer_bytes() : 1; }
};

bool is_other_prefix(unsigned byte) {
  return std::ranges::count(std::initializer_list<unsigned>{0x26, 0x2E, 0x36, 0x3E, 0x64, 0x65, 0x67, 0xF0},
                            byte) != 0;
}

Encoding encoding_of(const std::uint8_t* code) {
  Encoding found;
  for (;; ++code) {
    if (*code == 0x66) {
      found.short_operand = true;
      found.form = std::max(found.form, Form::Prefix66);
    } else if (*code == 0xF2 || *code == 0xF3) {
      found.form = *code == 0xF2 ? Form::PrefixF2 : Form::PrefixF3;
    } else if ((*code & 0xF0U) == 0x40) {
      found.wide = (*code & 8U) != 0;
    } else if (!is_other_prefix(*code)) {
      break;
    }
  }
  const auto field = [&](int byte, unsigned shift, unsigned bits) {
    return (unsigned{code[byte]} >> shift) & ((1U << bits) - 1);
  };
  const auto vector = [&](unsigned map, int form_byte, unsigned length, int opcode_byte) {
    found.map = map;
    found.form = static_cast<Form>(field(form_byte, 0, 2));
    found.wide = form_byte == 2 && field(2, 7, 1) != 0;
    found.vector_bytes = std::size_t{16} << length;
    found.opcode = code[opcode_byte];
  };
  if (*code == 0xC5) {
    vector(1, 1, field(1, 2, 1), 2);
  } else if (*code == 0xC4) {
    vector(field(1, 0, 5), 2, field(2, 2, 1), 3);
  } else if (*code == 0x62) {
    vector(field(1, 0, 3), 2, field(3, 5, 2), 4);
    found.broadcasts = field(3, 4, 1) != 0;
    found.masked = field(3, 0, 3) != 0;
  } else if (*code == 0x0F && (code[1] == 0x38 || code[1] == 0x3A)) {
    found.map = code[1] == 0x38 ? 2 : 3;
    found.opcode = code[2];
  } else {
    found.map = *code == 0x0F ? 1 : 0;
    found.opcode = code[found.map];
  }
  return found;
}

X86Operand exactly(std::size_t bytes, bool reads_what_it_writes = false) {
  return {bytes, bytes, reads_what_it_writes};
}

X86Operand integer_operand(const Encoding& code) {
  if (code.is({0xA4, 0xA5, 0xAA, 0xAB}))  // These are movs and stos.
    return {code.byte_or_integer(), code.byte_or_integer(), false, code.opcode < 0xAA,
            code.form == Form::PrefixF3};
  if (code.is_within(0x88, 0x8B) || code.is({0xC6, 0xC7})) return exactly(code.byte_or_integer());  // mov
  if (code.opcode < 0x40 || code.is_within(0x80, 0x87) || code.is_within(0xD0, 0xD3) ||
      code.is({0x69, 0x6B, 0xC0, 0xC1, 0xF6, 0xF7, 0xFE, 0xFF})) {
    return exactly(code.byte_or_integer(), true);  // These do arithmetic, logic, shifts and comparisons.
  }
  return code.opcode == 0x63 ? exactly(4) : X86Operand();  // That is movsxd.
}

/// Returns the bytes of an operand in the map 0F, or 0.
std::size_t bytes_in_first_map(const Encoding& code) {
  const bool is_scalar = code.form >= Form::PrefixF3;
  const std::size_t scalar_bytes = code.form == Form::PrefixF2 ? 8 : 4;
  if (code.is({0xB6, 0xBE}) || code.is_within(0x90, 0x9F)) return 1;  // These are movzx, movsx and setcc.
  if (code.is({0xB7, 0xBF})) return 2;
  if (code.is_within(0x40, 0x4F) || code.is({0xAF, 0xC3})) return code.integer_bytes();  // cmov, imul, movnti
  if (code.is({0x2A, 0x6E})) return code.element_bytes();                                // cvtsi2sd, movd
  if (code.opcode == 0x7E) return code.form == Form::PrefixF3 ? 8 : code.element_bytes();
  if (code.is({0x2E, 0x2F})) return code.form == Form::Prefix66 ? 8 : 4;  // These compare scalars.
  if (code.is({0x12, 0x13, 0x16, 0x17, 0xD6})) return 8;                  // These move half a register.
  if (code.opcode == 0x5A && code.form == Form::None) return code.vector_bytes / 2;
  // These move, convert and do arithmetic on floats.
  if (code.is({0x10, 0x11, 0x2C, 0x2D, 0x51, 0x58, 0x59, 0x5A, 0xC2}) || code.is_within(0x5C, 0x5F))
    return is_scalar ? scalar_bytes : code.vector_bytes;
  if (code.is({0x28, 0x29, 0x2B, 0x5B}) || code.is_within(0x54, 0x57)) return code.vector_bytes;
  // These move and do arithmetic on vectors of integers.
  if (code.is({0x66, 0x6F, 0x76, 0x7F, 0xD4, 0xE7, 0xEB, 0xEF, 0xF0}) || code.is_within(0xF8, 0xFE))
    return code.form == Form::None ? 8 : code.vector_bytes;
  return code.opcode == 0x74 ? 1 : 0;  // String functions compare bytes beyond the end.
}

/// Returns the bytes of an operand in the map 0F 38, or 0.
std::size_t bytes_in_second_map(const Encoding& code) {
  if (code.is({0x18, 0x58})) return 4;  // These four broadcast.
  if (code.is({0x19, 0x59})) return 8;
  if (code.is_within(0x90, 0x93)) return code.element_bytes();  // These gather.
  const unsigned column = code.opcode % 16;
  if (!code.is_within(0x96, 0xBF) || column < 6) return 0;
  return column >= 9 && column % 2 == 1 ? code.element_bytes()
                                        : code.vector_bytes;  // These multiply and add.
}

}  // namespace

X86Operand x86_operand_of(const std::uint8_t* code) noexcept {
  const Encoding encoding = encoding_of(code);
  if (encoding.map == 0) return integer_operand(encoding);
  if (encoding.map == 1 && encoding.is({0xB0, 0xB1, 0xC0, 0xC1}))  // These are cmpxchg and xadd.
    return exactly(encoding.byte_or_integer(), true);
  if (encoding.broadcasts) return exactly(encoding.element_bytes());
  std::size_t bytes = 0;
  if (encoding.map == 1) bytes = bytes_in_first_map(encoding);
  if (encoding.map == 2) bytes = bytes_in_second_map(encoding);
  return {encoding.masked ? std::min<std::size_t>(bytes, 1) : bytes, bytes};
}

}  // namespace twinmem::detail
