#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include "workloads.hpp"

namespace bench {
namespace {

class Rmm {
 public:
  explicit Rmm(std::size_t initial_bytes) : pool_(&upstream_, initial_bytes) {}

  void* take(std::size_t bytes) const {
    return pool_.allocate(bytes, rmm::cuda_stream_view(stream_.native()));
  }
  void give(void* memory, std::size_t bytes) const {
    pool_.deallocate(memory, bytes, rmm::cuda_stream_view(stream_.native()));
  }

 private:
  twinmem::OwnedStream stream_;
  rmm::mr::cuda_memory_resource upstream_;
  mutable rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource> pool_;
};

}  // namespace

void rmm_pair(benchmark::State& state) { run_pair(state, Rmm(64 * mib)); }

void rmm_churn(benchmark::State& state) { run_churn(state, Rmm(6144 * mib)); }

}  // namespace bench
