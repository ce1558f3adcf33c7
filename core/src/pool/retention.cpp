#include "pool/retention.hpp"

#include <algorithm>

#include "pool/slab_class.hpp"

namespace twinmem::detail {

bool Retention::take_freed_slab_for(std::size_t pages) {
  const auto found = std::ranges::find_if(freed_, [&](std::size_t bytes) {
    return pages <= bytes / page_bytes && bytes / page_bytes <= most_slab_pages(pages);
  });
  if (found == freed_.end()) return false;
  freed_bytes_ -= *found;
  freed_.erase(found);
  return true;
}

Retention::Limits Retention::before_growth(std::size_t used_bytes, std::size_t pages,
                                           std::size_t slab_bytes) {
  if (take_freed_slab_for(pages)) {
    allowance_ += slab_bytes;
  } else {
    allowance_ -= std::min(allowance_, slab_bytes);  // The program has moved on to a new size.
  }
  // While a program grows, one array's old size is another's new one only by chance.
  if (used_bytes > used_at_last_growth_ + (used_at_last_growth_ / 256)) {
    used_at_last_growth_ = used_bytes;
    allowance_ = 0;
  }
  used_bytes += pages * page_bytes;
  peak_ = std::max(peak_, used_bytes);
  const auto slack = [&](std::size_t bytes) { return std::max(bytes / 8, 32 * mib) + allowance_; };
  return {peak_ + slack(peak_), used_bytes + slack(used_bytes), slack(peak_)};
}

void Retention::note_freed(std::size_t slab_bytes) {
  constexpr std::size_t peaks_remembered = 4;
  freed_.push_back(slab_bytes);
  freed_bytes_ += slab_bytes;
  for (; freed_bytes_ > peaks_remembered * peak_; freed_.pop_front()) freed_bytes_ -= freed_.front();
}

void Retention::reset() noexcept {
  peak_ = used_at_last_growth_ = allowance_ = freed_bytes_ = 0;
  freed_.clear();
}

}  // namespace twinmem::detail
