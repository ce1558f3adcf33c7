!> Lets OpenACC and OpenMP offload use twinmem's mirrors.
module twinmem_directives
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_make_present, twinmem_openacc_stream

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

  !> Maps a block in OpenACC or OpenMP, so that `present` and `map` clauses find its mirror. The mapping ends when the
  !! block is released or resized. The call copies nothing and does not block, except to restore an evicted mirror.
  !! \param array is a contiguous array or an element in the block, or its address as a `c_ptr`.
  !! \param directives is TWINMEM_OPENACC or TWINMEM_OPENMP.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the block has two sides. The status is TWINMEM_ERROR if
  !!   the program has no such runtime, if regions do not run on the mirror's device, or if the array is already mapped
  !!   to other memory.
  subroutine twinmem_make_present(array, directives, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: directives(..)
    include 'stat.inc'
    type(c_ptr) :: start
    integer(c_int) :: status
    status = start_address_of(array, start)
    if (status == TWINMEM_SUCCESS) status = c_make_present(start, to_c_int(directives))
    call set_stat(status, stat, errmsg)
  end subroutine

  !> Finds the CUDA stream that an OpenACC queue uses on the calling thread's device. It does not wait for device work.
  !! \param queue is the argument of an `async` clause, or `acc_async_noval` for a bare `async`.
  !! \param stream receives the stream. It receives `c_null_ptr` for `acc_async_sync`, and if regions run on the host.
  !! \param stat,errmsg report TWINMEM_ERROR for any other negative queue, or if the program has no OpenACC runtime.
  subroutine twinmem_openacc_stream(queue, stream, stat, errmsg)
    type(*), intent(in) :: queue(..)
    type(c_ptr), intent(out) :: stream
    include 'stat.inc'
    stream = c_null_ptr
    call set_stat(c_openacc_stream(to_c_int(queue), stream), stat, errmsg)
  end subroutine

end module
