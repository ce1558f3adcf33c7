#include "comm/world_ranks.hpp"

#include <memory>
#include <mutex>
#include <unordered_map>

#include "comm/process_group.hpp"

namespace twinmem::mpi::detail {
namespace {

class WorldRanks {
 public:
  WorldRanks() {
    const auto destroy = [](MPI_Comm /*comm*/, int /*key*/, void* value, void* /*state*/) -> int {
      delete static_cast<Known*>(value);
      return MPI_SUCCESS;
    };
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, destroy, &key_, nullptr), "MPI_Comm_create_keyval");
  }

  int find(MPI_Comm comm, int peer) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = known_in(comm).try_emplace(peer, -1);
    if (is_new) {
      const int rank = ProcessGroup(MPI_COMM_WORLD).rank_of(ProcessGroup::of_peers(comm), peer);
      if (rank != MPI_UNDEFINED) entry->second = rank;
    }
    return entry->second;
  }

 private:
  using Known = std::unordered_map<int, int>;

  Known& known_in(MPI_Comm comm) const {
    void* value = nullptr;
    int found = 0;
    check(MPI_Comm_get_attr(comm, key_, static_cast<void*>(&value), &found), "MPI_Comm_get_attr");
    if (found != 0) return *static_cast<Known*>(value);
    auto known = std::make_unique<Known>();
    check(MPI_Comm_set_attr(comm, key_, known.get()), "MPI_Comm_set_attr");
    return *known.release();
  }

  int key_ = MPI_KEYVAL_INVALID;
  std::mutex mutex_;
};

}  // namespace

int world_rank_of(MPI_Comm comm, int peer) {
  if (comm == MPI_COMM_WORLD) return peer;
  if (!mpi_running()) return -1;  // A program that uses only sessions has no MPI_COMM_WORLD.
  static auto* const ranks = [] {
    stay_loaded(reinterpret_cast<const void*>(&world_rank_of));
    return new WorldRanks;
  }();
  return ranks->find(comm, peer);
}

}  // namespace twinmem::mpi::detail
