#include "check/fill_patterns.hpp"

#include <algorithm>
#include <cstring>

#include "base/box_operations.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t download_bytes = 4 * mib;

const std::byte* first_byte_other_than(const std::byte* first, std::size_t bytes, std::uint16_t repeated) {
  const auto value = static_cast<std::byte>(repeated & 0xFFU);
  if (bytes == 0 || (*first == value && std::memcmp(first, first + 1, bytes - 1) == 0)) return nullptr;
  return std::find_if(first, first + bytes, [=](std::byte other) { return other != value; });
}

std::span<const std::byte> bytes_of_value(const FillPatterns::Pattern& pattern) {
  const std::span both = std::as_bytes(std::span(&pattern.value, 1));
  return both.first(both[0] == both[1] ? 1 : 2);
}

}  // namespace

void FillPatterns::fill(std::span<const Pattern> patterns, std::optional<int> device) {
  if (!device) {
    for (const Pattern& pattern : patterns) {
      if (pattern.bytes != 0) fill_on_host(pattern.first, pattern.bytes, bytes_of_value(pattern));
    }
    return;
  }
  if (streams_.backend().devices().is_unloading()) return;
  copier_.run_on_device(*device, {}, [&](NativeStream stream) {
    for (const Pattern& pattern : patterns) {
      if (pattern.bytes != 0)
        streams_.backend().launches().fill(pattern.first, pattern.bytes, bytes_of_value(pattern), stream);
    }
  });
}

const std::byte* FillPatterns::first_change(std::span<const Pattern> patterns, std::optional<int> device) {
  if (device && streams_.backend().devices().is_unloading()) return nullptr;
  for (const Pattern& pattern : patterns) {
    if (!device) {
      if (const std::byte* const changed = first_byte_other_than(pattern.first, pattern.bytes, pattern.value))
        return changed;
      continue;
    }
    ScratchMemory buffer = scratch_.pinned(std::min(pattern.bytes, download_bytes), *device);
    for (std::size_t done = 0; done < pattern.bytes; done += download_bytes) {
      const Copy copy = {buffer.data(), pattern.first + done, std::min(download_bytes, pattern.bytes - done)};
      copier_.copy({Side::Host, HostMemory::Pinned, *device}, {&copy, 1}, {});
      if (const std::byte* const changed = first_byte_other_than(buffer.data(), copy.bytes, pattern.value)) {
        return pattern.first + done + (changed - buffer.data());
      }
    }
    buffer.release_idle();
  }
  return nullptr;
}

}  // namespace twinmem::detail
