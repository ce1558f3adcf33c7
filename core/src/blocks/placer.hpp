#pragma once

#include <algorithm>
#include <string_view>

#include "base/host_memory.hpp"
#include "pool/size_class.hpp"
#include "registry/observer.hpp"
#include "streams/streams.hpp"

namespace twinmem::detail {

/// `std::has_single_bit` calls a library function unless the build may use the `popcnt` instruction.
constexpr bool is_power_of_two(std::size_t number) { return number != 0 && (number & (number - 1)) == 0; }

/// Returns the bytes that precede a block with margins in its allocation, so that the block starts a page.
inline std::size_t lead_for(std::size_t alignment) { return std::max(alignment, system_page()); }
inline std::size_t front_margin_of(const Record& record) {
  return record.flags.has_margins ? lead_for(std::size_t{1} << record.alignment_log2) : 0;
}

/// Decides which kind of memory, on which device, serves each side of a block.
class Placer {
 public:
  explicit Placer(Streams& streams) : streams_(streams), traits_(streams.backend().traits()) {}

  /// Settles a block's kind and device. Throws `Error`, which names `operation`, if the options are not
  /// valid.
  Placement place(std::string_view operation, AllocKind kind, const AllocOptions& options) const;

  /// Returns what to allocate for one side. Advice and protection work on whole pages, so a block whose pages
  /// migrate, or that has margins, shares no page.
  Request request_for(const Placement& placement, std::size_t bytes, std::size_t alignment,
                      bool margins) const {
    if (margins) [[unlikely]] {
      return {lead_for(alignment) + round_up(bytes + least_margin, system_page()), lead_for(alignment)};
    }
    if (!pages_migrate(placement.kind) || !traits_.discrete) return {bytes, alignment};
    return {round_up(bytes, system_page()), std::max(alignment, system_page())};
  }

  static Space host_space(const Placement& placement) {
    return placement.host_memory == HostMemory::Pinned ? Space::Pinned : Space::Pageable;
  }
  Space device_space(const Placement& placement) const {
    if (!traits_.discrete) return Space::Pageable;
    return placement.kind == AllocKind::Unified ? Space::Unified : Space::Device;
  }

 private:
  Streams& streams_;
  BackendTraits traits_;
};

}  // namespace twinmem::detail
