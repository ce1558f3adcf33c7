! Start and end, devices, streams and statistics. A stream is a c_ptr: a cudaStream_t, or one made here.
module twinmem_runtime
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_initialize, twinmem_finalize, twinmem_trim, twinmem_backend, twinmem_get_stats
  public :: twinmem_device_count, twinmem_current_device, twinmem_set_device
  public :: twinmem_stream_create, twinmem_stream_destroy, twinmem_stream_wait, twinmem_stream_enqueue

  type, bind(c), public :: twinmem_stats
    integer(c_size_t) :: live_bytes, peak_bytes, reserved_bytes, upstream_allocations
    integer(c_size_t) :: bytes_to_device, bytes_to_host, pinned_fallbacks, evictions, live_blocks
  end type

  abstract interface
    integer(c_int) function plain_call() bind(c)
      import
    end function
    integer(c_int) function stream_call(stream) bind(c)
      import
      type(c_ptr), value :: stream
    end function
    integer(c_int) function pointer_query(answer) bind(c)
      import
      type(c_ptr), intent(inout) :: answer
    end function
    integer(c_int) function number_query(answer) bind(c)
      import
      integer(c_int), intent(out) :: answer
    end function
  end interface
  procedure(plain_call), bind(c, name='twinmem_initialize') :: c_initialize
  procedure(plain_call), bind(c, name='twinmem_finalize') :: c_finalize
  procedure(plain_call), bind(c, name='twinmem_trim') :: c_trim
  procedure(stream_call), bind(c, name='twinmem_stream_destroy') :: c_stream_destroy
  procedure(stream_call), bind(c, name='twinmem_stream_wait') :: c_stream_wait
  procedure(pointer_query), bind(c, name='twinmem_stream_create') :: c_stream_create
  procedure(pointer_query), bind(c, name='twinmem_backend') :: c_backend
  procedure(number_query), bind(c, name='twinmem_device_count') :: c_device_count
  procedure(number_query), bind(c, name='twinmem_current_device') :: c_current_device

  interface
    pure integer(c_int) function c_backend_name_length() bind(c, name='twinmem_fortran_backend_name_length')
      import
    end function
    integer(c_int) function c_set_device(device) bind(c, name='twinmem_set_device')
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function c_stream_enqueue(stream, host_work, argument) bind(c, name='twinmem_stream_enqueue')
      import
      type(c_ptr), value :: stream, argument
      type(c_funptr), value :: host_work
    end function
    integer(c_int) function c_get_stats(stats) bind(c, name='twinmem_get_stats')
      import
      type(twinmem_stats), intent(out) :: stats
    end function
  end interface

contains

  subroutine twinmem_initialize(stat, errmsg)
    include 'stat.inc'
    call finish(c_initialize(), stat, errmsg)
  end subroutine

  subroutine twinmem_finalize(stat, errmsg)
    include 'stat.inc'
    call finish(c_finalize(), stat, errmsg)
  end subroutine

  subroutine twinmem_trim(stat, errmsg)
    include 'stat.inc'
    call finish(c_trim(), stat, errmsg)
  end subroutine

  pure integer function backend_name_length()
    backend_name_length = c_backend_name_length()
  end function

  ! The functions start twinmem if need be, and stop the program if that fails.
  function twinmem_backend() result(name)
    character(backend_name_length()) :: name
    character(:), allocatable :: text
    type(c_ptr) :: address
    call finish(c_backend(address))
    call copy_text(address, text)
    name = text
  end function

  integer(c_int) function twinmem_device_count() result(count)
    call finish(c_device_count(count))
  end function

  integer(c_int) function twinmem_current_device() result(device)
    call finish(c_current_device(device))
  end function

  subroutine twinmem_set_device(device, stat, errmsg)
    integer, intent(in) :: device
    include 'stat.inc'
    call finish(c_set_device(device), stat, errmsg)
  end subroutine

  subroutine twinmem_get_stats(stats, stat, errmsg)
    type(twinmem_stats), intent(out) :: stats
    include 'stat.inc'
    call finish(c_get_stats(stats), stat, errmsg)
  end subroutine

  subroutine twinmem_stream_create(stream, stat, errmsg)
    type(c_ptr), intent(out) :: stream
    include 'stat.inc'
    stream = c_null_ptr
    call finish(c_stream_create(stream), stat, errmsg)
  end subroutine

  subroutine twinmem_stream_destroy(stream, stat, errmsg)
    type(c_ptr), intent(inout) :: stream
    include 'stat.inc'
    call finish(c_stream_destroy(stream), stat, errmsg)
    stream = c_null_ptr
  end subroutine

  subroutine twinmem_stream_wait(stream, stat, errmsg)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_stream_wait(or_no_stream(stream)), stat, errmsg)
  end subroutine

  ! host_work is a bind(c) subroutine that takes one c_ptr by value.
  subroutine twinmem_stream_enqueue(stream, host_work, argument, stat, errmsg)
    type(c_ptr), intent(in) :: stream, argument
    type(c_funptr), intent(in) :: host_work
    include 'stat.inc'
    call finish(c_stream_enqueue(stream, host_work, argument), stat, errmsg)
  end subroutine

end module
