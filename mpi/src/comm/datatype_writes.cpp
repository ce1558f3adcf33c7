#include "comm/datatype_writes.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <vector>

#include "core/types.hpp"

namespace twinmem::mpi::detail {
namespace {

/// Caches the byte ranges of a datatype, as an MPI attribute of that datatype.
struct CachedRanges {
  std::vector<Range> ranges;  ///< Holds the byte ranges of one element, from its true lower bound.
  std::size_t count = 0;      ///< Holds the count for which `latest` was computed.
  std::shared_ptr<std::shared_ptr<WrittenBytes>> latest = {};
};

int cached_ranges_keyval() {
  static const int key = [] {
    const auto delete_attribute = [](MPI_Datatype /*type*/, int /*key*/, void* value, void* /*extra*/) {
      delete static_cast<CachedRanges*>(value);
      return MPI_SUCCESS;
    };
    int created = MPI_KEYVAL_INVALID;
    check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_attribute, &created, nullptr),
          "MPI_Type_create_keyval");
    return created;
  }();
  return key;
}

/// Finds the byte ranges of one element by calling `MPI_Unpack` with bytes of 1 into a zeroed buffer, which
/// works for any datatype.
std::optional<std::vector<Range>> ranges_of_element(MPI_Datatype type, MPI_Comm comm) {
  MPI_Count size = 0;
  MPI_Type_size_x(type, &size);
  const auto element_bytes = static_cast<std::size_t>(size);
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Type_get_true_extent_x(type, &lower, &extent);
  const auto bytes = static_cast<std::size_t>(extent);
  if (bytes == element_bytes) return std::vector<Range>{{0, bytes}};
  if (element_bytes > INT_MAX) return std::nullopt;
  // Pages from calloc take no memory until they are written.
  const std::unique_ptr<char, decltype(&std::free)> zeros(static_cast<char*>(std::calloc(bytes + 1, 1)),
                                                          std::free);
  if (!zeros) return std::nullopt;
  const std::vector<char> ones(element_bytes, 1);
  const std::uintptr_t origin = address_of(zeros.get()) - static_cast<std::uintptr_t>(lower);
  int position = 0;
  check(MPI_Unpack(ones.data(), static_cast<int>(element_bytes), &position,
                   reinterpret_cast<void*>(origin),  // NOLINT(performance-no-int-to-ptr)
                   1, type, comm),
        "MPI_Unpack");
  std::vector<Range> ranges;
  for (std::size_t done = 0; const void* const one = std::memchr(zeros.get() + done, 1, bytes - done);) {
    const std::size_t begin = address_of(one) - address_of(zeros.get());
    done = begin + std::strlen(zeros.get() + begin);
    ranges.push_back({begin, done});
  }
  return ranges;
}

}  // namespace

std::shared_ptr<const WrittenBytes> bytes_written_by(std::size_t count, MPI_Datatype type, MPI_Comm comm) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  CachedRanges* cached = nullptr;
  int found = 0;
  check(MPI_Type_get_attr(type, cached_ranges_keyval(), static_cast<void*>(&cached), &found),
        "MPI_Type_get_attr");
  if (found == 0) {
    std::optional<std::vector<Range>> ranges = ranges_of_element(type, comm);
    if (!ranges) return nullptr;
    auto created = std::make_unique<CachedRanges>(CachedRanges{std::move(*ranges)});
    check(MPI_Type_set_attr(type, cached_ranges_keyval(), created.get()), "MPI_Type_set_attr");
    cached = created.release();
  }
  if (cached->count == count) return *cached->latest;

  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Type_get_extent_x(type, &lower, &extent);
  const auto latest = std::make_shared<std::shared_ptr<WrittenBytes>>(std::make_shared<WrittenBytes>());
  (*latest)->owner = latest;
  for (const Range& range : cached->ranges)
    (*latest)->boxes.emplace_back(Place{range.begin, static_cast<std::size_t>(std::abs(extent))},
                                  Shape{range.size(), count});
  cached->latest = latest;
  cached->count = count;
  return *latest;
}

}  // namespace twinmem::mpi::detail
