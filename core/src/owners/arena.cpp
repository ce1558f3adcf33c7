#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <twinmem/arena.hpp>

#include "front/runtime.hpp"

namespace twinmem {
namespace {

int device_holding(const void* memory) { return detail::runtime().registry.find(memory).placement.device_id; }

void submit(const detail::ArenaCommand& command, const detail::StreamRef& stream) {
  detail::Runtime& runtime = detail::runtime();
  runtime.copier.run_on_device(device_holding(command.memory()), stream, [&](detail::NativeStream native) {
    runtime.backend->launches().run(command, native);
  });
}

}  // namespace

Arena::Arena(std::size_t bytes, const AllocOptions& options, CallSite site) {
  detail::Recording::refuse("making an Arena");
  AllocOptions own = options;
  own.kind = options.kind.value_or(AllocKind::Device);
  own.label = options.label.empty() ? "Arena" : options.label;
  own.stream = {};
  if (own.kind != AllocKind::Device && own.kind != AllocKind::Mapped && own.kind != AllocKind::Unified) {
    throw Error(fmt::format("twinmem: arena '{}': its kind is Device, Mapped or Unified", own.label));
  }
  if (bytes > ArenaRef::most_bytes) {
    throw OutOfMemory(fmt::format("twinmem: arena '{}': {} is more than the most, {}", own.label,
                                  detail::format_bytes(bytes), detail::format_bytes(ArenaRef::most_bytes)));
  }
  memory_ = Array<std::byte>(ArenaRef::state_room + bytes, own, site);
  detail::Runtime& runtime = detail::runtime();
  runtime.blocks.observers().expose_to_host(memory_.data());
  host_reaches_ =
      own.kind != AllocKind::Device || runtime.backend->traits().platform == detail::Platform::Host;
  runtime.copier.run_on_device(device_holding(memory_.data()), {}, [&](detail::NativeStream native) {
    runtime.backend->launches().fill(memory_.data(), sizeof(detail::ArenaState), std::array{std::byte{0}},
                                     native);
  });
}

ArenaRef Arena::ref() const {
  ArenaRef ref;
  ref.state_ =
      reinterpret_cast<detail::ArenaState*>(const_cast<std::byte*>(memory_.data()));  // NOLINT(*-const-cast)
  ref.capacity_ = capacity();
  ref.host_reaches_ = host_reaches_;
  return ref;
}

detail::ArenaState Arena::read(Stream stream) const {
  detail::ArenaState state = {};
  if (memory_.empty()) return state;
  stream.wait();
  const detail::Copy copy = {&state, memory_.data(), sizeof state};
  detail::Copier& copier = detail::runtime().copier;
  copier.run_on_device(device_holding(memory_.data()), {},
                       [&](detail::NativeStream native) { copier.memcpy_async(copy, native); });
  return state;
}

bool Arena::exhausted(Stream stream) const { return read(stream).exhausted != 0; }

std::size_t Arena::high_water(Stream stream) const {
  const detail::ArenaState state = read(stream);
  return std::min<std::size_t>(std::max(state.used, state.high_water), capacity());
}

void Arena::reset(Stream stream) {
  if (memory_.empty()) return;
  detail::Streams& streams = detail::runtime().streams;
  const detail::StreamRef on = streams.resolve_uncaptured(stream, "Arena::reset");
  if (!on) streams.wait_all();
  submit({ref()}, on);
}

void* detail::take_through_device(const ArenaRef& arena, std::size_t bytes, std::size_t alignment) {
  Recording::refuse("the host's allocation from an Arena");
  ScratchMemory answer = runtime().scratch.pinned(sizeof(void*), device_holding(arena.state_));
  void** const result = reinterpret_cast<void**>(answer.data());
  submit({arena, result, bytes, alignment}, {});
  void* const taken = *result;
  answer.release_idle();
  return taken;
}

}  // namespace twinmem
