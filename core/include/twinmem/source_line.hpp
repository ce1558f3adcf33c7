// Declares the struct by which reports name a line of the program.
#pragma once

#include <compare>
#include <string>

#include <twinmem/export.hpp>

namespace twinmem {

/// Identifies a line of source, as `CallSite` does, but owns the file's name.
struct SourceLine {
  std::string file;  ///< With no debug information, `file` names the function or is empty.
  int line = 0;      ///< Lines are numbered from 1, and an unknown line is 0.

  auto operator<=>(const SourceLine&) const = default;
};

}  // namespace twinmem
