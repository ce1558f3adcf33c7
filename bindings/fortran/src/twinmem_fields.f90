!> Describes arrays as fields, for exchanges, messages and migrations.
module twinmem_fields
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private

  !> Holds the boundary condition at one wall, which is an end of an axis that is not periodic.
  type, bind(c), public :: twinmem_boundary
    integer(c_int) :: rule = TWINMEM_KEEP  !< Says what is written into the ghosts.
    real(c_double) :: value = 0  !< Holds the constant, or the value that TWINMEM_ODD reflects about.
  end type

  !> Describes an array for an exchange, a message or a migration. The function of the same name makes one.
  type, bind(c), public :: twinmem_field
    private  ! The layout is that of DescribedField in fields.hpp.
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: element_bytes = 0
    integer(c_ptrdiff_t) :: extents(7) = 0, stride_bytes(7) = 0, contiguous_bytes = 0
    integer(c_int) :: rank = 0, type = 0, side = TWINMEM_HOST, centring = TWINMEM_CELL
    integer(c_int) :: component_axis = TWINMEM_COMPONENTS_LAST, state = 0, boundary_axes = 0
    type(twinmem_boundary) :: boundaries(2, 3) = twinmem_boundary()
    integer(c_int) :: order_size = -1, order(3) = 0, letter_count = -1
    character(kind=c_char) :: letters(7) = ' '
  end type

  !> Makes a field from one side of an array. It does not block. The call that uses the field checks it, and reports any
  !! error.
  !! \param array is an array or a section of 1 to 7 dimensions, ghosts included. By default its first dimensions are
  !!   the plan's axes, and the others hold components. With fewer dimensions than the plan has axes, it is a surface
  !!   field.
  !! \param side is TWINMEM_HOST or TWINMEM_DEVICE, or TWINMEM_IN_PLACE for a variable that twinmem has neither
  !!   allocated nor adopted.
  !! \param centring says where in a cell the values sit, and is by default TWINMEM_CELL.
  !! \param component_axis says whether the first or the last dimensions hold the components, and is by default
  !!   TWINMEM_COMPONENTS_LAST.
  !! \param below,above hold the boundary condition at the lower and at the upper wall of each axis. By default the
  !!   ghosts beyond a wall are left unchanged.
  !! \param order lists the axes, counted from 1, in the order of the array's dimensions. It is by default [1, 2, 3],
  !!   and `u(i, k, j)` has [1, 3, 2].
  !! \param dimensions has a letter for each dimension of the array: x, y or z for an axis, and c for components. An
  !!   axis that the plan lacks counts as components too. So 'xzyc' describes `q(i, k, j, tracer)`, and 'xz' describes a
  !!   surface field `inflow(i, k)`. Blanks, commas and the letters' case are ignored. Give `order` or `dimensions`,
  !!   but not both.
  !! \return A field that refers to the array, and does not own it.
  interface twinmem_field
    module procedure make_field
  end interface

  interface
    subroutine c_describe_field(array, order, dimensions, field) bind(c, name='twinmem_fortran_describe_field')
      import
      type(c_array), intent(in) :: array
      type(*), intent(in), optional :: order(..), dimensions(..)
      type(twinmem_field), intent(inout) :: field
    end subroutine
  end interface

contains

  type(twinmem_field) function make_field(array, side, centring, component_axis, below, above, order, dimensions) &
      result(field)
    class(*), target, intent(in) :: array(..)
    type(*), intent(in) :: side(..)
    type(*), intent(in), optional :: centring(..), component_axis(..), order(..)
    type(twinmem_boundary), intent(in), optional :: below(:), above(:)
    character(*), intent(in), optional :: dimensions
    call c_describe_field(describe_array(array), order, dimensions, field)
    field%side = to_c_int(side)
    if (present(centring)) field%centring = to_c_int(centring)
    if (present(component_axis)) field%component_axis = to_c_int(component_axis)
    if (present(below)) call set_boundaries(field, 1, below)
    if (present(above)) call set_boundaries(field, 2, above)
  end function

  subroutine set_boundaries(field, side, rules)
    type(twinmem_field), intent(inout) :: field
    integer, intent(in) :: side
    type(twinmem_boundary), intent(in) :: rules(:)
    field%boundary_axes = max(field%boundary_axes, size(rules))
    if (size(rules) <= 3) field%boundaries(side, :size(rules)) = rules
  end subroutine

end module
