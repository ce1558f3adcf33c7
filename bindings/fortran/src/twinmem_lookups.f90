!> What the registry knows of an array, given any part of it or an address as a c_ptr.
module twinmem_lookups
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_arrays, only: c_region, region_of
  implicit none
  private
  public :: twinmem_device_ptr, twinmem_find, twinmem_label, twinmem_classify, twinmem_is_current

  !> As ::twinmem_block in C.
  type, bind(c), public :: twinmem_block
    type(c_ptr) :: host = c_null_ptr, device = c_null_ptr
    integer(c_size_t) :: bytes = 0
    integer(c_int) :: kind = TWINMEM_KIND_DEFAULT, device_id = 0
  end type

  procedure(c_result_call), bind(c, name='twinmem_find') :: c_find
  procedure(c_result_call), bind(c, name='twinmem_label') :: c_label
  procedure(c_result_call), bind(c, name='twinmem_classify') :: c_classify

  interface
    !> The host address of a byte whose address on either side is given; null if there is none.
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

  !> The device address of the first element; null if there is none.
  type(c_ptr) function twinmem_device_ptr(array)
    class(*), target, intent(in) :: array(..)
    twinmem_device_ptr = c_device_ptr(described(array))
  end function

  !> As ::twinmem_find in C.
  subroutine twinmem_find(array, block, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(twinmem_block), intent(out) :: block
    include 'stat.inc'
    call finish(c_find(c_address_of(described(array)), block), stat, errmsg)
  end subroutine

  !> As ::twinmem_label in C.
  subroutine twinmem_label(array, text, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: answer
    integer(c_int) :: status
    status = c_label(c_address_of(described(array)), answer)
    call finish_text(status, answer, text, stat, errmsg)
  end subroutine

  !> As ::twinmem_classify in C.
  subroutine twinmem_classify(address, type, stat, errmsg)
    type(c_ptr), intent(in) :: address
    type(*) :: type(..)
    include 'stat.inc'
    integer(c_int) :: answer
    integer(c_int) :: status
    answer = 0
    status = c_classify(address, answer)
    call finish_with(status, int(answer, c_int64_t), type, stat, errmsg)
  end subroutine

  !> As ::twinmem_is_current in C.
  subroutine twinmem_is_current(array, side, current, stat, errmsg)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    type(*) :: current(..)
    include 'stat.inc'
    type(c_region) :: region
    integer(c_int) :: status, answer
    answer = 0
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_is_current(region%data, region%bytes, int_of(side), answer)
    call finish_with(status, int(answer, c_int64_t), current, stat, errmsg)
  end subroutine

end module
