#include "pool/scratch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <twinmem/error.hpp>

#include "base/process.hpp"

namespace twinmem::detail {

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  if (this == &other) return *this;
  release_after({});
  pools_ = other.pools_;
  pool_ = other.pool_;
  piece_ = std::exchange(other.piece_, {});
  return *this;
}

void Scratch::release_after(const StreamRef& last_use) noexcept {
  if (!piece_ || lost_in_fork()) return;
  const Pool::Lock lock = pools_->lock();
  pool_->give(std::exchange(piece_, {}), last_use);
}

void Scratch::release_idle() noexcept {
  if (!piece_ || lost_in_fork()) return;
  const Pool::Lock lock = pools_->lock();
  pool_->give_idle(std::exchange(piece_, {}));
}

Scratch ScratchSource::take(Pool& pool, std::size_t bytes, int device, Pool::Lock& lock) {
  const Request request(std::clamp<std::size_t>(bytes, 1, max_bytes), granule_bytes);
  // Check mode needs pinned scratch to give back what it holds, so that must not ask it to.
  const bool alone = pool.space() == Space::Pinned && reclaimer_.has_quarantine();
  const Piece piece =
      (alone ? pool.take(request, {}, device, lock) : reclaimer_.take(pool, request, {}, device, lock)).piece;
  if (!piece) {
    throw OutOfMemory(fmt::format("twinmem: no {} memory for a transfer buffer of {}",
                                  pool.space() == Space::Device ? "device" : "pinned", readable(bytes)));
  }
  return {pools_, pool, piece};
}

Scratch ScratchSource::outside_budget(Space space, std::size_t bytes, int device) {
  Pool::Lock lock = pools_.lock();
  return take(pools_.staging(space, device), bytes, device, lock);
}

Scratch ScratchSource::on_device(std::size_t bytes, int device) {
  Pool::Lock lock = pools_.lock();
  return take(pools_.shared().pool(Space::Device, device), bytes, device, lock);
}

}  // namespace twinmem::detail
