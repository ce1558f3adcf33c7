#include "mpi/handlers/buffer_location.hpp"

#include "datatype/datatype.hpp"
#include "mpi/handlers/address_lookup.hpp"
#include "staging/message_memory.hpp"

namespace twinmem::interpose {
namespace {

using mpi::detail::ByteBounds;
using mpi::detail::Datatype;

/// Merges the locations of a buffer's addresses.
class Locator {
 public:
  explicit Locator(BufferLocation& found) : found_(found) {}

  void add(const BufferPart& part) {
    if (is_common_scalar(part.type)) return add_address(part.address, 0);

    MPI_Count lower = 0;
    MPI_Count extent = 0;
    MPI_Type_get_true_extent_x(part.type, &lower, &extent);
    if (extent == 0) return;
    if (mpi::detail::may_span_arrays(part.address, static_cast<std::size_t>(extent)))
      return add_arrays_of(part);
    add_address(part.address, lower);
    // A datatype whose displacements are differences of addresses can end in another kind of memory. The
    // driver allocates in units of 2 MiB, so a shorter datatype hardly ever does.
    if (static_cast<std::size_t>(extent) > 2 * detail::mib) add_address(part.address, lower + extent - 1);
  }

 private:
  [[gnu::noinline]] void add_arrays_of(const BufferPart& part) {
    const std::shared_ptr<const Datatype> type = Datatype::of(part.type);
    if (type->size() == 0) return;
    type->layout().for_each_leaf(type->size(), [&](ByteBounds bounds) {
      add_address(part.address, bounds.lower);
      add_address(part.address, bounds.upper - 1);
    });
  }

  void add_address(std::uintptr_t base, std::int64_t displacement) {
    constexpr std::uintptr_t smallest_page = 4096;
    const std::uintptr_t address = base + static_cast<std::uintptr_t>(displacement);
    if (address / smallest_page == std::exchange(last_page_, address / smallest_page)) return;
    const auto [type, device] = location_at(address);
    const bool on_device = type == MemoryType::Device || type == MemoryType::Unified;
    if (on_device && !std::exchange(found_.any_on_device, true)) found_.device = device;
    if (!on_device || device != found_.device) found_.any_elsewhere = true;
    if (type == MemoryType::Device) found_.any_unmanaged = true;
  }

  BufferLocation& found_;
  std::uintptr_t last_page_ = ~std::uintptr_t{0};
};

/// Returns false if a count or a datatype of the buffer is not valid.
bool locate_buffer(const BufferArgument& buffer, BufferLocation& location) {
  Locator locator(location);
  // The parts of a `w` form may be in different arrays. In any other form, the first part that MPI uses tells
  // where all are.
  bool must_locate = true;
  for (std::size_t i = 0; i < buffer.parts && (must_locate || buffer.counts); ++i) {
    const MPI_Count count = buffer.counts ? buffer.counts[i] : buffer.count;
    if (count < 0) return false;
    if (count == 0 || !must_locate) continue;
    const BufferPart part = buffer.part(i);
    if (part.type == MPI_DATATYPE_NULL || part.type == MPI_Datatype()) return false;
    locator.add(part);
    must_locate = buffer.types != nullptr || buffer.is_for_neighbours;
  }
  return true;
}

}  // namespace

bool locate(const CallBuffers& buffers, BufferLocations& locations) {
  bool any_on_device = false;
  for (std::size_t i = 0; i < buffers.all().size(); ++i) {
    if (!locate_buffer(buffers.all()[i], locations[i])) return false;
    any_on_device = any_on_device || locations[i].any_on_device;
  }
  return any_on_device;
}

}  // namespace twinmem::interpose
