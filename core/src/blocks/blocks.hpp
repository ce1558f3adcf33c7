#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "pool/pools.hpp"
#include "registry/registry.hpp"

namespace twinmem::detail {

/// Makes and ends blocks: it joins pool memory, or the user's, to the registry. Thread-safe.
class TWINMEM_EXPORT Blocks {
 public:
  Blocks(Streams& streams, Registry& registry, Pools& pools, const Config& config)
      : streams_(streams),
        backend_(streams.backend()),
        registry_(registry),
        pools_(pools),
        config_(config),
        traits_(backend_.traits()) {}

  void* allocate(std::size_t bytes, std::size_t type_alignment, const AllocOptions& options);
  /// `device` is null unless the user has the mirror too.
  void adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options);
  void release(const void* ptr, Stream stream) noexcept;

  /// Adopts what another allocator has just handed out, with a lazy mirror if the kind has one. It is `bytes`
  /// long or `loose_tail_bytes` longer, and counts as longer until another block proves otherwise.
  void notice(void* memory, std::size_t bytes, AllocKind kind, std::string_view label);
  /// Releases a block that `notice` made, and leaves any other alone.
  void forget(const void* memory) noexcept;

  // These two need the record's lock, and keep `block.device` up to date.
  void attach_mirror(BlockView& block);
  void detach_mirror(BlockView& block, const StreamRef& last_use) noexcept;

  /// The options that would make another block like this one. `label` holds their text.
  AllocOptions options_of(const BlockView& block, std::string& label) const;
  std::string describe(const BlockView& block) const;
  /// All but the transfer counts.
  Stats stats() const;
  void report_leaks() const;

 private:
  class Draft;

  /// Checks the options, and settles the kind and the device.
  Nature nature_of(std::string_view operation, AllocKind kind, const AllocOptions& options) const;
  /// Makes the block visible, and lets go of the lock.
  void publish(const BlockView& block, const Piece& host, const Pool::Taken& device, std::size_t alignment,
               const StreamRef& stream, Marks marks, Pools::Lock& lock) noexcept;
  void* allocate_any(Nature nature, std::size_t bytes, std::size_t alignment, const AllocOptions& options);
  Space host_space(const Nature& nature) const;
  Space device_space(const Nature& nature) const;
  [[noreturn]] void throw_out_of_memory(const Pool& pool, int device, std::size_t bytes,
                                        std::string_view label);

  Nature adopted_nature(const void* host, const void* device, const AllocOptions& options) const;
  void enter(void* host, void* device, std::size_t bytes, const AllocOptions& options, Marks marks);
  bool taken(const void* first, std::size_t bytes);
  void refuse_overlap(const void* first, std::size_t bytes, std::string_view label);
  bool pin(void* host, std::size_t bytes, int device, std::string_view label);
  void unpin(Nature nature, void* host, std::size_t bytes) noexcept;

  /// False if the block has gone meanwhile.
  bool release_block(const BlockView& block, StreamRef stream) noexcept;
  void finish_adopted(Nature nature, void* host, std::size_t bytes, NativeStream stream) noexcept;
  void warn_bad_release(const void* ptr) const noexcept;

  Streams& streams_;
  Backend& backend_;
  Registry& registry_;
  Pools& pools_;
  const Config& config_;
  BackendTraits traits_;
  std::size_t pinned_fallbacks_ = 0;
};

}  // namespace twinmem::detail
