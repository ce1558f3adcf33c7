#include "base/backend.hpp"

#include <fmt/format.h>

#include <twinmem/error.hpp>

namespace twinmem::detail {
namespace {

[[noreturn]] void throw_lacking(const BackendTraits& traits, std::string_view feature) {
  throw Error(fmt::format("twinmem: the {} backend has no {}", traits.name, feature));
}

}  // namespace

std::unique_ptr<GraphCapture> Backend::begin_capture(NativeStream /*stream*/) {
  throw_lacking(traits_, "captures");
}

std::unique_ptr<Replay> Backend::build_graph(NativeStream stream, const std::function<void()>& work) {
  const std::unique_ptr<GraphCapture> capture = begin_capture(stream);
  try {
    work();
  } catch (...) {
    capture->end();
    throw;
  }
  return capture->end();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an override keeps it
void Backend::keep_with_graph(NativeStream /*stream*/, std::shared_ptr<void> /*object*/) {
  throw_lacking(traits_, "captures outside a Graph");
}

void Backend::queue_stream_mem_ops(std::span<const StreamMemOp> /*steps*/, NativeStream /*stream*/) {
  throw_lacking(traits_, "flags");
}

void Backend::signal(const Signal& /*signal*/, NativeStream /*stream*/) { throw_lacking(traits_, "flags"); }

}  // namespace twinmem::detail
