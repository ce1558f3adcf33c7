!> Allocates, adopts, resizes and releases arrays.
module twinmem_arrays
  use, intrinsic :: iso_c_binding
  use twinmem_base
  use twinmem_owners
  implicit none
  private
  public :: twinmem_allocate, twinmem_deallocate, twinmem_resize, twinmem_adopt, twinmem_release

  !> Allocates an uninitialised pointer array and, by default, its mirror. The second form allocates a number of bytes.
  !! The call may wait until it can reuse released memory, instead of growing a pool.
  !! \param array is a pointer of rank 1 to 7, which the call associates. It is real of 4 or 8 bytes, complex of two
  !!   such reals, integer of 1, 4 or 8 bytes, or logical of 4 or 8 bytes.
  !! \param lower,upper hold the bounds of each dimension.
  !! \param address receives the address of the memory. Use this form for any other type.
  !! \param bytes is the size of that memory.
  !! \param kind is one of the constants such as TWINMEM_KIND_DEVICE. The default is the setting TWINMEM_KIND.
  !! \param label names the block in errors and in the report.
  !! \param stream is the stream on which you will first use the block. With no stream, any stream may use the block at
  !!   once.
  !! \param mirror says when the block holds device memory, and is by default TWINMEM_MIRROR_EAGER.
  !! \param alignment is a power of two in bytes, and by default 256.
  !! \param device is the device's number, and by default the current device.
  !! \param pool is the pool that the memory comes from, and by default the shared pools.
  !! \param scope is the scope that will own the block.
  !! \param group is the group whose pages will hold the array. The group then decides every option except `alignment`.
  !! \param present_for is TWINMEM_OPENACC or TWINMEM_OPENMP, to map the block as twinmem_make_present does.
  !! \param stat,errmsg report TWINMEM_OUT_OF_MEMORY if trimming and eviction cannot make room, or TWINMEM_ERROR if the
  !!   options conflict.
  !! \public
  interface twinmem_allocate
    module procedure allocate_address
    include 'allocate_names.inc'
  end interface

  !> Releases memory from twinmem_allocate, and nullifies the pointer. It does not wait for the block's last use. A
  !! pointer that is already null is ignored.
  !! \param array,address is the whole pointer array, or the `c_ptr`.
  !! \param stream is the stream of the block's last use. With no stream, that use may be on any stream.
  !! \param scope,group is the scope or the group that the memory was allocated in, if any.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the pointer is the start of a live block. If you pass a
  !!   scope or a group, it must own that block.
  !! \public
  interface twinmem_deallocate
    module procedure deallocate_address
    include 'deallocate_names.inc'
  end interface

  !> Gives a pointer array's last dimension a new upper bound, and keeps the values on both sides. It blocks until the
  !! device is idle. If it fails, the old array is intact.
  !! \param array is a whole array from twinmem_allocate. The call associates the pointer with the new memory.
  !! \param upper is the new upper bound of the last dimension.
  !! \param stat,errmsg report TWINMEM_OUT_OF_MEMORY if there is no room, or TWINMEM_ERROR if the array is empty, is not
  !!   associated, or is only a part of its block.
  !! \public
  interface twinmem_resize
    include 'resize_names.inc'
  end interface

  !> Gives an array that you own a mirror, and copies nothing. Call twinmem_release before the array is deallocated or
  !! reallocated. The call may wait until it can reuse released memory, instead of growing a pool.
  !! \param array is an allocatable array that has the `target` attribute, of a type and rank that twinmem_allocate
  !!   takes.
  !! \param first,bytes are the `c_loc` and the size of any other array. You cannot pass such an array itself, because
  !!   the compiler could pass a temporary copy.
  !! \param kind is TWINMEM_KIND_HOST_PINNED or TWINMEM_KIND_MAPPED to pin the array in place. By default the call does
  !!   not pin the array.
  !! \param label names the block in errors and in the report.
  !! \param stream is the stream on which you will first use the block. With no stream, any stream may use the block at
  !!   once.
  !! \param mirror says when the block holds device memory, and is by default TWINMEM_MIRROR_EAGER.
  !! \param alignment is the mirror's alignment, a power of two in bytes, and by default 256.
  !! \param device is the device's number, and by default the current device.
  !! \param pool is the pool that the mirror comes from, and by default the shared pools.
  !! \param pair is the address of a device array of your own, which becomes the mirror.
  !! \param present_for is TWINMEM_OPENACC or TWINMEM_OPENMP, to map the block as twinmem_make_present does.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER if the memory overlaps a block, or TWINMEM_OUT_OF_MEMORY if there
  !!   is no room for the mirror.
  !! \public
  interface twinmem_adopt
    module procedure adopt_address
    include 'adopt_names.inc'
  end interface

  ! The layout is that of Allocation in allocation.cpp.
  type, bind(c) :: c_allocation
    type(c_ptr) :: memory
    integer(c_size_t) :: element_bytes, dimensions, count
    integer(c_int64_t) :: lower(7), upper(7)
  end type

  interface
    integer(c_int) function c_allocate(allocation, lower, upper, kind, label, stream, mirror, alignment, device, pool, &
        scope, group, present_for) bind(c, name='twinmem_fortran_allocate')
      import
      type(c_allocation), intent(inout) :: allocation
      type(*), intent(in), optional :: lower(..)
      type(*), intent(in) :: upper(..)
      type(*), intent(in), optional :: kind(..), label(..), mirror(..), alignment(..), device(..), present_for(..)
      type(c_ptr), intent(in), optional :: stream
      type(twinmem_pool), intent(in), optional :: pool
      type(twinmem_scope), intent(in), optional :: scope
      type(twinmem_group), intent(in), optional :: group
    end function
    integer(c_int) function c_resize(allocation, upper) bind(c, name='twinmem_fortran_resize')
      import
      type(c_allocation), intent(inout) :: allocation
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
    type(c_allocation) :: allocation
    allocation%memory = c_null_ptr
    call set_stat(c_allocate(allocation, upper=bytes, kind=kind, label=label, stream=stream, mirror=mirror, &
        alignment=alignment, device=device, pool=pool, scope=scope, group=group, present_for=present_for), stat, errmsg)
    address = allocation%memory
  end subroutine

  subroutine deallocate_address(address, stream, scope, group, stat, errmsg)
    type(c_ptr), intent(inout) :: address
    type(c_ptr), intent(in), optional :: stream
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    include 'stat.inc'
    integer(c_int) :: status
    status = c_release(address, stream, scope, group)
    call set_stat(status, stat, errmsg)
    if (status == TWINMEM_SUCCESS) address = c_null_ptr
  end subroutine

  subroutine adopt_address(first, bytes, kind, label, stream, mirror, alignment, device, pool, pair, present_for, &
      stat, errmsg)
    type(c_ptr), intent(in) :: first
    type(*), intent(in) :: bytes(..)
    include 'options.inc'
    type(c_ptr), intent(in), optional :: pair
    include 'stat.inc'
    call set_stat(c_adopt(first, bytes, pair, kind, label, stream, mirror, alignment, device, pool, present_for), &
        stat, errmsg)
  end subroutine

  !> Frees the mirror of an adopted array, without copying it back. It blocks until the array may be deallocated.
  !! \param array is the whole array, or its address as a `c_ptr`.
  !! \param stream is the stream of the block's last use. With no stream, that use may be on any stream.
  !! \param stat,errmsg report TWINMEM_INVALID_POINTER unless the address is the first byte of a live block.
  subroutine twinmem_release(array, stream, stat, errmsg)
    class(*), target :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call set_stat(release_array(array, stream), stat, errmsg)
  end subroutine

  integer(c_int) function release_array(array, stream, scope, group) result(status)
    class(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    type(c_ptr) :: start
    status = start_address_of(array, start)
    if (status == TWINMEM_SUCCESS) status = c_release(start, stream, scope, group)
  end function

  ! The procedures for each type and rank share allocate_array and resize_array, because gfortran emits much code for
  ! each call that passes descriptors to C++.
  integer(c_int) function allocate_array(allocation, dimensions, bits, lower, upper, kind, label, stream, mirror, &
      alignment, device, pool, scope, group, present_for) result(status)
    type(c_allocation), intent(out) :: allocation
    integer, intent(in) :: dimensions, bits
    type(*), intent(in) :: lower(..), upper(..)
    include 'options.inc'
    type(twinmem_scope), intent(in), optional :: scope
    type(twinmem_group), intent(in), optional :: group
    allocation%element_bytes = bits/8
    allocation%dimensions = dimensions
    status = c_allocate(allocation, lower, upper, kind, label, stream, mirror, alignment, device, pool, scope, &
        group, present_for)
  end function

  integer(c_int) function resize_array(allocation, array, bits, first, last, upper) result(status)
    type(c_allocation), intent(out) :: allocation
    class(*), target, intent(in) :: array(..)
    integer, intent(in) :: bits
    integer(c_int64_t), intent(in) :: first(:), last(:)
    type(*), intent(in) :: upper(..)
    type(c_region) :: region
    status = region_of(array, region)
    allocation = c_allocation(region%data, bits/8, size(first), 0, 0, 0)
    allocation%lower(:size(first)) = first
    allocation%upper(:size(first)) = last
    if (status == TWINMEM_SUCCESS) status = c_resize(allocation, upper)
  end function

  include 'specifics.inc'

end module
