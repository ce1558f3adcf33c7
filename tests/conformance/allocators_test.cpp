#include <list>
#include <map>
#include <numeric>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

MemoryType or_pageable(MemoryType type) { return discrete() ? type : MemoryType::Pageable; }

void expect_working_memory(Allocator& allocator) {
  EXPECT_EQ(allocator.allocate(Side::Device, 0), nullptr);
  const auto host = allocator.allocate_pitched<std::uint8_t>(Side::Host, {300, 2, 3});
  const auto device = allocator.allocate_pitched<std::uint8_t>(Side::Device, {300, 2, 3});
  EXPECT_EQ(host.pitch, 512U);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(device.row(1, 2)) % 256, 0U);
  EXPECT_EQ(classify(device.data), or_pageable(MemoryType::Device));
  fill(device.data, device.bytes(), std::uint8_t{6});
  copy(host.data, device.data, device.bytes());
  EXPECT_EQ(host(299, 1, 2), 6);
  allocator.release(Side::Host, host.data);
  allocator.release(Side::Device, device.data);
  EXPECT_TRUE(throws<OutOfMemory>([&] { allocator.allocate(Side::Device, ~std::size_t{0}); }));
  EXPECT_TRUE(throws<OutOfMemory>(
      [&] { allocator.allocate_pitched<int>(Side::Host, {1, 1ULL << 40U, 1ULL << 40U}); }));
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(Allocators, EachServesBothSides) {
  PlainAllocator plain;
  PinnedAllocator pinned;
  PoolAllocator pooled;
  for (Allocator* allocator : std::initializer_list<Allocator*>{&plain, &pinned, &pooled})
    expect_working_memory(*allocator);
  void* const host = pinned.allocate(Side::Host, 100);
  EXPECT_EQ(classify(host), or_pageable(MemoryType::Pinned));
  EXPECT_EQ(manager().stats().live_bytes, 100U);
  pinned.release(Side::Host, host);
}

TEST(Allocators, ThePlainOneBypassesThePoolsAndTheRegistry) {
  PlainAllocator plain;
  const std::size_t reserved = manager().stats().reserved_bytes;
  void* const host = plain.allocate(Side::Host, 100);
  auto* const device = static_cast<std::uint8_t*>(plain.allocate(Side::Device, mib));
  EXPECT_FALSE(manager().find(host) || manager().find(device));
  EXPECT_EQ(manager().stats().reserved_bytes, reserved);
  std::free(host);

  const OwnedStream stream;
  const LateWork work(stream);
  plain.release(Side::Device, device);
  EXPECT_TRUE(work.over());

  Array<int> pooled(1);
  const Warnings warnings;
  plain.release(Side::Host, pooled.data());
  EXPECT_TRUE(mentions(warnings.lines().at(0), {"not its host memory"}));
}

TEST(NamedPools, HaveTheirOwnBudgetAndCounts) {
  const MemoryType type = or_pageable(MemoryType::Device);
  const std::size_t reserved = manager().stats().reserved_bytes;
  PoolAllocator pool({.label = "chemistry", .budget = 4 * mib});
  std::vector<void*> blocks;
  for (int i = 0; i < 4; ++i) blocks.push_back(pool.allocate(Side::Device, mib));
  EXPECT_EQ(manager().label(blocks[0]), "chemistry");
  EXPECT_EQ(manager().stats().reserved_bytes, reserved + (4 * mib));
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool.allocate(Side::Device, mib); },
                                  {"pool 'chemistry'", "budget of 4 MiB"}));
  EXPECT_NO_THROW(Array<char>(8 * mib, {.kind = AllocKind::Device}));

  pool.release(Side::Device, blocks[1]);
  const PoolUsage usage = pool.usage(type);
  EXPECT_EQ((std::array{usage.reserved_bytes, usage.free_bytes, usage.blocks, usage.free_blocks}),
            (std::array<std::size_t, 4>{4 * mib, mib, 4, 1}));
  EXPECT_EQ(pool.usage(MemoryType::Pinned).blocks, 0U);
  blocks[1] = pool.allocate(Side::Device, 100);
  EXPECT_EQ(pool.usage(type).blocks - pool.usage(type).free_blocks, 4U);
  for (void* block : blocks) pool.release(Side::Device, block);
  EXPECT_EQ(pool.usage(type).blocks, pool.usage(type).free_blocks);
  pool.trim();
  EXPECT_EQ(pool.usage(type).reserved_bytes, 0U);
}

TEST(NamedPools, ServeAnyKindAndKeepAResizedBlock) {
  PoolAllocator pool;
  Array<std::uint8_t> array(100, {.mirror = Mirror::Lazy, .pool = &pool});
  array[0] = 3;
  array.resize(3 * mib);
  array.to_device();
  EXPECT_EQ(peek(array.device_data(), 1), Bytes{3});
  EXPECT_GE(pool.usage(or_pageable(MemoryType::Device)).reserved_bytes, 3 * mib);
  EXPECT_GE(pool.usage(or_pageable(MemoryType::Pinned)).reserved_bytes, 3 * mib);
}

TEST(NamedPools, CountAgainstTheProcesssBudget) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    PoolAllocator pool({.label = "greedy"});
    Array<char> held(3 * mib, {.kind = AllocKind::Device, .pool = &pool});
    for (PoolAllocator* from : {&pool, static_cast<PoolAllocator*>(nullptr)}) {
      EXPECT_TRUE(
          throws<OutOfMemory>([&] { Array<char>(2 * mib, {.kind = AllocKind::Device, .pool = from}); },
                              {"TWINMEM_DEVICE_BUDGET"}));
    }
    held.reset();
    EXPECT_NO_THROW(Array<char>(4 * mib, {.kind = AllocKind::Device}));
    EXPECT_NO_THROW(Array<char>(4 * mib, {.kind = AllocKind::Device, .pool = &pool}));
  });
}

TEST(NamedPools, TakeSmallSlabsUnderASmallBudgetOfTheProcess) {
  if (!small_budgets_bind()) GTEST_SKIP();
  with_config({.device_budget = 2 * mib}, [] {
    PoolAllocator pool({.label = "modest"});
    const Array<char> small(256, {.kind = AllocKind::Device, .pool = &pool});
    EXPECT_NO_THROW(Array<char>(mib, {.kind = AllocKind::Device}));
  });
}

TEST(NamedPools, NameTheBlocksOfOtherPoolsThatFillTheProcesssBudget) {
  if (!small_budgets_bind()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    PoolAllocator pool({.label = "late"});
    const Array<char> hog(3 * mib, {.kind = AllocKind::Device, .label = "hog"});
    EXPECT_TRUE(throws<OutOfMemory>([&] { pool.allocate(Side::Device, 2 * mib); },
                                    {"'hog'", "held outside this pool", "TWINMEM_DEVICE_BUDGET"}));
  });
}

TEST(NamedPools, BlameABudgetThatIsTooSmallForTheSlotsOfASize) {
  if (!small_budgets_bind() || std::getenv("TWINMEM_CHECK") != nullptr) GTEST_SKIP();
  PoolAllocator pool({.label = "tight", .budget = 64 * kib});
  EXPECT_TRUE(throws<OutOfMemory>([&] { pool.allocate(Side::Device, 2000); },
                                  {"budget of 64 KiB", "would have to reserve", "raise the budget"}));
}

TEST(NamedPools, ThatHaveBeenDestroyedAreRefusedByTheGroupsThatNameThem) {
  auto pool = std::make_unique<PoolAllocator>(PoolOptions{.label = "gone"});
  Group group({.pool = pool.get()});
  pool.reset();
  EXPECT_TRUE(throws<Error>([&] { static_cast<void>(group.allocate<int>(1)); }, {"pool", "destroyed"}));
  EXPECT_EQ(group.pages(), 0U);
}

/// Hands out addresses that are aligned to no more than the interface promises.
class CountingAllocator final : public Allocator {
 public:
  void* allocate(Side side, std::size_t bytes) override {
    ++out;
    manager().stats();  // it would hang if the pools called with their lock held
    return static_cast<char*>(plain_.allocate(side, bytes + alignment)) + alignment;
  }
  void release(Side side, void* ptr) noexcept override {
    --out;
    manager().stats();
    plain_.release(side, static_cast<char*>(ptr) - alignment);
  }

  std::atomic<int> out = 0;

 private:
  PlainAllocator plain_;
};

TEST(NamedPools, SitOnAUsersAllocatorUntilTheirLastBlockEnds) {
  const auto upstream = std::make_shared<CountingAllocator>();
  auto pool = std::make_unique<PoolAllocator>(PoolOptions{.label = "early", .upstream = upstream});
  Array<std::uint8_t> survivor(1000, {.label = "survivor", .pool = pool.get()});
  EXPECT_EQ(upstream->out, discrete() ? 2 : 1);
  EXPECT_EQ(classify(survivor.data()), or_pageable(MemoryType::Pinned));
  {
    const Warnings warnings;
    pool.reset();
    EXPECT_TRUE(mentions(warnings.lines().at(0), {"'early'", "'survivor'"}));
  }
  survivor[999] = 5;
  survivor.to_device();
  EXPECT_EQ(peek(survivor.device_data() + 999, 1), Bytes{5});
  survivor.reset();
  EXPECT_EQ(upstream->out, 0);
  EXPECT_EQ(upstream.use_count(), 1);
}

TEST(NamedPools, RefuseAnUpstreamThatIsInTheRegistry) {
  PoolAllocator pool({.upstream = std::make_shared<PinnedAllocator>()});
  EXPECT_TRUE(throws<Error>([&] { pool.allocate(Side::Device, 1); }, {"in the registry already"}));
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(SharedPools, CanSitOnAUsersAllocator) {
  const auto upstream = std::make_shared<CountingAllocator>();
  with_config({.upstream = upstream}, [&] {
    Array<char>(100, {.kind = AllocKind::Device});
    EXPECT_EQ(upstream->out, 1);
    manager().trim();
    EXPECT_EQ(upstream->out, 0);
  });
}

TEST(SharedPools, RefuseToSitOnThemselves) {
  with_config({.upstream = std::make_shared<PinnedAllocator>()},
              [] { EXPECT_TRUE(throws<Error>([] { Array<char>(1); }, {"takes from that pool"})); });
}

TEST(PoolingOff, EveryBlockComesFromTheDriverAtItsExactSize) {
  with_config({.pool = false}, [] {
    const OwnedStream stream;
    for (std::size_t round = 1; round <= 3; ++round) {
      Array<std::uint8_t> device(1000, {.kind = AllocKind::Device, .stream = stream});
      Array<std::uint8_t> lazy(100, {.alignment = 4096, .mirror = Mirror::Lazy});
      EXPECT_EQ(manager().stats().upstream_allocations, (discrete() ? 3 : 2) * round - (discrete() ? 1 : 0));
      EXPECT_EQ(manager().stats().reserved_bytes, 1100U);
      EXPECT_FALSE(manager().find(device.data() + 1000));
      lazy.to_device(stream);
      EXPECT_EQ(host_ptr(lazy.device_data() + 99), &lazy[99]);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(lazy.device_data()) % 4096, 0U);
      stall(stream);
      device_set(device.data(), 1000, 1, stream);  // it would fault if the release did not wait
      device.reset(stream);
    }
    EXPECT_EQ(manager().stats().reserved_bytes, 0U);
  });
}

TEST(Scopes, ReleaseWhatIsLeft) {
  const Array<int> outsider(1, {.label = "outsider"});
  {
    Scope scope({.label = "solver"});
    double* const first = scope.allocate<double>(10);
    EXPECT_EQ(scope.allocate<char>(0), nullptr);
    EXPECT_EQ(manager().label(scope.allocate<int>(5, {.kind = AllocKind::Device})), "solver");
    EXPECT_TRUE(throws<InvalidPointer>([&] { scope.release(outsider.data()); }, {"'solver'", "'outsider'"}));
    EXPECT_TRUE(throws<InvalidPointer>([&] { scope.release(first + 1); }));
    Scope moved = std::move(scope);
    EXPECT_EQ(moved.size(), 2U);
    moved.release(device_ptr(first));
    EXPECT_TRUE(throws<InvalidPointer>([&] { moved.release(first); }));
  }
  EXPECT_EQ(manager().debug_count(), 1U);
}

TEST(Scopes, LeaveAloneTheSuccessorOfABlockReleasedBehindTheirBack) {
  const OwnedStream stream;
  const AllocOptions options = {.kind = AllocKind::Device, .stream = stream};
  Array<int> successor;
  {
    Scope scope;
    manager().release(scope.allocate<int>(1, options), stream);
    successor = Array<int>(1, options);
    EXPECT_TRUE(throws<InvalidPointer>([&] { scope.release(successor.data()); }));
  }
  EXPECT_TRUE(manager().find(successor.data()));
}

TEST(Scopes, CanReportWhatIsLeftInstead) {
  const Warnings warnings;
  const int* const leaked =
      Scope({.label = "io", .leftovers = Leftovers::Report}).allocate<int>(256, {.label = "buffer"});
  EXPECT_TRUE(mentions(warnings.lines().at(0), {"'io'", "1 block", "'buffer' (1 KiB"}));
  manager().release(leaked);
  EXPECT_EQ(warnings.lines().size(), 1U);
}

class PitchedArrays : public EachKind {};
INSTANTIATE_TEST_SUITE_P(Kinds, PitchedArrays, two_sided_kinds, kind_name);

TEST_P(PitchedArrays, HaveAlignedRowsAndSyncWholeOrInPart) {
  using Cell = std::array<std::uint8_t, 3>;
  for (const std::size_t width : {5U, 100U}) {
    PitchedArray<Cell> array({width, 4, 3}, {.kind = GetParam(), .alignment = 128});
    const Pitched<Cell> host = array.host();
    let_sides_differ(host.data);
    EXPECT_EQ(host.pitch, width == 5 ? 128U : 384U);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.device().row(3, 2)) % 128, 0U);
    std::ranges::fill(array.storage(), std::byte{1});
    host(width - 1, 3, 2) = {7, 8, 9};
    array.to_device();
    EXPECT_EQ(peek(array.device()(width - 1, 3, 2).data(), 3), (Bytes{7, 8, 9}));

    fill(array.storage().device_data(), host.bytes(), std::byte{2});
    array.to_host({1, 1, 1}, {2, 2, 1});
    EXPECT_EQ(host(2, 2, 1)[2], 2);
    EXPECT_EQ(host(3, 2, 1)[0] + host(1, 0, 1)[0] + host(1, 1, 2)[0], copies() ? 3 : 6);
    array.to_host();
    EXPECT_EQ(host(width - 1, 3, 2)[2], 2);
    EXPECT_TRUE(throws<InvalidPointer>([&] { array.to_host({1}, {width}); }, {"width"}));
    EXPECT_TRUE(throws<InvalidPointer>([&] { array.to_host({0, 1}, {1, 4}); }, {"axis 1"}));
  }
}

TEST(PitchedArray, MayHaveOneSideOrNoElements) {
  const PitchedArray<int> device({10, 10}, {.kind = AllocKind::Device});
  EXPECT_TRUE(device.host().data == nullptr && device.device().data != nullptr);
  PitchedArray<int> empty({10, 0});
  empty.to_host();
  EXPECT_EQ(empty.host().bytes(), 0U);
  EXPECT_TRUE(throws<OutOfMemory>([] { PitchedArray<int>({-1, 2}); }, {"overflows"}));
}

TEST(StandardContainers, ArePinnedAndMirrored) {
  using Allocator = StdAllocator<std::uint8_t>;
  std::vector<std::uint8_t, Allocator> values(Allocator({.label = "values"}));
  for (int i = 0; i < 200; ++i) values.push_back(static_cast<std::uint8_t>(i));
  const auto moved = std::move(values);
  to_device(moved);
  EXPECT_EQ(peek(device_ptr(&moved[199]), 1), Bytes{199});
  EXPECT_EQ(classify(moved.data()), or_pageable(MemoryType::Pinned));
  EXPECT_EQ(manager().label(moved.data()), "values");
  EXPECT_EQ(manager().debug_count(), 1U);
  const std::list<int, StdAllocator<int>> nodes(3, 1);
  EXPECT_TRUE(manager().find(&nodes.back()));
  EXPECT_TRUE(throws<Error>([] { Allocator({.kind = AllocKind::Device}); }, {"Device"}));
}

TEST(StandardContainers, TakeAMemoryResource) {
  MemoryResource resource({.kind = AllocKind::HostAligned, .label = "pmr"});
  std::pmr::vector<std::uint8_t> values(100, 4, &resource);
  to_device(values);
  EXPECT_EQ(peek(device_ptr(values.data()), 100), Bytes(100, 4));
  void* const empty = resource.allocate(0, 8192);
  EXPECT_EQ(manager().label(empty), "pmr");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(empty) % 8192, 0U);
  resource.deallocate(empty, 0, 8192);
}

TEST(Scopes, KeepTheirBlocksThroughAResize) {
  const std::size_t before = manager().debug_count();
  {
    Scope other;
    Scope scope({.leftovers = Leftovers::Release});
    int* const kept = manager().resize(scope.allocate<int>(10), 1000);
    int* const released = manager().resize(scope.allocate<int>(10), 5);
    EXPECT_EQ(scope.size(), 2U);
    EXPECT_EQ(other.size(), 0U);
    scope.release(released);
    EXPECT_TRUE(manager().find(kept));
  }
  EXPECT_EQ(manager().debug_count(), before);
}

}  // namespace
}  // namespace twinmem::test
