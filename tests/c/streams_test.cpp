// Streams that C has created or borrowed take the paths of an `OwnedStream`, which need no events.
#include <gtest/gtest.h>

#include <vector>

#include <twinmem/twinmem.h>
#include <twinmem/sim.hpp>
#include <twinmem/stream.hpp>

namespace {

std::size_t events_for_pairs(twinmem_stream stream) {
  twinmem_alloc_options options = {};
  options.kind = TWINMEM_KIND_DEVICE;
  options.stream = stream;
  const std::size_t before = twinmem::sim::calls(twinmem::sim::Call::Event);
  for (int i = 0; i < 10; ++i) {
    void* block = nullptr;
    EXPECT_EQ(twinmem_allocate(1000, 8, &options, &block), TWINMEM_SUCCESS);
    EXPECT_EQ(twinmem_release(block, stream), TWINMEM_SUCCESS);
  }
  return twinmem::sim::calls(twinmem::sim::Call::Event) - before;
}

TEST(StreamsFromC, AreCheapIfCreatedThere) {
  for (int generation = 0; generation < 3; ++generation) {
    twinmem_stream stream = nullptr;
    ASSERT_EQ(twinmem_stream_create(&stream), TWINMEM_SUCCESS);
    EXPECT_EQ(events_for_pairs(stream), 0U);
    ASSERT_EQ(twinmem_stream_destroy(stream), TWINMEM_SUCCESS);
  }
}

TEST(StreamsFromC, StayCheapAmongThousandsThatComeAndGo) {
  std::vector<twinmem_stream> streams(2000);
  for (twinmem_stream& stream : streams) ASSERT_EQ(twinmem_stream_create(&stream), TWINMEM_SUCCESS);
  const twinmem::OwnedStream elsewhere;
  EXPECT_GT(events_for_pairs(elsewhere.native()), 0U);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (i % 50 == 0) {
      ASSERT_EQ(twinmem_trim(), TWINMEM_SUCCESS);
      EXPECT_EQ(events_for_pairs(streams[i]), 0U);
    }
    ASSERT_EQ(twinmem_stream_destroy(streams[i]), TWINMEM_SUCCESS);
  }
}

TEST(StreamsFromC, AreCheapWhileBorrowed) {
  const twinmem::OwnedStream elsewhere;
  EXPECT_GT(events_for_pairs(elsewhere.native()), 0U);
  ASSERT_EQ(twinmem_stream_borrow(elsewhere.native()), TWINMEM_SUCCESS);
  EXPECT_EQ(events_for_pairs(elsewhere.native()), 0U);
  EXPECT_EQ(twinmem_stream_destroy(elsewhere.native()), TWINMEM_ERROR);
  ASSERT_EQ(twinmem_stream_give_back(elsewhere.native()), TWINMEM_SUCCESS);
  EXPECT_GT(events_for_pairs(elsewhere.native()), 0U);
}

}  // namespace
