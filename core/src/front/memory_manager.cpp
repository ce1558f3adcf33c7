#include <fmt/core.h>

#include <twinmem/access.hpp>
#include <twinmem/advice.hpp>
#include <twinmem/attach.hpp>
#include <twinmem/check.hpp>
#include <twinmem/memory_manager.hpp>
#include <twinmem/temporary.hpp>

#include "base/directives.hpp"
#include "base/process.hpp"
#include "front/runtime.hpp"

namespace twinmem {
namespace {

/// An evictable mirror can move at any time, so only a `DeviceAccess` gives its address.
std::byte* public_device_address(const detail::BlockView& block) {
  return block.placement.mirror == Mirror::Evictable ? nullptr : block.device;
}

[[gnu::always_inline]] inline void* same_byte_on(Side side, const detail::Registry& registry,
                                                 const void* ptr) {
  const auto found = [=](const detail::BlockView& block) -> void* {
    std::byte* const first = side == Side::Host ? block.host : public_device_address(block);
    return first == nullptr ? nullptr : first + block.offset_of(ptr);
  };
  return registry.index().visit(ptr, found, []() -> void* { return nullptr; });
}

}  // namespace

MemoryManager& MemoryManager::instance() {
  static constinit std::atomic<MemoryManager*> made = nullptr;
  if (MemoryManager* const manager = made.load(std::memory_order_acquire)) [[likely]] {
    return *manager;
  }
  // Starting the runtime may call a warning handler, which may call this function. It must therefore happen
  // before the initialisation of `manager` takes its lock.
  detail::Runtime& runtime = detail::runtime();
  static auto* const manager = new MemoryManager(runtime);
  made.store(manager, std::memory_order_release);
  return *manager;
}

void* MemoryManager::allocate_bytes(std::size_t bytes, std::size_t type_alignment,
                                    const AllocOptions& options, CallSite site) {
  return runtime_->allocate(bytes, type_alignment, options, site);
}

void* MemoryManager::resize_bytes(void* ptr, std::size_t bytes, std::size_t type_alignment, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  return runtime_->resizer.resize(ptr, bytes, type_alignment, site);
}

void MemoryManager::adopt(void* host, std::size_t bytes, const AllocOptions& options, CallSite site) {
  const bool maps = options.present != nullptr && host != nullptr && bytes != 0;
  runtime_->adopter.adopt(host, maps ? options.present->mirror_of(host, bytes) : nullptr, bytes, options,
                          site);
  if (maps) runtime_->present_blocks.make_present_or_release(host, options);
}

void MemoryManager::adopt(void* host, void* device, std::size_t bytes, const AllocOptions& options,
                          CallSite site) {
  if (device == nullptr && bytes != 0)
    throw InvalidPointer("twinmem: adopt: the device array of a pair is null");
  runtime_->adopter.adopt(host, device, bytes, options, site);
  if (options.present != nullptr && bytes != 0)
    runtime_->present_blocks.make_present_or_release(host, options);
}

void MemoryManager::release(const void* ptr, Stream stream) noexcept {
  runtime_->blocks.release(ptr, stream);
}

void MemoryManager::to_device(const void* host, std::size_t bytes, Stream stream, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Device, host, bytes, stream);
}

void MemoryManager::to_host(const void* host, std::size_t bytes, Stream stream, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Host, host, bytes, stream);
}

void MemoryManager::to_device(std::span<const Region> regions, Stream stream, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Device, regions, stream);
}

void MemoryManager::to_host(std::span<const Region> regions, Stream stream, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Host, regions, stream);
}

void MemoryManager::to_device(const void* host, std::size_t element_bytes, const Box& box, Stream stream,
                              CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Device, host, element_bytes, box, stream);
}

void MemoryManager::to_host(const void* host, std::size_t element_bytes, const Box& box, Stream stream,
                            CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.sync(Side::Host, host, element_bytes, box, stream);
}

void MemoryManager::prefetch(const void* ptr, std::size_t bytes, Side to, Stream stream, CallSite site) {
  const detail::CallSiteScope call_site(runtime_->diagnostics, site);
  runtime_->syncs.prefetch(to, ptr, bytes, stream);
}

void* MemoryManager::device_ptr(const void* ptr) const noexcept {
  return same_byte_on(Side::Device, runtime_->registry, ptr);
}

void* MemoryManager::host_ptr(const void* ptr) const noexcept {
  return same_byte_on(Side::Host, runtime_->registry, ptr);
}

std::optional<Block> MemoryManager::find(const void* ptr) const noexcept {
  const detail::BlockView block = runtime_->registry.find(ptr);
  if (!block) return std::nullopt;
  return Block{block.host, public_device_address(block), block.bytes, block.placement.kind,
               block.placement.device_id};
}

std::string MemoryManager::label(const void* ptr) const {
  const detail::BlockView block = runtime_->registry.find(ptr);
  if (!block) throw InvalidPointer(fmt::format("twinmem: label of {}: no live block is there", ptr));
  return runtime_->blocks.queries().label_of(block);
}

std::string_view MemoryManager::backend() const noexcept { return runtime_->backend->traits().name; }

bool MemoryManager::using_unified_memory() const noexcept {
  return runtime_->config.kind == AllocKind::Unified && runtime_->backend->traits().discrete;
}

std::size_t MemoryManager::debug_count() const noexcept { return runtime_->blocks.queries().count(); }

Stats MemoryManager::stats() const { return runtime_->diagnostics.totals(); }

void MemoryManager::trim() {
  if (auto* const release = runtime_->before_trim.load()) release();
  runtime_->blocks.flush_released();
  runtime_->pools.trim();
}

void let_sides_differ(const void* ptr) {
  if (ptr == nullptr) return;
  detail::Runtime& runtime = detail::runtime();
  if (!runtime.registry.find(ptr))
    throw InvalidPointer(fmt::format("twinmem: let_sides_differ of {}: no live block is there", ptr));
  if (detail::BlockChecks* const checks = runtime.blocks.observers().checks_at(ptr))
    checks->let_sides_differ();
}

namespace detail {

void* allocate_for_stream(std::size_t count, std::size_t element_bytes, std::size_t alignment, Stream stream,
                          std::string_view label, CallSite site) {
  Runtime& started = runtime();
  AllocOptions options = {.kind = AllocKind::Device, .label = label, .stream = stream};
  if (stream.native() != nullptr && started.backend->traits().device_count > 1) {
    options.device = started.streams.device_of(started.streams.resolve_capturable(stream, "a Temporary"));
  }
  return started.blocks.allocate_temporary(checked_product(count, element_bytes), alignment, options, site);
}

void* side_ptr(const void* ptr, Side side) noexcept {
  const Runtime* const started = running();
  return started == nullptr ? nullptr : same_byte_on(side, started->registry, ptr);
}

void* device_range(const void* ptr, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const BlockView block = runtime().lookup.operand("device_span", ptr, bytes).block;
  void* const device = side_ptr(ptr, Side::Device);
  if (device == nullptr) {
    throw InvalidPointer(fmt::format(
        "twinmem: device_span: {} has no device address; a lazy or evictable block gets one from on_device",
        block ? runtime().blocks.queries().describe(block) : "memory that is not twinmem's"));
  }
  return device;
}

AccessGuard access_device(const void* ptr, std::size_t bytes, Access access, Stream stream, CallSite site) {
  Runtime& started = runtime();
  const CallSiteScope call_site(started.diagnostics, site);
  if (started.config.check) protect_checked_blocks();
  return started.accesses.on_device(ptr, bytes, access, stream);
}

void* access_host(const void* ptr, std::size_t bytes, Access access, CallSite site) {
  Runtime& started = runtime();
  const CallSiteScope call_site(started.diagnostics, site);
  return started.accesses.on_host(ptr, bytes, access);
}

void mark_bytes_modified(const void* ptr, std::size_t bytes, Side side, CallSite site) {
  Runtime& started = runtime();
  const CallSiteScope call_site(started.diagnostics, site);
  started.accesses.mark_modified(ptr, bytes, side);
}

bool bytes_are_current(const void* ptr, std::size_t bytes, Side side) {
  return runtime().accesses.is_current(ptr, bytes, side);
}

void attach_member(const void* member) { runtime().members.attach(member); }

void detach_member(const void* member) { runtime().members.detach(member); }

void advise_bytes(const void* ptr, std::size_t bytes, Advice advice, std::optional<int> device) {
  if (advice > Advice::AccessedByDevice) throw Error("twinmem: advise: that is not an Advice");
  if (device) require_device(runtime().backend->traits(), *device, "advise");
  if (bytes == 0) return;
  const BlockView block = runtime().lookup.operand("advise", ptr, bytes).block;
  if (!block) throw InvalidPointer(fmt::format("twinmem: advise of {}: no live block is there", ptr));
  runtime().blocks.advise(block, {ptr, bytes}, advice, device.value_or(block.placement.device_id));
}

void AccessGuard::end() noexcept {
  if (!unusable_after_fork()) TrackedAccesses::close(*record_, token_);
}

}  // namespace detail
}  // namespace twinmem
