// What a pool holds follows what is live. Host-only blocks are never touched here, so large ones cost
// nothing.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <map>
#include <random>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

constexpr AllocOptions on_host_only = {.kind = AllocKind::HostOnly};

TEST(Footprint, ABlockThatStaysNeverHoldsALargeIdleSlab) {
  for (const std::size_t kept : {kib, 300 * kib, 2 * mib, 10 * mib, 40 * mib}) {
    PoolAllocator pool({.budget = 1024 * mib});
    const AllocOptions options = {.kind = AllocKind::HostOnly, .pool = &pool};
    Array<char>(600 * mib, options).reset();
    const Array<char> constants(kept, options);
    pool.trim();
    EXPECT_LE(pool.usage(MemoryType::Pageable).reserved_bytes, std::max(2 * mib, 8 * kept));
    EXPECT_NO_THROW(Array<char>(900 * mib, options));
  }
}

TEST(Footprint, AFullPoolLendsRoomFromSlabsOfOtherSizes) {
  PoolAllocator pool({.budget = 64 * mib});
  const AllocOptions options = {.kind = AllocKind::HostOnly, .pool = &pool};
  const Array<char> large(60 * mib, options);
  const Array<char> middling(3 * mib, options);
  EXPECT_EQ(pool.usage(MemoryType::Pageable).reserved_bytes, 64 * mib);
  EXPECT_NO_THROW(Array<char>(100, options));
  EXPECT_NO_THROW(Array<char>(mib, options));
}

TEST(Footprint, AFullPoolLendsTheEndOfALargeBlocksSlab) {
  for (const std::size_t first : {5 * mib, 53 * mib}) {
    PoolAllocator pool({.budget = 64 * mib});
    const AllocOptions options = {.kind = AllocKind::HostOnly, .pool = &pool};
    Array<char>(64 * mib, options).reset();
    std::vector<Array<char>> blocks;
    blocks.emplace_back(first + 1, options);
    if (first < 20 * mib) blocks.emplace_back(48 * mib, options);
    for (int i = 0; i < 10; ++i) blocks.emplace_back(mib, options);
    for (const Array<char>& block : blocks)
      EXPECT_EQ(manager().find(block.end() - 1).value_or(Block{}).host, block.data());
    blocks.clear();
    pool.trim();
    EXPECT_EQ(pool.usage(MemoryType::Pageable).reserved_bytes, 0U);
  }
}

TEST(Footprint, ALoopWithPhasesOfDifferentSizesLearnsToKeepItsSlabs) {
  manager().trim();
  std::size_t settled = 0;
  for (int step = 0; step < 10; ++step) {
    if (step == 3) settled = manager().stats().upstream_allocations;
    for (const std::size_t bytes : {240 * mib, 60 * mib, 3 * mib}) {
      std::vector<Array<char>> phase;
      while (phase.size() < 240 * mib / bytes) phase.emplace_back(bytes, on_host_only);
    }
  }
  EXPECT_EQ(manager().stats().upstream_allocations, settled);
  manager().trim();
}

TEST(Footprint, ASlabFromSettingUpGoesBackOnceTheProgramHasMovedOn) {
  manager().trim();
  Array<char>(600 * mib, on_host_only).reset();
  std::vector<Array<char>> fields;
  while (fields.size() < 12) fields.emplace_back(4 * mib, on_host_only);
  fields.emplace_back(20 * mib, on_host_only);
  for (int i = 0; i < 8; ++i) fields.emplace_back(20 * mib, on_host_only);
  EXPECT_LE(manager().stats().reserved_bytes, 300 * mib);
}

TEST(Footprint, OutgrownPinnedSlabsGoBackWithoutATrim) {
  manager().trim();
  Array<char> array;
  for (std::size_t bytes = 4 * mib; bytes < 64 * mib; bytes += bytes / 4) {
    array.reset();
    array = Array<char>(bytes, {.kind = AllocKind::Mapped});
  }
  EXPECT_LE(manager().stats().reserved_bytes, 2 * array.size());
}

/// A program's blocks beside a model of them. It checks each step against the model.
class History {
 public:
  History(unsigned seed, AllocKind kind) : random_(seed), kind_(kind) { manager().trim(); }
  History(const History&) = delete;
  History& operator=(const History&) = delete;
  ~History() {
    while (!live_.empty()) release(live_.begin()->first);
    manager().trim();
    EXPECT_EQ(manager().stats().reserved_bytes, 0U);
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t size_between(std::size_t least, std::size_t most) {
    return static_cast<std::size_t>(
        std::exp(std::uniform_real_distribution(std::log(least), std::log(most))(random_)));
  }
  std::size_t live_bytes() const { return live_bytes_; }
  std::size_t peak() const { return peak_; }
  std::size_t most_reserved() const { return most_reserved_; }

  char* take(std::size_t bytes) {
    char* const block = manager().allocate<char>(bytes, {.kind = kind_, .stream = any_stream()});
    const auto above = live_.lower_bound(block);
    EXPECT_TRUE(above == live_.end() || block + bytes <= above->first);
    EXPECT_TRUE(above == live_.begin() || std::prev(above)->first + std::prev(above)->second <= block);
    live_bytes_ += live_[block] = bytes;
    peak_ = std::max(peak_, live_bytes_);
    if (below(4) != 0) return block;  // asking empties the streams' caches, so not every time
    const Stats stats = manager().stats();
    EXPECT_EQ(stats.live_bytes, live_bytes_);
    EXPECT_EQ(stats.live_blocks, live_.size());
    most_reserved_ = std::max(most_reserved_, stats.reserved_bytes);
    return block;
  }
  void release(char* block) {
    live_bytes_ -= live_.extract(block).mapped();
    manager().release(block, any_stream());
  }
  char* grow(char* block) {
    const std::size_t bytes = live_.at(block);
    char* const larger = take(bytes + (bytes / 20));
    release(block);
    return larger;
  }
  /// A small block that stays to the end, now and then.
  void maybe_keep_one() {
    if (below(8) == 0) take(size_between(1, 64 * kib));
  }

 private:
  Stream any_stream() {
    const std::array<Stream, 4> all = {streams_[0], streams_[1], streams_[1].native(), Stream()};
    return all.at(below(all.size()));
  }

  std::mt19937_64 random_;
  AllocKind kind_;
  std::array<OwnedStream, 2> streams_;
  std::map<char*, std::size_t> live_;
  std::size_t live_bytes_ = 0;
  std::size_t peak_ = 0;
  std::size_t most_reserved_ = 0;
};

/// Simulated device memory is overwritten at each allocation, so on `sim` only the long form uses it. On
/// `cuda`, pinning is slow.
AllocKind kind_for(unsigned seed) {
  if (on_backend("cuda")) return seed == 1 ? AllocKind::Device : AllocKind::HostOnly;
  if (seed % 20 == 0) return AllocKind::Device;
  return seed % 2 == 0 ? AllocKind::Mapped : AllocKind::HostOnly;
}

void for_each_history(const std::function<void(History&)>& play) {
  const bool soak = std::getenv("TEST_SOAK") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  for (unsigned seed = 1; seed <= (soak ? 60 : 3); ++seed) {
    SCOPED_TRACE(seed);
    History history(seed, kind_for(seed));
    play(history);
  }
}

TEST(Histories, ArraysThatGrowHoldAtMostHalfAsMuchAgain) {
  for_each_history([](History& history) {
    std::vector<char*> arrays(1 + history.below(24));
    for (char*& array : arrays) array = history.take(history.size_between(mib, 8 * mib));
    while (history.live_bytes() < 512 * mib) {
      char*& array = arrays[history.below(arrays.size())];
      array = history.grow(array);
      history.maybe_keep_one();
    }
    EXPECT_LE(history.most_reserved(), history.peak() * 3 / 2);
  });
}

TEST(Histories, PhasesLeaveBehindOnlyTheSlabsOfTheirSmallBlocks) {
  for_each_history([](History& history) {
    for (int phase = 0; phase < 12; ++phase) {
      const std::size_t bytes = history.size_between(300 * kib, 128 * mib);
      std::vector<char*> blocks;
      while (blocks.size() < 256 * mib / bytes) {
        blocks.push_back(history.take(bytes));
        history.maybe_keep_one();
      }
      for (char* const block : blocks) history.release(block);
    }
    EXPECT_LE(history.most_reserved(), 4 * history.peak())
        << "sizes that recur are taken for a loop's, and kept";
    manager().trim();
    EXPECT_LE(manager().stats().reserved_bytes, (4 * history.live_bytes()) + (8 * mib));
  });
}

TEST(Histories, ALoopStopsCallingTheDriver) {
  for_each_history([](History& history) {
    std::vector<std::vector<std::size_t>> phases(1 + history.below(3));
    for (std::vector<std::size_t>& sizes : phases) {
      sizes.resize(1 + history.below(12));
      for (std::size_t& bytes : sizes) bytes = history.size_between(100, 80 * mib);
    }
    std::size_t settled = 0;
    for (int step = 0; step < 30; ++step) {
      if (step == 5) settled = manager().stats().upstream_allocations;
      for (const std::vector<std::size_t>& sizes : phases) {
        std::vector<Array<char>> temporaries;
        temporaries.reserve(sizes.size());
        for (const std::size_t bytes : sizes) temporaries.emplace_back(bytes, on_host_only);
      }
    }
    EXPECT_EQ(manager().stats().upstream_allocations, settled);
  });
}

}  // namespace
}  // namespace twinmem::test
