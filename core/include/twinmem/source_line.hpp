// Declares the struct by which reports name a line of the program.
#pragma once

#include <compare>
#include <string>

#include <twinmem/export.hpp>

namespace twinmem {

/// Identifies a line of source, as `CallSite` does, but owns the file's name.
struct SourceLine {
  std::string file;  ///< `file` is empty if the line is unknown.
  int line = 0;      ///< Lines are numbered from 1.

  auto operator<=>(const SourceLine&) const = default;
};

}  // namespace twinmem
