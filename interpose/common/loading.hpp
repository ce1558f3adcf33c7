// twinmem-run preloads the entry points into every child process too. Their library therefore needs only the
// C library, and loads the rest of twinmem at the first intercepted call.
#pragma once

namespace twinmem::interpose {

/// Holds the path of a file in the folder of the entry points' library.
class PathInOwnFolder {
 public:
  explicit PathInOwnFolder(const char* file) noexcept;
  const char* c_str() const noexcept { return path_; }

 private:
  char path_[4096] = {};  // NOLINT(*-avoid-c-arrays)
};

/// Returns the handle of one of twinmem's libraries, which it loads from the entry points' folder unless the
/// program has loaded it already. `binding` is `RTLD_NOW` or `RTLD_LAZY`. Returns null, and sets `dlerror`,
/// if that fails.
void* load_twinmem_library(const char* soname, int binding) noexcept;

/// Returns true if the address is in the entry points' library.
bool is_in_own_library(const void* address) noexcept;
/// Returns the path of the library that holds the address.
const char* library_of(const void* address) noexcept;

/// Prints "twinmem: " and one line to standard error.
[[gnu::format(printf, 1, 2)]] void print_warning(const char* format, ...) noexcept;

}  // namespace twinmem::interpose
