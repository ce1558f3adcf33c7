!> Copies arrays between the host and the device, explicitly or through tracked access.
module twinmem_moving
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_to_device, twinmem_to_host, twinmem_prefetch
  public :: twinmem_on_device, twinmem_end_access, twinmem_on_host, twinmem_mark_modified
  public :: twinmem_to_device_batch, twinmem_to_host_batch, twinmem_fill, twinmem_copy, twinmem_advise
  public :: twinmem_attach, twinmem_detach, twinmem_let_sides_differ

  !> Describes one range of a batch. The function of the same name makes one.
  type, bind(c), public :: twinmem_region
    private
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: bytes = 0  ! The size is negative if the array was refused.
  end type

  !> Describes an array for twinmem_to_device_batch or twinmem_to_host_batch. It does not block. The batch call checks
  !! the array, and reports any error.
  !! \param array is a contiguous array, section or element of any type.
  !! \return A range that refers to the array, and does not own it.
  interface twinmem_region
    module procedure make_region
  end interface

  !> Represents an open tracked access, which covers the work that is put on its stream until twinmem_end_access.
  type, bind(c), public :: twinmem_device_access
    type(c_ptr) :: data = c_null_ptr  !< Points to the array on the device, for use only until the access ends.
    type(c_ptr), private :: handle = c_null_ptr
  end type

  abstract interface
    integer(c_int) function range_call(host, bytes, option) bind(c)
      import
      type(c_ptr), value :: host
      integer(c_size_t), value :: bytes
      integer(c_int), value :: option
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
  procedure(c_handle_call), bind(c, name='twinmem_let_sides_differ') :: c_let_sides_differ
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
    !> Ends a tracked access on the device. Later accesses that conflict with this access wait for the work that is
    !! queued on its stream so far. The call does not block, and cannot fail.
    !! \param opened comes from twinmem_on_device. The call clears it, so a second call does nothing.
    !! \public
    subroutine twinmem_end_access(opened) bind(c)
      import
      type(twinmem_device_access), intent(inout) :: opened
    end subroutine
  end interface

contains

  !> Copies exactly the elements of an array from the host to its mirror, whether they have changed or not. Do not touch
  !! the elements until the copy has finished. With a stream, the call does not block unless the host memory is
  !! pageable.
  !! \param array is any array, section or element, of any type.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block that has both sides. An expression
  !!   is refused, because the compiler passes a temporary copy.
  subroutine twinmem_to_device(array, stream, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_sync(TWINMEM_DEVICE, describe_array(array), stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Copies exactly the elements of an array from its mirror to the host, whether they have changed or not. Wait for the
  !! stream before you read them. With a stream, the call does not block unless the host memory is pageable.
  !! \param array is any array, section or element, of any type.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block that has both sides.
  subroutine twinmem_to_host(array, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_sync(TWINMEM_HOST, describe_array(array), stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Copies only those elements of an array that are stale on one side. With a stream, the call does not block unless
  !! the host memory is pageable.
  !! \param array is a contiguous array, section or element of any type.
  !! \param to is the side to bring up to date.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block that has both sides. The status is
  !!   TWINMEM_ERROR if the array is not contiguous.
  subroutine twinmem_prefetch(array, to, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: to(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_prefetch(region%data, region%bytes, to_c_int(to), stream_or_null(stream))
    call set_stat(status, stat, errmsg)
  end subroutine

  !> Opens a tracked access on the device. It copies what is stale there, and makes the stream wait for conflicting
  !! work. With a stream, the call does not block unless the host memory is pageable or other mirrors must be evicted.
  !! \param array is a contiguous array, section or element of any type.
  !! \param access is TWINMEM_READ, TWINMEM_WRITE or TWINMEM_READ_WRITE, as your work requires.
  !! \param opened receives the device address in `opened%data`. Pass it to twinmem_end_access after you have queued
  !!   your work.
  !! \param stream is the stream that your work goes on. With no stream, the array is ready on return, and the access
  !!   covers work on any stream.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block that has a device side,
  !!   TWINMEM_OUT_OF_MEMORY if there is no room for its mirror, or TWINMEM_ERROR during a capture or if the array is
  !!   not contiguous.
  subroutine twinmem_on_device(array, access, opened, stream, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: access(..)
    type(twinmem_device_access), intent(out) :: opened
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_on_device(region%data, region%bytes, to_c_int(access), &
                                                        stream_or_null(stream), opened)
    call set_stat(status, stat, errmsg)
  end subroutine

  !> Makes a tracked access on the host. It blocks until conflicting device work has finished, and copies what is stale
  !! on the host.
  !! \param array is a contiguous array, section or element of any type.
  !! \param access is TWINMEM_READ, TWINMEM_WRITE or TWINMEM_READ_WRITE, as your code requires.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block that has a host side, or
  !!   TWINMEM_ERROR if the array is not contiguous or if the work that it waits for has failed.
  subroutine twinmem_on_host(array, access, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: access(..)
    include 'stat.inc'
    call set_stat(call_on_region(c_on_host, array, access), stat, errmsg)
  end subroutine

  !> Records that you have written one side without a tracked access. The call does not block. A write on the device
  !! need not have finished, and may be on any stream.
  !! \param array is a contiguous array, section or element of any type.
  !! \param side is the side that you have written.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block, or TWINMEM_ERROR if it is not
  !!   contiguous or if the other side has writes to it that have not been synced.
  subroutine twinmem_mark_modified(array, side, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    include 'stat.inc'
    call set_stat(call_on_region(c_mark_modified, array, side), stat, errmsg)
  end subroutine

  type(twinmem_region) function make_region(array)
    class(*), target, intent(in) :: array(..)
    type(c_region) :: region
    make_region%bytes = -1
    if (region_of(array, region) /= TWINMEM_SUCCESS) return
    make_region%data = region%data
    make_region%bytes = region%bytes
  end function

  !> Copies many ranges from the host to their mirrors, more cheaply than separate calls do. With a stream, the call
  !! does not block unless the host memory is pageable.
  !! \param regions lists the ranges, as in `[twinmem_region(a), twinmem_region(b)]`.
  !! \param stream is the stream that the copies run on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER, with nothing copied, unless each range is in a block that has
  !!   both sides.
  subroutine twinmem_to_device_batch(regions, stream, stat, errmsg)
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(sync_batch(c_to_device_batch, regions, stream), stat, errmsg)
  end subroutine

  !> Copies many ranges from their mirrors to the host, more cheaply than separate calls do. With a stream, the call
  !! does not block unless the host memory is pageable.
  !! \param regions lists the ranges, as in `[twinmem_region(a), twinmem_region(b)]`.
  !! \param stream is the stream that the copies run on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER, with nothing copied, unless each range is in a block that has
  !!   both sides.
  subroutine twinmem_to_host_batch(regions, stream, stat, errmsg)
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(sync_batch(c_to_host_batch, regions, stream), stat, errmsg)
  end subroutine

  !> Sets every element of an array to one value, on one side. The call does not block if it has a stream.
  !! \param array is a contiguous array, section or element of any type.
  !! \param side is TWINMEM_HOST, TWINMEM_DEVICE or TWINMEM_IN_PLACE.
  !! \param value is a scalar of the array's own type and kind, and of at most 1,024 bytes.
  !! \param stream is the stream that the fill runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if the array has no such side, or TWINMEM_ERROR if it is not
  !!   contiguous or the value has another type.
  subroutine twinmem_fill(array, side, value, stream, stat, errmsg)
    class(*), target, intent(inout) :: array(..)
    type(*), intent(in) :: side(..)
    class(*), target, intent(in) :: value(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_fill(describe_array(array), side, describe_array(value), stream_or_null(stream)), stat, errmsg)
  end subroutine

  !> Copies between two arrays of the same size that do not overlap. With a stream, the call does not block unless the
  !! host memory is pageable.
  !! \param to,from are the destination and the source. They are contiguous, and have the same type unless one is a
  !!   derived type.
  !! \param to_side,from_side are each TWINMEM_HOST, TWINMEM_DEVICE or TWINMEM_IN_PLACE.
  !! \param stream is the stream that the copy runs on. With no stream, the call waits for the device, and is complete
  !!   on return.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if an array has no such side, or TWINMEM_ERROR if the arrays are
  !!   not contiguous, or differ in size or type.
  subroutine twinmem_copy(to, to_side, from, from_side, stream, stat, errmsg)
    class(*), target, intent(inout) :: to(..)
    class(*), target, intent(in) :: from(..)
    type(*), intent(in) :: to_side(..), from_side(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(c_copy(describe_array(to), to_side, describe_array(from), from_side, stream_or_null(stream)), &
        stat, errmsg)
  end subroutine

  !> Gives a hint for the pages of a unified or system array, as `cudaMemAdvise` does. The hint lasts until the block is
  !! released. Blocks of other kinds ignore the hint. The call does not block.
  !! \param array is a contiguous array, section or element of any type.
  !! \param advice is one of the constants such as TWINMEM_READ_MOSTLY.
  !! \param device is the number of the device that the hint is about, and by default the block's device.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block. The status is TWINMEM_ERROR if
  !!   the array is not contiguous.
  subroutine twinmem_advise(array, advice, device, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: advice(..)
    type(*), intent(in), optional :: device(..)
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_advise(region, to_c_int(advice), device)
    call set_stat(status, stat, errmsg)
  end subroutine

  !> Makes a pointer inside a mirrored block hold a host address on the host, and the mirror's address on the device.
  !! The pointer stays correct through syncs and resizes. The block that it points to gets a mirror, but is not copied.
  !! The call blocks until the device is idle.
  !! \param member is a `c_ptr` component of a structure in a mirrored block.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the pointer is in a block that has both sides, and points
  !!   into a block that the device can use. The status is TWINMEM_ERROR if a CUDA capture of your own has synced the
  !!   pointer.
  subroutine twinmem_attach(member, stat, errmsg)
    type(c_ptr), target, intent(inout) :: member
    include 'stat.inc'
    call set_stat(c_attach(c_loc(member)), stat, errmsg)
  end subroutine

  !> Makes an attached pointer plain data again, with the host's value on both sides. It blocks until the device is
  !! idle.
  !! \param member is the `c_ptr` component that was attached.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if the pointer is not attached.
  subroutine twinmem_detach(member, stat, errmsg)
    type(c_ptr), target, intent(inout) :: member
    include 'stat.inc'
    call set_stat(c_detach(c_loc(member)), stat, errmsg)
  end subroutine

  !> Tells check mode that the two sides of a block differ on purpose. Check mode then reports no forgotten sync of that
  !! block. The setting TWINMEM_SIDES_MAY_DIFFER does the same by label.
  !! \param array is a contiguous array, section or element of the block.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block. The status is TWINMEM_ERROR if
  !!   the array is not contiguous.
  subroutine twinmem_let_sides_differ(array, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS .and. region%bytes /= 0) status = c_let_sides_differ(region%data)
    call set_stat(status, stat, errmsg)
  end subroutine

  integer(c_int) function sync_batch(c_call, regions, stream) result(status)
    procedure(batch_call) :: c_call
    type(twinmem_region), intent(in) :: regions(:)
    type(c_ptr), intent(in), optional :: stream
    if (any(regions%bytes < 0)) then
      status = error_status('an array of the batch is not contiguous, has no known end, or is a component or a c_ptr')
    else
      status = c_call(regions, size(regions, kind=c_size_t), stream_or_null(stream))
    end if
  end function

  integer(c_int) function call_on_region(c_call, array, option) result(status)
    procedure(range_call) :: c_call
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: option(..)
    type(c_region) :: region
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_call(region%data, region%bytes, to_c_int(option))
  end function

end module
