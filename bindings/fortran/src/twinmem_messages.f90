!> Messages from and to either side of a contiguous array. A datatype is an integer or mpi_f08's.
module twinmem_messages
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  implicit none
  private
  public :: twinmem_isend, twinmem_irecv, twinmem_request_wait, twinmem_request_test

  !> As ::twinmem_request in C.
  type, bind(c), public :: twinmem_request
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> Of a message that has arrived. It has the sender, the tag and the length.
  type, bind(c), public :: twinmem_message_status
    integer(c_int) :: source = 0, tag = 0
    integer(c_int64_t) :: bytes = 0
  end type

  interface
    integer(c_int) function c_post(sends, buffer, datatype, peer, tag, comm, stream, request) &
        bind(c, name='twinmem_fortran_post_message')
      import
      logical(c_bool), value :: sends
      type(twinmem_field), intent(in) :: buffer
      type(*), intent(in) :: datatype(..), peer(..), tag(..), comm(..)
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_complete(request, done, status) bind(c, name='twinmem_fortran_wait_or_test')
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(inout), optional :: done
      type(twinmem_message_status), intent(inout), optional :: status
    end function
  end interface

contains

  !> As ::twinmem_isend in C.
  subroutine twinmem_isend(buffer, datatype, to, tag, comm, request, stream, stat, errmsg)
    type(twinmem_field), intent(in) :: buffer
    type(*), intent(in) :: datatype(..), to(..), tag(..), comm(..)
    type(twinmem_request), intent(out) :: request
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_post(.true._c_bool, buffer, datatype, to, tag, comm, or_no_stream(stream), request%handle), stat, &
        errmsg)
  end subroutine

  !> As ::twinmem_irecv in C.
  subroutine twinmem_irecv(buffer, datatype, from, tag, comm, request, stream, stat, errmsg)
    type(twinmem_field), intent(in) :: buffer
    type(*), intent(in) :: datatype(..), from(..), tag(..), comm(..)
    type(twinmem_request), intent(out) :: request
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_post(.false._c_bool, buffer, datatype, from, tag, comm, or_no_stream(stream), request%handle), &
        stat, errmsg)
  end subroutine

  !> As ::twinmem_request_wait in C.
  subroutine twinmem_request_wait(request, status, stat, errmsg)
    type(twinmem_request), intent(inout) :: request
    type(twinmem_message_status), intent(out), optional :: status
    include 'stat.inc'
    call finish(c_complete(request%handle, status=status), stat, errmsg)
  end subroutine

  !> As ::twinmem_request_test in C.
  subroutine twinmem_request_test(request, done, status, stat, errmsg)
    type(twinmem_request), intent(inout) :: request
    type(*) :: done(..)
    type(twinmem_message_status), intent(out), optional :: status
    include 'stat.inc'
    integer(c_int) :: outcome, answer
    answer = 0
    outcome = c_complete(request%handle, answer, status)
    call finish_with(outcome, int(answer, c_int64_t), done, stat, errmsg)
  end subroutine

end module
