// Binds the block that a Python `Array` owns, and exports its memory through DLPack.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <twinmem/interop.hpp>

#include "common.hpp"
#include "front/private_api.hpp"

namespace twinmem::python {
namespace {

using nb::literals::operator""_a;

/// Owns a block, and releases it when no array of any library views it any more. The release has no stream,
/// because those libraries' work may be on any stream.
class OwnedBlock {
 public:
  /// `adopted` is a NumPy array at `address`, or `None` for new memory.
  OwnedBlock(std::size_t bytes, nb::object adopted, std::uintptr_t address, std::optional<AllocKind> kind,
             const std::string& label, std::optional<int> device)
      : adopted_(std::move(adopted)) {
    const AllocOptions options = {.kind = kind, .label = label, .device = device};
    const bool allocates = adopted_.is_none();
    const GilRelease without_gil;
    MemoryManager& manager = MemoryManager::instance();
    if (allocates) {
      first_ = manager.allocate<std::byte>(bytes, options, {});
    } else if (bytes != 0) {
      first_ = pointer_at(address);
      manager.adopt(first_, bytes, options, {});
    }
    block_ = manager.find(first_).value_or(
        Block{nullptr, nullptr, 0, kind.value_or(AllocKind::HostPinned), device.value_or(current_device())});
    // On `sim`, NumPy plays the part of kernels, so it must be able to read the device side.
    if (first_ != nullptr && manager.backend() == "sim")
      detail::runtime().blocks.observers().expose_to_host(first_);
  }
  OwnedBlock(const OwnedBlock&) = delete;
  OwnedBlock& operator=(const OwnedBlock&) = delete;
  ~OwnedBlock() {
    const GilRelease without_gil;
    MemoryManager::instance().release(first_);
  }

  const Block& block() const { return block_; }
  const void* first() const { return first_; }

 private:
  nb::object adopted_;
  void* first_ = nullptr;
  Block block_ = {};
};

struct AccessGuardObject {
  detail::AccessGuard guard;
};

void sync_strided(Side to, std::uintptr_t origin, std::size_t element_bytes,
                  const std::vector<std::size_t>& shape, const std::vector<std::ptrdiff_t>& strides,
                  const StreamObject* stream) {
  std::vector<detail::Dimension> dimensions;
  for (std::size_t i = shape.size(); i-- > 0;) dimensions.push_back({shape[i], strides.at(i)});
  detail::sync_strided(to, pointer_at(origin), element_bytes, dimensions, StreamObject::of(stream), {});
}

/// Returns an object whose `__dlpack__` exports the memory, and keeps `owner` alive until the consumer has
/// finished.
nb::ndarray<nb::array_api> export_dlpack(nb::handle owner, std::uintptr_t data,
                                         const std::vector<std::size_t>& shape,
                                         const std::vector<std::int64_t>& strides, std::uint8_t code,
                                         std::uint8_t bits, int device_type, int device) {
  return {pointer_at(data), shape.size(),    shape.data(), owner,
          strides.data(),   {code, bits, 1}, device_type,  device};
}

void bind_enumerations(nb::module_& module) {
  // BEGIN GENERATED nanobind_enumerations core
  nb::enum_<AllocKind>(module, "Kind")
      .value("aligned", AllocKind::HostAligned)
      .value("pinned", AllocKind::HostPinned)
      .value("device", AllocKind::Device)
      .value("unified", AllocKind::Unified)
      .value("mapped", AllocKind::Mapped)
      .value("host_only", AllocKind::HostOnly)
      .value("system", AllocKind::System);
  nb::enum_<Side>(module, "Side").value("host", Side::Host).value("device", Side::Device);
  nb::enum_<Access>(module, "Access")
      .value("read", Access::Read)
      .value("write", Access::Write)
      .value("read_write", Access::ReadWrite);
  // END GENERATED
}

}  // namespace

void bind_blocks(nb::module_& module) {
  bind_enumerations(module);
  nb::class_<AccessGuardObject>(module, "AccessGuard")
      .def("end", [](AccessGuardObject& self) { self.guard = {}; }, WithoutGil());
  nb::class_<OwnedBlock>(module, "Block")
      .def(nb::init<std::size_t, nb::object, std::uintptr_t, std::optional<AllocKind>, const std::string&,
                    std::optional<int>>(),
           "bytes"_a, "adopted"_a.none(), "address"_a, "kind"_a.none(), "label"_a, "device"_a.none())
      .def_prop_ro("host", [](const OwnedBlock& self) { return address_of(self.block().host); })
      .def_prop_ro("device", [](const OwnedBlock& self) { return address_of(self.block().device); })
      .def_prop_ro("device_id", [](const OwnedBlock& self) { return self.block().device_id; })
      .def_prop_ro("kind", [](const OwnedBlock& self) { return self.block().kind; })
      .def(
          "on_host",
          [](const OwnedBlock& self, Access access) {
            detail::access_host(self.first(), self.block().bytes, access, {});
          },
          WithoutGil())
      .def(
          "on_device",
          [](const OwnedBlock& self, Access access, const StreamObject* stream) {
            return AccessGuardObject{detail::access_device(self.first(), self.block().bytes, access,
                                                           StreamObject::of(stream), {})};
          },
          "access"_a, "stream"_a.none(), WithoutGil())
      .def(
          "mark_modified",
          [](const OwnedBlock& self, Side side) {
            detail::mark_bytes_modified(self.first(), self.block().bytes, side, {});
          },
          WithoutGil())
      .def(
          "is_current",
          [](const OwnedBlock& self, Side side) {
            return detail::bytes_are_current(self.first(), self.block().bytes, side);
          },
          WithoutGil())
      .def("let_sides_differ", [](const OwnedBlock& self) { let_sides_differ(self.first()); }, WithoutGil());
  module.def("sync", &sync_strided, "to"_a, "origin"_a, "element_bytes"_a, "shape"_a, "strides"_a,
             "stream"_a.none(), WithoutGil());
  module.def("export_dlpack", &export_dlpack);
}

}  // namespace twinmem::python
