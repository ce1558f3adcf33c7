!> What an exchange, a message or a migration is told of an array.
module twinmem_fields
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private

  !> The values of ::twinmem_centring in C.
  integer(c_int), parameter, public :: TWINMEM_CELL = 0, TWINMEM_FACE_X = 1, TWINMEM_FACE_Y = 2, TWINMEM_EDGE_Z = 3, &
    TWINMEM_FACE_Z = 4, TWINMEM_EDGE_Y = 5, TWINMEM_EDGE_X = 6, TWINMEM_VERTEX = 7
  !> The values of ::twinmem_component_axis in C.
  integer(c_int), parameter, public :: TWINMEM_COMPONENTS_FIRST = 0, TWINMEM_COMPONENTS_LAST = 1
  !> The values of ::twinmem_boundary_rule in C.
  integer(c_int), parameter, public :: TWINMEM_KEEP = 0, TWINMEM_EVEN = 1, TWINMEM_ODD = 2, TWINMEM_NEAREST = 3, &
    TWINMEM_CONSTANT = 4

  !> As ::twinmem_boundary in C.
  type, bind(c), public :: twinmem_boundary
    integer(c_int) :: rule = TWINMEM_KEEP
    real(c_double) :: value = 0
  end type

  !> A field for an exchange, a message or a migration. The function of this name makes one.
  type, bind(c), public :: twinmem_field
    private  ! as DescribedField in fields.hpp
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: element_bytes = 0
    integer(c_ptrdiff_t) :: extents(4) = 0, stride_bytes(4) = 0, contiguous_bytes = 0
    integer(c_int) :: rank = 0, type = 0, side = TWINMEM_HOST, centring = TWINMEM_CELL
    integer(c_int) :: component_axis = TWINMEM_COMPONENTS_LAST, state = 0, walled_axes = 0
    type(twinmem_boundary) :: boundaries(2, 3) = twinmem_boundary()
  end type

  !> twinmem_field(array, side, [centring, component_axis, below, above]) is one side of an array or section, ghosts
  !! included. Its dimensions are the plan's axes, and one more holds the components. below and above have a rule for
  !! each axis's wall.
  interface twinmem_field
    module procedure field_of
  end interface

  interface
    subroutine c_describe(array, field) bind(c, name='twinmem_fortran_describe_field')
      import
      type(c_array), intent(in) :: array
      type(twinmem_field), intent(inout) :: field
    end subroutine
  end interface

contains

  type(twinmem_field) function field_of(array, side, centring, component_axis, below, above) result(field)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    type(*), intent(in), optional :: centring(..), component_axis(..)
    type(twinmem_boundary), intent(in), optional :: below(:), above(:)
    call c_describe(described(array), field)
    field%side = int_of(side)
    if (present(centring)) field%centring = int_of(centring)
    if (present(component_axis)) field%component_axis = int_of(component_axis)
    if (present(below)) call set_walls(field, 1, below)
    if (present(above)) call set_walls(field, 2, above)
  end function

  subroutine set_walls(field, side, rules)
    type(twinmem_field), intent(inout) :: field
    integer, intent(in) :: side
    type(twinmem_boundary), intent(in) :: rules(:)
    field%walled_axes = max(field%walled_axes, size(rules))
    if (size(rules) <= 3) field%boundaries(side, :size(rules)) = rules
  end subroutine

end module
