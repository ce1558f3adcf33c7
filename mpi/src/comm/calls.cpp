#include "comm/calls.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <array>
#include <climits>

namespace twinmem::mpi::detail {

namespace {

constinit bool forked_from_rank = false;

void note_fork() {
  int started = 0;
  MPI_Initialized(&started);
  forked_from_rank = started != 0;
}

}  // namespace

void throw_mpi_error(int code, std::string_view call) {
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(fmt::format("twinmem: {} failed: {}", call, text.data()));
}

bool in_forked_child() noexcept {
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, note_fork);
  return forked_from_rank;
}

bool mpi_running() noexcept {
  int started = 0;
  int finished = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finished);
  return started != 0 && finished == 0 && !in_forked_child();
}

void require_mpi(std::string_view operation) {
  if (!mpi_running()) {
    throw Error(fmt::format("twinmem: {} needs MPI: call it between MPI_Init and MPI_Finalize", operation));
  }
}

void require_communicator(MPI_Comm comm, std::string_view operation) {
  require_mpi(operation);
  if (comm == MPI_COMM_NULL)
    throw Error(fmt::format("twinmem: {}: the communicator is MPI_COMM_NULL", operation));
}

bool any_thread_may_call_mpi() {
  int level = MPI_THREAD_SINGLE;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  return level == MPI_THREAD_MULTIPLE;
}

bool this_thread_may_call_mpi() noexcept {
  if (!mpi_running()) return false;
  int level = MPI_THREAD_SINGLE;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  // At `MPI_THREAD_SERIALIZED`, another thread may be inside MPI.
  return level == MPI_THREAD_MULTIPLE || (level != MPI_THREAD_SERIALIZED && is_main != 0);
}

int largest_tag() noexcept {
  static const int largest = [] {
    int* value = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&value), &found);
    return found != 0 ? *value : INT_MAX;
  }();
  return largest;
}

bool is_inter_communicator(MPI_Comm comm) {
  int inter = 0;
  check(MPI_Comm_test_inter(comm, &inter), "MPI_Comm_test_inter");
  return inter != 0;
}

}  // namespace twinmem::mpi::detail
