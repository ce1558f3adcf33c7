#pragma once

#include <cstddef>
#include <string_view>

#include "backend/stream_ref.hpp"

namespace twinmem::detail {

class Timeline;  // trace/ defines it, and the rest of `TraceSpan`.

/// Marks a scope as a span of the timeline, and as a range for profilers. With a stream, it also shows when
/// the work that is submitted meanwhile ran there. It does nothing if the timeline is null.
class TraceSpan {
 public:
  TraceSpan(Timeline* timeline, std::string_view name, std::string_view label = {}, std::size_t bytes = 0,
            const StreamRef& stream = {}) noexcept {
    if (timeline != nullptr) [[unlikely]] {
      begin(*timeline, name, label, bytes, stream);
    }
  }
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan() {
    if (open_ != nullptr) [[unlikely]] {
      end();
    }
  }

 private:
  struct Open;

  TWINMEM_EXPORT void begin(Timeline& timeline, std::string_view name, std::string_view label,
                            std::size_t bytes, const StreamRef& stream) noexcept;
  TWINMEM_EXPORT void end() noexcept;

  Open* open_ = nullptr;
};

}  // namespace twinmem::detail
