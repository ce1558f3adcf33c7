// Declares `Group`, which packs objects that are used together into shared pages.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include <twinmem/memory_manager.hpp>

namespace twinmem {

/// Holds the options of a `Group`.
struct GroupOptions {
  /// `kind` is the kind of the group's memory. The default is `Config::kind`.
  std::optional<AllocKind> kind = {};
  /// `page_size` is in bytes, and is a power of two up to 1 GiB.
  std::size_t page_size = 65536;
  /// `label` names the group in reports. The text is copied.
  std::string_view label = {};
  /// Every object is aligned to at least `alignment` bytes, which is a power of two up to the page size.
  std::size_t alignment = 1;
  /// `device` is the device that holds the group's memory. The default is the current device.
  std::optional<int> device = {};
  /// `pool` supplies the group's memory. By default the shared pools do. Once the pool has been destroyed, an
  /// allocation for which the group must grow throws `Error`.
  PoolAllocator* pool = nullptr;
};

/// Owns objects that share pages and move together. An object smaller than a page shares a page with others,
/// and a larger one takes whole pages. Every twinmem call accepts an object's address, but only its group can
/// release it. The class is thread-safe.
class TWINMEM_EXPORT Group {
 public:
  /// Makes an empty group with the given `options`. Throws `Error` if the page size or the alignment is
  /// invalid.
  explicit Group(const GroupOptions& options = {}, CallSite site = CallSite::here());
  Group(Group&& other) noexcept;
  Group& operator=(Group&& other) noexcept;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  /// Releases every object.
  ~Group();

  /// Returns an object of `count` uninitialised elements, aligned to at least `alignment` bytes, or null if
  /// `count` is zero. The call may wait for the device, in order to reuse released memory.
  ///
  /// Throws `OutOfMemory` if there is no room. Throws `Error` inside a `Graph`, or unless `alignment` is a
  /// power of two up to the page size.
  template <class T>
  T* allocate(std::size_t count, std::size_t alignment = alignof(T)) {
    return static_cast<T*>(allocate_bytes(detail::bytes_of<T>(count), alignment, alignof(T)));
  }

  /// Releases the object at `ptr`, which work on any stream may still be using. A null pointer is ignored.
  /// Throws `InvalidPointer` unless `ptr` is the first byte of one of the group's objects, on either side,
  /// and `Error` inside a `Graph`.
  void release(const void* ptr);
  /// Releases every object.
  void clear() noexcept;

  /// Copies all pages in use to `side`, as `to_device` or `to_host` would. Do not touch any of the group's
  /// objects until `stream` has finished the copy. With no stream, the copy is complete when the call
  /// returns.
  void move_to(Side side, Stream stream = {}, CallSite site = CallSite::here());
  /// Moves all pages in use to the device numbered `device`, on `stream`. Throws `Error` if there is no such
  /// device, or if it is not the group's own and the kind is not `Unified`, `System` or `Mapped`.
  void move_to(int device, Stream stream = {}, CallSite site = CallSite::here());

  /// Applies `advice` to all of the group's pages, including those that it takes later. `device` has the
  /// meaning that `twinmem::advise` gives it.
  void advise(Advice advice, std::optional<int> device = {});

  /// Returns the page size in bytes.
  std::size_t page_size() const;
  /// Returns the number of pages that hold a live object.
  std::size_t pages() const;

 private:
  class State;

  State& state() const;
  void* allocate_bytes(std::size_t bytes, std::size_t alignment, std::size_t type_alignment);

  std::unique_ptr<State> state_;
};

}  // namespace twinmem
