! Syncs and tracked access. Each takes an array, a section or an element, of any type.
module twinmem_moving
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_arrays, only: c_region, region_of
  implicit none
  private
  public :: twinmem_to_device, twinmem_to_host, twinmem_prefetch
  public :: twinmem_on_device, twinmem_end_access, twinmem_on_host, twinmem_mark_modified

  ! It covers the work put on its stream until twinmem_end_access.
  type, bind(c), public :: twinmem_device_access
    type(c_ptr) :: data = c_null_ptr
    type(c_ptr), private :: handle = c_null_ptr
  end type

  abstract interface
    integer(c_int) function range_call(host, bytes, how) bind(c)
      import
      type(c_ptr), value :: host
      integer(c_size_t), value :: bytes
      integer(c_int), value :: how
    end function
  end interface
  procedure(range_call), bind(c, name='twinmem_on_host') :: c_on_host
  procedure(range_call), bind(c, name='twinmem_mark_modified') :: c_mark_modified

  interface
    integer(c_int) function c_sync(to, array, facts, stream) bind(c, name='twinmem_fortran_sync')
      import
      integer(c_int), value :: to
      type(*), target :: array(..)
      type(c_facts), intent(in) :: facts
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_prefetch(ptr, bytes, to, stream) bind(c, name='twinmem_prefetch')
      import
      type(c_ptr), value :: ptr, stream
      integer(c_size_t), value :: bytes
      integer(c_int), value :: to
    end function
    integer(c_int) function c_on_device(host, bytes, access, stream, opened) bind(c, name='twinmem_on_device')
      import
      type(c_ptr), value :: host, stream
      integer(c_size_t), value :: bytes
      integer(c_int), value :: access
      type(twinmem_device_access), intent(inout) :: opened
    end function
    subroutine twinmem_end_access(opened) bind(c)
      import
      type(twinmem_device_access), intent(inout) :: opened
    end subroutine
  end interface

contains

  ! These two copy exactly the elements of any section.
  subroutine twinmem_to_device(array, stream, stat, errmsg)
    type(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_sync(TWINMEM_DEVICE, array, facts_of(array), or_no_stream(stream)), stat, errmsg)
  end subroutine

  subroutine twinmem_to_host(array, stream, stat, errmsg)
    type(*), target, intent(inout) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_sync(TWINMEM_HOST, array, facts_of(array), or_no_stream(stream)), stat, errmsg)
  end subroutine

  ! The rest refuse a section that is not contiguous.
  subroutine twinmem_prefetch(array, to, stream, stat, errmsg)
    type(*), target, intent(inout) :: array(..)
    integer, intent(in) :: to
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_prefetch(region%data, region%bytes, to, or_no_stream(stream))
    call finish(status, stat, errmsg)
  end subroutine

  subroutine twinmem_on_device(array, access, opened, stream, stat, errmsg)
    type(*), target, intent(in) :: array(..)
    integer, intent(in) :: access
    type(twinmem_device_access), intent(out) :: opened
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_on_device(region%data, region%bytes, access, or_no_stream(stream), opened)
    call finish(status, stat, errmsg)
  end subroutine

  subroutine twinmem_on_host(array, access, stat, errmsg)
    type(*), target, intent(inout) :: array(..)
    integer, intent(in) :: access
    include 'stat.inc'
    call finish(on_region(c_on_host, array, access), stat, errmsg)
  end subroutine

  subroutine twinmem_mark_modified(array, side, stat, errmsg)
    type(*), target, intent(in) :: array(..)
    integer, intent(in) :: side
    include 'stat.inc'
    call finish(on_region(c_mark_modified, array, side), stat, errmsg)
  end subroutine

  integer(c_int) function on_region(c_call, array, how) result(status)
    procedure(range_call) :: c_call
    type(*), target, intent(in) :: array(..)
    integer, intent(in) :: how
    type(c_region) :: region
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_call(region%data, region%bytes, how)
  end function

end module
