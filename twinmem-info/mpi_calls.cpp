#include "mpi_calls.hpp"

#include <mpi.h>

#include <array>
#include <functional>
#include <numeric>

#include <twinmem/twinmem.hpp>

#include "process.hpp"

namespace twinmem::info {
namespace {

#ifdef TWINMEM_HAS_MPI_ENTRIES
constexpr bool calls_are_intercepted = true;
#else
constexpr bool calls_are_intercepted = false;
#endif

/// The strided message has this many values, which is enough for it to stay on the device.
constexpr int message_values = 16384;

/// Returns how many buffers have been staged through the host so far, and how many on the device.
std::array<std::size_t, 2> staged_buffers() {
  std::array<std::size_t, 2> counts = {};
  for (const StagingReport& row : report().staged) {
    counts[0] += row.to_host.copies + row.to_device.copies;
    counts[1] += row.on_device.copies;
  }
  return counts;
}

/// `call` is given a device array and returns MPI's result. It must copy the array's first value to the
/// second.
MpiCall try_call(std::string name, const std::function<int(int*)>& call) {
  MpiCall tried = {std::move(name), "", ""};
  run_and_keep_error(tried.error, [&] {
    std::vector<int> values(std::size_t{2} * message_values);
    std::iota(values.begin(), values.end(), 1);
    Array<int> array(values.size(), {.kind = AllocKind::Device});
    copy(array.data(), values.data(), values.size());
    const std::array before = staged_buffers();
    if (const int code = call(array.data()); code != MPI_SUCCESS) {
      std::array<char, MPI_MAX_ERROR_STRING> text = {};
      int length = 0;
      MPI_Error_string(code, text.data(), &length);
      throw Error(text.data());
    }
    const std::array after = staged_buffers();
    copy(values.data(), array.data(), values.size());
    if (values[1] != 1) throw Error("the values are wrong");
    tried.path = after[0] != before[0]   ? "staged through the host"
                 : after[1] != before[1] ? "packed on the device"
                                         : "passed to MPI as it is";
  });
  return tried;
}

}  // namespace

std::vector<MpiCall> try_mpi_calls() {
  if (!calls_are_intercepted || MemoryManager::instance().backend() == "cpu") return {};
  start_report();
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(message_values, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  const auto shift = [](MPI_Datatype type) {
    return [type](int* data) {
      return MPI_Sendrecv(data, 1, type, 0, 0, data + 1, 1, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    };
  };
  const auto sum = [](int* data) {
    return MPI_Allreduce(data, data + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
  };
  std::vector<MpiCall> calls = {try_call("a contiguous message", shift(MPI_INT)),
                                try_call("a strided message", shift(strided)), try_call("a reduction", sum)};
  MPI_Type_free(&strided);
  return calls;
}

}  // namespace twinmem::info
