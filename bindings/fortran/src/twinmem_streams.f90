!> Streams, events and graphs. A stream is a c_ptr: a cudaStream_t, or one made here.
module twinmem_streams
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_stream_create, twinmem_stream_destroy, twinmem_stream_wait, twinmem_stream_enqueue
  public :: twinmem_stream_borrow, twinmem_stream_give_back, twinmem_event_create, twinmem_event_destroy
  public :: twinmem_event_record, twinmem_event_done, twinmem_event_wait, twinmem_event_order, twinmem_graph_create
  public :: twinmem_graph_destroy, twinmem_graph_launch

  !> As ::twinmem_event in C.
  type, bind(c), public :: twinmem_event
    type(c_ptr), private :: handle = c_null_ptr
  end type

  !> As ::twinmem_graph in C.
  type, bind(c), public :: twinmem_graph
    type(c_ptr), private :: handle = c_null_ptr
  end type

  abstract interface
    integer(c_int) function c_constructor(handle) bind(c)
      import
      type(c_ptr), intent(inout) :: handle
    end function
  end interface
  procedure(c_constructor), bind(c, name='twinmem_stream_create') :: c_stream_create
  procedure(c_constructor), bind(c, name='twinmem_event_create') :: c_event_create
  procedure(c_destructor), bind(c, name='twinmem_event_destroy') :: c_event_destroy
  procedure(c_destructor), bind(c, name='twinmem_graph_destroy') :: c_graph_destroy
  procedure(c_handle_call), bind(c, name='twinmem_stream_destroy') :: c_stream_destroy
  procedure(c_handle_call), bind(c, name='twinmem_stream_wait') :: c_stream_wait
  procedure(c_handle_call), bind(c, name='twinmem_stream_borrow') :: c_stream_borrow
  procedure(c_handle_call), bind(c, name='twinmem_stream_give_back') :: c_stream_give_back
  procedure(c_handle_call), bind(c, name='twinmem_event_wait') :: c_event_wait
  procedure(c_stream_call), bind(c, name='twinmem_event_record') :: c_event_record
  procedure(c_stream_call), bind(c, name='twinmem_event_order') :: c_event_order
  procedure(c_stream_call), bind(c, name='twinmem_graph_launch') :: c_graph_launch
  procedure(c_result_call), bind(c, name='twinmem_event_done') :: c_event_done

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

  !> As ::twinmem_stream_create in C.
  subroutine twinmem_stream_create(stream, stat, errmsg)
    type(c_ptr), intent(out) :: stream
    include 'stat.inc'
    stream = c_null_ptr
    call finish(c_stream_create(stream), stat, errmsg)
  end subroutine

  !> As ::twinmem_stream_destroy in C.
  subroutine twinmem_stream_destroy(stream, stat, errmsg)
    type(c_ptr), intent(inout) :: stream
    include 'stat.inc'
    call finish(c_stream_destroy(stream), stat, errmsg)
    stream = c_null_ptr
  end subroutine

  !> As ::twinmem_stream_wait in C.
  subroutine twinmem_stream_wait(stream, stat, errmsg)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_stream_wait(or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_stream_enqueue in C. host_work is a bind(c) subroutine that takes one c_ptr by value.
  subroutine twinmem_stream_enqueue(stream, host_work, argument, stat, errmsg)
    type(c_ptr), intent(in) :: stream, argument
    type(c_funptr), intent(in) :: host_work
    include 'stat.inc'
    call finish(c_stream_enqueue(stream, host_work, argument), stat, errmsg)
  end subroutine

  !> As ::twinmem_stream_borrow in C.
  subroutine twinmem_stream_borrow(stream, stat, errmsg)
    type(c_ptr), intent(in) :: stream
    include 'stat.inc'
    call finish(c_stream_borrow(stream), stat, errmsg)
  end subroutine

  !> As ::twinmem_stream_give_back in C.
  subroutine twinmem_stream_give_back(stream, stat, errmsg)
    type(c_ptr), intent(in) :: stream
    include 'stat.inc'
    call finish(c_stream_give_back(stream), stat, errmsg)
  end subroutine

  !> As ::twinmem_event_create in C.
  subroutine twinmem_event_create(event, stat, errmsg)
    type(twinmem_event), intent(out) :: event
    include 'stat.inc'
    call finish(c_event_create(event%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_event_destroy in C.
  subroutine twinmem_event_destroy(event)
    type(twinmem_event), intent(inout) :: event
    call c_event_destroy(event%handle)
  end subroutine

  !> As ::twinmem_event_record in C.
  subroutine twinmem_event_record(event, stream, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_event_record(event%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_event_done in C.
  subroutine twinmem_event_done(event, done, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(*) :: done(..)
    include 'stat.inc'
    integer(c_int) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_event_done(event%handle, answer)
    call finish_with(status, int(answer, c_int64_t), done, stat, errmsg)
  end subroutine

  !> As ::twinmem_event_wait in C.
  subroutine twinmem_event_wait(event, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    include 'stat.inc'
    call finish(c_event_wait(event%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_event_order in C.
  subroutine twinmem_event_order(event, stream, stat, errmsg)
    type(twinmem_event), intent(in) :: event
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_event_order(event%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_graph_create in C. work is a bind(c) function that takes one c_ptr by value, and gives a status as an
  !! integer(c_int).
  subroutine twinmem_graph_create(graph, stream, work, argument, stat, errmsg)
    type(twinmem_graph), intent(out) :: graph
    type(c_ptr), intent(in) :: stream, argument
    type(c_funptr), intent(in) :: work
    include 'stat.inc'
    call finish(c_graph_create(stream, work, argument, graph%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_graph_destroy in C.
  subroutine twinmem_graph_destroy(graph)
    type(twinmem_graph), intent(inout) :: graph
    call c_graph_destroy(graph%handle)
  end subroutine

  !> As ::twinmem_graph_launch in C.
  subroutine twinmem_graph_launch(graph, stream, stat, errmsg)
    type(twinmem_graph), intent(in) :: graph
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_graph_launch(graph%handle, or_no_stream(stream)), stat, errmsg)
  end subroutine

end module
