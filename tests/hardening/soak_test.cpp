#include <algorithm>
#include <random>

#include "base/address_sanitizer.hpp"
#include "hardening/hardening.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void*);

namespace twinmem::test {
namespace {

/// Random use of a fixed number of blocks and streams, which come and go.
class Churn {
 public:
  void step() {
    Array<char>& array = arrays_[random_() % arrays_.size()];
    OwnedStream& owned = streams_[random_() % streams_.size()];
    const Stream stream = std::array<Stream, 3>{owned, owned.native(), {}}[random_() % 16 % 3];
    const std::size_t first = array.empty() ? 0 : random_() % array.size();
    const std::size_t count = std::min<std::size_t>(array.size() - first, 1 + (random_() % 300));
    const auto access = static_cast<Access>(random_() % 3);
    const bool two_sided = !array.empty() && host_ptr(array.data()) != nullptr;
    switch (two_sided ? random_() % 8 : 0) {
      case 0:
        array.reset(stream);
        array = Array<char>(1 + (random_() % (std::size_t{64} << (random_() % 11))), options(stream));
        break;
      case 1:
        return to_device(&array[first], count, stream);
      case 2:
        return to_host(&array[first], count, stream);
      case 3:
        return static_cast<void>(on_device(&array[first], count, access, stream));
      case 4:
        return static_cast<void>(on_host(&array[first], count, access));
      case 5:
        return prefetch(&array[first], count, Side::Device, stream);
      case 6: {
        char*& object = objects_[random_() % objects_.size()];
        group_.release(object);
        object = group_.allocate<char>(count);
        break;
      }
      default:
        if (random_() % 64 == 0) owned = OwnedStream();
    }
  }

 private:
  AllocOptions options(Stream stream) {
    const auto kind = static_cast<AllocKind>(random_() % 5);
    const bool mirrored = kind == AllocKind::HostPinned || kind == AllocKind::HostAligned;
    return {.kind = kind,
            .label = "churn",
            .stream = stream,
            .mirror = static_cast<Mirror>(mirrored ? random_() % 3 : 0)};
  }

  std::mt19937_64 random_{1};
  std::array<OwnedStream, 4> streams_;
  std::array<Array<char>, 500> arrays_;
  Group group_{{.page_size = 4096}};
  std::array<char*, 500> objects_ = {};
};

TEST(Soak, RandomOperationsLeaveMemoryAndBookkeepingFlat) {
  const std::size_t tenth = soaking() ? 1000000 : 30000;
  Churn churn;
  std::size_t reserved = 0;
  std::size_t bookkeeping = 0;
  for (int part = 0; part < 10; ++part) {
    for (std::size_t i = 0; i < tenth; ++i) churn.step();
    Stream().wait();
    ASSERT_TRUE(bookkeeping_is_consistent());
    if (part == 1) {
      reserved = manager().stats().reserved_bytes;
      bookkeeping = heap_bytes();
    }
  }
  EXPECT_LE(manager().stats().reserved_bytes, reserved + (2 * mib)) << "one more slab at most";
  EXPECT_LE(heap_bytes(), bookkeeping + (bookkeeping / 10));
  std::printf("Reserved %zu, then %zu bytes; bookkeeping %zu, then %zu.\n", reserved,
              manager().stats().reserved_bytes, bookkeeping, heap_bytes());
}

TEST(AddressSanitizer, SeesFreeHostMemoryAndWhatFollowsABlock) {
  if (!detail::address_sanitizer_present()) GTEST_SKIP();
  PoolAllocator pool({.label = "one slab"});
  const Array<char> neighbour(1, {.pool = &pool});  // keeps it
  for (const std::size_t bytes : {std::size_t{1000}, 100 * kib}) {
    Array<char> array(bytes, {.pool = &pool});
    const char* const first = array.data();
    EXPECT_FALSE(__asan_address_is_poisoned(first + bytes - 1));
    EXPECT_TRUE(__asan_address_is_poisoned(first + bytes));
    array.reset();
    manager().trim();
    EXPECT_TRUE(__asan_address_is_poisoned(first));
  }
}

}  // namespace
}  // namespace twinmem::test
