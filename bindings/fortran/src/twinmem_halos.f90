!> Plain and bound exchanges, and sums. For patches, fields(patch, field) has a column for each field.
module twinmem_halos
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  use twinmem_plans, only: twinmem_halo_plan
  implicit none
  private
  public :: twinmem_halo_exchange, twinmem_halo_begin, twinmem_halo_progress, twinmem_halo_end, twinmem_halo_bind
  public :: twinmem_bind_allreduce, twinmem_bound_destroy, twinmem_bound_start, twinmem_bound_finish
  public :: twinmem_bound_enqueue, twinmem_bound_check

  !> The values of ::twinmem_operation in C.
  integer(c_int), parameter, public :: TWINMEM_FORWARD = 0, TWINMEM_REVERSE_SUM = 1, TWINMEM_REVERSE_MIN = 2, &
    TWINMEM_REVERSE_MAX = 3, TWINMEM_SHARED_SUM = 4
  !> The values of ::twinmem_reduce in C.
  integer(c_int), parameter, public :: TWINMEM_SUM = 0, TWINMEM_MIN = 1, TWINMEM_MAX = 2

  !> As ::twinmem_exchange in C.
  type, bind(c), public :: twinmem_exchange
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> As ::twinmem_bound in C.
  type, bind(c), public :: twinmem_bound
    type(c_ptr), private :: handle = c_null_ptr
  end type

  procedure(c_destructor), bind(c, name='twinmem_bound_destroy') :: c_bound_destroy
  procedure(c_stream_call), bind(c, name='twinmem_bound_start') :: c_bound_start
  procedure(c_stream_call), bind(c, name='twinmem_bound_finish') :: c_bound_finish
  procedure(c_stream_call), bind(c, name='twinmem_bound_enqueue') :: c_bound_enqueue
  procedure(c_handle_call), bind(c, name='twinmem_bound_check') :: c_bound_check
  procedure(c_result_call), bind(c, name='twinmem_halo_progress') :: c_halo_progress

  interface
    integer(c_int) function c_exchange(plan, fields, depth, stream, operation, begun, bound) &
        bind(c, name='twinmem_fortran_exchange')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: fields(..)
      type(*), intent(in), optional :: depth(..), operation(..)
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout), optional :: begun, bound
    end function
    integer(c_int) function c_bind_allreduce(bound, comm, values, reduce, transport, timeout) &
        bind(c, name='twinmem_fortran_bind_allreduce')
      import
      type(c_ptr), intent(inout) :: bound
      type(*), intent(in) :: comm(..), reduce(..)
      type(twinmem_field), intent(in) :: values
      type(*), intent(in), optional :: transport(..), timeout(..)
    end function
    integer(c_int) function c_end(exchange) bind(c, name='twinmem_halo_end')
      import
      type(c_ptr), intent(inout) :: exchange
    end function
  end interface

contains

  !> As ::twinmem_halo_exchange in C.
  subroutine twinmem_halo_exchange(plan, fields, depth, stream, operation, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(*), intent(in), optional :: depth(..), operation(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_exchange(plan, fields, depth, or_no_stream(stream), operation), stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_begin in C.
  subroutine twinmem_halo_begin(plan, fields, exchange, depth, stream, operation, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(twinmem_exchange), intent(out) :: exchange
    type(*), intent(in), optional :: depth(..), operation(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_exchange(plan, fields, depth, or_no_stream(stream), operation, begun=exchange%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_progress in C.
  subroutine twinmem_halo_progress(exchange, done, stat, errmsg)
    type(twinmem_exchange), intent(in) :: exchange
    type(*), optional :: done(..)
    include 'stat.inc'
    integer(c_int) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_halo_progress(exchange%handle, answer)
    call finish_with(status, int(answer, c_int64_t), done, stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_end in C.
  subroutine twinmem_halo_end(exchange, stat, errmsg)
    type(twinmem_exchange), intent(inout) :: exchange
    include 'stat.inc'
    call finish(c_end(exchange%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_bind in C.
  subroutine twinmem_halo_bind(plan, fields, bound, depth, operation, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(twinmem_bound), intent(out) :: bound
    type(*), intent(in), optional :: depth(..), operation(..)
    include 'stat.inc'
    call finish(c_exchange(plan, fields, depth, c_null_ptr, operation, bound=bound%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_bind_allreduce in C. values is a scalar or a contiguous array.
  subroutine twinmem_bind_allreduce(comm, values, reduce, bound, transport, timeout, stat, errmsg)
    type(*), intent(in) :: comm(..), reduce(..)
    type(twinmem_field), intent(in) :: values
    type(twinmem_bound), intent(out) :: bound
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call finish(c_bind_allreduce(bound%handle, comm, values, reduce, transport, timeout), stat, errmsg)
  end subroutine

  !> As ::twinmem_bound_destroy in C.
  subroutine twinmem_bound_destroy(bound)
    type(twinmem_bound), intent(inout) :: bound
    call c_bound_destroy(bound%handle)
  end subroutine

  !> As ::twinmem_bound_start in C.
  subroutine twinmem_bound_start(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_bound_start(bound%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_bound_finish in C.
  subroutine twinmem_bound_finish(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_bound_finish(bound%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_bound_enqueue in C.
  subroutine twinmem_bound_enqueue(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_bound_enqueue(bound%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_bound_check in C.
  subroutine twinmem_bound_check(bound, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    include 'stat.inc'
    call finish(c_bound_check(bound%handle), stat, errmsg)
  end subroutine

end module
