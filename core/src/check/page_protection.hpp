#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/range.hpp"

namespace twinmem::detail {

enum class PageAccess : std::uint8_t { None, Read, ReadWrite };

/// Sets the page protection of one array with `mprotect`. Ranges are offsets in the array, and stand for
/// every protectable page that they touch. One object is not thread-safe.
class PageProtection {
 public:
  /// Says whether the array owns the rest of its first page, and of its last one. A page that it shares
  /// cannot be protected.
  struct OwnedEdges {
    bool front;
    bool back;
  };

  /// Returns the edges of an array that twinmem did not allocate. It owns them if `malloc` mapped it alone.
  static OwnedEdges edges_of_foreign_array(const std::byte* first, std::size_t bytes);

  PageProtection(std::byte* first, std::size_t bytes, OwnedEdges edges);
  PageProtection(const PageProtection&) = delete;
  PageProtection& operator=(const PageProtection&) = delete;
  ~PageProtection() { unprotect(); }

  /// Returns the array's bytes that lie on protectable pages.
  Range protectable() const { return bytes_of(0, pages_.size()); }
  /// Returns the array's bytes on the pages that `range` touches.
  Range round_to_pages(const Range& range) const;
  PageAccess access_at(const void* address) const;
  std::vector<Range> writable() const;

  /// Returns false if the process has no memory mappings to spare. The whole array is then unprotected, and
  /// the first such call gives a warning.
  bool set(const Range& range, PageAccess access) noexcept;
  /// Does what `set` does, for the pages that allow less than `access`.
  bool allow(const Range& range, PageAccess access) noexcept;
  /// Does what `allow` does until `restore`, and leaves the answers of this class as they are.
  void allow_briefly(const Range& range, PageAccess access) noexcept;
  void restore(const Range& range) noexcept;
  void unprotect() noexcept;

  /// Unprotects memory behind the back of the object that protects it.
  static void unprotect_pages_of(const std::byte* first, std::size_t bytes) noexcept;
  /// Returns the number of `mprotect` calls by all objects.
  static std::uint64_t changes();

 private:
  // The following ranges are indices in `pages_`.

  Range pages_of(const Range& range) const;
  Range bytes_of(std::size_t first_page, std::size_t end_page) const;
  /// Calls `visit` with each run of pages that have the same access, and that access.
  template <class Visit>
  void for_each_run(const Range& pages, const Visit& visit) const;
  std::ptrdiff_t boundaries_around(const Range& pages) const;
  bool set_pages(const Range& pages, PageAccess access) noexcept;
  bool protect(const Range& pages, PageAccess access) noexcept;

  std::uintptr_t first_;
  std::size_t bytes_;
  std::uintptr_t first_page_;
  std::vector<PageAccess> pages_;
  std::ptrdiff_t boundaries_ = 0;  // Each change of access between neighbours costs a memory mapping.
  bool maybe_protected_ = false;   // `mprotect` has been called since the last `unprotect`.
};

}  // namespace twinmem::detail
