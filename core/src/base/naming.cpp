#include "base/naming.hpp"

#include <fmt/core.h>

namespace twinmem::detail {

std::string in_quotes(std::string_view label) {
  return label.empty() ? std::string() : fmt::format(" '{}'", label);
}

SourceLine copy_of(CallSite site) {
  return site.file == nullptr ? SourceLine{} : SourceLine{site.file, site.line};
}

std::string text_of(const SourceLine& site, bool whole) {
  if (site.file.empty()) return "?";
  return fmt::format("{}:{}", std::string_view(site.file).substr(whole ? 0 : site.file.rfind('/') + 1),
                     site.line);
}

}  // namespace twinmem::detail
