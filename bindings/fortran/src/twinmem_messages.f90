!> Sends and receives point-to-point messages, from and to either side of a contiguous array.
module twinmem_messages
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  implicit none
  private
  public :: twinmem_isend, twinmem_irecv, twinmem_request_wait, twinmem_request_test

  !> Refers to a message in flight, which twinmem_request_wait or twinmem_request_test completes.
  type, bind(c), public :: twinmem_request
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> Describes a message that has arrived.
  type, bind(c), public :: twinmem_message_status
    integer(c_int) :: source = 0  !< Holds the sender's rank.
    integer(c_int) :: tag = 0  !< Holds the message's tag.
    integer(c_int64_t) :: bytes = 0  !< Holds the message's length in bytes.
  end type

  interface
    integer(c_int) function c_post_message(sends, buffer, datatype, peer, tag, comm, stream, request) &
        bind(c, name='twinmem_fortran_post_message')
      import
      logical(c_bool), value :: sends
      type(twinmem_field), intent(in) :: buffer
      type(*), intent(in) :: datatype(..), peer(..), tag(..), comm(..)
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_wait_or_test(request, done, status) bind(c, name='twinmem_fortran_wait_or_test')
      import
      type(c_ptr), intent(inout) :: request
      integer(c_int), intent(inout), optional :: done
      type(twinmem_message_status), intent(inout), optional :: status
    end function
  end interface

contains

  !> Starts a send from the host or the device. The data travels as one ordinary message, so the receiver may use plain
  !! MPI. The call blocks for earlier work on the stream, but not for the receiver.
  !! \param buffer is a twinmem_field of a scalar or a contiguous array, all of which is sent.
  !! \param datatype is the MPI datatype. It may be a derived datatype, on either side.
  !! \param to is the receiver's rank.
  !! \param tag is the message's tag.
  !! \param comm is the communicator.
  !! \param request receives the new request.
  !! \param stream is the stream whose earlier work the send waits for. It must outlive the request. With no stream, the
  !!   send waits for all device work.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if the array has no such side, or TWINMEM_ERROR if it is not
  !!   contiguous, if its size is not a multiple of the datatype's extent, or if MPI fails.
  subroutine twinmem_isend(buffer, datatype, to, tag, comm, request, stream, stat, errmsg)
    type(twinmem_field), intent(in) :: buffer
    type(*), intent(in) :: datatype(..), to(..), tag(..), comm(..)
    type(twinmem_request), intent(out) :: request
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_post_message(.true._c_bool, buffer, datatype, to, tag, comm, stream_or_null(stream), &
        request%handle), stat, errmsg)
  end subroutine

  !> Starts a receive into host or device memory, and does not wait for the message. For device memory, completing the
  !! request queues an upload on the stream. Do not touch the buffer until the request is complete and that upload has
  !! finished.
  !! \param buffer is a twinmem_field of a scalar or a contiguous array, whose size limits the message.
  !! \param datatype is the MPI datatype. It may be a derived datatype, on either side.
  !! \param from is the sender's rank, or MPI_ANY_SOURCE.
  !! \param tag is the message's tag, or MPI_ANY_TAG.
  !! \param comm is the communicator.
  !! \param request receives the new request.
  !! \param stream is the stream that the upload runs on, and must outlive the request. With no stream, the upload is
  !!   complete when the request is.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if the array has no such side, or TWINMEM_ERROR if it is not
  !!   contiguous, if its size is not a multiple of the datatype's extent, or if MPI fails.
  subroutine twinmem_irecv(buffer, datatype, from, tag, comm, request, stream, stat, errmsg)
    type(twinmem_field), intent(in) :: buffer
    type(*), intent(in) :: datatype(..), from(..), tag(..), comm(..)
    type(twinmem_request), intent(out) :: request
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_post_message(.false._c_bool, buffer, datatype, from, tag, comm, stream_or_null(stream), &
        request%handle), stat, errmsg)
  end subroutine

  !> Blocks until MPI has finished a message, and then queues the upload of any received bytes on the request's stream.
  !! \param request is the request, which is freed and becomes null even if the call fails. A null request is ignored.
  !! \param status receives the message's sender, tag and length.
  !! \param stat,errmsg report TWINMEM_ERROR if MPI has failed.
  subroutine twinmem_request_wait(request, status, stat, errmsg)
    type(twinmem_request), intent(inout) :: request
    type(twinmem_message_status), intent(out), optional :: status
    include 'stat.inc'
    call set_stat(c_wait_or_test(request%handle, status=status), stat, errmsg)
  end subroutine

  !> Completes a request if MPI has finished its message, and then queues the upload of any received bytes on the
  !! request's stream. The call does not wait for the message.
  !! \param request is the request, which is freed and becomes null if it is complete or has failed.
  !! \param done is set to true if the request is complete or null.
  !! \param status receives a complete message's sender, tag and length.
  !! \param stat,errmsg report TWINMEM_ERROR if MPI has failed.
  subroutine twinmem_request_test(request, done, status, stat, errmsg)
    type(twinmem_request), intent(inout) :: request
    type(*) :: done(..)
    type(twinmem_message_status), intent(out), optional :: status
    include 'stat.inc'
    integer(c_int) :: final_status, c_result
    c_result = 0
    final_status = c_wait_or_test(request%handle, c_result, status)
    call set_stat_and_integer(final_status, int(c_result, c_int64_t), done, stat, errmsg)
  end subroutine

end module
