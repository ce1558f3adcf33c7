#include "comm/failure.hpp"

#include <fmt/core.h>

#include <twinmem/error.hpp>

#include "core/runtime.hpp"

namespace twinmem::mpi::detail {

Failure Failure::of(int rank, std::string_view cause, Kind kind) noexcept {
  constexpr std::string_view prefix = "twinmem: ";
  if (cause.starts_with(prefix)) cause.remove_prefix(prefix.size());
  Failure failure = {rank, kind};
  cause.copy(failure.text.data(), failure.text.size() - 1);
  return failure;
}

Failure Failure::of_current_exception(int rank) noexcept {
  try {
    throw;
  } catch (const PeerFailed& error) {
    Failure passed_on = error.failure();
    passed_on.first_missed = 0;
    passed_on.aborted = passed_on.joins_agreement = false;
    return passed_on;
  } catch (const InvalidPointer& error) {
    return of(rank, error.what(), Kind::InvalidPointer);
  } catch (const std::bad_alloc& error) {
    return of(rank, error.what(), Kind::OutOfMemory);
  } catch (const std::exception& error) {
    return of(rank, error.what());
  } catch (...) {
    return of(rank, "an unknown exception");
  }
}

void Failure::throw_as(const std::string& message) const {
  if (kind == Kind::OutOfMemory) {
    write_page(Ending::OutOfMemory);  // Every rank throws this, and may die of it.
    throw OutOfMemory(message);
  }
  if (kind == Kind::InvalidPointer) throw InvalidPointer(message);
  throw Error(message);
}

PeerFailed::PeerFailed(const Failure& failure)
    : Error(fmt::format("twinmem: {} (on rank {})", failure.cause(), failure.rank)), failure_(failure) {}

}  // namespace twinmem::mpi::detail
