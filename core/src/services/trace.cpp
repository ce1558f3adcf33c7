#include "services/trace.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

bool is_tracing() { return runtime().timeline != nullptr; }

TraceSpan::TraceSpan(std::string_view name, std::size_t bytes, const StreamRef& stream)
    : phase_(runtime().timeline.get(), name, {}, bytes, stream) {}

TraceSpan::~TraceSpan() = default;

}  // namespace twinmem::detail::services
