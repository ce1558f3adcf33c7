// Declares twinmem's settings, and the calls that start and end it.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <twinmem/export.hpp>
#include <twinmem/types.hpp>

namespace twinmem {

class Allocator;

/// Selects the backend. `Auto` selects `Cuda` if there is a GPU, and otherwise `Cpu`. `Sim` simulates a
/// discrete device in host memory.
enum class BackendKind : std::uint8_t { Auto, Cuda, Cpu, Sim };

/// Selects how exchanges move data between ranks.
enum class Transport : std::uint8_t {
  Auto,    ///< Each peer gets the fastest transport that works.
  Staged,  ///< MPI sends pinned host buffers, even from a rank to itself.
  Direct,  ///< A GPU-aware MPI sends device buffers.
  Ipc,     ///< Ranks on one node copy through CUDA IPC.
  Nccl     ///< NCCL sends device buffers, even from a rank to itself, unless ranks share a GPU.
};

/// Limits memory, either to a number of bytes or to a share of the total.
class TWINMEM_EXPORT Budget {
 public:
  /// Makes a limit of `bytes` bytes.
  Budget(std::size_t bytes) : bytes_(bytes) {}
  /// A floating-point number is refused. Use `Budget::share` for a share.
  template <std::floating_point T>
  Budget(T) = delete;

  /// Returns a limit of `fraction` of the total. Throws `Error` unless `fraction` is between 0 and 1.
  static Budget share(double fraction);

  /// Returns the limit in bytes, for a memory of `total` bytes.
  std::size_t bytes_of(std::size_t total) const;
  bool operator==(const Budget&) const = default;

 private:
  std::size_t bytes_;
  std::optional<double> share_;
};

/// Holds the settings of a process. An environment variable overrides each field. Its name is `TWINMEM_`
/// followed by the field's name in capitals.
struct Config {
  /// `backend` decides where device memory lies and where kernels run.
  BackendKind backend = BackendKind::Auto;
  /// `kind` is the kind of every block whose options name none.
  AllocKind kind = AllocKind::HostPinned;
  /// `device_budget` limits the pools' memory on each device. By default there is no limit.
  std::optional<Budget> device_budget = {};
  /// `pinned_budget` limits the process's pinned memory. A share is of the machine's memory, or of the
  /// cgroup's limit if that is lower.
  Budget pinned_budget = Budget::share(0.5);
  /// `copy_threads` threads copy and pin pageable memory. The default is the number of CPUs in the affinity
  /// mask, up to 8.
  std::optional<int> copy_threads = {};
  /// `transport` is the transport of every plan whose options name none.
  Transport transport = Transport::Auto;
  /// `gpu_aware_mpi` says whether MPI accepts device pointers. By default twinmem asks MPI, which can wrongly
  /// answer no.
  std::optional<bool> gpu_aware_mpi = {};
  /// `sim_seed` picks one of the legal orders in which the `sim` backend runs the work of its streams.
  std::uint64_t sim_seed = 0;
  /// `sim_devices` is the number of simulated devices, from 1 to 64.
  int sim_devices = 1;
  /// `sim_capacity` is the memory of each simulated device, in bytes.
  std::size_t sim_capacity = std::size_t{16} << 30U;
  /// If `pool` is false, each block is a separate allocation from the driver, of its exact size.
  bool pool = true;
  /// If `prefetch` is false, the pages of `Unified` blocks migrate only on demand.
  bool prefetch = true;
  /// If `check` is true, twinmem reports the misuse of blocks through the warning handler.
  bool check = false;
  /// If `report` is true, twinmem prints a report at `finalize`, or else at exit.
  bool report = false;
  /// If `trace` is not empty, twinmem writes a timeline to the file of that name.
  std::string trace = {};
  /// `upstream` supplies the slabs of the shared pools, under the rules of `PoolOptions::upstream`. It has no
  /// environment variable.
  std::shared_ptr<Allocator> upstream = {};
  /// `nccl_library` is the file from which NCCL is loaded. By default the loader searches for `libnccl.so.2`.
  std::string nccl_library = {};
  /// If `profile` is not empty, twinmem writes a web page about the run to the file of that name.
  std::string profile = {};
  /// Check mode lets the two sides of the blocks with these labels differ. The labels are separated by
  /// commas, and may hold the wildcards `*` and `?`. Letter case does not matter.
  std::string sides_may_differ = {};

  bool operator==(const Config&) const = default;
};

/// Starts twinmem with `config`, as overridden by the environment. The call is optional, since the first use
/// starts twinmem with the defaults. Throws `Error` if a value is invalid, if the backend is not available,
/// or if twinmem is already running with other settings.
TWINMEM_EXPORT void initialize(const Config& config = {});

/// Returns the settings in force, with the environment applied. The call starts twinmem if it is not running.
TWINMEM_EXPORT const Config& config();

/// Waits for the devices, names any live blocks in a warning, and trims the pools. The call is optional and
/// may be repeated. Live blocks stay usable.
TWINMEM_EXPORT void finalize();

}  // namespace twinmem
