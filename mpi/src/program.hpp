#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "comm/terms.hpp"
#include "links.hpp"
#include "pattern.hpp"

namespace twinmem::mpi::detail {

/// The buffers of an exchange. Their addresses follow the fields' among a launch's bases, and after them come
/// those of the peers' outboxes.
enum class Area : std::uint8_t { StagedOut, StagedIn, DirectOut, DirectIn, Local, Outbox };
inline constexpr std::size_t areas = 6;

/// A copy in device memory, complete on return.
Scratch upload(std::span<const std::byte> bytes, int device);

/// One kind of exchange, worked out once: where each message lies, and tables of what to copy. It holds no
/// address of a field or a buffer.
///
/// Large staged messages are cut into chunks at fixed offsets. Pack step k makes chunk k of every message
/// whole, and an unpack step says which chunk it needs, so the two ends need agree on nothing but a message's
/// size.
class Program {
 public:
  struct Message {
    std::size_t base = 0;
    std::size_t offset = 0;
    std::size_t bytes = 0;
    std::size_t chunk_bytes = max_bytes;

    /// Even an empty one is sent, so that a peer that disagrees is found out.
    std::size_t chunks() const { return bytes == 0 ? 1 : divide_up(bytes, chunk_bytes); }
  };

  struct Peer {
    int rank;
    Way way;
    bool chunked;
    int tag_offset = 0;
    Message out = {};
    Message in = {};
  };

  /// One launch, or its like on the host.
  struct Step {
    Side side;
    std::size_t chunk;
    std::size_t first;
    std::size_t count;
    std::size_t largest_bytes;
  };

  struct Key {
    Call call;
    std::vector<FieldLayout> fields;
  };

  Program(Key key, Terms terms, std::size_t number, std::vector<Peer> peers, const Recipe& recipe,
          int device);

  const Key& key() const { return key_; }
  const Terms& terms() const { return terms_; }
  std::size_t number() const { return number_; }
  const std::vector<Peer>& peers() const { return peers_; }

  std::size_t base_of(Area area) const { return key_.fields.size() + static_cast<std::size_t>(area); }
  std::size_t base_count() const { return base_count_; }
  std::size_t bytes_of(Area area) const { return area_bytes_[static_cast<std::size_t>(area)]; }
  std::size_t chunks_out() const { return chunks_out_; }
  std::size_t chunks_in() const { return chunks_in_; }
  bool packing_writes_fields() const { return packing_writes_fields_; }

  /// Whether unpacking may begin before all is packed.
  bool independent() const { return independent_; }

  /// By chunk.
  std::span<const Step> packing() const { return packing_; }
  std::span<const Step> unpacking() const { return unpacking_; }
  /// The stream is unused for a step on the host.
  void pack(const Step& step, std::span<void* const> bases, NativeStream stream) const;
  void unpack(const Step& step, std::span<void* const> bases, NativeStream stream) const;

 private:
  struct Scheduled;

  Message place(Area area, std::size_t bytes, const Peer& peer);
  void place_messages(const Recipe& recipe);
  std::vector<Step> add_steps(std::vector<Scheduled> boxes);
  void plan_packing(const Recipe& recipe);
  void plan_unpacking(const Recipe& recipe);
  const BoxCopy* boxes_of(const Step& step) const;

  Key key_;
  Terms terms_;
  std::size_t number_;
  std::vector<Peer> peers_;
  std::optional<std::array<Reduction, 2>> reduction_;
  bool packing_writes_fields_;
  bool independent_;
  std::array<std::size_t, areas> area_bytes_ = {};
  std::size_t base_count_ = 0;
  std::size_t chunks_out_ = 1;
  std::size_t chunks_in_ = 1;
  std::vector<BoxCopy> boxes_;
  Scratch device_boxes_;
  std::vector<Step> packing_;
  std::vector<Step> unpacking_;
};

}  // namespace twinmem::mpi::detail
