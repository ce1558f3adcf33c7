#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "comm/terms.hpp"
#include "exchange/arguments.hpp"
#include "exchange/field_writes.hpp"
#include "exchange/geometry.hpp"
#include "exchange/launch_table.hpp"
#include "transport/router.hpp"

namespace twinmem::mpi::detail {

/// One kind of exchange, worked out once: which channel carries each message, where the messages lie, and the
/// launches that pack and unpack them. It holds no address of a field or a buffer, so it serves any fields
/// with the same layouts. Those of patches include the distances between their arrays.
struct Schedule {
  struct Shipment {
    Channel* channel;
    Traffic traffic;
  };

  // What it is for.
  Call call;
  std::vector<FieldLayout> layouts;
  Use use;
  Terms terms = {};
  std::size_t terms_number = 0;  ///< in the plan's `TermsBook`

  std::vector<Shipment> shipments = {};  ///< one for each channel that it uses
  std::size_t base_count =
      0;  ///< how many addresses its launches take: the fields', then the channels' buffers'
  std::size_t chunks_out = 1;  ///< of the longest message each way
  std::size_t chunks_in = 1;
  LaunchTable packing = {};
  LaunchTable unpacking = {};
  FieldWrites writes = {};

  bool host_work = false;  ///< a field on that side has values
  bool device_work = false;
  bool packing_writes_fields = false;  ///< since it copies a rank's own ghosts in place
  bool unpacks_early = false;          ///< unpacking may begin before all is packed
  bool needs_current_device = false;   ///< around calls to MPI
};

/// Fills in the rest of a schedule that says what it is for. `same_side` has an entry for each of the
/// pattern's peers: both ranks have host fields, or neither.
void work_out(Schedule& schedule, Geometry& geometry, const Router& router,
              const std::vector<bool>& same_side);

}  // namespace twinmem::mpi::detail
