// The C calls convert enumerators by their numbers. This file stops the build if the two languages disagree.
#include "memory_handles.hpp"

namespace twinmem::detail {

static_assert(same_numbers({TWINMEM_MIRROR_EAGER, TWINMEM_MIRROR_LAZY, TWINMEM_MIRROR_EVICTABLE},
                           {Mirror::Eager, Mirror::Lazy, Mirror::Evictable}));
static_assert(same_numbers({TWINMEM_HOST, TWINMEM_DEVICE}, {Side::Host, Side::Device}));
static_assert(same_numbers({TWINMEM_READ, TWINMEM_WRITE, TWINMEM_READ_WRITE},
                           {Access::Read, Access::Write, Access::ReadWrite}));
static_assert(same_numbers({TWINMEM_MEMORY_NULL, TWINMEM_MEMORY_PAGEABLE, TWINMEM_MEMORY_PINNED,
                            TWINMEM_MEMORY_DEVICE, TWINMEM_MEMORY_UNIFIED},
                           {MemoryType::Null, MemoryType::Pageable, MemoryType::Pinned, MemoryType::Device,
                            MemoryType::Unified}));
static_assert(same_numbers({TWINMEM_ADVICE_NONE, TWINMEM_PREFER_HOST, TWINMEM_PREFER_DEVICE,
                            TWINMEM_READ_MOSTLY, TWINMEM_ACCESSED_BY_HOST, TWINMEM_ACCESSED_BY_DEVICE},
                           {Advice::None, Advice::PreferHost, Advice::PreferDevice, Advice::ReadMostly,
                            Advice::AccessedByHost, Advice::AccessedByDevice}));
static_assert(same_numbers({TWINMEM_KIND_HOST_ALIGNED, TWINMEM_KIND_HOST_PINNED, TWINMEM_KIND_DEVICE,
                            TWINMEM_KIND_UNIFIED, TWINMEM_KIND_MAPPED, TWINMEM_KIND_HOST_ONLY,
                            TWINMEM_KIND_SYSTEM},
                           {AllocKind::HostAligned, AllocKind::HostPinned, AllocKind::Device,
                            AllocKind::Unified, AllocKind::Mapped, AllocKind::HostOnly, AllocKind::System},
                           1));

}  // namespace twinmem::detail
