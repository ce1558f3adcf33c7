#include "comm/bound_tags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "comm/calls.hpp"
#include "comm/tags.hpp"

namespace twinmem::mpi::detail {
namespace {

int tag_pairs() { return (largest_tag() - first_data_tag) / 2; }

}  // namespace

int BoundTags::data_tag(std::int64_t number) {
  return first_data_tag + (2 * static_cast<int>(number % tag_pairs()));
}

std::int64_t BoundTags::first_free(std::int64_t least) const {
  const std::scoped_lock lock(mutex_);
  std::int64_t number = std::max(least, next_);
  for (; number - next_ < tag_pairs(); ++number) {
    if (!in_use_.contains(data_tag(number))) return number;
  }
  throw Error(fmt::format("this MPI has tags for {} bound exchanges on one communicator; destroy some first",
                          tag_pairs()));
}

void BoundTags::reserve(std::int64_t number) {
  const std::scoped_lock lock(mutex_);
  next_ = number + 1;
  in_use_.insert(data_tag(number));
}

void BoundTags::release(std::int64_t number) noexcept {
  const std::scoped_lock lock(mutex_);
  in_use_.erase(data_tag(number));
}

}  // namespace twinmem::mpi::detail
