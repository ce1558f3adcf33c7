// Defines the module twinmem._mpi. If Python finds a bad argument to a collective call, it calls
// `fail_collective` or passes a `failed_field`, so that the other ranks fail too.
#include <twinmem/mpi/binding.hpp>

#include "parts.hpp"

namespace twinmem::python {
namespace {

void bind_enumerations(nb::module_& module) {
  using detail::Scalar;
  // BEGIN GENERATED nanobind_enumerations mpi
  nb::enum_<Scalar>(module, "Scalar")
      .value("opaque", Scalar::Opaque)
      .value("float32", Scalar::Float32)
      .value("float64", Scalar::Float64)
      .value("int32", Scalar::Int32)
      .value("int64", Scalar::Int64)
      .value("uint32", Scalar::UInt32)
      .value("uint64", Scalar::UInt64);
  nb::enum_<mpi::Centring>(module, "Centring")
      .value("cell", mpi::Centring::Cell)
      .value("face_x", mpi::Centring::FaceX)
      .value("face_y", mpi::Centring::FaceY)
      .value("edge_z", mpi::Centring::EdgeZ)
      .value("face_z", mpi::Centring::FaceZ)
      .value("edge_y", mpi::Centring::EdgeY)
      .value("edge_x", mpi::Centring::EdgeX)
      .value("vertex", mpi::Centring::Vertex);
  nb::enum_<mpi::ComponentAxis>(module, "ComponentAxis")
      .value("first", mpi::ComponentAxis::First)
      .value("last", mpi::ComponentAxis::Last);
  nb::enum_<mpi::Operation>(module, "Operation")
      .value("forward", mpi::Operation::Forward)
      .value("reverse_sum", mpi::Operation::ReverseSum)
      .value("reverse_min", mpi::Operation::ReverseMin)
      .value("reverse_max", mpi::Operation::ReverseMax)
      .value("shared_sum", mpi::Operation::SharedSum);
  nb::enum_<mpi::Reduce>(module, "Reduce")
      .value("sum", mpi::Reduce::Sum)
      .value("min", mpi::Reduce::Min)
      .value("max", mpi::Reduce::Max);
  nb::enum_<Transport>(module, "Transport")
      .value("auto", Transport::Auto)
      .value("staged", Transport::Staged)
      .value("direct", Transport::Direct)
      .value("ipc", Transport::Ipc)
      .value("nccl", Transport::Nccl);
  // END GENERATED
}

/// Takes the place of the call `name` of a communicator, a plan or a migration, and throws on every rank.
template <class Owner>
void fail_collective(const Owner& owner, const std::string& name, const std::string& message) {
  mpi::detail::Binding::before(owner, name, [&] { throw Error(message); });
}

void bind_failures(nb::module_& module) {
  module.def(
      "fail_collective",
      [](MPI_Fint comm, const std::string& name, const std::string& message) {
        fail_collective(MPI_Comm_f2c(comm), name, message);
      },
      WithoutGil());
  module.def("fail_collective", &fail_collective<mpi::Plan>, WithoutGil());
  module.def("fail_collective", &fail_collective<mpi::Migration>, WithoutGil());
}

void bind_ranks(nb::module_& module) {
  module.def("library_version", [] {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    return std::string(text.data());
  });
  module.def(
      "select_device", [](MPI_Fint comm) { return mpi::select_device(MPI_Comm_f2c(comm)); }, WithoutGil());
  module.def(
      "ranks_report",
      [](MPI_Fint comm, bool json) {
        const RanksReport all = mpi::report(MPI_Comm_f2c(comm));
        return json ? to_json(all) : to_table(all);
      },
      WithoutGil());
}

}  // namespace
}  // namespace twinmem::python

NB_MODULE(_mpi, module) {
  nanobind::module_::import_("twinmem._core");
  twinmem::python::bind_enumerations(module);
  twinmem::python::bind_fields(module);
  twinmem::python::bind_exchanges(module);
  twinmem::python::bind_plans(module);
  twinmem::python::bind_migration(module);
  twinmem::python::bind_redistribution(module);
  twinmem::python::bind_failures(module);
  twinmem::python::bind_ranks(module);
}
