#pragma once

namespace twinmem::detail {

/// The base of a polymorphic class whose objects are neither copied nor moved.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

}  // namespace twinmem::detail
