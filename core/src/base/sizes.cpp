#include "base/sizes.hpp"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include <twinmem/memory_manager.hpp>

namespace twinmem::detail {

void throw_size_overflow(std::size_t count, std::size_t element_bytes) {
  throw OutOfMemory(
      fmt::format("twinmem: the size of {} elements of {} overflows; was a negative count passed?", count,
                  format_bytes(element_bytes)));
}

std::string format_bytes(std::size_t bytes) {
  if (bytes < kib) return fmt::format("{} B", bytes);
  constexpr std::array<std::string_view, 6> units = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / kib;
  std::size_t unit = 0;
  for (; value >= kib; ++unit) value /= kib;
  return fmt::format("{:.4g} {}", value, units.at(unit));
}

}  // namespace twinmem::detail
