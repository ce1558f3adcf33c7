// Flags: words of pinned host memory that streams wait on and write. The host can reach them with no call to
// the driver, so it can always let a stream go on.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include <twinmem/export.hpp>

namespace twinmem::detail {

using Flag = std::uint64_t;

static_assert(std::endian::native == std::endian::little, "parts of a flag are written by their addresses");

/// One thing that a stream does to a flag, after its earlier work.
struct StreamMemOp {
  enum class Kind : std::uint8_t {
    Await,  ///< holds the stream until the flag is at least `value`
    Set,
    Lower  ///< clears its lower half, and so leaves it up for good once `abort_waits_on` has been called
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

/// No later wait for the value 1 holds a stream up. Only the host writes a flag's upper half.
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

/// How one process tells another, round after round, that its message is there.
///
/// A graph replays constants, so a wait cannot name its round; and a peer may be a round ahead, so one flag
/// could be raised twice before it was lowered. So there is a flag for even rounds and one for odd ones, and
/// the receiver waits for both. It excuses the one that is out of turn by raising another byte of it.
struct DoubleBufferedFlag {
  Flag* own;  ///< two flags each
  Flag* theirs;
};

/// The start of a round, as a kernel's argument.
struct Signal {
  std::uint64_t* rounds;  ///< in device memory: how many have begun
  Flag* begun;            ///< the host's copy of that count
  const Flag* halted;     ///< once it is set, the count stands still and peers are told nothing more
  const DoubleBufferedFlag* gates;  ///< in device memory
  std::size_t gate_count;

  /// Comes first. The peer cannot begin its next round before it has heard of this one.
  TWINMEM_PORTABLE void prepare(std::size_t gate, std::uint64_t round) const {
    set(gates[gate].own, round + 1, excused, 1);
    set(gates[gate].own, round + 1, raised, 0);
    set(gates[gate].own, round, excused, 0);
  }
  TWINMEM_PORTABLE void raise(std::size_t gate, std::uint64_t round) const {
    set(gates[gate].theirs, round, raised, 1);
  }

  /// All of it, on one thread.
  void run() const {
    if (read_flag(*halted) != 0) return;
    const std::uint64_t round = (*rounds)++;
    for (std::size_t gate = 0; gate < gate_count; ++gate) {
      prepare(gate, round);
      raise(gate, round);
    }
    write_flag(*begun, round + 1);
  }

 private:
  static constexpr std::size_t excused = 0;  // bytes of a flag
  static constexpr std::size_t raised = 1;

  TWINMEM_PORTABLE static void set(Flag* flags, std::uint64_t round, std::size_t byte, std::uint8_t value) {
    write_flag(reinterpret_cast<std::uint8_t*>(&flags[round % 2])[byte], value);
  }
};

}  // namespace twinmem::detail
