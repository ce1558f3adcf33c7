! The one module that programs use. Every subroutine that can fail takes optional stat= and errmsg=.
module twinmem
  use twinmem_base
  use twinmem_runtime
  use twinmem_arrays
  use twinmem_moving
#ifdef TWINMEM_HAS_MPI
  use twinmem_halos
#endif
  implicit none
  private :: finish, copy_text, or_no_stream, refusal, c_facts, facts_of, c_region, region_of
end module
