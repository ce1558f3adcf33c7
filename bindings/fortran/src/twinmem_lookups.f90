!> Looks up the block that holds an array or an address.
module twinmem_lookups
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_device_ptr, twinmem_find, twinmem_label, twinmem_classify, twinmem_is_current

  !> Describes a block.
  type, bind(c), public :: twinmem_block
    type(c_ptr) :: host = c_null_ptr  !< Points to the first byte on the host, or is null if there is no host side.
    type(c_ptr) :: device = c_null_ptr  !< Points to the first byte on the device, or is null if there is none now.
    integer(c_size_t) :: bytes = 0  !< Holds the size that was requested.
    integer(c_int) :: kind = TWINMEM_KIND_DEFAULT  !< Holds the actual kind, which can differ from the request.
    integer(c_int) :: device_id = 0  !< Holds the number of the block's device.
  end type

  procedure(c_result_call), bind(c, name='twinmem_find') :: c_find
  procedure(c_result_call), bind(c, name='twinmem_label') :: c_label
  procedure(c_result_call), bind(c, name='twinmem_classify') :: c_classify

  interface
    !> Translates an address to the host side of its block. It copies nothing, and does not block.
    !! \param address is any address in a block, on either side.
    !! \return The host address of the same byte, or `c_null_ptr` if the address is unknown or its block has no host
    !!   side.
    !! \public
    type(c_ptr) function twinmem_host_ptr(address) bind(c)
      import
      type(c_ptr), value :: address
    end function
    type(c_ptr) function c_device_ptr(array) bind(c, name='twinmem_fortran_device_ptr')
      import
      type(c_array), intent(in) :: array
    end function
    type(c_ptr) function c_address_of(array) bind(c, name='twinmem_fortran_address')
      import
      type(c_array), intent(in) :: array
    end function
    integer(c_int) function c_is_current(address, bytes, side, current) bind(c, name='twinmem_is_current')
      import
      type(c_ptr), value :: address
      integer(c_size_t), value :: bytes
      integer(c_int), value :: side
      integer(c_int), intent(inout) :: current
    end function
  end interface
  public :: twinmem_host_ptr

contains

  !> Translates an array to the device side of its block. It copies nothing, and does not block.
  !! \param array is any array, section or element in the block, or its address as a `c_ptr`.
  !! \return The device address of the first element, or `c_null_ptr` if the array is unknown or has no device side at
  !!   present.
  type(c_ptr) function twinmem_device_ptr(array)
    class(*), target, intent(in) :: array(..)
    twinmem_device_ptr = c_device_ptr(describe_array(array))
  end function

  !> Looks up the block that holds an array. It does not block.
  !! \param array is any array, section or element in the block, or its address as a `c_ptr`.
  !! \param block receives the block's description.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if no live block holds the array.
  subroutine twinmem_find(array, block, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(twinmem_block), intent(out) :: block
    include 'stat.inc'
    call set_stat(c_find(c_address_of(describe_array(array)), block), stat, errmsg)
  end subroutine

  !> Looks up the label of a block. It does not block.
  !! \param array is any array, section or element in the block, or its address as a `c_ptr`.
  !! \param text receives the label, which is empty if the block has none.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if no live block holds the array.
  subroutine twinmem_label(array, text, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    status = c_label(c_address_of(describe_array(array)), c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

  !> Finds the type of memory that an address points into. It does not block.
  !! \param address is any address, which need not be twinmem's.
  !! \param type receives one of the constants such as TWINMEM_MEMORY_PINNED. On `cpu`, all memory is pageable.
  !! \param stat,errmsg report TWINMEM_ERROR if twinmem cannot start.
  subroutine twinmem_classify(address, type, stat, errmsg)
    type(c_ptr), intent(in) :: address
    type(*) :: type(..)
    include 'stat.inc'
    integer(c_int) :: c_result
    integer(c_int) :: status
    c_result = 0
    status = c_classify(address, c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), type, stat, errmsg)
  end subroutine

  !> Tests whether a tracked access on one side would find nothing stale. It does not block.
  !! \param array is a contiguous array, section or element of any type.
  !! \param side is the side to test.
  !! \param current is set to true if no byte is stale on that side.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the array is in a block. The status is TWINMEM_ERROR if
  !!   the array is not contiguous.
  subroutine twinmem_is_current(array, side, current, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    type(*) :: current(..)
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status, c_result
    c_result = 0
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_is_current(region%data, region%bytes, to_c_int(side), c_result)
    call set_stat_and_integer(status, int(c_result, c_int64_t), current, stat, errmsg)
  end subroutine

end module
