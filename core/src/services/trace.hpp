#pragma once

#include <cstddef>
#include <string_view>

#include <twinmem/export.hpp>

#include "streams/phase.hpp"

namespace twinmem::detail::services {

/// Returns true if a timeline is being written.
TWINMEM_EXPORT bool is_tracing();

/// A span of the timeline, if one is wanted. With a stream, it also shows when the work submitted meanwhile
/// ran there.
class TWINMEM_EXPORT TraceSpan {
 public:
  explicit TraceSpan(std::string_view name, std::size_t bytes = 0, const StreamRef& stream = {});
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan();

 private:
  Phase phase_;
};

}  // namespace twinmem::detail::services
