! Arrays come into the registry and leave it.
module twinmem_arrays
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_allocate, twinmem_deallocate, twinmem_adopt, twinmem_release, twinmem_device_ptr
  public :: region_of

  ! For pointer arrays of rank 1 to 7, with these bounds.
  interface twinmem_allocate
    include 'allocate_names.inc'
  end interface

  ! Releases an array from twinmem_allocate, and nullifies the pointer.
  interface twinmem_deallocate
    include 'deallocate_names.inc'
  end interface

  ! Gives an allocatable array a mirror; release it before it is deallocated or reallocated. Any other array is given
  ! by c_loc and its bytes, since a dummy that took any array could be handed a temporary.
  interface twinmem_adopt
    module procedure adopt_address
    include 'adopt_names.inc'
  end interface

  type, bind(c), public :: c_region
    type(c_ptr) :: data
    integer(c_size_t) :: bytes
  end type

  type, bind(c) :: c_alloc_options
    integer(c_int) :: kind = TWINMEM_KIND_DEFAULT
    type(c_ptr) :: label = c_null_ptr, stream = c_null_ptr
    integer(c_size_t) :: alignment = 0
    integer(c_int) :: mirror = TWINMEM_MIRROR_EAGER
  end type

  ! What empty arrays point to, since an associated pointer cannot be null.
  complex(c_double), target, save :: nothing

  interface
    integer(c_int) function c_allocate(count, element_bytes, options, memory) bind(c, name='twinmem_allocate')
      import
      integer(c_size_t), value :: count, element_bytes
      type(c_alloc_options), intent(in) :: options
      type(c_ptr), intent(inout) :: memory
    end function
    integer(c_int) function c_adopt(host, bytes, options) bind(c, name='twinmem_adopt')
      import
      type(c_ptr), value :: host
      integer(c_size_t), value :: bytes
      type(c_alloc_options), intent(in) :: options
    end function
    integer(c_int) function c_release(ptr, stream) bind(c, name='twinmem_release')
      import
      type(c_ptr), value :: ptr, stream
    end function
    integer(c_int) function c_region_of(array, facts, region) bind(c, name='twinmem_fortran_region')
      import
      type(*), target, intent(in) :: array(..)
      type(c_facts), intent(in) :: facts
      type(c_region), intent(out) :: region
    end function
    type(c_ptr) function c_device_ptr(array) bind(c, name='twinmem_fortran_device_ptr')
      import
      type(*), target, intent(in) :: array(..)
    end function
  end interface

contains

  ! The device address of the first element; null if there is none.
  type(c_ptr) function twinmem_device_ptr(array)
    type(*), target, intent(in) :: array(..)
    twinmem_device_ptr = c_device_ptr(array)
  end function

  subroutine adopt_address(first, bytes, kind, label, stream, mirror, stat, errmsg)
    type(c_ptr), intent(in) :: first
    integer(c_size_t), intent(in) :: bytes
    integer, intent(in), optional :: kind, mirror
    character(*), intent(in), optional :: label
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    character(:, c_char), allocatable, target :: text
    call make_c_text(label, text)
    call finish(c_adopt(first, bytes, options_of(kind, c_loc(text), stream, mirror)), stat, errmsg)
  end subroutine

  ! Frees the mirror of an adopted array, without copying it back.
  subroutine twinmem_release(array, stream, stat, errmsg)
    type(*), target, intent(inout) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(release_elements(array, stream), stat, errmsg)
  end subroutine

  integer(c_int) function region_of(array, region)
    type(*), target, intent(in) :: array(..)
    type(c_region), intent(out) :: region
    region_of = c_region_of(array, facts_of(array), region)
  end function

  integer(c_int) function release_elements(array, stream) result(status)
    type(*), target, intent(in) :: array(..)
    type(c_ptr), intent(in), optional :: stream
    type(c_region) :: region
    status = region_of(array, region)
    if (status == TWINMEM_SUCCESS) status = c_release(region%data, or_no_stream(stream))
  end function

  ! Trailing blanks are a fixed-length variable's padding.
  subroutine make_c_text(label, text)
    character(*), intent(in), optional :: label
    character(:, c_char), allocatable, intent(out) :: text
    text = c_null_char
    if (present(label)) text = trim(label)//c_null_char
  end subroutine

  type(c_alloc_options) function options_of(kind, label, stream, mirror) result(options)
    integer, intent(in), optional :: kind, mirror
    type(c_ptr), intent(in) :: label
    type(c_ptr), intent(in), optional :: stream
    options = c_alloc_options(label=label, stream=or_no_stream(stream))
    if (present(kind)) options%kind = kind
    if (present(mirror)) options%mirror = mirror
  end function

  integer(c_int) function allocate_elements(dimensions, lower, upper, bits, kind, label, stream, mirror, memory, count) &
    result(status)
    integer, intent(in) :: dimensions, lower(:), upper(:), bits
    integer, intent(in), optional :: kind, mirror
    character(*), intent(in), optional :: label
    type(c_ptr), intent(in), optional :: stream
    type(c_ptr), intent(out) :: memory
    integer(c_size_t), intent(out) :: count
    character(:, c_char), allocatable, target :: text
    integer(c_size_t), allocatable :: extents(:)
    if (size(lower) /= dimensions .or. size(upper) /= dimensions) then
      status = refusal('twinmem_allocate takes a lower and an upper bound for each dimension')
      return
    end if
    allocate (extents, source=max(0_c_size_t, int(upper, c_size_t) - lower + 1))
    count = huge(count)  ! which is refused as an overflow
    if (product(real(extents, c_double)) < 2.0_c_double**62) count = product(extents)
    call make_c_text(label, text)
    status = c_allocate(count, int(bits/8, c_size_t), options_of(kind, c_loc(text), stream, mirror), memory)
    if (count == 0) memory = c_loc(nothing)
  end function

  include 'specifics.inc'

end module
