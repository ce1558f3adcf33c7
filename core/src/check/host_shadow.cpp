#include "check/host_shadow.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace twinmem::detail {

void HostShadow::store(const std::byte* host, const Range& range) {
  if (!bytes_) bytes_.reset(static_cast<std::byte*>(std::malloc(block_bytes_)));
  if (!bytes_) throw std::bad_alloc();
  std::memcpy(bytes_.get() + range.begin, host + range.begin, range.size());
  stored_.insert(range);
}

std::optional<std::ptrdiff_t> HostShadow::update(const std::byte* host,
                                                 std::span<const Range> ranges) noexcept {
  std::optional<std::ptrdiff_t> first_change;
  for (const Range& range : ranges) {
    std::byte* const stored = bytes_.get() + range.begin;
    if (std::memcmp(host + range.begin, stored, range.size()) == 0) continue;
    if (!first_change)
      first_change = std::mismatch(host + range.begin, host + range.end, stored).first - host;
    std::memcpy(stored, host + range.begin, range.size());
  }
  return first_change;
}

}  // namespace twinmem::detail
