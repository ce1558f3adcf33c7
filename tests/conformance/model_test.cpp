#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

#include "support/support.hpp"

namespace twinmem::test {
namespace {

/// A random program of accesses, checked against plain byte arrays. Kernels are launched behind twinmem's
/// back, so only the declared accesses order them.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, bool evictable) : random_(seed) {
    for (unsigned i = 0; i < 6; ++i) {
      const std::array kinds = {AllocKind::HostPinned, AllocKind::HostAligned, AllocKind::Mapped};
      AllocOptions options = {.kind = kinds.at(i % (evictable ? 2 : 3))};
      if (options.kind != AllocKind::Mapped && i >= 3) options.mirror = Mirror::Lazy;
      if (evictable) options.mirror = Mirror::Evictable;
      models_.push_back(pattern(block_bytes, seed + i));
      std::ranges::copy(models_.back(), arrays_.emplace_back(block_bytes, options).begin());
    }
  }

  void run(int steps) {
    for (int i = 0; i < steps && !testing::Test::HasFailure(); ++i) step();
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      EXPECT_TRUE(host_bytes(on_host(arrays_[i], Access::Read).data(), block_bytes) == models_[i])
          << "array " << i;
    }
  }

  static constexpr std::size_t block_bytes = 48 * kib;

 private:
  struct Slice {
    std::uint8_t* data;
    std::uint8_t* model;
    std::size_t count;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }

  Slice slice(std::size_t array, std::size_t count) {
    // A coarse grid makes ranges meet and match often.
    const std::size_t first = below(block_bytes - count + 1) / 512 * 512;
    return {&arrays_[array][first], &models_[array][first], count};
  }

  /// What the access names, and where its kernel goes.
  std::pair<Stream, Stream> streams() {
    const OwnedStream& stream = streams_.at(below(streams_.size()));
    if (below(4) == 0) stall(stream, 200);
    const std::size_t choice = below(12);
    if (choice == 0) return {Stream(), stream};
    return {choice < 5 ? Stream(stream.native()) : Stream(stream), stream};
  }

  void kernel(const Slice& to, const Slice& from, Stream named, Stream stream) {
    const auto times = static_cast<std::uint8_t>((2 * below(100)) + 1);
    const auto plus = static_cast<std::uint8_t>(below(256));
    const auto source = on_device(from.data, to.count, Access::Read, named);
    const auto target =
        on_device(to.data, to.count, to.data == from.data ? Access::ReadWrite : Access::Write, named);
    launch({target.data(), source.data(), to.count, times, plus}, stream);
    for (std::size_t i = 0; i < to.count; ++i)
      to.model[i] = static_cast<std::uint8_t>((from.model[i] * times) + plus);
  }

  /// An explicit sync copies whatever is there, so bring its source up to date first.
  void sync(const Slice& part, Stream named) {
    const Side to = below(2) == 0 ? Side::Device : Side::Host;
    prefetch(part.data, part.count, to == Side::Device ? Side::Host : Side::Device, named);
    const Box box = {{64, part.count / 64, 1}, {8, 0, 0}, {24, part.count / 64, 1}};
    const std::array regions = {region(part.data, part.count / 4),
                                region(part.data + (part.count / 2), part.count / 4)};
    const std::size_t form = below(3);
    if (form == 0)
      to == Side::Device ? to_device(part.data, part.count, named) : to_host(part.data, part.count, named);
    if (form == 1) to == Side::Device ? to_device(part.data, box, named) : to_host(part.data, box, named);
    if (form == 2) to == Side::Device ? to_device(regions, named) : to_host(regions, named);
  }

  void step() {
    const std::size_t array = below(arrays_.size());
    const std::size_t count = below(4) == 0 ? block_bytes : (512 * below(24)) + (below(2) * below(512));
    const Slice part = slice(array, count);
    const auto [named, stream] = streams();
    const std::size_t action = below(20);
    if (action < 5) {
      kernel(part, part, named, stream);
    } else if (action < 10) {
      kernel(part, slice((array + 1 + below(arrays_.size() - 1)) % arrays_.size(), count), named, stream);
    } else if (action < 12) {
      EXPECT_TRUE(std::ranges::equal(on_host(part.data, count, Access::Read), std::span(part.model, count)));
    } else if (action < 14) {
      const Bytes values = pattern(count, static_cast<unsigned>(random_()));
      std::ranges::copy(values, on_host(part.data, count, Access::Write).begin());
      std::ranges::copy(values, part.model);
    } else if (action < 15) {
      for (std::uint8_t& value : on_host(part.data, count, Access::ReadWrite)) ++value;
      for (std::uint8_t& value : std::span(part.model, count)) ++value;
    } else if (action < 17) {
      prefetch(part.data, count, below(2) == 0 ? Side::Device : Side::Host, named);
    } else if (action < 19) {
      sync(part, named);
    } else if (below(4) == 0) {
      streams_.at(below(streams_.size())) = OwnedStream();
    } else if (below(8) == 0) {
      arrays_[array].resize(block_bytes + below(2));
    }
  }

  std::mt19937 random_;
  std::array<OwnedStream, 3> streams_;
  std::vector<Bytes> models_;
  std::vector<Array<std::uint8_t>> arrays_;
};

void run_programs(bool evictable) {
  const char* const asked = std::getenv("TEST_PROGRAMS");
  const unsigned long programs = asked == nullptr ? 4 : std::stoul(asked);
  for (unsigned i = 0; i < programs; ++i) {
    const unsigned seed = (static_cast<unsigned>(config().sim_seed) * 1000) + i;
    SCOPED_TRACE(testing::Message() << "program " << seed);
    RandomProgram(seed, evictable).run(500);
  }
}

TEST(Model, TrackedAccessMatchesPlainArrays) { run_programs(false); }

TEST(Model, EvictionMatchesPlainArrays) {
  with_config({.device_budget = 4 * RandomProgram::block_bytes}, [] {
    // Check mode adds to the budget.
    const Array<char> ballast(config().check ? 50 * static_cast<std::size_t>(getpagesize()) : 0,
                              {.kind = AllocKind::Device});
    run_programs(true);
    EXPECT_EQ(manager().stats().evictions > 0, discrete());
  });
}

}  // namespace
}  // namespace twinmem::test
