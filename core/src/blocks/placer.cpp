#include "blocks/placer.hpp"

#include <fmt/core.h>

#include <utility>

#include <twinmem/error.hpp>

#include "base/naming.hpp"

namespace twinmem::detail {
namespace {

template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void throw_bad_option(std::string_view operation,
                                                             const AllocOptions& options,
                                                             fmt::format_string<const Values&...> reason,
                                                             Values... values) {
  throw Error(fmt::format("twinmem: {}{}: {}", operation, in_quotes(options.label),
                          fmt::format(reason, std::as_const(values)...)));
}

}  // namespace

Placement Placer::place(std::string_view operation, AllocKind kind, const AllocOptions& options) const {
  if (!is_power_of_two(options.alignment)) [[unlikely]] {
    throw_bad_option(operation, options, "the alignment {} is not a power of two", options.alignment);
  }
  if (kind > AllocKind::System) [[unlikely]] {
    throw_bad_option(operation, options, "the kind is not an AllocKind");
  }
  if (options.mirror != Mirror::Eager && options.kind && !is_mirrored(kind)) [[unlikely]] {
    throw_bad_option(operation, options,
                     "only HostPinned and HostAligned blocks have a mirror to be lazy or evictable");
  }
  const int device = options.device ? *options.device : streams_.current_device();
  require_device(traits_, device, operation, options.label);
  if (kind == AllocKind::System) [[unlikely]] {
    if (const auto reason = streams_.backend().memory().enable_system_memory(device)) {
      throw_bad_option(
          operation, options,
          "System memory needs coherent access, as Grace Hopper has, and device {} has none: {}; use a "
          "mirrored kind",
          device, *reason);
    }
  }
  const bool pinned = traits_.discrete && (kind == AllocKind::HostPinned || kind == AllocKind::Mapped);
  return {kind, is_mirrored(kind) ? options.mirror : Mirror::Eager,
          pinned ? HostMemory::Pinned : HostMemory::Pageable, static_cast<std::uint8_t>(device)};
}

}  // namespace twinmem::detail
