#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "exchange/launches.hpp"
#include "pattern/pattern.hpp"
#include "transport/messages.hpp"

namespace twinmem::mpi::detail {

/// Holds the launches that take the place of packing or of unpacking in one stage of a reduction over fields.
/// They write and read the messages themselves. All of them belong to chunk 0.
class PassTable final : public Launches {
 public:
  /// Describes one stage.
  struct Source {
    const ReductionStage& stage;
    const FieldRoles& roles;
    std::span<const FieldLayout> fields;
    std::span<const PeerMessages> messages;
  };

  /// Returns the launches that reduce the fields, or else take the previous stage's partials, and fill the
  /// outgoing messages. With no peers, a pass also writes the results that are on its own side. Throws
  /// `OutOfMemory`.
  static std::unique_ptr<PassTable> for_sending(const Source& source, int device);
  /// Returns the launches that merge the incoming messages, and keep the partials or write the results.
  static std::unique_ptr<PassTable> for_receiving(const Source& source);

  PassTable(const Source& source, MessageLayout PeerMessages::* direction);

  std::string_view name() const override { return "reduction"; }
  bool is_small() const override { return !has_work(0, Side::Host); }
  bool has_work(std::size_t chunk, Side side) const override;
  void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
           const std::uint64_t* rounds, const CompletionFlag& completion) const override;
  std::size_t bytes() const override;
  void release_idle() noexcept override;

 private:
  /// Locates what one reduction of a launch reads and writes, by the positions of the call's fields.
  struct Slot {
    std::size_t number;  ///< This is the reduction's index in the arrays of results and partials.
    ReductionFields fields;
    /// `results` and `place` are empty unless the launch writes them.
    std::optional<std::size_t> results = {};
    std::optional<std::size_t> place = {};
  };
  struct Launch {
    Side side;
    FieldPass pass;  ///< `run` adds the addresses of the fields and the messages.
    std::vector<Slot> slots = {};
    std::vector<ReducedBox> boxes = {};
    ScratchMemory on_device = {};  ///< This holds the boxes, and then the workspace.
  };

  /// Returns the slot of a reduction, with the results that lie on the side `writes_on`.
  static Slot slot_of(const Source& source, std::size_t number, std::optional<Side> writes_on);
  Launch& add_pass(const ReductionPass& pass, int device);
  void add_merge(Side side, const Slot& slot, bool keeps_partials);

  std::vector<Launch> launches_;
  std::size_t partials_;  // This is the position of the field that holds the partials.
  std::array<std::int64_t, 2> position_extents_;
  bool sends_;
  std::vector<MessageLayout> messages_;  // It has the outgoing or the incoming messages that are not empty.
};

}  // namespace twinmem::mpi::detail
