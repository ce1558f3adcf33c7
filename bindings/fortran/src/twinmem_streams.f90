!> Creates and uses streams, events and graphs. A stream is a `c_ptr` that holds a `cudaStream_t`, or comes from
!! twinmem_stream_create. An absent or null stream means "no stream", and not CUDA's default stream.
module twinmem_streams
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_stream_create, twinmem_stream_destroy, twinmem_stream_wait, twinmem_stream_enqueue
  public :: twinmem_stream_borrow, twinmem_stream_give_back, twinmem_event_create, twinmem_graph_create

  ! BEGIN GENERATED fortran_declarations event
  !> Refers to a point on a stream. An event that has never been recorded counts as complete.
  type, bind(c), public :: twinmem_event
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_event_destroy, twinmem_event_record, twinmem_event_done, twinmem_event_wait, twinmem_event_order
  procedure(c_destructor), bind(c, name='twinmem_event_destroy') :: c_event_destroy
  procedure(c_stream_call), bind(c, name='twinmem_event_record') :: c_event_record
  procedure(c_result_call), bind(c, name='twinmem_event_done') :: c_event_done
  procedure(c_handle_call), bind(c, name='twinmem_event_wait') :: c_event_wait
  procedure(c_stream_call), bind(c, name='twinmem_event_order') :: c_event_order
  ! END GENERATED

  ! BEGIN GENERATED fortran_declarations graph
  !> Refers to stream work that is recorded once and launched many times. One thread uses a graph at a time.
  type, bind(c), public :: twinmem_graph
    type(c_ptr), private :: handle = c_null_ptr
  end type
  public :: twinmem_graph_destroy, twinmem_graph_launch
  procedure(c_destructor), bind(c, name='twinmem_graph_destroy') :: c_graph_destroy
  procedure(c_stream_call), bind(c, name='twinmem_graph_launch') :: c_graph_launch
  ! END GENERATED

  abstract interface
    integer(c_int) function c_constructor(handle) bind(c)
      import
      type(c_ptr), intent(inout) :: handle
    end function
  end interface
  procedure(c_constructor), bind(c, name='twinmem_stream_create') :: c_stream_create
  procedure(c_constructor), bind(c, name='twinmem_event_create') :: c_event_create
  procedure(c_handle_call), bind(c, name='twinmem_stream_destroy') :: c_stream_destroy
  procedure(c_handle_call), bind(c, name='twinmem_stream_wait') :: c_stream_wait
  procedure(c_handle_call), bind(c, name='twinmem_stream_borrow') :: c_stream_borrow
  procedure(c_handle_call), bind(c, name='twinmem_stream_give_back') :: c_stream_give_back

  interface
    integer(c_int) function c_stream_enqueue(stream, host_work, argument) bind(c, name='twinmem_stream_enqueue')
      import
      type(c_ptr), value :: stream, argument
      type(c_funptr), value :: host_work
    end function
    integer(c_int) function c_graph_create(stream, work, argument, graph) bind(c, name='twinmem_graph_create')
      import
      type(c_ptr), value :: stream, argument
      type(c_funptr), value :: work
      type(c_ptr), intent(inout) :: graph
    end function
  end interface

contains

  !> Creates a non-blocking stream on the current device. twinmem knows this stream's lifetime, so allocation and
  !! tracked access on it need no events. The stream does not wait for CUDA's default stream, and the default stream
  !! does not wait for it. The call does not block.
  !! \param stream receives the new stream, which is a `cudaStream_t` on the `cuda` backend.
  !! \param stat,errmsg report TWINMEM_ERROR if the device cannot create a stream.
  subroutine twinmem_stream_create(stream, stat, errmsg)
    type(c_ptr), intent(out) :: stream
    include 'stat.inc'
    stream = c_null_ptr
    call set_stat(c_stream_create(stream), stat, errmsg)
  end subroutine

  !> Blocks until a stream's work is complete, and destroys the stream.
  !! \param stream comes from twinmem_stream_create, and becomes null. A null stream is ignored.
  !! \param stat,errmsg report TWINMEM_ERROR if the stream is not a live one from twinmem_stream_create.
  subroutine twinmem_stream_destroy(stream, stat, errmsg)
    type(c_ptr), intent(inout) :: stream
    include 'stat.inc'
    call set_stat(c_stream_destroy(stream), stat, errmsg)
    stream = c_null_ptr
  end subroutine

  !> Blocks until a stream's work is complete.
  !! \param stream is the stream to wait for. With no stream, the call waits for all work on the device.
  !! \param stat,errmsg report TWINMEM_ERROR if a kernel or a bound exchange on the stream has failed, or if the stream
  !!   is being captured.
  subroutine twinmem_stream_wait(stream, stat, errmsg)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_stream_wait(stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Runs a host subroutine in stream order, as `cudaLaunchHostFunc` does. On the `sim` backend, use this call in place
  !! of a kernel launch. The call does not block if it has a stream.
  !! \param stream is the stream to run it on. With `c_null_ptr`, the call waits for the device, and then runs the
  !!   subroutine.
  !! \param host_work is the `c_funloc` of a `bind(c)` subroutine that takes one `c_ptr` by value, and calls neither
  !!   CUDA nor twinmem.
  !! \param argument is passed to the subroutine, and must stay valid until the subroutine has run.
  !! \param stat,errmsg report TWINMEM_ERROR if `host_work` is null or the device has failed.
  subroutine twinmem_stream_enqueue(stream, host_work, argument, stat, errmsg)
    type(c_ptr), intent(in) :: stream, argument
    type(c_funptr), value :: host_work
    include 'stat.inc'
    call set_stat(c_stream_enqueue(stream, host_work, argument), stat, errmsg)
  end subroutine

  !> Tells twinmem that you will not destroy a stream of your own before you call twinmem_stream_give_back. The stream
  !! is then as cheap to use as one from twinmem_stream_create. The call does not block.
  !! \param stream is a `cudaStream_t`. A null stream is ignored.
  !! \param stat,errmsg report TWINMEM_ERROR if the stream is twinmem's own, or is already borrowed.
  subroutine twinmem_stream_borrow(stream, stat, errmsg)
    type(c_ptr), intent(in) :: stream
    include 'stat.inc'
    call set_stat(c_stream_borrow(stream), stat, errmsg)
  end subroutine

  !> Undoes twinmem_stream_borrow. Call it before you destroy the stream. It does not block, and the stream's work need
  !! not be complete.
  !! \param stream is the borrowed stream. A null stream is ignored.
  !! \param stat,errmsg report TWINMEM_ERROR if the stream is not borrowed.
  subroutine twinmem_stream_give_back(stream, stat, errmsg)
    type(c_ptr), intent(in) :: stream
    include 'stat.inc'
    call set_stat(c_stream_give_back(stream), stat, errmsg)
  end subroutine

  !> Creates an event that has not been recorded. It does not block.
  !! \param event receives the new event.
  !! \param stat,errmsg report TWINMEM_OUT_OF_MEMORY if there is no room for the event.
  subroutine twinmem_event_create(event, stat, errmsg)
    type(twinmem_event), intent(out) :: event
    include 'stat.inc'
    call set_stat(c_event_create(event%handle), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures event

  !> Destroys an event. It does not block.
  !! \param event is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_event_destroy(event)
    type(twinmem_event), intent(inout) :: event
    call c_event_destroy(event%handle)
  end subroutine

  !> Records an event on a stream, as cudaEventRecord does. It does not block if it has a stream.
  !! \param event is the event.
  !! \param stream is the stream to record on. With no stream, the event follows all device work, and the call may
  !!   block.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null or the device has failed.
  subroutine twinmem_event_record(event, stream, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_event_record(event%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Tests whether the work before an event is complete. It does not block.
  !! \param event is the event.
  !! \param done is set to true if that work is complete.
  !! \param stat,errmsg report TWINMEM_ERROR if that work has failed.
  subroutine twinmem_event_done(event, done, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(*) :: done(..)
    include 'stat.inc'
    integer(c_int) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_event_done(event%handle, c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), done, stat, errmsg)
  end subroutine

  !> Blocks until the work before an event is complete.
  !! \param event is the event.
  !! \param stat,errmsg report TWINMEM_ERROR if that work has failed.
  subroutine twinmem_event_wait(event, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    include 'stat.inc'
    call set_stat(c_event_wait(event%handle), stat, errmsg)
  end subroutine

  !> Makes later work on a stream wait for an event, like `cudaStreamWaitEvent`. It does not block if it has a stream.
  !! \param event is the event.
  !! \param stream is the stream that waits. With no stream, the host waits.
  !! \param stat,errmsg report TWINMEM_ERROR if the stream is in a CUDA capture of your own, and the event was not
  !!   recorded in that capture.
  subroutine twinmem_event_order(event, stream, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_event_order(event%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Calls a function once, and records the work that it puts on a stream, without running that work. Kernels, syncs of
  !! pinned blocks, copies, fills and bound exchanges can be recorded. Waits, tracked access and calls with no stream
  !! cannot. The call does not wait for device work.
  !! \param graph receives the new graph.
  !! \param stream is the stream to record.
  !! \param work is the `c_funloc` of a `bind(c)` function that takes one `c_ptr` by value. It returns TWINMEM_SUCCESS,
  !!   or the status of a call that has failed, as an `integer(c_int)`. On `cpu`, each launch calls the function
  !!   instead.
  !! \param argument is passed to the function. On `cpu`, it must outlive the graph.
  !! \param stat,errmsg report the status that `work` returns. On `cpu`, the launch reports that status.
  subroutine twinmem_graph_create(graph, stream, work, argument, stat, errmsg)
    type(twinmem_graph), intent(out) :: graph
    type(c_ptr), intent(in) :: stream, argument
    type(c_funptr), value :: work
    include 'stat.inc'
    call set_stat(c_graph_create(stream, work, argument, graph%handle), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures graph

  !> Destroys a graph. It does not block, and launches that are pending still run.
  !! \param graph is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_graph_destroy(graph)
    type(twinmem_graph), intent(inout) :: graph
    call c_graph_destroy(graph%handle)
  end subroutine

  !> Queues a graph's work after the graph's previous launch. It does not block if it has a stream.
  !! \param graph is the graph.
  !! \param stream is any stream of the graph's device. With no stream, the launch follows all device work, and is
  !!   complete on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER, with nothing run, if a block that twinmem's calls in the graph
  !!   use has been released or resized.
  subroutine twinmem_graph_launch(graph, stream, stat, errmsg)
    type(twinmem_graph), intent(in) :: graph
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_graph_launch(graph%handle, stream_or_null(stream)), stat, errmsg)
  end subroutine

  ! END GENERATED

end module
