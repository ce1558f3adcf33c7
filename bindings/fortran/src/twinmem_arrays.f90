!> Arrays come into the registry and leave it.
module twinmem_arrays
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_owners
  implicit none
  private
  public :: twinmem_release
  public :: twinmem_allocate, twinmem_deallocate, twinmem_resize, twinmem_adopt, region_of, start_of

  !> As ::twinmem_allocate in C. For pointer arrays of rank 1 to 7, with these bounds; or for a c_ptr, with its bytes.
  interface twinmem_allocate
    module procedure allocate_address
    include 'allocate_names.inc'
  end interface

  !> Releases what twinmem_allocate gave, and nullifies the pointer.
  interface twinmem_deallocate
    module procedure deallocate_address
    include 'deallocate_names.inc'
  end interface

  !> As ::twinmem_resize in C. Gives the last dimension a new upper bound, and keeps the values on both sides.
  interface twinmem_resize
    include 'resize_names.inc'
  end interface

  !> As ::twinmem_adopt in C. Gives an allocatable array a mirror; release it before it is deallocated or reallocated.
  !! Any other array is given by c_loc and its bytes, since a dummy that took any array could be handed a temporary.
  interface twinmem_adopt
    module procedure adopt_address
    include 'adopt_names.inc'
  end interface

  type, bind(c), public :: c_region
    type(c_ptr) :: data
    integer(c_size_t) :: bytes
  end type

  ! As Allocation in allocation.cpp.
  type, bind(c) :: c_allocation
    type(c_ptr) :: memory
    integer(c_size_t) :: element_bytes, dimensions, count
    integer(c_int64_t) :: lower(7), upper(7)
  end type

  interface
    integer(c_int) function c_allocate(made, lower, upper, kind, label, stream, mirror, alignment, device, pool, &
        scope, group, present_for) bind(c, name='twinmem_fortran_allocate')
      import
      type(c_allocation), intent(inout) :: made
      type(*), intent(in), optional :: lower(..)
      type(*), intent(in) :: upper(..)
      type(*), intent(in), optional :: kind(..), label(..), mirror(..), alignment(..), device(..), present_for(..)
      type(c_ptr), intent(in), optional :: stream
      type(twinmem_pool), intent(in), optional :: pool
      type(twinmem_scope), intent(in), optional :: scope
      type(twinmem_group), intent(in), optional :: group
    end function
    integer(c_int) function c_resize(made, upper) bind(c, name='twinmem_fortran_resize')
      import
      type(c_allocation), intent(inout) :: made
      type(*), intent(in) :: upper(..)
    end function
    integer(c_int) function c_adopt(host, bytes, pair, kind, label, stream, mirror, alignment, device, pool, &
        present_for) bind(c, name='twinmem_fortran_adopt')
      import
      type(c_ptr), value :: host
      type(*), intent(in) :: bytes(..)
      type(c_ptr), intent(in), optional :: pair
      type(*), intent(in), optional :: kind(..), label(..), mirror(..), alignment(..), device(..), present_for(..)
      type(c_ptr), intent(in), optional :: stream
      type(twinmem_pool), intent(in), optional :: pool
    end function
    integer(c_int) function c_release(memory, stream, scope, group) bind(c, name='twinmem_fortran_release')
      import
      type(c_ptr), value :: memory
      type(c_ptr), intent(in), optional :: stream
      type(twinmem_scope), intent(in), optional :: scope
      type(twinmem_group), intent(in), optional :: group
    end function
    integer(c_int) function c_region_of(array, region) bind(c, name='twinmem_fortran_region')
      import
      type(c_array), intent(in) :: array
      type(c_region), intent(out) :: region
    end function
    integer(c_int) function c_start_of(array, start) bind(c, name='twinmem_fortran_start_address')
      import
      type(c_array), intent(in) :: array
      type(c_ptr), intent(out) :: start
    end function
  end interface

contains

  subroutine allocate_address(address, bytes, kind, label, stream, mirror, alignment, device, pool, scope, group, &
      present_for, stat, errmsg)
    type(c_ptr), intent(out) :: address
    type(*), intent(in) :: bytes(..)
    include 'options.inc'
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    include 'stat.inc'
    type(c_allocation) :: made
    made%memory = c_null_ptr
    made%element_bytes = 1
    made%dimensions = 1
    call finish(c_allocate(made, upper=bytes, kind=kind, label=label, stream=stream, mirror=mirror, &
        alignment=alignment, device=device, pool=pool, scope=scope, group=group, present_for=present_for), stat, errmsg)
    address = made%memory
  end subroutine

  subroutine deallocate_address(address, stream, scope, group, stat, errmsg)
    type(c_ptr), intent(inout) :: address
    type(c_ptr), intent(in), optional :: stream
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    include 'stat.inc'
    integer(c_int) :: status
    status = c_release(address, stream, scope, group)
    call finish(status, stat, errmsg)
    if (status == TWINMEM_SUCCESS) address = c_null_ptr
  end subroutine

  ! pair is a device array of your own, in place of a mirror.
  subroutine adopt_address(first, bytes, kind, label, stream, mirror, alignment, device, pool, pair, present_for, &
      stat, errmsg)
    type(c_ptr), intent(in) :: first
    type(*), intent(in) :: bytes(..)
    include 'options.inc'
    type(c_ptr), intent(in), optional :: pair
    include 'stat.inc'
    call finish(c_adopt(first, bytes, pair, kind, label, stream, mirror, alignment, device, pool, present_for), stat, errmsg)
  end subroutine

  !> As ::twinmem_release in C. Frees the mirror of an adopted array, without copying it back. It takes the array, or
  !! its address as a c_ptr.
  subroutine twinmem_release(array, stream, stat, errmsg)
    class(*), target :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(release_elements(array, stream), stat, errmsg)
  end subroutine

  integer(c_int) function region_of(array, region)
    class(*), target, intent(in) :: array(..)
    type(c_region), intent(out) :: region
    region_of = c_region_of(described(array), region)
  end function

  integer(c_int) function start_of(array, start)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(out) :: start
    start_of = c_start_of(described(array), start)
  end function

  integer(c_int) function release_elements(array, stream, scope, group) result(status)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    type(c_ptr) :: start
    status = start_of(array, start)
    if (status == TWINMEM_SUCCESS) status = c_release(start, stream, scope, group)
  end function

  ! The specifics share these two, since each call to C++ takes much code.
  integer(c_int) function allocate_elements(made, dimensions, bits, lower, upper, kind, label, stream, mirror, &
      alignment, device, pool, scope, group, present_for) result(status)
    type(c_allocation), intent(out) :: made
    integer, intent(in) :: dimensions, bits
    type(*), intent(in) :: lower(..), upper(..)
    include 'options.inc'
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    made%element_bytes = bits/8
    made%dimensions = dimensions
    status = c_allocate(made, lower, upper, kind, label, stream, mirror, alignment, device, pool, scope, group, present_for)
  end function

  integer(c_int) function resize_elements(made, array, bits, first, last, upper) result(status)
    type(c_allocation), intent(out) :: made
    class(*), target, intent(in) :: array(..)
    integer, intent(in) :: bits
    integer(c_int64_t), intent(in) :: first(:), last(:)
    type(*), intent(in) :: upper(..)
    type(c_region) :: region
    status = region_of(array, region)
    made = c_allocation(region%data, bits/8, size(first), 0, 0, 0)
    made%lower(:size(first)) = first
    made%upper(:size(first)) = last
    if (status == TWINMEM_SUCCESS) status = c_resize(made, upper)
  end function

  include 'specifics.inc'

end module
