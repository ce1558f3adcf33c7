// Launches of box tables, and the flags that they write when they finish.
#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>
#include <thread>
#include <vector>

#include "communication/communication_api.hpp"
#include "front/private_api.hpp"
#include "support/support.hpp"

namespace twinmem::test {
namespace {

detail::ScratchMemory uploaded(std::span<const std::byte> bytes) {
  detail::ScratchMemory memory = detail::runtime().scratch.on_device(bytes.size(), 0);
  detail::runtime().copier.copy({Side::Device, detail::HostMemory::Pageable, 0},
                                detail::Copy{memory.data(), bytes.data(), bytes.size()}, {});
  return memory;
}

using detail::BoxCopy;
using detail::Flag;
using detail::StreamMemOp;

struct BoxTableCase {
  std::size_t boxes;
  std::size_t rows;
  bool as_arguments = false;
  bool small_boxes = false;
  bool has_counter = true;
};

/// The cases reach each of the cuda backend's kernels, and both of its ways to write a flag.
constexpr std::array box_table_cases = {BoxTableCase{1, 1, true},
                                        BoxTableCase{12, 37, true},
                                        BoxTableCase{6, 700, true},
                                        BoxTableCase{13, 37, true},
                                        BoxTableCase{6, 700},
                                        BoxTableCase{6, 9000, true},
                                        BoxTableCase{200, 5},
                                        BoxTableCase{40, 5, false, true},
                                        BoxTableCase{6, 37, true, false, false}};

/// Packs boxes from device memory into pinned memory. The boxes have every word size, and some have listed
/// rows, run backwards or are empty.
class PackedBoxes {
 public:
  explicit PackedBoxes(const BoxTableCase& given) : given_(given), row_list_(given.rows) {
    std::iota(row_list_.rbegin(), row_list_.rend(), 0U);
    device_row_list_ = uploaded(std::as_bytes(std::span(row_list_)));
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < given.boxes; ++i) {
      constexpr std::array<std::size_t, 7> row_bytes = {8, 32, 12, 6, 3, 24, 0};
      const detail::Shape shape = {row_bytes.at(i % row_bytes.size()), given.rows, 2};
      detail::Place from = {0, row_stride, row_stride * given.rows, 1};
      if (i % 3 == 1) from.row_list = reinterpret_cast<const std::uint32_t*>(device_row_list_.data());
      if (i % 4 == 2) from = {field_.size() - row_stride, 0 - from.row_stride, 0 - from.plane_stride, 1};
      boxes_.push_back({detail::dense(shape, bytes, 0), from, shape});
      bytes += (shape.bytes() + 15) / 16 * 16;
    }
    table_ = uploaded(std::as_bytes(std::span(boxes_)));
    message_ = detail::runtime().scratch.pinned(bytes, 0);
    std::fill_n(message_.data(), bytes, std::byte{0});
    flag() = 0;
  }

  Flag& flag() const { return *reinterpret_cast<Flag*>(flag_.data()); }
  Bytes message() const {
    return host_bytes(reinterpret_cast<std::uint8_t*>(message_.data()), message_.bytes());
  }

  /// Gives the field new values, and returns the message that they should give.
  Bytes refill(unsigned seed) {
    Bytes values = pattern(field_.size(), seed);
    copy(field_.data(), values.data(), values.size());
    Bytes expected(message_.bytes());
    std::vector<BoxCopy> boxes = boxes_;
    for (BoxCopy& box : boxes) {
      if (box.from.row_list != nullptr) box.from.row_list = row_list_.data();
    }
    detail::copy_on_host({boxes.data(), boxes.size(), 0},
                         std::array<void*, 2>{expected.data(), values.data()});
    return expected;
  }

  void pack(StreamMemOp step, Stream stream) {
    detail::BoxTable table = {reinterpret_cast<const BoxCopy*>(table_.data()), boxes_.size(), 0};
    for (const BoxCopy& box : boxes_) table.largest_bytes = std::max(table.largest_bytes, box.shape.bytes());
    table.on_host = given_.as_arguments ? boxes_.data() : nullptr;
    table.kernel = given_.small_boxes ? detail::BoxKernel::SmallBoxes : detail::BoxKernel::Faces;
    table.bytes = message_.bytes();
    table.completion = {step,
                        given_.has_counter ? reinterpret_cast<std::uint32_t*>(counter_.data()) : nullptr};
    detail::runtime().backend->communication().copy_boxes(
        table, std::array<void*, 2>{message_.data(), field_.data()},
        detail::runtime().streams.resolve_capturable(stream, "a test").native);
  }

  /// Polls for at most ten seconds. Only the double of the CUDA runtime needs a wait to run a stream.
  bool flag_becomes(Flag value, Stream stream) const {
    if (on_backend("cuda") && !on_real_gpu()) stream.wait();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (detail::read_flag(flag()) != value) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      if (!on_real_gpu()) std::this_thread::yield();
    }
    return true;
  }

 private:
  static constexpr std::size_t row_stride = 48;
  static constexpr std::array<std::byte, sizeof(std::uint32_t)> zero = {};

  BoxTableCase given_;
  std::vector<std::uint32_t> row_list_;
  std::vector<BoxCopy> boxes_;
  Array<std::uint8_t> field_{2 * row_stride * given_.rows, {.kind = AllocKind::Device}};
  detail::ScratchMemory device_row_list_;
  detail::ScratchMemory table_;
  detail::ScratchMemory message_;
  detail::ScratchMemory flag_ = detail::runtime().scratch.pinned(sizeof(Flag), 0);
  detail::ScratchMemory counter_ = uploaded(zero);
};

TEST(BoxTables, SetTheirCompletionFlagOnceTheHostCanSeeEveryCopy) {
  const OwnedStream stream;
  for (const BoxTableCase& given : box_table_cases) {
    SCOPED_TRACE(testing::Message() << given.boxes << " boxes of " << given.rows << " rows");
    PackedBoxes packed(given);
    for (unsigned round = 1; round <= 3; ++round) {
      const Bytes expected = packed.refill(round);
      packed.pack({StreamMemOp::Kind::Set, &packed.flag(), round}, stream);
      EXPECT_TRUE(packed.flag_becomes(round, stream));
      EXPECT_TRUE(packed.message() == expected);
      stream.wait();
    }
  }
}

TEST(BoxTables, LowerOnlyTheLowerHalfOfTheirCompletionFlagAtEachLaunchOfAGraph) {
  if (!discrete()) GTEST_SKIP() << "the cpu backend has no graphs";
  constexpr Flag upper_half = Flag{1} << 32U;
  const OwnedStream stream;
  detail::runtime().backend->communication().load_kernels(0);
  for (const BoxTableCase& given : box_table_cases) {
    SCOPED_TRACE(testing::Message() << given.boxes << " boxes of " << given.rows << " rows");
    PackedBoxes packed(given);
    Graph graph(stream, [&] { packed.pack({StreamMemOp::Kind::Lower, &packed.flag()}, stream); });
    for (unsigned round = 1; round <= 3; ++round) {
      const Bytes expected = packed.refill(round);
      detail::write_flag(packed.flag(), upper_half | 1U);
      graph.launch(stream);
      EXPECT_TRUE(packed.flag_becomes(upper_half, stream));
      EXPECT_TRUE(packed.message() == expected);
      stream.wait();
    }
  }
}

}  // namespace
}  // namespace twinmem::test
