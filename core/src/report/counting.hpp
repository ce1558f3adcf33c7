// The report's statistics share these pieces of arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>

#include <twinmem/report.hpp>

namespace twinmem::detail {

inline void add_copies(CopyCount& sum, const CopyCount& more) {
  sum.copies += more.copies;
  sum.bytes += more.bytes;
}

/// Returns 0 if `whole` is 0.
inline double ratio(std::size_t part, std::size_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// Returns a multiplicative hash of a count. A sample that is chosen by it is the same in every run, and does
/// not keep step with a program's loops.
inline std::size_t scattered(std::size_t count) { return std::uint64_t{count} * 0x9e3779b97f4a7c15U >> 32U; }

}  // namespace twinmem::detail
