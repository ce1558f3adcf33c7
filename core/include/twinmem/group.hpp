#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// For a `Group`.
struct GroupOptions {
  std::optional<AllocKind> kind = {};  ///< by default the setting's
  std::size_t page_size = 65536;       ///< a power of two, up to 1 GiB
  std::string_view label = {};         ///< copied
  std::size_t alignment = 1;           ///< the least for each object; at most the page size
  std::optional<int> device = {};      ///< by default the current one
  PoolAllocator* pool = nullptr;       ///< by default the shared pools
};

/// Objects that share pages and move together. Small ones share a page, and larger ones take whole pages.
/// Thread-safe. An object's address works wherever twinmem takes one, but only its group can release it.
class TWINMEM_EXPORT Group {
 public:
  /// Throws `Error` for a bad page size or alignment.
  explicit Group(const GroupOptions& options = {}, CallSite site = CallSite::here());
  Group(Group&& other) noexcept;
  Group& operator=(Group&& other) noexcept;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  /// Uninitialised, and null for zero elements. Throws `OutOfMemory`.
  template <class T>
  T* allocate(std::size_t count, std::size_t alignment = alignof(T)) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignment, alignof(T)));
  }

  /// Throws `InvalidPointer` unless it is the first byte of one of the group's objects, on either side. Work
  /// on any stream may still be using it.
  void release(const void* ptr);
  /// Releases every object.
  void clear() noexcept;

  /// An explicit sync of the pages in use, so leave all of them alone until the stream has passed it. With no
  /// stream it is complete on return.
  void move_to(Side side, Stream stream = {}, CallSite site = CallSite::here());
  /// Only a `Unified`, `System` or `Mapped` group can go to another device than its own.
  void move_to(int device, Stream stream = {}, CallSite site = CallSite::here());

  /// For all its pages, now and later. See `twinmem::advise`.
  void advise(Advice advice, std::optional<int> device = {});

  /// In bytes.
  std::size_t page_size() const;
  /// How many pages are in use now.
  std::size_t pages() const;

 private:
  class State;

  State& state() const;
  void* allocate_bytes(std::size_t bytes, std::size_t alignment, std::size_t type_alignment);

  std::unique_ptr<State> state_;
};

}  // namespace twinmem
