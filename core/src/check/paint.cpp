#include "check/paint.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/permit.hpp"
#include "base/warnings.hpp"

namespace twinmem::detail {
namespace {

constexpr std::size_t download_bytes = 4 * mib;

const std::byte* first_other(const std::byte* first, std::size_t bytes, std::byte colour) {
  if (bytes == 0 || (*first == colour && std::memcmp(first, first + 1, bytes - 1) == 0)) return nullptr;
  return std::find_if(first, first + bytes, [=](std::byte value) { return value != colour; });
}

}  // namespace

void Painter::paint(std::span<const Stripe> stripes, std::optional<int> device) {
  if (!device) {
    for (const Stripe& stripe : stripes) std::fill_n(stripe.first, stripe.bytes, stripe.colour);
    return;
  }
  if (streams_.backend().devices().is_unloading()) return;
  copier_.on_device(*device, {}, [&](NativeStream stream) {
    for (const Stripe& stripe : stripes)
      streams_.backend().launches().fill(stripe.first, stripe.bytes, {&stripe.colour, 1}, stream);
  });
}

const std::byte* Painter::first_change(std::span<const Stripe> stripes, std::optional<int> device) {
  if (device && streams_.backend().devices().is_unloading()) return nullptr;
  for (const Stripe& stripe : stripes) {
    if (!device) {
      if (const std::byte* const changed = first_other(stripe.first, stripe.bytes, stripe.colour))
        return changed;
      continue;
    }
    Scratch buffer = scratch_.pinned(std::min(stripe.bytes, download_bytes), *device);
    for (std::size_t done = 0; done < stripe.bytes; done += download_bytes) {
      const Copy copy = {buffer.data(), stripe.first + done, std::min(download_bytes, stripe.bytes - done)};
      copier_.copy({Side::Host, HostMemory::Pinned, *device}, {&copy, 1}, {});
      if (const std::byte* const changed = first_other(buffer.data(), copy.bytes, stripe.colour)) {
        return stripe.first + done + (changed - buffer.data());
      }
    }
    buffer.release_idle();
  }
  return nullptr;
}

void Painter::count_unchanged(std::span<const Copy> uploads, int device, const StreamRef& stream,
                              std::function<void(std::size_t)> counted) {
  constexpr std::size_t page = 4 * kib;
  std::size_t largest = 0;
  for (const Copy& upload : uploads) largest = std::max(largest, upload.bytes);
  Scratch buffer = scratch_.pinned(std::min(largest, download_bytes), device);
  const auto total = std::make_shared<std::size_t>(0);
  Backend& backend = streams_.backend();
  copier_.on_device(device, stream, [&](NativeStream native) {
    for (const Copy& upload : uploads) {
      for (std::size_t done = 0; done < upload.bytes; done += download_bytes) {
        const std::size_t bytes = std::min(download_bytes, upload.bytes - done);
        copier_.copy_plainly({buffer.data(), static_cast<const std::byte*>(upload.to) + done, bytes}, native);
        backend.streams().enqueue(
            native, [=, old = buffer.data(), host = static_cast<const std::byte*>(upload.from) + done] {
              const Permit permit;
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
