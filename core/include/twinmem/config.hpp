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

/// `Auto` is `Cuda` where there is a device, and otherwise `Cpu`. `Sim` is a discrete device in host memory.
enum class BackendKind : std::uint8_t { Auto, Cuda, Cpu, Sim };

/// How halos travel between ranks.
enum class Transport : std::uint8_t {
  Auto,    ///< for each peer, the fastest that works
  Staged,  ///< pinned buffers through MPI, even from a rank to itself
  Direct,  ///< device buffers through a GPU-aware MPI
  Ipc,     ///< CUDA IPC between ranks on a node
  Nccl     ///< NCCL, even from a rank to itself, unless ranks share a GPU
};

/// A limit on memory: a number of bytes, or a share of what there is.
class TWINMEM_EXPORT Budget {
 public:
  /// That many bytes.
  Budget(std::size_t bytes) : bytes_(bytes) {}
  template <std::floating_point T>
  Budget(T) = delete;  ///< for a share, use `Budget::share`

  /// `fraction` is from 0 to 1. Any other throws `Error`.
  static Budget share(double fraction);

  /// The limit where there are `total` bytes in all.
  std::size_t bytes_of(std::size_t total) const;
  bool operator==(const Budget&) const = default;

 private:
  std::size_t bytes_;
  std::optional<double> share_;
};

/// Each field has an environment variable, `TWINMEM_` and its name in capitals, which wins over it.
struct Config {
  BackendKind backend = BackendKind::Auto;            ///< where device memory lies and kernels run
  AllocKind kind = AllocKind::HostPinned;             ///< of blocks that name none
  std::optional<Budget> device_budget = {};           ///< for each device; by default none
  Budget pinned_budget = Budget::share(0.5);          ///< of the machine's memory
  std::optional<int> copy_threads = {};               ///< by default the CPU affinity mask's size, at most 8
  Transport transport = Transport::Auto;              ///< of plans that name none
  std::optional<bool> gpu_aware_mpi = {};             ///< by default the MPI is asked, and can wrongly say no
  std::uint64_t sim_seed = 0;                         ///< picks one of `sim`'s legal schedules
  int sim_devices = 1;                                ///< from 1 to 64
  std::size_t sim_capacity = std::size_t{16} << 30U;  ///< of each simulated device
  bool pool = true;        ///< if not, each block is an allocation from the driver, of its exact size
  bool prefetch = true;    ///< if not, `Unified` pages migrate only on demand
  bool check = false;      ///< reports misuse of blocks, through the warning handler
  bool report = false;     ///< prints a report at `finalize`, or else at exit
  std::string trace = {};  ///< a file for the timeline
  /// Under the shared pools, as `PoolOptions::upstream`. It has no variable.
  std::shared_ptr<Allocator> upstream = {};
  std::string nccl_library = {};  ///< by default `libnccl.so.2`, wherever the loader finds it

  bool operator==(const Config&) const = default;
};

/// Optional; otherwise first use starts twinmem with the defaults. Once it runs, other settings are an
/// `Error`. So is a bad value, or a backend that is not there.
TWINMEM_EXPORT void initialize(const Config& config = {});

/// The settings in force, with the environment applied. It starts twinmem if need be.
TWINMEM_EXPORT const Config& config();

/// Optional and repeatable: waits for the devices, reports live blocks and trims. Live blocks stay usable.
TWINMEM_EXPORT void finalize();

}  // namespace twinmem
