#include "base/naming.hpp"

#include <fmt/core.h>

#include "base/program_lines.hpp"

namespace twinmem::detail {

std::string in_quotes(std::string_view label) {
  return label.empty() ? std::string() : fmt::format(" '{}'", label);
}

SourceLine copy_of(CallSite site) {
  return site.file == nullptr ? SourceLine{} : SourceLine{site.file, site.line};
}

CallSite known_site(CallSite site) noexcept {
  // A call through `emplace_back` or `make_unique` has the line of a system header.
  if (site.file != nullptr && !std::string_view(site.file).starts_with("/usr/include/")) return site;
  return current_site.file != nullptr ? current_site : program_line();
}

std::string text_of(const SourceLine& site, bool whole) {
  if (site.file.empty()) return "?";
  if (site.line == 0) return site.file;
  return fmt::format("{}:{}", std::string_view(site.file).substr(whole ? 0 : site.file.rfind('/') + 1),
                     site.line);
}

}  // namespace twinmem::detail
