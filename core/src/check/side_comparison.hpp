#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <twinmem/types.hpp>

#include "base/protection_bypass.hpp"
#include "base/range.hpp"

namespace twinmem::detail {

/// Check mode fills new memory with these 16-bit values. Floats of any width read them as NaN, and programs
/// are unlikely to store them, so that every write shows as a change.
inline constexpr std::uint16_t unset_on_device = 0x7FFB;
inline constexpr std::uint16_t unset_on_host = 0x7FFD;

/// Works out which bytes of a block are stale on which side, from what the sides hold. It keeps a snapshot of
/// each side, and learns of changes by comparing. A byte is **stale** on one side if the other side changed
/// it later, and the sides differ there. The class is not thread-safe.
///
/// A new value often shares bytes with the old one, so a change counts for a whole 8-byte **word** wherever
/// that avoids a false report. Pointers to the host side are to the block's first byte.
class SideComparison {
 public:
  static constexpr std::size_t word_bytes = 8;

  /// With `ordered`, the caller compares the sides whenever the program turns from one to the other, and
  /// gives the times of writes. Otherwise the device counts as the later writer of a word that both have
  /// changed.
  SideComparison(std::size_t bytes, bool ordered);

  Range round_to_words(const Range& range) const;

  /// Starts with a device side that is unset. The host's values are stale on the device, but they may be
  /// uninitialised, so a download does not lose them.
  void start(const std::byte* host);
  /// Takes over the state of the first bytes of a block that has been resized into this one.
  void copy_state(const SideComparison& old);

  /// Looks for changes in whole words. `device` holds the range's bytes of that side, or is null if only the
  /// host is to be looked at.
  void compare(const Range& words, const std::byte* host, const std::byte* device);
  /// Compares the device's snapshot with the host's bytes, which a download has just brought.
  void compare_downloaded(const Range& range, const std::byte* host);
  /// Gives the time of the changes that later comparisons find on `side`.
  void set_write_time(Side side, const Range& range, LaunchTime time);

  /// Records that `side` overwrites the range, possibly with the values that it had. On the device, that
  /// leaves out what the host has changed since `launch`.
  void mark_overwritten(Side side, const Range& range, LaunchTime launch);
  /// Does the same for a write that is known to cover every byte, and makes its stale bytes stale on the
  /// other side instead.
  void mark_written_for_certain(Side side, const Range& range, LaunchTime launch);
  /// Records that both sides hold the host's bytes.
  void mark_synced(const Range& range, const std::byte* host);
  /// Lets the host count as the later writer of the words that both sides have changed.
  void prefer_host(const Range& range);
  /// Lets syncs discard the changes made so far on the side other than `stale`. Reads are still reported.
  void allow_loss(Side stale, const Range& range);
  void forget(const Range& range);
  /// Returns true if the range's host bytes are all unset, as they are after the download of a mirror that
  /// was never uploaded or written.
  static bool is_unset_on_device(const Range& range, const std::byte* host);
  /// Does what `mark_synced` does after such a download, but the host's lost values stay stale there.
  void mark_replaced_by_unset(const Range& range, const std::byte* host);

  const std::byte* snapshot(Side side) const {
    return reinterpret_cast<const std::byte*>((side == Side::Host ? host_ : device_).data());
  }
  bool any_stale(Side side) const { return stale_chunks_[static_cast<std::size_t>(side)] != 0; }
  /// Returns the first stale byte. On the device, it leaves out what the host has changed since `launch`.
  std::optional<std::size_t> first_stale(Side side, const Range& range, LaunchTime launch) const;
  /// Returns the first stale byte whose change no sync may discard.
  std::optional<std::size_t> first_missing_change(Side side, const Range& range) const;
  /// Returns ranges in order that cover the stale bytes in `range`, with a precision of 4 KiB or better.
  std::vector<Range> stale_bounds(Side side, const Range& range) const;
  /// Returns true if a word in the range holds a value on the device that is neither stale nor unset.
  bool any_current_on_device(const Range& range) const;
  bool was_replaced_by_unset(std::size_t offset) const;

  /// Describes what a copy to one side would do.
  struct SyncEffect {
    std::optional<std::size_t> first_new;   ///< The copy brings this changed byte.
    std::optional<std::size_t> first_lost;  ///< The copy puts an old value over this changed byte.
  };
  SyncEffect effect_of_sync(Side to, std::span<const Range> ranges) const;

 private:
  static constexpr std::size_t chunk_words = 512;

  struct Word {
    std::array<std::uint8_t, 2> stale;  ///< Each side has a bit for each byte.
    std::uint8_t changed;               ///< This side's bit is set if it has changed since the last sync.
    std::uint8_t overwritten;  ///< This side has overwritten its stale bytes. A third bit is `unset_bit`.
    LaunchTime stale_since;    ///< The word became stale on the device at this time.
  };
  struct Chunk {
    /// It is null if the sides agree on all of the chunk.
    std::unique_ptr<std::array<Word, chunk_words>> words;
    std::array<bool, 2> any_stale = {};
    std::array<LaunchTime, 2> write_time = {};
  };

  void compare_word(Word& word, const Chunk& chunk, std::size_t index, std::uint64_t host,
                    std::uint64_t device);
  void summarise(Chunk& chunk);
  /// Calls `change` with each word of the range that has a state, its index, and the mask of its bytes there.
  template <class Change>
  void update(const Range& range, const Change& change);
  /// Returns the first offset at which the mask that `select` gives for a word has a bit.
  template <class Select>
  std::optional<std::size_t> find(const Range& range, const Select& select) const;

  std::size_t bytes_;
  bool ordered_;
  std::vector<std::uint64_t> host_;
  std::vector<std::uint64_t> device_;
  std::vector<Chunk> chunks_;
  std::array<std::size_t, 2> stale_chunks_ = {};
};

}  // namespace twinmem::detail
