// A flag is a word of pinned host memory that streams wait on and write. The host can write a flag with no
// call to the driver, so it can always unblock a stream.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

namespace twinmem::detail {

using Flag = std::uint64_t;

static_assert(std::endian::native == std::endian::little, "parts of a flag are written by their addresses");

/// Describes one operation that a stream performs on a flag, after its earlier work.
struct StreamMemOp {
  enum class Kind : std::uint8_t {
    Await,  ///< The stream waits until the flag is at least `value`.
    Set,
    Lower  ///< The stream clears the flag's lower half, so a flag stays set after `abort_waits_on`.
  };

  Kind kind;
  Flag* flag;
  Flag value = 1;
};

// NOLINTBEGIN(*-vararg): the lint takes the atomic built-ins for C's variadic functions
template <class Word>
TWINMEM_PORTABLE Word read_flag(const Word& word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile Word*>(&word);
#else
  return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
#endif
}

template <class Word>
TWINMEM_PORTABLE void write_flag(Word& word, Word value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile Word*>(&word) = value;
#else
  __atomic_store_n(&word, value, __ATOMIC_SEQ_CST);
#endif
}
// NOLINTEND(*-vararg)

TWINMEM_PORTABLE inline void lower_flag(Flag& flag) {
  write_flag(reinterpret_cast<std::uint32_t*>(&flag)[0], 0U);
}

/// Makes every later wait for the value 1 pass at once. Only the host writes a flag's upper half.
inline void abort_waits_on(Flag& flag) { write_flag(reinterpret_cast<std::uint32_t*>(&flag)[1], 1U); }

/// A flag that a launch sets or lowers once the host can see everything that the launch has written. The
/// effect is that of `queue_stream_mem_ops` after the launch, but a small kernel writes the flag itself, 1 µs
/// sooner.
struct CompletionFlag {
  /// The kind is `Set` or `Lower`. A null flag means that the launch writes no flag.
  StreamMemOp step = {StreamMemOp::Kind::Set, nullptr};
  /// The kernel counts its finished blocks in this word of device memory, which is zero before and after each
  /// launch. Launches that may overlap need a counter each. With no counter, the stream writes the flag.
  std::uint32_t* counter = nullptr;

  TWINMEM_PORTABLE explicit operator bool() const { return step.flag != nullptr; }
  TWINMEM_PORTABLE void write() const {
    step.kind == StreamMemOp::Kind::Set ? write_flag(*step.flag, step.value) : lower_flag(*step.flag);
  }
};

/// Tells a peer, round after round, that its message has arrived.
///
/// A graph replays constants, so a wait cannot name its round. A peer may also be a round ahead, so a single
/// flag could be set twice before it was cleared. Even rounds therefore have one flag and odd rounds another,
/// and the receiver waits for both. It passes the other round's flag by setting a second byte of that flag.
struct DoubleBufferedFlag {
  Flag* own;     ///< This rank waits on these two flags.
  Flag* theirs;  ///< The peer waits on these two flags.
};

/// The arguments of the kernel that counts a round and signals it to the peers.
struct RoundSignal {
  std::uint64_t* rounds;            ///< This word of device memory counts the rounds that have begun.
  Flag* begun;                      ///< This is the host's copy of that count.
  const Flag* aborted;              ///< Once this flag is set, the kernel neither counts nor signals.
  const DoubleBufferedFlag* peers;  ///< They are in device memory.
  std::size_t peer_count;

  /// Readies this rank's flags for the round and for the next one. It must come before `notify`, after which
  /// the peer may begin that next round.
  TWINMEM_PORTABLE void prepare(std::size_t peer, std::uint64_t round) const {
    set(peers[peer].own, round + 1, skip_byte, 1);
    set(peers[peer].own, round + 1, arrived_byte, 0);
    set(peers[peer].own, round, skip_byte, 0);
  }
  TWINMEM_PORTABLE void notify(std::size_t peer, std::uint64_t round) const {
    set(peers[peer].theirs, round, arrived_byte, 1);
  }

  /// Does all of the kernel's work on one thread.
  void run() const {
    if (read_flag(*aborted) != 0) return;
    const std::uint64_t round = (*rounds)++;
    for (std::size_t peer = 0; peer < peer_count; ++peer) {
      prepare(peer, round);
      notify(peer, round);
    }
    write_flag(*begun, round + 1);
  }

 private:
  static constexpr std::size_t skip_byte = 0;
  static constexpr std::size_t arrived_byte = 1;

  TWINMEM_PORTABLE static void set(Flag* flags, std::uint64_t round, std::size_t byte, std::uint8_t value) {
    write_flag(reinterpret_cast<std::uint8_t*>(&flags[round % 2])[byte], value);
  }
};

}  // namespace twinmem::detail
