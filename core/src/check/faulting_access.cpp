#include "check/faulting_access.hpp"

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>

#include "base/sizes.hpp"
#include "check/function_hooks.hpp"
#include "check/x86_operand.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t widest_register = 64;

}  // namespace

bool is_under_debugger() noexcept {
  static const bool traced = [] {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;) {
      if (word == "TracerPid:") return status >> word && word != "0";
    }
    return false;
  }();
  return traced;
}

#if defined(__x86_64__)

namespace {

constexpr std::uint64_t trap_flag = 0x100;
constexpr std::uint64_t direction_flag = 0x400;

std::uint64_t register_in(const void* context, int name) {
  return static_cast<std::uint64_t>(static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[name]);
}

void set_flags(void* context, std::uint64_t flags) {
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL] = static_cast<greg_t>(flags);
}

}  // namespace

// NOLINTBEGIN(performance-no-int-to-ptr)
MemoryAccess faulting_access(const void* address, const void* context) noexcept {
  const bool writes = (register_in(context, REG_ERR) & 2U) != 0;
  const std::uintptr_t code = register_in(context, REG_RIP);
  const X86Operand operand = x86_operand_of(reinterpret_cast<const std::uint8_t*>(code));
  const bool is_copy = is_in_memcpy(code);
  // `memcmp` and the string functions load vectors beyond the end of their data.
  if (!writes && !is_copy && is_in_c_library(code) && (operand.least_bytes == 0 || operand.least_bytes >= 16))
    return {static_cast<const std::byte*>(address), 1, widest_register, true, false};
  if (operand.least_bytes == 0) {
    // The decoder knows the narrow instructions. Most of the others are shuffles.
    const std::size_t in_word = address_of(address) % 8;
    return {.first = static_cast<const std::byte*>(address) - in_word,
            .least_bytes = 8,
            .most_bytes = in_word + widest_register,
            .reads = !writes,
            .writes = writes,
            .may_discard_lanes = true};
  }
  if (operand.repeats && (register_in(context, REG_EFL) & direction_flag) == 0) {
    const std::size_t bytes = register_in(context, REG_RCX) * operand.least_bytes;
    const auto* const first =
        reinterpret_cast<const std::byte*>(register_in(context, writes ? REG_RDI : REG_RSI));
    if (address_of(address) - address_of(first) < bytes)
      return {first, bytes, bytes, !writes, writes, operand.copies};
  }
  return {static_cast<const std::byte*>(address),
          operand.least_bytes,
          operand.most_bytes,
          !writes || operand.reads_what_it_writes,
          writes,
          operand.copies,
          operand.least_bytes >= 16 && !is_copy};
}
// NOLINTEND(performance-no-int-to-ptr)

bool begin_single_step(void* context) noexcept {
  if (is_under_debugger() || sigismember(&static_cast<ucontext_t*>(context)->uc_sigmask, SIGTRAP) != 0)
    return false;
  set_flags(context, register_in(context, REG_EFL) | trap_flag);
  return true;
}

void end_single_step(void* context) noexcept {
  set_flags(context, register_in(context, REG_EFL) & ~trap_flag);
}

#else

MemoryAccess faulting_access(const void* address, [[maybe_unused]] const void* context) noexcept {
  const auto* const first = static_cast<const std::byte*>(address);
#ifdef __aarch64__
  // The context ends in a list of records. That of the exception syndrome has a bit for a write.
  const unsigned char* record = static_cast<const ucontext_t*>(context)->uc_mcontext.__reserved;
  for (esr_context syndrome = {};; record += syndrome.head.size) {
    std::memcpy(&syndrome, record, sizeof syndrome);
    if (syndrome.head.magic == 0) break;
    const bool writes = (syndrome.esr & 0x40U) != 0;
    if (syndrome.head.magic == ESR_MAGIC) return {first, 1, widest_register, !writes, writes};
  }
#endif
  // The access may be a write, so its page must allow one. No byte is certain, so nothing is reported.
  return {first, 0, widest_register, false, true};
}

bool begin_single_step(void* /*context*/) noexcept { return false; }
void end_single_step(void* /*context*/) noexcept {}

#endif

}  // namespace twinmem::detail
