!> Exchanges halos and reduces values over ranks, either at once or as bound exchanges that run on a stream.
module twinmem_halos
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_fields
  use twinmem_plans, only: twinmem_halo_plan
  implicit none
  private
  public :: twinmem_halo_exchange, twinmem_halo_begin, twinmem_halo_progress, twinmem_halo_end, twinmem_halo_bind
  public :: twinmem_bind_allreduce

  !> Refers to an exchange in flight, which twinmem_halo_end completes.
  type, bind(c), public :: twinmem_exchange
    type(c_ptr), private :: handle = c_null_ptr
  end type

  ! BEGIN GENERATED fortran_declarations bound
  !> Refers to an exchange, an allreduce, a reduction or a redistribution whose arrays are fixed. Its calls only put
  !! work on a stream, and can be captured in a graph. Ranks start their bound exchanges in the same order. On `cpu`,
  !! and where a peer is reached through MPI below `MPI_THREAD_MULTIPLE`, the calls block for the peers.
  type, bind(c), public :: twinmem_bound
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_bound_destroy, twinmem_bound_start, twinmem_bound_finish, twinmem_bound_enqueue, &
    twinmem_bound_check
  procedure(c_destructor), bind(c, name='twinmem_bound_destroy') :: c_bound_destroy
  procedure(c_stream_call), bind(c, name='twinmem_bound_start') :: c_bound_start
  procedure(c_stream_call), bind(c, name='twinmem_bound_finish') :: c_bound_finish
  procedure(c_stream_call), bind(c, name='twinmem_bound_enqueue') :: c_bound_enqueue
  procedure(c_handle_call), bind(c, name='twinmem_bound_check') :: c_bound_check
  ! END GENERATED

  procedure(c_result_call), bind(c, name='twinmem_halo_progress') :: c_halo_progress

  interface
    integer(c_int) function c_exchange(plan, fields, depth, stream, operation, axes, exchange, bound) &
        bind(c, name='twinmem_fortran_exchange')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: fields(..)
      type(*), intent(in), optional :: depth(..), operation(..), axes(..)
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout), optional :: exchange, bound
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

  !> Exchanges the ghosts of some fields, and applies the fields' boundary conditions at walls. The call is collective.
  !! It blocks until earlier work on the stream has finished and the peers' data has arrived, and then queues the
  !! unpacking. With no stream, it is complete on return.
  !! \param plan is a plan of any kind.
  !! \param fields is one field or a list of fields, in the same order on every rank. With a plan on patches, pass a
  !!   two-dimensional array `fields(patch, field)`, unless this rank has exactly one patch.
  !! \param depth is the number of ghost layers to exchange, and by default all. A plan on a mesh takes no depth.
  !! \param stream is the stream whose earlier work the exchange waits for. With no stream, the exchange waits for all
  !!   device work.
  !! \param operation is one of the constants such as TWINMEM_REVERSE_SUM, and by default TWINMEM_FORWARD.
  !! \param stat,errmsg report TWINMEM_ERROR or TWINMEM_INVALID_POINTER for a bad field, before anything is sent. The
  !!   status is TWINMEM_ERROR if a peer has failed, has timed out, or has passed different types, depth, operation or
  !!   axes.
  !! \param axes has a logical for each axis of the plan, and is given by keyword. An axis that is false is not
  !!   exchanged, which suits one sweep of a dimensionally split scheme. By default all axes are exchanged.
  subroutine twinmem_halo_exchange(plan, fields, depth, stream, operation, stat, errmsg, axes)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(*), intent(in), optional :: depth(..), operation(..), axes(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_exchange(plan, fields, depth, stream_or_null(stream), operation, axes), stat, errmsg)
  end subroutine

  !> Packs and sends some fields, so that other work can run until twinmem_halo_end. Until then, do not touch the values
  !! that the exchange receives into. The call is collective, and may block for earlier work on the stream. The first
  !! call with each combination of types, depth and operation also waits for the peers, to check that they pass the
  !! same.
  !! \param plan is a plan of any kind.
  !! \param fields is one field or a list of fields, in the same order on every rank. With a plan on patches, pass a
  !!   two-dimensional array `fields(patch, field)`, unless this rank has exactly one patch.
  !! \param exchange receives the exchange in flight.
  !! \param depth is the number of ghost layers to exchange, and by default all. A plan on a mesh takes no depth.
  !! \param stream is the stream whose earlier work the exchange waits for. With no stream, the exchange waits for all
  !!   device work.
  !! \param operation is one of the constants such as TWINMEM_REVERSE_SUM, and by default TWINMEM_FORWARD.
  !! \param stat,errmsg report TWINMEM_ERROR or TWINMEM_INVALID_POINTER for a bad field, before anything is sent. The
  !!   status is TWINMEM_ERROR if a peer has failed, has timed out, or has passed different types, depth, operation or
  !!   axes.
  !! \param axes has a logical for each axis of the plan, and is given by keyword. An axis that is false is not
  !!   exchanged, which suits one sweep of a dimensionally split scheme. By default all axes are exchanged.
  subroutine twinmem_halo_begin(plan, fields, exchange, depth, stream, operation, stat, errmsg, axes)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(twinmem_exchange), intent(out) :: exchange
    type(*), intent(in), optional :: depth(..), operation(..), axes(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_exchange(plan, fields, depth, stream_or_null(stream), operation, axes, exchange=exchange%handle), &
        stat, errmsg)
  end subroutine

  !> Lets MPI make progress on an exchange. It does not wait for a peer.
  !! \param exchange comes from twinmem_halo_begin. A null exchange counts as done.
  !! \param done is set to true once twinmem_halo_end would not wait for a peer.
  !! \param stat,errmsg report TWINMEM_ERROR if a peer has failed or timed out.
  subroutine twinmem_halo_progress(exchange, done, stat, errmsg)
    type(twinmem_exchange), intent(in) :: exchange
    type(*), optional :: done(..)
    include 'stat.inc'
    integer(c_int) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_halo_progress(exchange%handle, c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), done, stat, errmsg)
  end subroutine

  !> Blocks until the peers' data has arrived, and queues the unpacking on the exchange's stream. With no stream, the
  !! exchange is complete on return.
  !! \param exchange is the exchange, which is freed and becomes null even if the call fails. A null exchange is
  !!   ignored.
  !! \param stat,errmsg report TWINMEM_ERROR if a peer has failed or timed out.
  subroutine twinmem_halo_end(exchange, stat, errmsg)
    type(twinmem_exchange), intent(inout) :: exchange
    include 'stat.inc'
    call set_stat(c_end(exchange%handle), stat, errmsg)
  end subroutine

  !> Sets up an exchange of fields at fixed addresses. Each run of this bound exchange, called a round, then only puts
  !! work on a stream. The call is collective, and blocks.
  !! \param plan is a plan of any kind, which must outlive the bound exchange's last round.
  !! \param fields is one field or a list of fields, in the same order on every rank. With a plan on patches, pass a
  !!   two-dimensional array `fields(patch, field)`, unless this rank has exactly one patch.
  !! \param bound receives the bound exchange.
  !! \param depth is the number of ghost layers to exchange, and by default all. A plan on a mesh takes no depth.
  !! \param operation is one of the constants such as TWINMEM_REVERSE_SUM, and by default TWINMEM_FORWARD.
  !! \param stat,errmsg report a failure on every rank, with the plan unchanged, if any rank has a bad field or if the
  !!   ranks' arguments do not match.
  !! \param axes has a logical for each axis of the plan, and is given by keyword. An axis that is false is not
  !!   exchanged, which suits one sweep of a dimensionally split scheme. By default all axes are exchanged.
  subroutine twinmem_halo_bind(plan, fields, bound, depth, operation, stat, errmsg, axes)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(..)
    type(twinmem_bound), intent(out) :: bound
    type(*), intent(in), optional :: depth(..), operation(..), axes(..)
    include 'stat.inc'
    call set_stat(c_exchange(plan, fields, depth, c_null_ptr, operation, axes, bound=bound%handle), stat, errmsg)
  end subroutine

  !> Sets up an in-place allreduce as a bound exchange. Each round then only puts work on a stream. For a given number
  !! of ranks, every rank gets the same bits in every run. The call is collective, and blocks.
  !! \param comm is the communicator to reduce over.
  !! \param values is a twinmem_field of a scalar or a contiguous array. Its elements are integers or reals of 4 or 8
  !!   bytes, or complex numbers of two such reals.
  !! \param reduce is TWINMEM_SUM, TWINMEM_MIN or TWINMEM_MAX. Complex numbers have only a sum.
  !! \param bound receives the bound exchange.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which an exchange stops waiting for a peer and fails. By default
  !!   there is no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if the ranks differ in the type, the count or the reduction,
  !!   or if the type does not support the reduction.
  subroutine twinmem_bind_allreduce(comm, values, reduce, bound, transport, timeout, stat, errmsg)
    type(*), intent(in) :: comm(..), reduce(..)
    type(twinmem_field), intent(in) :: values
    type(twinmem_bound), intent(out) :: bound
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_bind_allreduce(bound%handle, comm, values, reduce, transport, timeout), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures bound

  !> Destroys a bound exchange. Rounds that are queued still complete, and the call waits for the device only if the
  !! exchange has been in a CUDA capture of your own. If a round gave wrong values and no call has reported that, it
  !! prints the cause and ends the process.
  !! \param bound is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_bound_destroy(bound)
    type(twinmem_bound), intent(inout) :: bound
    call c_bound_destroy(bound%handle)
  end subroutine

  !> Starts a round, which packs and sends. Until the round has finished, do not touch the values that it receives into.
  !! With a stream, the call normally only queues work.
  !! \param bound is the bound exchange.
  !! \param stream is the stream that packs, after its earlier work. With no stream, packing waits for all device work,
  !!   and the call blocks.
  !! \param stat,errmsg report TWINMEM_ERROR if a round has already started, or any failure that twinmem_bound_check
  !!   reports.
  subroutine twinmem_bound_start(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_bound_start(bound%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Finishes the round that has started. With a stream, the call normally only queues work.
  !! \param bound is the bound exchange.
  !! \param stream is the stream whose later work sees the values that have arrived. It need not be the stream of the
  !!   start. With no stream, the round is complete on return.
  !! \param stat,errmsg report TWINMEM_ERROR if no round has started, or any failure that twinmem_bound_check reports.
  subroutine twinmem_bound_finish(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_bound_finish(bound%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Starts a round and finishes it. With a stream, the call normally only queues work.
  !! \param bound is the bound exchange.
  !! \param stream is the stream that the round runs on. With no stream, the round follows all device work, and is
  !!   complete on return.
  !! \param stat,errmsg report TWINMEM_ERROR if a round has already started, or any failure that twinmem_bound_check
  !!   reports.
  subroutine twinmem_bound_enqueue(bound, stream, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_bound_enqueue(bound%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Reports whether a bound exchange has failed. It does not block. twinmem's own waits report the same failures, so
  !! call it after a wait through CUDA.
  !! \param bound is the bound exchange.
  !! \param stat,errmsg report TWINMEM_ERROR if a peer has failed, has destroyed its exchange or has timed out, or if
  !!   the plan has been rebuilt or destroyed. The status is TWINMEM_INVALID_POINTER if a field's block has been
  !!   released or resized.
  subroutine twinmem_bound_check(bound, stat, errmsg)
    type(twinmem_bound), intent(in) :: bound
    include 'stat.inc'
    call set_stat(c_bound_check(bound%handle), stat, errmsg)
  end subroutine

  ! END GENERATED

end module
