// These functions read and rewrite the tables of the process's executable and shared libraries.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <link.h>

namespace twinmem::detail {

struct LoadedBinary {
  std::string path;  ///< It is empty for the executable.
  std::uintptr_t base;
  std::span<const ElfW(Phdr)> segments;

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
  /// Returns the first address of the binary in memory, and its end.
  std::pair<std::uintptr_t, std::uintptr_t> extent() const;
};

/// Returns the numbers of binaries that the process has loaded and unloaded so far.
std::pair<std::uint64_t, std::uint64_t> count_loads() noexcept;
std::vector<LoadedBinary> loaded_binaries();

/// Keeps a binary loaded for a scope. Its constructor waits until the loader has finished with that binary.
class OpenBinary {
 public:
  explicit OpenBinary(const LoadedBinary& binary);
  OpenBinary(const OpenBinary&) = delete;
  OpenBinary& operator=(const OpenBinary&) = delete;
  ~OpenBinary();

  /// Returns the function that the binary reaches by that name, or null.
  void* find(const char* name) const;
  /// Does the same, but passes over other binaries that define the name first.
  void* find_own(const char* name) const;
  /// Calls `replace` with the name of each function that the binary imports and `wanted` accepts, and with
  /// the function. The binary then calls the result instead, unless that is null.
  void replace_imports(bool (*wanted)(std::string_view),
                       const std::function<void*(const char*, void*)>& replace) const;

  /// Returns true if the binary has `DT_RPATH`.
  bool has_inherited_search_path() const { return dynamic_entries()[DT_RPATH] != 0; }

 private:
  std::array<std::uintptr_t, DT_NUM> dynamic_entries() const;

  const LoadedBinary& binary_;
  void* handle_;
};

/// Replaces each first address of a pair with its second, in the variables of every binary that `wanted`
/// accepts by name. It looks at 1 MiB from either end of a binary's variables, since static libraries have
/// theirs there, and arrays of any size may lie between.
void replace_stored_pointers(bool (*wanted)(std::string_view),
                             std::span<const std::pair<void*, void*>> replacements);

}  // namespace twinmem::detail
