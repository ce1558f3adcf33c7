#include "services/blocks.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

void release_or_throw(const void* ptr, Stream stream) { runtime().blocks.release_or_throw(ptr, stream); }

void notice_block(void* memory, std::size_t bytes, AllocKind kind, std::string_view label) {
  runtime().adopter.adopt_from_other_allocator(memory, bytes, 128, kind, label);
}

void forget_block(const void* memory) noexcept { runtime().adopter.release_from_other_allocator(memory); }

void expect_streamless_releases() { runtime().pools.expect_releases_with_no_stream(); }

bool books_are_sound() { return runtime().blocks.queries().is_consistent(); }

void expose_to_host(const void* ptr) noexcept { runtime().blocks.observers().expose_to_host(ptr); }

std::optional<int> device_of_block(const void* ptr) {
  const BlockView block = runtime().registry.find(ptr);
  return block && !block.one_address() ? std::optional<int>(block.placement.device_id) : std::nullopt;
}

std::string describe_block(const void* ptr) {
  const BlockView block = runtime().registry.find(ptr);
  return block ? runtime().blocks.queries().describe(block) : "a block that has been released";
}

}  // namespace twinmem::detail::services
