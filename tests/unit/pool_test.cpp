#include "pool/pool.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "sim/sim_backend.hpp"

namespace twinmem::detail {
namespace {

class PoolOnSim : public testing::Test {
 protected:
  Allocation take(std::size_t bytes, const StreamRef& stream) {
    return pool.allocate({bytes, granule_bytes}, stream, 0, lock).memory;
  }

  std::unique_ptr<Backend> backend = make_sim_backend({});
  Streams streams{*backend};
  AddressIndex index;
  Upstream upstream{*backend, index};
  Pool pool{streams, upstream, {Space::Device, 0}, index.pages()};
  AllocatorLock::mutex_type spin_lock;
  AllocatorLock lock{spin_lock};
};

TEST_F(PoolOnSim, AStreamThatInheritsAHandleDoesNotInheritItsMemory) {
  NativeStream handle = backend->streams().create(0);
  const StreamRef old_stream = streams.resolve(handle);
  bool finished = false;
  backend->streams().enqueue(handle, [&] { finished = true; });
  const Allocation memory = take(2 * mib, old_stream);
  pool.deallocate(memory, old_stream);
  backend->streams().destroy(handle);
  ASSERT_EQ(backend->streams().create(0), handle);
  const Allocation next = take(2 * mib, streams.resolve(handle));
  EXPECT_TRUE(next.address != memory.address || finished);
  backend->streams().synchronize_device(0);
}

TEST_F(PoolOnSim, ChurnReservesLittleMoreThanItsPeak) {
  const auto stream = streams.create(0);
  std::mt19937 random(1);
  std::uniform_real_distribution<double> exponent(8, 22);
  std::vector<std::pair<Allocation, std::size_t>> live(10000);
  std::size_t bytes = 0;
  std::size_t peak = 0;
  for (std::size_t step = 0; step < 100000; ++step) {
    auto& [memory, size] = live[step < live.size() ? step : random() % live.size()];
    if (memory) pool.deallocate(memory, stream->ref());
    bytes -= size;
    size = static_cast<std::size_t>(std::exp2(exponent(random)));
    memory = take(size, stream->ref());
    peak = std::max(peak, bytes += size);
  }
  EXPECT_TRUE(pool.heap().is_consistent());
  EXPECT_LE(pool.reserved_bytes(), peak + (peak / 5));
  RecordProperty("reserved_per_mille_of_peak", static_cast<int>(1000 * pool.reserved_bytes() / peak));
}

}  // namespace
}  // namespace twinmem::detail
