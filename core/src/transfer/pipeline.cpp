#include "transfer/pipeline.hpp"

#include <algorithm>
#include <array>
#include <list>

#include "streams/call_timer.hpp"

namespace twinmem::detail {

class Pipeline::PooledBuffers final : public StagingBuffers {
 public:
  PooledBuffers(Pipeline& pipeline, int device, const Chunks& chunks)
      : streams_(pipeline.streams_),
        buffer_bytes_(round_up(std::min(chunks.total_bytes, chunks.chunk_bytes), granule_bytes)),
        stream_(pipeline.borrow_stream(device)),
        memory_(pipeline.scratch_.pinned(std::min<std::size_t>(chunks.count, 2) * buffer_bytes_, device)) {}

  // A new thread would otherwise give device 0 a context.
  void start_thread() override { streams_.backend().devices().set_current(stream_->device()); }
  NativeStream stream() const override { return stream_->ref().native; }
  std::byte* buffer(std::size_t slot) const override { return memory_.data() + (slot * buffer_bytes_); }
  void record_event(std::size_t slot) override { copy_done_.at(slot).record(streams_, stream_->ref()); }
  void wait_for_event(std::size_t slot) override { copy_done_.at(slot).wait(); }

  void release_idle() noexcept { memory_.release_idle(); }

 private:
  Streams& streams_;
  std::size_t buffer_bytes_;
  std::shared_ptr<StreamState> stream_;
  ScratchMemory memory_;
  std::array<SyncPoint, 2> copy_done_;
};

Pipeline::~Pipeline() {
  for (const auto& stream : worker_streams_) streams_.destroy(*stream);
}

std::shared_ptr<StreamState> Pipeline::borrow_stream(int device) {
  const std::scoped_lock lock(mutex_);
  for (const auto& stream : worker_streams_) {
    if (stream.use_count() == 1 && stream->device() == device) return stream;
  }
  worker_streams_.reserve(worker_streams_.size() + 1);
  return worker_streams_.emplace_back(streams_.create(device));
}

void Pipeline::run(Side to, int device, const Chunks& chunks) {
  // A runtime that is unloading copies nothing, and stale buffers must not overwrite the user's array.
  if (streams_.backend().devices().warn_if_unloading()) return;
  std::list<PooledBuffers> buffers;
  std::vector<StagingBuffers*> threads(threads_for(chunks.total_bytes));
  for (StagingBuffers*& thread : threads) thread = &buffers.emplace_back(*this, device, chunks);
  CallTimer timer;
  transfer_chunks(to, chunks, threads);
  timer.finish();  // The waits for the chunks are part of the copy, and are not for earlier work.
  for (PooledBuffers& idle : buffers) idle.release_idle();
}

}  // namespace twinmem::detail
