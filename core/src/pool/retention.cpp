#include "pool/retention.hpp"

#include <algorithm>

#include "pool/bands.hpp"

namespace twinmem::detail {

bool Retention::regrets(std::size_t pages) {
  const auto found = std::ranges::find_if(returned_, [&](std::size_t bytes) {
    return pages <= bytes / page_bytes && bytes / page_bytes <= most_slab_pages(pages);
  });
  if (found == returned_.end()) return false;
  returned_bytes_ -= *found;
  returned_.erase(found);
  return true;
}

Retention::Limits Retention::before_growth(std::size_t used_bytes, std::size_t pages,
                                           std::size_t slab_bytes) {
  if (regrets(pages)) {
    allowance_ += slab_bytes;
  } else {
    allowance_ -= std::min(allowance_, slab_bytes);  // a new size: the program has moved on
  }
  // While a program grows, one array's old size is another's new one only by chance.
  if (used_bytes > used_mark_ + (used_mark_ / 256)) {
    used_mark_ = used_bytes;
    allowance_ = 0;
  }
  used_bytes += pages * page_bytes;
  peak_ = std::max(peak_, used_bytes);
  const auto slack = [&](std::size_t bytes) { return std::max(bytes / 8, 32 * mib) + allowance_; };
  return {peak_ + slack(peak_), used_bytes + slack(used_bytes), slack(peak_)};
}

void Retention::note_returned(std::size_t slab_bytes) {
  constexpr std::size_t peaks_remembered = 4;
  returned_.push_back(slab_bytes);
  returned_bytes_ += slab_bytes;
  for (; returned_bytes_ > peaks_remembered * peak_; returned_.pop_front())
    returned_bytes_ -= returned_.front();
}

void Retention::reset() noexcept {
  peak_ = used_mark_ = allowance_ = returned_bytes_ = 0;
  returned_.clear();
}

}  // namespace twinmem::detail
