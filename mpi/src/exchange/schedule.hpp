#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "exchange/arguments.hpp"
#include "exchange/device_pattern.hpp"
#include "exchange/field_writes.hpp"
#include "exchange/launch_table.hpp"
#include "exchange/signature.hpp"
#include "transport/selector.hpp"

namespace twinmem::mpi::detail {

/// A schedule is worked out once for each kind of exchange, from the `Pattern` that says which values go to
/// which rank. It says which transport carries each message, where the messages lie, and which launches pack
/// and unpack them. It holds no address of a field or a buffer, so it serves any fields with the same
/// layouts. The layout of patches includes the distances between their arrays.
struct Schedule {
  struct TransportMessages {
    Transport* transport;
    Messages messages;
  };

  // The caller of `build_schedule` sets these.
  Call call;
  std::vector<FieldLayout> layouts;
  ExchangeMode mode;
  std::shared_ptr<DevicePattern> device_pattern;  ///< has the index lists that the launches read
  Signature signature = {};
  std::size_t signature_number = 0;  ///< is that of a plain exchange in its plan's `SignatureCache`

  std::vector<TransportMessages> by_transport = {};
  /// This counts the addresses that its launches take: the fields', and then the buffers'.
  std::size_t base_count = 0;
  std::size_t chunks_out = 1;  ///< counts the chunks of the longest outgoing message
  std::size_t chunks_in = 1;
  std::unique_ptr<Launches> packing = {};
  std::unique_ptr<Launches> unpacking = {};
  FieldWrites writes = {};

  bool host_work = false;              ///< a field on the host has values
  bool device_work = false;            ///< a field on the device has values
  bool packing_writes_fields = false;  ///< the start also writes what needs no message
  bool may_unpack_early = false;       ///< no value is both sent and received into
  bool gives_mpi_device_memory = false;
  bool host_reads_kernels_results = false;  ///< is that of the `PackingList`
};

/// Fills in the rest of the schedule.
void build_schedule(Schedule& schedule, const RouteTable& routes, const KnownStorage& storage);

}  // namespace twinmem::mpi::detail
