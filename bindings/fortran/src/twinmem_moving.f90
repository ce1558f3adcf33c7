!> Syncs and tracked access. Each takes an array, a section or an element, of any type. All but
!! twinmem_to_device and twinmem_to_host refuse a section that is not contiguous.
module twinmem_moving
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_arrays, only: c_region, region_of
  implicit none
  private
  public :: twinmem_to_device, twinmem_to_host, twinmem_prefetch
  public :: twinmem_on_device, twinmem_end_access, twinmem_on_host, twinmem_mark_modified
  public :: twinmem_to_device_batch, twinmem_to_host_batch, twinmem_fill, twinmem_copy, twinmem_advise
  public :: twinmem_attach, twinmem_detach

  !> One entry of a batch. It is made from a contiguous array.
  type, bind(c), public :: twinmem_region
    private
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: bytes = 0  ! negative if the array was refused
  end type
  !> Makes one of a contiguous array.
  interface twinmem_region
    module procedure batch_entry
  end interface

  !> As ::twinmem_device_access in C. It covers the work put on its stream until twinmem_end_access.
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
    integer(c_int) function batch_call(regions, count, stream) bind(c)
      import
      type(twinmem_region), intent(in) :: regions(*)
      integer(c_size_t), value :: count
      type(c_ptr), value :: stream
    end function
  end interface
  procedure(batch_call), bind(c, name='twinmem_to_device_batch') :: c_to_device_batch
  procedure(batch_call), bind(c, name='twinmem_to_host_batch') :: c_to_host_batch
  procedure(c_handle_call), bind(c, name='twinmem_attach') :: c_attach
  procedure(c_handle_call), bind(c, name='twinmem_detach') :: c_detach
  procedure(range_call), bind(c, name='twinmem_on_host') :: c_on_host
  procedure(range_call), bind(c, name='twinmem_mark_modified') :: c_mark_modified

  interface
    integer(c_int) function c_sync(to, array, stream) bind(c, name='twinmem_fortran_sync')
      import
      integer(c_int), value :: to
      type(c_array), intent(in) :: array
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
    integer(c_int) function c_fill(array, side, value, stream) bind(c, name='twinmem_fortran_fill')
      import
      type(c_array), intent(in) :: array, value
      type(*), intent(in) :: side(..)
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_copy(to, to_side, from, from_side, stream) bind(c, name='twinmem_fortran_copy')
      import
      type(c_array), intent(in) :: to, from
      type(*), intent(in) :: to_side(..), from_side(..)
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_advise(region, advice, device) bind(c, name='twinmem_fortran_advise')
      import
      type(c_region), intent(in) :: region
      integer(c_int), value :: advice
      type(*), intent(in), optional :: device(..)
    end function
    !> As ::twinmem_end_access in C.
    subroutine twinmem_end_access(opened) bind(c)
      import
      type(twinmem_device_access), intent(inout) :: opened
    end subroutine
  end interface

contains

  !> As ::twinmem_to_device in C, for exactly the elements of any section.
  subroutine twinmem_to_device(array, stream, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_sync(TWINMEM_DEVICE, described(array), or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_to_host in C, for exactly the elements of any section.
  subroutine twinmem_to_host(array, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_sync(TWINMEM_HOST, described(array), or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_prefetch in C.
  subroutine twinmem_prefetch(array, to, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: to(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_prefetch(region%data, region%bytes, int_of(to), or_no_stream(stream))
    call finish(status, stat, errmsg)
  end subroutine

  !> As ::twinmem_on_device in C.
  subroutine twinmem_on_device(array, access, opened, stream, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: access(..)
    type(twinmem_device_access), intent(out) :: opened
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_on_device(region%data, region%bytes, int_of(access), &
                                                        or_no_stream(stream), opened)
    call finish(status, stat, errmsg)
  end subroutine

  !> As ::twinmem_on_host in C.
  subroutine twinmem_on_host(array, access, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: access(..)
    include 'stat.inc'
    call finish(on_region(c_on_host, array, access), stat, errmsg)
  end subroutine

  !> As ::twinmem_mark_modified in C.
  subroutine twinmem_mark_modified(array, side, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    include 'stat.inc'
    call finish(on_region(c_mark_modified, array, side), stat, errmsg)
  end subroutine

  type(twinmem_region) function batch_entry(array)
    class(*), target, intent(in) :: array(..)
    type(c_region) :: region
    batch_entry%bytes = -1
    if (region_of(array, region) /= TWINMEM_SUCCESS) return
    batch_entry%data = region%data
    batch_entry%bytes = region%bytes
  end function

  !> As ::twinmem_to_device_batch in C.
  subroutine twinmem_to_device_batch(regions, stream, stat, errmsg)
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(on_batch(c_to_device_batch, regions, stream), stat, errmsg)
  end subroutine

  !> As ::twinmem_to_host_batch in C.
  subroutine twinmem_to_host_batch(regions, stream, stat, errmsg)
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(on_batch(c_to_host_batch, regions, stream), stat, errmsg)
  end subroutine

  !> As ::twinmem_fill in C. The value has the array's type and kind.
  subroutine twinmem_fill(array, side, value, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: side(..)
    class(*), target, intent(in) :: value(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_fill(described(array), side, described(value), or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_copy in C.
  subroutine twinmem_copy(to, to_side, from, from_side, stream, stat, errmsg)
    class(*), target, intent(inout) :: to(..)
    class(*), target, intent(in) :: from(..)
    type(*), intent(in) :: to_side(..), from_side(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_copy(described(to), to_side, described(from), from_side, or_no_stream(stream)), stat, errmsg)
  end subroutine

  !> As ::twinmem_advise in C.
  subroutine twinmem_advise(array, advice, device, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: advice(..)
    type(*), intent(in), optional :: device(..)
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_advise(region, int_of(advice), device)
    call finish(status, stat, errmsg)
  end subroutine

  !> As ::twinmem_attach in C. The member is a component of a structure in a mirrored block.
  subroutine twinmem_attach(member, stat, errmsg)
    type(c_ptr), target, intent(inout) :: member
    include 'stat.inc'
    call finish(c_attach(c_loc(member)), stat, errmsg)
  end subroutine

  !> As ::twinmem_detach in C.
  subroutine twinmem_detach(member, stat, errmsg)
    type(c_ptr), target, intent(inout) :: member
    include 'stat.inc'
    call finish(c_detach(c_loc(member)), stat, errmsg)
  end subroutine

  integer(c_int) function on_batch(c_call, regions, stream) result(status)
    procedure(batch_call) :: c_call
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    if (any(regions%bytes < 0)) then
      status = refusal('an array of the batch is not contiguous, has no known end, or is a component or a c_ptr')
    else
      status = c_call(regions, size(regions, kind=c_size_t), or_no_stream(stream))
    end if
  end function

  integer(c_int) function on_region(c_call, array, how) result(status)
    procedure(range_call) :: c_call
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: how(..)
    type(c_region) :: region
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_call(region%data, region%bytes, int_of(how))
  end function

end module
