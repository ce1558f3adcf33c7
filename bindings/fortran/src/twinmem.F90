! This is the one module that programs use. Every subroutine that can fail ends with optional stat and errmsg arguments.
! An argument of type(*) is a number or a logical of any kind. Arrays of data are class(*), because type(*) accepts no
! derived type that has type-bound or final procedures.
module twinmem
  use twinmem_constants
  use twinmem_runtime
  use twinmem_streams
  use twinmem_owners
  use twinmem_arrays
  use twinmem_lookups
  use twinmem_moving
  use twinmem_directives
#ifdef TWINMEM_HAS_MPI
  use twinmem_fields
  use twinmem_decomposition
  use twinmem_plans
  use twinmem_halos
  use twinmem_reductions
  use twinmem_redistributions
  use twinmem_messages
  use twinmem_particles
#endif
  implicit none
end module
