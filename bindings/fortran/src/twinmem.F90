! The one module that programs use. Every subroutine that can fail takes optional stat= and errmsg=. An argument of
! type(*) is a number or a logical, of any kind. Arrays of data are class(*), since type(*) takes no derived type that
! has type-bound or final procedures.
module twinmem
  use twinmem_base
  use twinmem_runtime
  use twinmem_streams
  use twinmem_owners
  use twinmem_arrays
  use twinmem_lookups
  use twinmem_moving
  use twinmem_directives
#ifdef TWINMEM_HAS_MPI
  use twinmem_fields
  use twinmem_plans
  use twinmem_halos
  use twinmem_messages
  use twinmem_particles
#endif
  implicit none
  private :: finish, finish_with, finish_text, copy_text, or_no_stream, refusal, int_of, c_array, described
  private :: c_plain_call, c_handle_call, c_stream_call, c_result_call, c_destructor, c_region, region_of, start_of
end module
