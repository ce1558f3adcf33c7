// Every rank runs every test. Use EXPECT, not ASSERT: a rank that leaves early would keep the others waiting.
#pragma once

#include <functional>
#include <vector>

#include "mpi_calls/random_types.hpp"
#include "support/support.hpp"

namespace twinmem::test {

int own_rank(MPI_Comm comm = MPI_COMM_WORLD);
int rank_count(MPI_Comm comm = MPI_COMM_WORLD);
/// Returns the rank that lies `steps` further round the ring of all ranks.
int ring_rank(int steps);
/// Returns false on a rank that runs without twinmem's entry points, and so must use host buffers.
bool is_intercepted();

enum class Memory : std::uint8_t {
  Host,
  Block,   ///< The memory is in one of twinmem's device blocks.
  Foreign  ///< The memory is on the device, and twinmem does not know it.
};

/// Makes the buffers and datatypes of one run of a test's calls, and records what the run leaves.
class Trial {
 public:
  /// The seed decides everything but where the buffers are.
  Trial(unsigned seed, bool uses_device);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  /// Every rank gets the same numbers from this generator.
  Random& shared() { return shared_; }
  /// Each rank gets its own numbers from this one.
  Random& own() { return own_; }
  RandomTypes& types() { return types_; }

  /// Returns a seed for `type`, which is the same on every rank.
  unsigned signature() { return static_cast<unsigned>(shared_.engine()()); }
  /// Returns a datatype of that signature, with a layout of this rank's own.
  MPI_Datatype type(unsigned signature) {
    return types_.make(signature, static_cast<unsigned>(own_.engine()()));
  }
  /// Returns such a datatype from `make_ordinary`. Open MPI's collectives overrun their temporary buffers
  /// with others.
  MPI_Datatype ordinary_type(unsigned signature) {
    return types_.make_ordinary(signature, static_cast<unsigned>(own_.engine()()));
  }

  /// Returns the address of a buffer of random bytes, which in a run that uses the device is probably there.
  std::byte* buffer(MPI_Datatype type, int count);
  /// Returns such a buffer that has room for the displacements from `lower` up to `upper`.
  std::byte* buffer_between(MPI_Aint lower, MPI_Aint upper);
  /// Fills a buffer with new random bytes, as the program's kernels would.
  void refill(const std::byte* buffer);

  /// Adds a result of MPI's to what is compared.
  void record(long long value) { results_.push_back(value); }
  void record(const MPI_Status& status, MPI_Datatype type);
  /// Adds the bytes that all buffers hold now, gaps and margins included, to what is compared.
  void record_buffers();

  friend void expect_same_as_on_host(int seeds, const std::function<void(Trial&)>& calls);

 private:
  struct Buffer {
    std::byte* address;
    std::span<std::byte> bytes;
  };

  Random shared_;
  Random own_;
  Random placement_;
  bool uses_device_;
  RandomTypes types_;
  std::size_t used_ = 0;
  std::vector<Buffer> buffers_;
  std::vector<long long> results_;
  std::vector<Bytes> contents_;
};

/// For each seed, makes the calls on host buffers and then with device buffers, and expects the same results.
/// `TEST_SEEDS` multiplies the number of seeds, and `TEST_PRINT_SEEDS` shows which run crashes.
void expect_same_as_on_host(int seeds, const std::function<void(Trial&)>& calls);

/// Returns what the report has counted for an MPI function so far.
StagingReport staged_for(std::string_view call);

/// Makes a communicator of this rank alone, whose errors are returned. So are those of `MPI_COMM_WORLD` while
/// it lives, since the errors of requests go there.
class ErrorsReturnComm {
 public:
  ErrorsReturnComm();
  ErrorsReturnComm(const ErrorsReturnComm&) = delete;
  ErrorsReturnComm& operator=(const ErrorsReturnComm&) = delete;
  ~ErrorsReturnComm();

  operator MPI_Comm() const { return comm_; }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

std::string error_text(int code);

template <class T>
Array<T> device_array(const std::vector<T>& values) {
  Array<T> array(values.size(), {.kind = AllocKind::Device});
  copy(array.data(), values.data(), values.size());
  return array;
}

template <class T>
std::vector<T> contents_of(const Array<T>& array) {
  std::vector<T> values(array.size());
  copy(values.data(), array.device_data(), values.size());
  return values;
}

}  // namespace twinmem::test
