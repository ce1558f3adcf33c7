// The end of a block.
#include <fmt/core.h>

#include <exception>

#include "base/warnings.hpp"
#include "blocks/draft.hpp"

namespace twinmem::detail {

[[gnu::flatten]] void Blocks::release(const void* ptr, Stream stream) noexcept {
  if (ptr == nullptr) return;
  StreamRef last_use;
  try {
    last_use = streams_.resolve(stream);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no stream, it waits for all of them
  }
  const auto found = [&](const BlockView& block) {
    return (ptr == block.host || ptr == block.device) && release_block(block, last_use);
  };
  if (!registry_.index().visit(ptr, found, [] { return false; })) warn_bad_release(ptr);
}

bool Blocks::release_block(const BlockView& block, StreamRef stream) noexcept {
  Record& record = *block.record;
  __builtin_prefetch(&record.busy_on);
  std::unique_lock record_lock(record.lock, std::defer_lock);
  if (!block.one_sided()) record_lock.lock();
  Pools::Lock lock = pools_.lock();
  if (record.version.load(std::memory_order_relaxed) != block.version) return false;
  // A lazy mirror may have come or gone, and so may a loose tail.
  const BlockView now = {&record,
                         block.version,
                         block.nature,
                         block.host,
                         record.device.load(std::memory_order_relaxed),
                         record.bytes.load(std::memory_order_relaxed)};

  const StreamId busy_on = record.busy_on.load(std::memory_order_relaxed);
  if (busy_on != no_stream && busy_on != stream.id) stream = {};
  const int device = now.nature.device_id;
  const Marks marks = record.marks;
  const std::unique_ptr<BlockState> state = std::move(record.state);

  registry_.withdraw(now);
  if (record.device_extent != nullptr) {
    pools_.existing(device_space(now.nature), device).give({record.device_extent, now.device}, stream);
  }
  if (record.host_extent != nullptr) {
    pools_.existing(host_space(now.nature), device).give({record.host_extent, now.host}, stream);
  }
  if (marks.any()) [[unlikely]] {
    registry_.index().erase_foreign(now.host, record);
    registry_.index().erase_foreign(now.device, record);
  }
  lock.unlock();
  if (record_lock) record_lock.unlock();
  if (marks.adopted && !(marks.noticed && busy_on == no_stream))
    finish_adopted(now.nature, now.host, now.bytes, stream.native);
  return true;
}

[[gnu::cold, gnu::noinline]] void Blocks::warn_bad_release(const void* ptr) const noexcept {
  const BlockView block = registry_.find(ptr);
  or_warn("release", [&] {
    warn(block && block.offset_of(ptr) != 0
             ? fmt::format("release of {}: it is {} into {}; pass the first byte", ptr,
                           readable(block.offset_of(ptr)), describe(block))
             : fmt::format(
                   "release of {}: no live block is there; it was released already, or is not twinmem's",
                   ptr));
  });
}

}  // namespace twinmem::detail
