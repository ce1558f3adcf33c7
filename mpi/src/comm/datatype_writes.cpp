#include "comm/datatype_writes.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <optional>
#include <vector>

#include "services/boxes.hpp"
#include "services/sizes.hpp"

namespace twinmem::mpi::detail {
namespace {

/// An attribute of a datatype.
struct DatatypeRuns {
  std::vector<Range> runs;  ///< of one element, from its true lower bound
  std::size_t count = 0;    ///< of the latest message
  std::shared_ptr<std::shared_ptr<WrittenBytes>> latest = {};
};

int datatype_runs_key() {
  static const int key = [] {
    const auto drop = [](MPI_Datatype /*type*/, int /*key*/, void* value, void* /*extra*/) {
      delete static_cast<DatatypeRuns*>(value);
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, drop, &made, nullptr), "MPI_Type_create_keyval");
    return made;
  }();
  return key;
}

/// Finds the byte ranges of one element by calling `MPI_Unpack` with bytes of 1 into a zeroed buffer, which
/// works for any datatype.
std::optional<std::vector<Range>> runs_of_element(MPI_Datatype type, MPI_Comm comm) {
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
  std::vector<Range> runs;
  for (std::size_t done = 0; const void* const one = std::memchr(zeros.get() + done, 1, bytes - done);) {
    const std::size_t begin = address_of(one) - address_of(zeros.get());
    done = begin + std::strlen(zeros.get() + begin);
    runs.push_back({begin, done});
  }
  return runs;
}

}  // namespace

std::shared_ptr<const WrittenBytes> bytes_written_by(std::size_t count, MPI_Datatype type, MPI_Comm comm) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  DatatypeRuns* known = nullptr;
  int found = 0;
  check(MPI_Type_get_attr(type, datatype_runs_key(), static_cast<void*>(&known), &found),
        "MPI_Type_get_attr");
  if (found == 0) {
    std::optional<std::vector<Range>> runs = runs_of_element(type, comm);
    if (!runs) return nullptr;
    auto made = std::make_unique<DatatypeRuns>(DatatypeRuns{std::move(*runs)});
    check(MPI_Type_set_attr(type, datatype_runs_key(), made.get()), "MPI_Type_set_attr");
    known = made.release();
  }
  if (known->count == count) return *known->latest;

  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Type_get_extent_x(type, &lower, &extent);
  const auto latest = std::make_shared<std::shared_ptr<WrittenBytes>>(std::make_shared<WrittenBytes>());
  (*latest)->owner = latest;
  for (const Range& run : known->runs)
    (*latest)->boxes.emplace_back(Place{run.begin, static_cast<std::size_t>(std::abs(extent))},
                                  Shape{run.size(), count});
  known->latest = latest;
  known->count = count;
  return *latest;
}

}  // namespace twinmem::mpi::detail
