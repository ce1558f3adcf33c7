// These functions hold what twinmem asks of the operating system and the processor.
#pragma once

#include <cstddef>

namespace twinmem::detail {

std::size_t system_page() noexcept;

/// Returns zeroed pages that take memory when first touched, and are aligned for huge pages. Returns null if
/// the system refuses.
void* map_pages(std::size_t bytes) noexcept;
void unmap_pages(void* memory, std::size_t bytes) noexcept;

/// Backs mapped pages with memory now, and keeps them out of child processes: after a fork, copy-on-write
/// could otherwise separate a page from the frame that the device has pinned.
void prepare_for_pinning(void* memory, std::size_t bytes, int threads);

/// Copies data that will not be read soon with non-temporal stores, so that the destination is not read
/// first.
void copy_past_cache(void* to, const void* from, std::size_t bytes) noexcept;

/// Returns true if the process has mapped every page of the range, in use or not.
bool is_mapped(const void* first, std::size_t bytes) noexcept;

std::size_t physical_memory();

/// Returns the size of the calling thread's CPU affinity mask.
int usable_cpus();

}  // namespace twinmem::detail
