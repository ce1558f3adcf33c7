#include "check/side_comparison.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/sizes.hpp"
#include "tracking/validity.hpp"

namespace twinmem::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t host_index = index_of(Side::Host);
constexpr std::size_t device_index = index_of(Side::Device);
constexpr std::size_t word_size = SideComparison::word_bytes;

/// The host holds what a download has brought from a mirror with no values.
constexpr std::uint8_t unset_bit = 4;

constexpr std::uint8_t bit_of(Side side) { return side == Side::Host ? 1 : 2; }
constexpr std::uint64_t repeated(std::uint16_t value) { return value * 0x0001000100010001U; }

/// Returns a bit for each byte in which two words differ.
constexpr std::uint8_t differing_bytes(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t low_bits = 0x7F7F7F7F7F7F7F7F;
  const std::uint64_t high_bits = ((a ^ b) | (((a ^ b) & low_bits) + low_bits)) & ~low_bits;
  return static_cast<std::uint8_t>((high_bits * 0x0002040810204081U) >> 56U);
}

/// Returns a bit for each byte of the word with that index that lies in `range`.
std::uint8_t bytes_within(std::size_t index, const Range& range) {
  const Range part = range.clipped_to({index * word_size, (index + 1) * word_size});
  return static_cast<std::uint8_t>(((1U << part.size()) - 1) << (part.begin % word_size));
}

/// Reads a word, of which the block may end with only `bytes`. The others then come from `rest`.
std::uint64_t load_word(const std::byte* first, std::size_t bytes, std::uint64_t rest) {
  bytes >= word_size ? std::memcpy(&rest, first, word_size) : std::memcpy(&rest, first, bytes);
  return rest;
}

}  // namespace

SideComparison::SideComparison(std::size_t bytes, bool ordered)
    : bytes_(bytes),
      ordered_(ordered),
      host_(divide_up(bytes, word_size), repeated(unset_on_device)),
      device_(host_.size(), repeated(unset_on_device)),
      chunks_(divide_up(host_.size(), chunk_words)) {}

Range SideComparison::round_to_words(const Range& range) const {
  return {range.begin / word_size * word_size, std::min(bytes_, round_up(range.end, word_size))};
}

void SideComparison::summarise(Chunk& chunk) {
  std::array<std::uint8_t, 2> stale = {};
  unsigned flags = 0;
  if (chunk.words) {
    for (const Word& word : *chunk.words) {
      stale[0] |= word.stale[0];
      stale[1] |= word.stale[1];
      flags |= word.changed | word.overwritten;
    }
  }
  for (const std::size_t side : {host_index, device_index}) {
    stale_chunks_[side] -= chunk.any_stale[side] ? 1 : 0;
    chunk.any_stale[side] = stale[side] != 0;
    stale_chunks_[side] += chunk.any_stale[side] ? 1 : 0;
  }
  if ((stale[0] | stale[1] | flags) == 0) chunk.words.reset();
}

template <class Change>
void SideComparison::update(const Range& range, const Change& change) {
  const std::size_t end = divide_up(range.end, word_size);
  for (std::size_t first = range.begin / word_size; first < end;) {
    const std::size_t last = std::min(end, round_up(first + 1, chunk_words));
    if (Chunk& chunk = chunks_[first / chunk_words]; chunk.words) {
      for (std::size_t i = first; i < last; ++i)
        change((*chunk.words)[i % chunk_words], i, bytes_within(i, range));
      summarise(chunk);
    }
    first = last;
  }
}

template <class Select>
std::optional<std::size_t> SideComparison::find(const Range& range, const Select& select) const {
  const std::size_t end = divide_up(range.end, word_size);
  for (std::size_t first = range.begin / word_size; first < end;) {
    const std::size_t last = std::min(end, round_up(first + 1, chunk_words));
    const Chunk& chunk = chunks_[first / chunk_words];
    for (std::size_t i = first; chunk.words && i < last; ++i) {
      const unsigned selected = select((*chunk.words)[i % chunk_words], i);
      if (selected == 0 || (selected & bytes_within(i, range)) == 0) continue;
      // The lowest bytes of a changed number are often the same, so several bytes count from their word's
      // start.
      const int skipped =
          std::has_single_bit(selected) && range.size() > word_size ? std::countr_zero(selected) : 0;
      return std::max(range.begin, (i * word_size) + static_cast<std::size_t>(skipped));
    }
    first = last;
  }
  return std::nullopt;
}

void SideComparison::start(const std::byte* host) {
  std::memcpy(host_.data(), host, bytes_);
  const LaunchTime long_ago = launch_clock - 1;
  for (std::size_t i = 0; i < host_.size(); ++i) {
    if (host_[i] == repeated(unset_on_host)) continue;
    const std::uint8_t inside = bytes_within(i, {0, bytes_});
    if ((differing_bytes(host_[i], repeated(unset_on_host)) & inside) == 0) continue;
    Chunk& chunk = chunks_[i / chunk_words];
    if (!chunk.words) chunk.words = std::make_unique<std::array<Word, chunk_words>>();
    Word& word = (*chunk.words)[i % chunk_words];
    word.stale[device_index] = differing_bytes(host_[i], device_[i]);
    word.stale_since = long_ago;
  }
  for (Chunk& chunk : chunks_) summarise(chunk);
}

void SideComparison::copy_state(const SideComparison& old) {
  for (std::size_t i = 0; i < chunks_.size(); ++i) {
    Chunk& chunk = chunks_[i];
    chunk.words.reset();
    if (i < old.chunks_.size() && old.chunks_[i].words)
      chunk.words = std::make_unique<std::array<Word, chunk_words>>(*old.chunks_[i].words);
    summarise(chunk);
  }
  update({bytes_, chunks_.size() * chunk_words * word_size}, [](Word& word, std::size_t, std::uint8_t bytes) {
    if (bytes == 0xFF) word = {};
  });
}

void SideComparison::compare_word(Word& word, const Chunk& chunk, std::size_t index, std::uint64_t host,
                                  std::uint64_t device) {
  std::uint64_t old_host = std::exchange(host_[index], host);
  std::uint64_t old_device = std::exchange(device_[index], device);
  // The program may copy between the sides itself. A side that has taken the other's new value was synced.
  if (device != old_device && device == old_host && word.stale[device_index] != 0) {
    old_device = device;
    word = {};
  } else if (host != old_host && host == old_device && word.stale[host_index] != 0) {
    old_host = host;
    word = {};
  }
  const std::uint8_t different = differing_bytes(host, device);
  if (different == 0) {
    word = {};
    return;
  }
  if (host != old_host) {
    if (word.stale[device_index] == 0) word.stale_since = chunk.write_time[host_index];
    word.stale[device_index] = (word.stale[device_index] | differing_bytes(host, old_host)) & different;
    word.stale[host_index] = 0;
    word.changed |= bit_of(Side::Host);
    word.overwritten &= bit_of(Side::Host);
  }
  if (device == old_device) return;
  word.changed |= bit_of(Side::Device);
  word.overwritten &= bit_of(Side::Device);
  if (ordered_ && host != old_host) {
    word.stale = {};
  } else if (!ordered_ || word.stale[device_index] == 0 ||
             is_before(word.stale_since, chunk.write_time[device_index])) {
    word.stale[host_index] = (word.stale[host_index] | differing_bytes(device, old_device)) & different;
    word.stale[device_index] = 0;
  }
}

void SideComparison::compare(const Range& words, const std::byte* host, const std::byte* device) {
  for (std::size_t begin = words.begin; begin < words.end;) {
    const Range part = {begin, std::min(words.end, round_up(begin + 1, chunk_words * word_size))};
    begin = part.end;
    const std::size_t first = part.begin / word_size;
    if (std::memcmp(&host_[first], host + part.begin, part.size()) == 0 &&
        (device == nullptr ||
         std::memcmp(&device_[first], device + (part.begin - words.begin), part.size()) == 0)) {
      continue;
    }
    Chunk& chunk = chunks_[first / chunk_words];
    if (!chunk.words) chunk.words = std::make_unique<std::array<Word, chunk_words>>();
    for (std::size_t at = part.begin, i = first; at < part.end; at += word_size, ++i) {
      const std::uint64_t on_host = load_word(host + at, part.end - at, host_[i]);
      const std::uint64_t on_device =
          device == nullptr ? device_[i] : load_word(device + (at - words.begin), part.end - at, device_[i]);
      if (on_host != host_[i] || on_device != device_[i])
        compare_word((*chunk.words)[i % chunk_words], chunk, i, on_host, on_device);
    }
    summarise(chunk);
  }
}

void SideComparison::compare_downloaded(const Range& range, const std::byte* host) {
  const Range words = {round_up(range.begin, word_size), range.end / word_size * word_size};
  if (words.begin < words.end)
    compare(words, reinterpret_cast<const std::byte*>(host_.data()), host + words.begin);
}

void SideComparison::set_write_time(Side side, const Range& range, LaunchTime time) {
  constexpr std::size_t chunk_bytes = chunk_words * word_size;
  for (std::size_t i = range.begin / chunk_bytes; i < divide_up(range.end, chunk_bytes); ++i)
    chunks_[i].write_time[index_of(side)] = time;
}

void SideComparison::mark_overwritten(Side side, const Range& range, LaunchTime launch) {
  if (!any_stale(side)) return;
  update(range, [&](Word& word, std::size_t, std::uint8_t bytes) {
    std::uint8_t& stale = word.stale[index_of(side)];
    if ((stale & bytes) == 0 || (side == Side::Device && !is_before(word.stale_since, launch))) return;
    stale &= static_cast<std::uint8_t>(~bytes);
    word.overwritten |= bit_of(side);
  });
}

void SideComparison::mark_written_for_certain(Side side, const Range& range, LaunchTime launch) {
  if (!any_stale(side) || range.size() == 0) return;
  update(range, [&](Word& word, std::size_t, std::uint8_t bytes) {
    if (side == Side::Device && !is_before(word.stale_since, launch)) return;
    const std::uint8_t written = word.stale[index_of(side)] & bytes;
    if (written != 0 && side == Side::Host && word.stale[device_index] == 0) word.stale_since = launch_clock;
    word.stale[index_of(other(side))] |= written;
  });
  mark_overwritten(side, range, launch);
}

void SideComparison::mark_synced(const Range& range, const std::byte* host) {
  for (std::vector<std::uint64_t>* snapshot : {&host_, &device_})
    std::memcpy(reinterpret_cast<std::byte*>(snapshot->data()) + range.begin, host + range.begin,
                range.size());
  forget(range);
}

void SideComparison::forget(const Range& range) {
  update(range, [](Word& word, std::size_t, std::uint8_t bytes) {
    for (std::uint8_t& stale : word.stale) stale &= static_cast<std::uint8_t>(~bytes);
    if (word.stale[0] == 0 && word.stale[1] == 0) word = {};
  });
}

void SideComparison::prefer_host(const Range& range) {
  update(range, [](Word& word, std::size_t, std::uint8_t) {
    if ((word.changed & bit_of(Side::Host)) != 0) word.stale[host_index] = 0;
  });
}

void SideComparison::allow_loss(Side stale, const Range& range) {
  update(range, [&](Word& word, std::size_t, std::uint8_t) { word.changed &= bit_of(stale); });
}

bool SideComparison::is_unset_on_device(const Range& range, const std::byte* host) {
  for (std::size_t at = range.begin; at < range.end; ++at) {
    if (host[at] != static_cast<std::byte>(at % 2 == 0 ? unset_on_device & 0xFFU : unset_on_device >> 8U))
      return false;
  }
  return true;
}

void SideComparison::mark_replaced_by_unset(const Range& range, const std::byte* host) {
  std::memcpy(reinterpret_cast<std::byte*>(host_.data()) + range.begin, host + range.begin, range.size());
  update(range, [](Word& word, std::size_t, std::uint8_t bytes) {
    const bool lost = (word.overwritten & unset_bit) != 0 || (word.stale[device_index] & bytes) != 0;
    word = {};
    word.stale[host_index] = lost ? bytes : 0;
    word.overwritten = lost ? unset_bit : 0;
  });
}

bool SideComparison::was_replaced_by_unset(std::size_t offset) const {
  return find({offset, offset + 1},
              [](const Word& word, std::size_t) { return (word.overwritten & unset_bit) != 0 ? 0xFFU : 0U; })
      .has_value();
}

std::optional<std::size_t> SideComparison::first_stale(Side side, const Range& range,
                                                       LaunchTime launch) const {
  if (!any_stale(side)) return std::nullopt;
  return find(range, [&](const Word& word, std::size_t) -> unsigned {
    return side == Side::Host || is_before(word.stale_since, launch) ? word.stale[index_of(side)] : 0;
  });
}

std::optional<std::size_t> SideComparison::first_missing_change(Side side, const Range& range) const {
  if (!any_stale(side)) return std::nullopt;
  return find(range, [&](const Word& word, std::size_t) -> unsigned {
    return (word.changed & bit_of(other(side))) != 0 ? word.stale[index_of(side)] : 0;
  });
}

std::vector<Range> SideComparison::stale_bounds(Side side, const Range& range) const {
  std::vector<Range> bounds;
  const std::size_t end = any_stale(side) ? divide_up(range.end, word_size) : 0;
  for (std::size_t next = range.begin / word_size; next < end;) {
    std::size_t first = next;
    std::size_t last = next = std::min(end, round_up(first + 1, chunk_words));
    const Chunk& chunk = chunks_[first / chunk_words];
    if (!chunk.any_stale[index_of(side)]) continue;
    const auto is_stale = [&](std::size_t i) {
      return (*chunk.words)[i % chunk_words].stale[index_of(side)] != 0;
    };
    while (first < last && !is_stale(first)) ++first;
    while (first < last && !is_stale(last - 1)) --last;
    if (first < last) bounds.push_back(Range{first * word_size, last * word_size}.clipped_to(range));
  }
  return bounds;
}

bool SideComparison::any_current_on_device(const Range& range) const {
  for (std::size_t i = range.begin / word_size; i < divide_up(range.end, word_size); ++i) {
    const Chunk& chunk = chunks_[i / chunk_words];
    const bool stale = chunk.words && (*chunk.words)[i % chunk_words].stale[device_index] != 0;
    if (!stale && device_[i] != repeated(unset_on_device)) return true;
  }
  return false;
}

SideComparison::SyncEffect SideComparison::effect_of_sync(Side to, std::span<const Range> ranges) const {
  const Side from = other(to);
  const auto is_new = [&](const Word& word, std::size_t i) -> unsigned {
    return (word.changed & bit_of(from)) != 0 ? differing_bytes(host_[i], device_[i]) : 0;
  };
  const auto is_lost = [&](const Word& word, std::size_t) -> unsigned {
    const bool old_value = ((word.changed | word.overwritten) & bit_of(from)) == 0;
    return old_value && (word.changed & bit_of(to)) != 0 ? word.stale[index_of(from)] : 0;
  };
  SyncEffect effect;
  for (const Range& range : ranges) {
    if (!effect.first_new) effect.first_new = find(range, is_new);
    // A word has one record of who changed it, which may describe the bytes outside the range.
    const Range whole_words = {round_up(range.begin, word_size),
                               range.end == bytes_ ? bytes_ : range.end / word_size * word_size};
    if (!effect.first_lost && any_stale(from) && whole_words.begin < whole_words.end)
      effect.first_lost = find(whole_words, is_lost);
  }
  return effect;
}

}  // namespace twinmem::detail
