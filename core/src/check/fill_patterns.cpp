#include "check/fill_patterns.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/protection_bypass.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t download_bytes = 4 * mib;

const std::byte* first_byte_other_than(const std::byte* first, std::size_t bytes, std::byte value) {
  if (bytes == 0 || (*first == value && std::memcmp(first, first + 1, bytes - 1) == 0)) return nullptr;
  return std::find_if(first, first + bytes, [=](std::byte other) { return other != value; });
}

}  // namespace

void FillPatterns::fill(std::span<const Pattern> patterns, std::optional<int> device) {
  if (!device) {
    for (const Pattern& pattern : patterns) std::fill_n(pattern.first, pattern.bytes, pattern.value);
    return;
  }
  if (streams_.backend().devices().is_unloading()) return;
  copier_.run_on_device(*device, {}, [&](NativeStream stream) {
    for (const Pattern& pattern : patterns)
      streams_.backend().launches().fill(pattern.first, pattern.bytes, {&pattern.value, 1}, stream);
  });
}

const std::byte* FillPatterns::first_change(std::span<const Pattern> patterns, std::optional<int> device) {
  if (device && streams_.backend().devices().is_unloading()) return nullptr;
  for (const Pattern& pattern : patterns) {
    if (!device) {
      if (const std::byte* const changed = first_byte_other_than(pattern.first, pattern.bytes, pattern.value))
        return changed;
      continue;
    }
    ScratchMemory buffer = scratch_.pinned(std::min(pattern.bytes, download_bytes), *device);
    for (std::size_t done = 0; done < pattern.bytes; done += download_bytes) {
      const Copy copy = {buffer.data(), pattern.first + done, std::min(download_bytes, pattern.bytes - done)};
      copier_.copy({Side::Host, HostMemory::Pinned, *device}, {&copy, 1}, {});
      if (const std::byte* const changed = first_byte_other_than(buffer.data(), copy.bytes, pattern.value)) {
        return pattern.first + done + (changed - buffer.data());
      }
    }
    buffer.release_idle();
  }
  return nullptr;
}

void FillPatterns::count_unchanged(std::span<const Copy> uploads, int device, const StreamRef& stream,
                                   std::function<void(std::size_t)> counted) {
  constexpr std::size_t page = 4 * kib;
  std::size_t largest = 0;
  for (const Copy& upload : uploads) largest = std::max(largest, upload.bytes);
  ScratchMemory buffer = scratch_.pinned(std::min(largest, download_bytes), device);
  const auto total = std::make_shared<std::size_t>(0);
  Backend& backend = streams_.backend();
  copier_.run_on_device(device, stream, [&](NativeStream native) {
    for (const Copy& upload : uploads) {
      for (std::size_t done = 0; done < upload.bytes; done += download_bytes) {
        const std::size_t bytes = std::min(download_bytes, upload.bytes - done);
        copier_.memcpy_async({buffer.data(), static_cast<const std::byte*>(upload.to) + done, bytes}, native);
        backend.streams().enqueue(
            native, [=, old = buffer.data(), host = static_cast<const std::byte*>(upload.from) + done] {
              const ProtectionBypass bypass;
              for (std::size_t at = 0; at < bytes; at += page) {
                const std::size_t step = std::min(page, bytes - at);
                *total += std::memcmp(old + at, host + at, step) == 0 ? step : 0;
              }
            });
      }
    }
    backend.streams().enqueue(
        native, [total, report = std::move(counted)] { or_warn("check mode", [&] { report(*total); }); });
  });
  stream ? buffer.release_after(stream) : buffer.release_idle();
}

}  // namespace twinmem::detail
