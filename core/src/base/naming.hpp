// How messages and reports name blocks, and lines of the user's source.
#pragma once

#include <string>
#include <string_view>

#include <twinmem/report.hpp>

namespace twinmem::detail {

/// " 'label'", or nothing.
std::string in_quotes(std::string_view label);

SourceLine copy_of(CallSite site);

/// "solver.cpp:12", with the folders if `whole`; "?" if it is unknown.
std::string text_of(const SourceLine& site, bool whole = true);

/// The line of the public call that this thread is in, while diagnostics are on.
inline thread_local constinit CallSite current_site = {};

}  // namespace twinmem::detail
