// How this library calls MPI, and the names it takes from core.
#pragma once

#include <mpi.h>

#include <string>
#include <string_view>

#include <twinmem/error.hpp>

#include "front/runtime.hpp"

namespace twinmem::mpi::detail {

using namespace twinmem::detail;  // NOLINT(google-build-using-namespace): this is one more layer of it

[[noreturn]] void throw_mpi_error(int code, std::string_view call);

inline void check(int code, std::string_view call) {
  if (code != MPI_SUCCESS) throw_mpi_error(code, call);
}

/// Between `MPI_Init` and `MPI_Finalize`.
bool mpi_running() noexcept;
void require_mpi(std::string_view operation);

/// A private duplicate, whose errors are returned.
class Communicator {
 public:
  Communicator(MPI_Comm original, std::string_view operation);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  MPI_Comm get() const { return comm_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Unmatched messages may be left on it, which must not turn up on a later one.
  void keep_for_ever() noexcept { kept_ = true; }

  /// Collective. If any rank has a problem, all throw the lowest one's, so that none is left waiting.
  void agree(std::string_view operation, const std::string& problem) const;

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  bool kept_ = false;
};

/// Tags on a plan's communicator. Those below `first_control_tag` belong to exchanges.
inline constexpr int first_control_tag = 32000;
enum class ControlTag : std::uint16_t { Discovery = first_control_tag, Greeting, Verdict, Failure, Closed };

}  // namespace twinmem::mpi::detail
