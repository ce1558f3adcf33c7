// Binds `Field` and `Boundary`.
#include <set>

#include "parts.hpp"

namespace twinmem::python {
namespace {

using mpi::Boundary;
using mpi::Field;
using nb::literals::operator""_a;

/// Returns a copy of `name` that is never freed. Equal names get the same address. The GIL guards the set.
const char* interned(const std::string& name) {
  static auto* const names = new std::set<std::string>;
  return names->insert(name).first->c_str();
}

Field field_of(std::uintptr_t data, std::size_t element_bytes, detail::Scalar scalar, bool complex,
               const std::optional<std::string>& type_name, const std::vector<std::size_t>& extents,
               const std::vector<std::size_t>& strides) {
  mpi::detail::ArrayShape shape = {.rank = extents.size()};
  for (std::size_t i = 0; i < shape.rank; ++i) {
    shape.extents.at(i) = extents[i];
    shape.strides.at(i) = strides.at(i);
  }
  return Field({.data = pointer_at(data),
                .element_bytes = element_bytes,
                .scalar = scalar,
                .shape = shape,
                .complex = complex,
                .type_name = type_name ? interned(*type_name) : nullptr});
}

/// Joins the fields of single arrays, which have one type. A rank with no patches sends nothing, and gets a
/// type that suits every operation.
Field patch_field(const Fields& arrays) {
  mpi::detail::FieldSpec model = arrays.empty() ? mpi::field<double>(nullptr).spec() : arrays.front().spec();
  model.data = nullptr;
  model.shape.reset();
  return mpi::detail::joined_field(Field(model), arrays, [](const Field& array) { return array; });
}

}  // namespace

void bind_fields(nb::module_& module) {
  nb::class_<Boundary>(module, "Boundary",
                       "Says what a forward exchange writes into the ghosts beyond a wall.")
      .def_static("keep", &Boundary::keep, "Leaves the ghosts unchanged, which is the default.")
      .def_static("even", &Boundary::even, "Fills each ghost with the reflected value.")
      .def_static("odd", &Boundary::odd, "about"_a = 0.0,
                  "Fills each ghost with 2 * about minus the reflected value.")
      .def_static("nearest", &Boundary::nearest, "Fills each ghost with the last value inside the wall.")
      .def_static("constant", &Boundary::constant, "value"_a, "Fills each ghost with the value.");
  nb::class_<Field>(module, "Field")
      .def(nb::init<>())
      .def("order", &Field::order)
      .def("dimensions",
           [](const Field& self, const std::string& letters) { return self.dimensions(letters); })
      .def("centred", &Field::centred)
      .def("components", &Field::components)
      .def("boundary", &Field::boundary);
  module.def("field", &field_of, "data"_a, "element_bytes"_a, "scalar"_a, "complex"_a, "type_name"_a.none(),
             "extents"_a, "strides"_a);
  module.attr("max_dimensions") = mpi::detail::ArrayShape::max_rank;
  module.def("patch_field", &patch_field);
  module.def("failed_field", [](const std::string& message) {
    return Field({.refusal = std::make_exception_ptr(Error(message))});
  });
}

}  // namespace twinmem::python
