#include <algorithm>
#include <array>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

TEST(Adopt, MirrorsAVectorAndLeavesItAloneOnRelease) {
  Bytes vector = pattern(100000);
  {
    const Adoption adoption(vector, {.label = "density"});
    EXPECT_EQ(manager().find(&vector[99999]).value_or(Block{}).kind, AllocKind::HostAligned);
    to_device(vector);
    EXPECT_EQ(peek(device_ptr(vector.data()), vector.size()), vector);
    EXPECT_EQ(host_ptr(device_ptr(&vector[5])), &vector[5]);
  }
  EXPECT_EQ(device_ptr(vector.data()), nullptr);
  EXPECT_EQ(vector, pattern(100000));
  EXPECT_EQ(manager().stats().live_bytes, 0U);
}

TEST(Adopt, KeepsStackAndStaticArraysOnOnePageApart) {
  static std::array<std::array<std::uint8_t, 24>, 8> statics = {};
  std::array<std::array<std::uint8_t, 24>, 8> locals = {};
  for (auto* const arrays : {&statics, &locals}) {
    for (const AllocKind kind : {AllocKind::HostAligned, AllocKind::HostPinned}) {
      std::vector<Adoption> adoptions;
      for (auto& array : *arrays) adoptions.emplace_back(array, AllocOptions{.kind = kind});
      adoptions[3].reset();
      adoptions[7].reset();
      for (std::uint8_t i = 0; i < 8; ++i) {
        auto& array = arrays->at(i);
        ASSERT_EQ(manager().find(&array[23]).value_or(Block{}).host, i % 4 == 3 ? nullptr : array.data());
        if (i % 4 == 3) continue;
        array.fill(i);
        to_device({region(array.data(), 10), region(&array[10], 14)});
        EXPECT_EQ(peek(device_ptr(array.data()), 24), Bytes(24, i));
      }
    }
  }
}

TEST(Adopt, AnOverlapIsAnErrorThatNamesBoth) {
  std::vector<int> vector(100);
  const Adoption middle(&vector[40], 20, {.label = "middle"});
  Array<int> pooled(100, {.label = "pooled"});
  for (const AllocKind kind : {AllocKind::HostAligned, AllocKind::HostPinned}) {
    const AllocOptions options = {.kind = kind, .label = "new"};
    EXPECT_TRUE(
        throws<InvalidPointer>([&] { manager().adopt(vector.data(), 400, options); }, {"'new'", "'middle'"}));
    EXPECT_TRUE(throws<InvalidPointer>([&] { manager().adopt(&vector[59], 8, options); }, {"'middle'"}));
    EXPECT_TRUE(throws<InvalidPointer>([&] { manager().adopt(&vector[40], 80, options); }, {"'middle'"}));
    EXPECT_TRUE(
        throws<InvalidPointer>([&] { manager().adopt(&pooled[1], 4, options); }, {"'new'", "'pooled'"}));
  }
  EXPECT_TRUE(throws<InvalidPointer>([] { manager().adopt(nullptr, 4); }));
  EXPECT_EQ(manager().debug_count(), 2U);
  EXPECT_EQ(manager().label(&vector[40]), "middle");
  EXPECT_EQ(classify(vector.data()), MemoryType::Pageable);
}

TEST(Adopt, PinsInPlaceOnlyWhenAskedAndUnpinsAfterwards) {
  Bytes vector(mib, 1);
  const MemoryType pinned = discrete() ? MemoryType::Pinned : MemoryType::Pageable;
  for (const AllocKind kind : {AllocKind::HostPinned, AllocKind::Mapped}) {
    {
      const Adoption adoption(vector, {.kind = kind});
      EXPECT_EQ(classify(&vector[100]), pinned);
      const OwnedStream stream;
      device_set(device_ptr(vector.data()), mib, static_cast<std::uint8_t>(kind), stream);
      to_host(vector, stream);
    }
    EXPECT_TRUE(vector == Bytes(mib, static_cast<std::uint8_t>(kind)));
    EXPECT_EQ(classify(&vector[100]), MemoryType::Pageable);
  }
}

TEST(Adopt, PinningCountsAgainstTheBudget) {
  if (!small_budgets_bind()) GTEST_SKIP();
  with_config({.pinned_budget = mib}, [] {
    Bytes first(mib);
    Bytes second(mib);
    Adoption adoption(first, {.kind = AllocKind::HostPinned});
    EXPECT_TRUE(
        throws<OutOfMemory>([&] { manager().adopt(second.data(), mib, {.kind = AllocKind::HostPinned}); }));
    adoption.reset();
    adoption = Adoption(second, {.kind = AllocKind::HostPinned});
    EXPECT_EQ(classify(second.data()), MemoryType::Pinned);
  });
}

TEST(Adopt, ReleaseReturnsOnlyWhenTheOwnerMayFreeTheArray) {
  const OwnedStream slow;
  const OwnedStream other;
  for (const Stream last_use : {Stream(slow), Stream(other), Stream()}) {
    Bytes vector(4096, 0);
    Adoption adoption(vector, {.kind = AllocKind::HostPinned});
    stall(slow);
    device_set(device_ptr(vector.data()), vector.size(), 5, slow);
    to_host(vector, slow);
    adoption.reset(last_use);
    EXPECT_EQ(vector, Bytes(4096, 5));
  }
}

TEST(Adopt, APairNeedsRealDeviceMemory) {
  std::array<int, 4> host = {};
  std::array<int, 4> other = {};
  EXPECT_TRUE(throws<Error>([&] { manager().adopt(host.data(), other.data(), sizeof host); }));
  EXPECT_EQ(manager().debug_count(), 0U);
}

TEST(Adopt, RefusesASizeThatTheProcessDoesNotHave) {
  static std::array<char, 64> small;
  for (const AllocKind kind : {AllocKind::HostAligned, AllocKind::HostPinned, AllocKind::HostOnly}) {
    EXPECT_TRUE(throws<InvalidPointer>([&] { manager().adopt(small.data(), mib * mib, {.kind = kind}); },
                                       {"does not have all of 1 TiB"}));
  }
}

}  // namespace
}  // namespace twinmem::test
