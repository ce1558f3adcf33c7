// What twinmem asks of the operating system and the processor.
#pragma once

#include <cstddef>

namespace twinmem::detail {

std::size_t system_page() noexcept;

/// Zeroed pages that take memory when first touched, aligned for huge pages. Null if refused.
void* map_pages(std::size_t bytes) noexcept;
void unmap_pages(void* memory, std::size_t bytes) noexcept;

/// Backs mapped pages with memory now, and keeps them out of child processes: after a fork, copy-on-write
/// could otherwise part a page from the frame that the device has pinned.
void prepare_for_pinning(void* memory, std::size_t bytes, int threads);

/// As `memcpy`, for data that will not be read soon: it spares the memory bus from reading the destination
/// first.
void copy_past_cache(void* to, const void* from, std::size_t bytes) noexcept;

/// Whether the process has every page of the range, in use or not.
bool is_mapped(const void* first, std::size_t bytes) noexcept;

std::size_t physical_memory();

/// The size of the calling thread's CPU affinity mask.
int usable_cpus();

}  // namespace twinmem::detail
