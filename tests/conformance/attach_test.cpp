#include <cstring>
#include <thread>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

struct Mesh {
  std::uint64_t before;
  std::uint8_t* cells;
  std::uint64_t after;
};

Mesh mesh_at(const Mesh* on_device) {
  const Bytes bytes = peek(reinterpret_cast<const std::uint8_t*>(on_device), sizeof(Mesh));
  Mesh mesh = {};
  std::memcpy(&mesh, bytes.data(), sizeof mesh);
  return mesh;
}

/// Meshes that point at consecutive cells, all attached.
struct Meshes {
  explicit Meshes(std::size_t count, const AllocOptions& of_meshes = {.label = "meshes"},
                  const AllocOptions& of_cells = {.label = "cells"}, std::size_t cell_count = 1000)
      : cells(cell_count, of_cells), all(count, of_meshes) {
    std::ranges::fill(cells, 3);
    for (std::size_t i = 0; i < count; ++i) {
      all[i] = {1, &cells[i], 2};
      attach(&all[i].cells);
    }
  }

  void expect_own_addresses() {
    for (std::size_t i = 0; i < all.size(); ++i) {
      EXPECT_EQ(all[i].cells, &cells[i]);
      EXPECT_EQ(mesh_at(all.device_data() + i).cells, cells.device_data() + i);
    }
  }

  Array<std::uint8_t> cells;  // NOLINT(*-non-private-member-variables-in-classes)
  Array<Mesh> all;            // NOLINT(*-non-private-member-variables-in-classes)
};

using Attach = EachKind;
INSTANTIATE_TEST_SUITE_P(, Attach, two_sided_kinds, kind_name);

TEST_P(Attach, GivesEachSideItsOwnAddressThroughEveryKindOfSync) {
  Meshes meshes(6, options(), options());
  let_sides_differ(meshes.all);
  meshes.expect_own_addresses();
  Array<Mesh>& all = meshes.all;
  const OwnedStream owned;
  auto* const bytes = reinterpret_cast<std::uint8_t*>(all.data());
  const Box middles = {.extents = {sizeof(Mesh), 6}, .first = {4, 0}, .count = {16, 6}};
  for (const Stream stream : {Stream(owned), Stream()}) {
    all.to_device(stream);
    all.to_host(stream);
    to_device(bytes + 10, 3, stream);
    to_host(bytes + 12, 22, stream);
    to_device({region(&all[0], 2), region(&all[3], 3)}, stream);
    to_host({region(&all[0], 1), region(&all[1], 5)}, stream);
    to_device(bytes, middles, stream);
    to_host(bytes, middles, stream);
    stream.wait();
    meshes.expect_own_addresses();
    EXPECT_EQ(first_difference(all.data(), all.size()), std::nullopt);
  }
}

TEST(Attached, NeighboursOfAMemberStillCrossAndAnUploadMendsIt) {
  Meshes meshes(2);
  meshes.all.to_device();
  EXPECT_EQ(mesh_at(meshes.all.device_data() + 1).after, 2U);
  if (!discrete()) return;
  fill(meshes.all.device_data(), 2, Mesh{8, nullptr, 9});
  EXPECT_EQ(first_difference(&meshes.all[0].after, 4), 0U);
  meshes.all.to_host();
  EXPECT_EQ(meshes.all[1].before + meshes.all[1].after, 17U);
  meshes.all.to_device();
  meshes.expect_own_addresses();
}

TEST(Attached, AnAccessMendsAMemberThatAFillOrCopyHasOverwritten) {
  if (!discrete()) GTEST_SKIP();
  for (const bool fills : {true, false}) {
    Meshes meshes(2);
    Mesh* const mirror = meshes.all.device_data();
    meshes.all.to_device();
    fills ? fill(mirror, 2, Mesh{8, nullptr, 9}) : copy(mirror, meshes.all.data(), 2);
    const Mesh seen = mesh_at(on_device(meshes.all, Access::Read).data());
    EXPECT_EQ(seen.cells, meshes.cells.device_data());
    EXPECT_EQ(seen.after, fills ? 9U : 2U);
  }
}

TEST(Attached, AnUploadDoesNotWaitForItsStream) {
  if (!discrete()) GTEST_SKIP();
  Meshes meshes(300);
  const OwnedStream stream;
  meshes.all.to_device(stream);
  stream.wait();
  const LateWork earlier(stream);
  meshes.all.to_device(stream);
  EXPECT_FALSE(earlier.over() && !on_real_gpu());
  stream.wait();
  meshes.expect_own_addresses();
}

TEST(Attached, TrackedAccessKeepsThemAndFollowsTheHostsAssignments) {
  Array<std::uint8_t> other(10, {.mirror = Mirror::Lazy});
  Meshes meshes(2, {.mirror = Mirror::Lazy});
  const OwnedStream stream;
  EXPECT_EQ(mesh_at(on_device(meshes.all, Access::Write, stream).data()).cells, meshes.cells.device_data());
  EXPECT_EQ(on_host(meshes.all, Access::Read)[1].cells, &meshes.cells[1]);
  on_host(meshes.all, Access::ReadWrite)[0].cells = &other[4];
  const Mesh seen = mesh_at(on_device(meshes.all, Access::Read, stream).data());
  EXPECT_EQ(seen.cells, other.device_data() + 4);
}

TEST(MembersUnderPressure, TheHolderMayBeEvictedAndTheTargetStaysUntilItIsDetached) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 3 * mib}, [] {
    const AllocOptions evictable = {.mirror = Mirror::Evictable};
    Meshes meshes(1, evictable, evictable, mib);
    const auto crowd_out = [&](std::size_t bytes) { return Array<char>(bytes, {.kind = AllocKind::Device}); };
    for (const Access access : {Access::ReadWrite, Access::Write}) {
      const std::uint8_t* const cells = mesh_at(on_device(meshes.all, access).data()).cells;
      const std::size_t evictions = manager().stats().evictions;
      crowd_out(2 * mib);
      EXPECT_EQ(manager().stats().evictions, evictions + 1);
      EXPECT_EQ(peek(cells, 2), Bytes(2, 3));
      EXPECT_EQ(cells, on_device(meshes.cells, Access::Read).data());
      EXPECT_EQ(on_host(meshes.all, Access::Read)[0].cells, meshes.cells.data());
    }
    EXPECT_TRUE(throws<OutOfMemory>([&] { crowd_out(3 * mib); }));
    detach(&meshes.all[0].cells);
    EXPECT_NO_THROW(crowd_out(3 * mib));
  });
}

TEST_P(Attach, FollowsAResizeOfEitherBlock) {
  const Warnings warnings;
  Meshes meshes(5, options(), options());
  let_sides_differ(meshes.all);
  meshes.cells.resize(100000);
  meshes.expect_own_addresses();
  meshes.all.resize(3);
  meshes.all.to_host();
  meshes.cells.resize(3);
  meshes.all.to_device();
  meshes.expect_own_addresses();
  EXPECT_TRUE(throws<InvalidPointer>([&] { meshes.cells.resize(2); }, {"byte 56", "beyond its end"}));
  meshes.expect_own_addresses();
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Attached, SurviveAResizeWhileTheHostIsStale) {
  Meshes meshes(3);
  static_cast<void>(on_device(meshes.all, Access::ReadWrite));
  meshes.all.resize(2);
  EXPECT_EQ(on_host(meshes.all, Access::Read)[1].cells, &meshes.cells[1]);
  meshes.expect_own_addresses();
}

TEST(MembersUnderPressure, AFailedResizeLeavesTheTargetInPlace) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 8 * mib}, [] {
    Meshes meshes(1, {}, {.mirror = Mirror::Evictable}, mib);
    EXPECT_TRUE(throws<OutOfMemory>([&] { meshes.cells.resize(16 * mib); }));
    const Array<char> other(mib, {.kind = AllocKind::Device});
    meshes.all.to_device();
    EXPECT_EQ(host_ptr(mesh_at(meshes.all.device_data()).cells), meshes.cells.data());
  });
}

TEST(MembersUnderPressure, AFormerTargetIsNotEvictedUnderEarlierWork) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    Meshes meshes(1, {}, {.mirror = Mirror::Evictable}, 2 * mib);
    const OwnedStream stream;
    const LateWork following_the_member(stream);
    meshes.all[0].cells = reinterpret_cast<std::uint8_t*>(meshes.all.data());
    meshes.all.to_device();
    const Array<char> crowd(2 * mib, {.kind = AllocKind::Device});
    EXPECT_EQ(manager().stats().evictions, 1U);
    EXPECT_TRUE(following_the_member.over());
  });
}

TEST(MembersUnderPressure, ATargetThatAnotherThreadWouldEvictHasItsMirrorWhileAttached) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    const AllocOptions evictable = {.mirror = Mirror::Evictable};
    Meshes meshes(1, {}, evictable, mib);
    const std::jthread crowding([&](const std::stop_token& stop) {
      std::array<Array<char>, 6> tiles;
      for (Array<char>& tile : tiles) tile = Array<char>(mib, evictable);
      while (!stop.stop_requested()) {
        for (Array<char>& tile : tiles) static_cast<void>(on_device(tile, Access::Write));
      }
    });
    for (std::size_t round = 0; round < 30; ++round) {
      detach(&meshes.all[0].cells);
      const std::size_t enough = manager().stats().evictions + (round % 5);
      while (manager().stats().evictions < enough) std::this_thread::yield();
      attach(&meshes.all[0].cells);
      meshes.all.to_device();
      const std::uint8_t* const cells = mesh_at(meshes.all.device_data()).cells;
      ASSERT_EQ(cells, on_device(meshes.cells, Access::Read).data());
      ASSERT_EQ(peek(cells, 2), Bytes(2, 3));
    }
  });
}

TEST(Attached, AGroupsObjectsEndAsBlocksDo) {
  const Warnings warnings;
  Group group({.label = "parts"});
  auto* const cells = group.allocate<std::uint8_t>(10);
  const std::array meshes = {group.allocate<Mesh>(1), group.allocate<Mesh>(1)};
  for (Mesh* const mesh : meshes) {
    *mesh = {1, cells, 2};
    attach(&mesh->cells);
  }
  group.release(meshes[0]);
  EXPECT_TRUE(throws<InvalidPointer>([&] { detach(&meshes[0]->cells); }, {"not attached"}));
  EXPECT_TRUE(warnings.lines().empty());
  group.release(cells);
  EXPECT_EQ(warnings.lines().size(), 1U);
  EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(meshes[1], 1); }, {"released object", "'parts'"}));
}

TEST(Attached, MayPointIntoItsOwnBlockOrAtDeviceMemory) {
  Array<std::uint8_t> scratch(10, {.kind = AllocKind::Device});
  Array<Mesh> meshes(2);
  meshes[0].cells = reinterpret_cast<std::uint8_t*>(&meshes[1]);
  meshes[1].cells = scratch.data();
  for (const Mesh& mesh : meshes) attach(&mesh.cells);
  meshes.resize(4);
  EXPECT_EQ(meshes[0].cells, static_cast<void*>(&meshes[1]));
  EXPECT_EQ(mesh_at(meshes.device_data()).cells, static_cast<void*>(meshes.device_data() + 1));
  EXPECT_EQ(mesh_at(meshes.device_data() + 1).cells, scratch.data());
}

TEST(Attached, DetachingLeavesTheHostsValueOnBothSides) {
  Meshes meshes(1);
  let_sides_differ(meshes.all);
  attach(&meshes.all[0].cells);
  detach(&meshes.all[0].cells);
  EXPECT_EQ(mesh_at(meshes.all.device_data()).cells, meshes.cells.data());
  EXPECT_TRUE(throws<InvalidPointer>([&] { detach(&meshes.all[0].cells); }, {"'meshes'", "not attached"}));
}

TEST(Attached, AGraphKeepsThemAndRefusesALaterChangeOfThem) {
  if (!discrete()) GTEST_SKIP();
  Meshes meshes(2);
  const OwnedStream stream;
  Graph graph(stream, [&] {
    meshes.all.to_device(stream);
    meshes.all.to_host(stream);
  });
  meshes.all[1] = {5, &meshes.cells[7], 6};
  graph.launch(stream);
  stream.wait();
  EXPECT_EQ(mesh_at(meshes.all.device_data() + 1).cells, meshes.cells.device_data() + 7);
  EXPECT_EQ(mesh_at(meshes.all.device_data() + 1).after, 6U);
  EXPECT_EQ(meshes.all[1].cells, &meshes.cells[7]);
  detach(&meshes.all[0].cells);
  EXPECT_TRUE(throws<Error>([&] { graph.launch(stream); }, {"attached or detached"}));
}

TEST(Attached, BadMembersAreRefusedWithTheCause) {
  Array<std::uint8_t> cells(10);
  Array<std::uint8_t> plain(10, {.kind = AllocKind::HostOnly, .label = "plain"});
  const Mesh outside = {1, cells.data(), 2};
  EXPECT_TRUE(throws<InvalidPointer>([&] { attach(&outside.cells); }, {"attach", "no live block"}));
  Array<Mesh> mesh(1, {.label = "mesh"});
  Bytes foreign(10);
  for (std::uint8_t* const value : {foreign.data(), static_cast<std::uint8_t*>(nullptr)}) {
    mesh[0].cells = value;
    EXPECT_TRUE(
        throws<InvalidPointer>([&] { attach(&mesh[0].cells); }, {"byte 8 of 'mesh'", "no live block"}));
  }
  mesh[0].cells = plain.data();
  EXPECT_TRUE(throws<InvalidPointer>([&] { attach(&mesh[0].cells); }, {"'plain'", "HostOnly"}));
  if (!discrete()) return;
  Array<Mesh> mapped(1, {.kind = AllocKind::Mapped});
  mapped[0] = outside;
  EXPECT_TRUE(throws<InvalidPointer>([&] { attach(&mapped[0].cells); }, {"one address"}));
}

TEST(Attached, AReleasedTargetIsReportedAtOnceAndAtEachUploadUntilItIsMended) {
  Meshes meshes(1);
  const Warnings warnings;
  meshes.cells.reset();
  ASSERT_EQ(warnings.lines().size(), 1U);
  EXPECT_TRUE(mentions(warnings.lines()[0], {"'cells'", "byte 8 of 'meshes'", "detach"}));
  meshes.cells = Array<std::uint8_t>(1000);
  EXPECT_TRUE(throws<InvalidPointer>([&] { meshes.all.to_device(); }, {"'meshes'", "'cells'", "released"}));
  EXPECT_TRUE(throws<InvalidPointer>([&] { static_cast<void>(on_device(meshes.all, Access::Read)); }));
  meshes.all[0].cells = meshes.cells.data();
  attach(&meshes.all[0].cells);
  meshes.all.to_device();
  meshes.expect_own_addresses();
}

TEST_P(Attach, FollowsTheResizeOfABlockThatItWasPointedAt) {
  const Warnings warnings;
  for (const std::size_t count : {2U, 400U}) {
    Array<std::uint8_t> other(1000, options());
    Meshes meshes(count, options(), options());
    meshes.all.to_device();
    meshes.all[1].cells = &other[900];
    EXPECT_TRUE(throws<InvalidPointer>([&] { other.resize(900); }, {"beyond its end"}));
    other.resize(mib);
    EXPECT_EQ(meshes.all[1].cells, &other[900]);
    EXPECT_EQ(mesh_at(meshes.all.device_data() + 1).cells, other.device_data() + 900);
    EXPECT_EQ(meshes.all[0].cells, meshes.cells.data());
  }
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Repointed, AMembersOldTargetMayBeResizedOrReleased) {
  const Warnings warnings;
  Array<std::uint8_t> other(10, {.mirror = Mirror::Lazy});
  Bytes foreign(10);
  Meshes meshes(3);
  meshes.all[0].cells = other.data();
  meshes.all[1].cells = nullptr;
  meshes.all[2].cells = foreign.data();
  meshes.cells.resize(1);
  EXPECT_EQ(meshes.all[1].cells, nullptr);
  EXPECT_EQ(meshes.all[2].cells, foreign.data());
  EXPECT_EQ(mesh_at(meshes.all.device_data()).cells, other.device_data());
  EXPECT_EQ(mesh_at(meshes.all.device_data() + 1).cells, nullptr);
  meshes.all.resize(4);
  for (const std::size_t i : {1U, 2U}) {
    EXPECT_TRUE(throws<InvalidPointer>([&] { to_device(&meshes.all[i], 1); }, {"no live block"}));
    meshes.all[i].cells = meshes.cells.data();
  }
  meshes.all.to_device();

  for (std::size_t i = 0; i < 3; ++i) meshes.all[i].cells = nullptr;
  meshes.cells.reset();
  manager().trim();
  meshes.cells = Array<std::uint8_t>(1);  // probably at the same address
  for (std::size_t i = 0; i < 3; ++i) meshes.all[i].cells = meshes.cells.data();
  meshes.all.to_device();
  EXPECT_EQ(mesh_at(meshes.all.device_data() + 2).cells, meshes.cells.device_data());
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Repointed, TheReleaseOfItsNewTargetIsReportedThoughTheMemoryIsUsedAgain) {
  Group group({.label = "other"});
  static_cast<void>(group.allocate<int>(1));
  for (const bool in_group : {false, true}) {
    Array<std::uint8_t> other(1000, {.label = "other"});
    Meshes meshes(1);
    const Warnings warnings;
    meshes.all[0].cells = in_group ? group.allocate<std::uint8_t>(10) : other.data();
    in_group ? group.release(meshes.all[0].cells) : other.reset();
    ASSERT_EQ(warnings.lines().size(), 1U);
    EXPECT_TRUE(mentions(warnings.lines()[0], {"'other'", "byte 8 of 'meshes'"}));
    manager().trim();
    Array<std::uint8_t> next(1000);
    next.resize(2000);
    EXPECT_TRUE(throws<InvalidPointer>([&] { meshes.all.to_device(); }, {"'other'", "released"}));
  }
}

TEST(Repointed, AGraphAndAPrefetchUploadItsNewTarget) {
  Array<std::uint8_t> other(10);
  Meshes meshes(1);
  const OwnedStream stream;
  Graph graph(stream, [&] { meshes.all.to_device(stream); });
  meshes.all[0].cells = &other[3];
  other.resize(mib);
  graph.launch(stream);
  EXPECT_EQ(mesh_at(meshes.all.device_data()).cells, other.device_data() + 3);
  meshes.all[0].cells = meshes.cells.data();
  meshes.all.prefetch(Side::Device, stream);
  meshes.expect_own_addresses();
}

TEST(Repointed, MayBeMarkedWhileTheRestOfItsBlockIsNewerOnTheDevice) {
  if (config().check) GTEST_SKIP() << "it shares a page with stale bytes";
  Meshes meshes(1);
  static_cast<void>(on_device(meshes.all, Access::ReadWrite));
  meshes.all[0].cells = &meshes.cells[5];
  mark_modified(&meshes.all[0].cells, 1, Side::Host);
  EXPECT_EQ(mesh_at(on_device(meshes.all, Access::Read).data()).cells, meshes.cells.device_data() + 5);
}

TEST(MembersUnderPressure, ARepointedMemberFollowsTheResizeOfAnEvictedBlock) {
  if (!discrete()) GTEST_SKIP();
  with_config({.device_budget = 4 * mib}, [] {
    Array<std::uint8_t> other(mib, {.mirror = Mirror::Evictable});
    Meshes meshes(1);
    fill(on_device(other, Access::Write).data(), mib, 7);
    meshes.all[0].cells = other.data();
    static_cast<void>(Array<char>(3 * mib, {.kind = AllocKind::Device}));
    EXPECT_EQ(manager().stats().evictions, 1U);
    other.resize(2 * mib);
    EXPECT_EQ(meshes.all[0].cells, other.data());
    EXPECT_EQ(peek(mesh_at(meshes.all.device_data()).cells, 2), Bytes(2, 7));
  });
}

TEST(Attached, AGroupEndsInSilenceThoughItsObjectsPointAtEachOther) {
  const Warnings warnings;
  {
    Group group;
    auto* const cells = group.allocate<std::uint8_t>(256 * kib);
    auto* const mesh = group.allocate<Mesh>(1);
    mesh->cells = cells;
    attach(&mesh->cells);
  }
  EXPECT_TRUE(warnings.lines().empty());
}

TEST(Attached, ThreadsMayAttachToOneTargetTogether) {
  Array<std::uint8_t> cells(100, {.mirror = Mirror::Lazy});
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < 4; ++i) {
    threads.emplace_back([&cells, i] {
      for (int round = 0; round < 20; ++round) {
        Array<Mesh> mesh(1);
        mesh[0] = {1, &cells[i], 2};
        attach(&mesh[0].cells);
        mesh.to_device();
        EXPECT_EQ(mesh_at(mesh.device_data()).cells, cells.device_data() + i);
      }
    });
  }
}

}  // namespace
}  // namespace twinmem::test
