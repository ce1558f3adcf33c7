#include "tracking/member_values.hpp"

#include <algorithm>

namespace twinmem::detail {

MemberValues::MemberValues(Blocks& blocks, Streams& streams, const BlockView& holder,
                           std::span<const std::size_t> offsets, NativeStream captured)
    : blocks_(blocks), streams_(streams) {
  const Recording::Pause pause;
  table_ = blocks.allocate_owned(offsets.size() * sizeof(void*),
                                 {.kind = AllocKind::Device,
                                  .label = "a Graph's attached members",
                                  .device = holder.placement.device_id},
                                 {});
  try {
    std::vector<Copy> copies;
    copies.reserve(offsets.size());
    for (const std::size_t offset : offsets)
      copies.push_back(
          {holder.device + offset, table_.device + (copies.size() * sizeof(void*)), sizeof(void*)});
    streams.backend().launches().copy_many(copies, captured);
  } catch (...) {
    release();
    throw;
  }
}

void MemberValues::release() noexcept {
  const Recording::Pause pause;  // A graph may be destroyed while another is being captured.
  blocks_.release_owned(table_, {});
}

void MemberValues::set(std::span<const MemberTable::Value> values, Copier& copier, const StreamRef& stream) {
  last_use_.make_wait(stream);
  if (std::ranges::equal(values, values_, {}, &MemberTable::Value::pointer)) return;
  std::vector<std::byte*> pointers(values.size());
  std::ranges::transform(values, pointers.begin(), &MemberTable::Value::pointer);
  values_.clear();
  const Copy upload = {table_.device, static_cast<const void*>(pointers.data()), table_.bytes};
  copier.upload_values(table_.placement.device_id, {&upload, 1}, stream);
  record_use(stream);
  values_ = std::move(pointers);
}

}  // namespace twinmem::detail
