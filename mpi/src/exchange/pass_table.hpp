#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "exchange/launches.hpp"
#include "pattern/pattern.hpp"

namespace twinmem::mpi::detail {

/// Holds the launches of a reduction over fields: either its passes, which come before the packing, or the
/// writing of its results, which follows the unpacking. All of them belong to chunk 0.
class PassTable final : public Launches {
 public:
  struct Steps;

  PassTable() = default;
  /// Returns the launches for `list`. With no peers, a pass writes the results that are on its own side
  /// itself. Throws `OutOfMemory`.
  static Steps build(const PackingList& list, const FieldRoles& roles, std::span<const FieldLayout> fields,
                     int device);

  std::string_view name() const override { return "reduction"; }
  bool has_work(std::size_t chunk, Side side) const override;
  void run(std::size_t chunk, Side side, std::span<void* const> bases, const StreamRef& stream,
           const std::uint64_t* rounds, const CompletionFlag& completion) const override;
  std::size_t bytes() const override;
  void release_idle() noexcept override;

 private:
  /// Locates what one reduction of a launch reads and writes, by the positions of the call's fields.
  struct Slot {
    std::size_t number;  ///< is the reduction's index in the arrays of results and partials
    ReductionFields fields;
    std::optional<std::size_t> results =
        {};  ///< `results` and `place` are empty unless the launch writes them.
    std::optional<std::size_t> place = {};
  };
  struct Launch {
    Side side;
    FieldPass pass;  ///< lacks only the addresses in the fields
    std::vector<Slot> slots = {};
    std::vector<ReducedBox> boxes = {};
    ScratchMemory on_device = {};  ///< holds the boxes, and then the workspace
  };

  Launch& add_pass(const ReductionPass& pass, int device);
  void add_results(Side side, const Slot& slot);

  std::vector<Launch> launches_;
  std::size_t partials_ = 0;  // This is the position of the field that holds the partials.
};

struct PassTable::Steps {
  PassTable before_packing;
  PassTable after_unpacking;
};

}  // namespace twinmem::mpi::detail
