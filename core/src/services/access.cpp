#include "services/access.hpp"

#include "front/runtime.hpp"

namespace twinmem::detail::services {

Operand operand_at(std::string_view operation, const void* ptr, std::size_t bytes) {
  return runtime().mirrors.operand(operation, ptr, bytes);
}

Lease touch(const Operand& operand, Access access, const StreamRef& stream) {
  return runtime().mirrors.touch(operand, access, stream);
}

void wrote(const Operand& operand) { runtime().mirrors.wrote(operand); }

}  // namespace twinmem::detail::services
