!> OpenACC and OpenMP offload on twinmem's mirrors.
module twinmem_directives
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_arrays, only: start_of
  implicit none
  private
  public :: twinmem_make_present, twinmem_openacc_stream

  !> The values of ::twinmem_directives in C.
  integer(c_int), parameter, public :: TWINMEM_NO_DIRECTIVES = 0, TWINMEM_OPENACC = 1, TWINMEM_OPENMP = 2

  interface
    integer(c_int) function c_make_present(address, directives) bind(c, name='twinmem_make_present')
      import
      type(c_ptr), value :: address
      integer(c_int), value :: directives
    end function
    integer(c_int) function c_openacc_stream(queue, stream) bind(c, name='twinmem_openacc_stream')
      import
      integer(c_int), value :: queue
      type(c_ptr), intent(inout) :: stream
    end function
  end interface

contains

  !> As ::twinmem_make_present in C.
  subroutine twinmem_make_present(array, directives, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: directives(..)
    include 'stat.inc'
    type(c_ptr) :: start
    integer(c_int) :: status
    status = start_of(array, start)
    if (status == TWINMEM_SUCCESS) status = c_make_present(start, int_of(directives))
    call finish(status, stat, errmsg)
  end subroutine

  !> As ::twinmem_openacc_stream in C.
  subroutine twinmem_openacc_stream(queue, stream, stat, errmsg)
    type(*), intent(in) :: queue(..)
    type(c_ptr), intent(out) :: stream
    include 'stat.inc'
    stream = c_null_ptr
    call finish(c_openacc_stream(int_of(queue), stream), stat, errmsg)
  end subroutine

end module
