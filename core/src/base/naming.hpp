// These functions say how messages and reports name blocks, and lines of the user's source.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <twinmem/report.hpp>

namespace twinmem::detail {

/// Returns " 'label'", or no text for an empty label.
std::string in_quotes(std::string_view label);

SourceLine copy_of(CallSite site);

/// Returns text such as "solver.cpp:12", with the folders if `whole` is set. An unknown line gives "?",
/// and code with no debug information gives its function's name.
std::string text_of(const SourceLine& site, bool whole = true);

/// While diagnostics are on, this is the program's line of the public call that this thread is in.
inline thread_local constinit CallSite current_site = {};

/// Sets `current_site` for a scope.
class SiteScope {
 public:
  explicit SiteScope(CallSite site) noexcept : outer_(std::exchange(current_site, site)) {}
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;
  ~SiteScope() { current_site = outer_; }

 private:
  CallSite outer_;
};

/// Returns `site` if it is known. A caller that gives no line, as Fortran and Python do, gets that of the
/// public call around it, or else the program's line on the stack.
CallSite known_site(CallSite site) noexcept;

}  // namespace twinmem::detail
