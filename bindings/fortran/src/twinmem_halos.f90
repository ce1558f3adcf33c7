! Halo plans, on integer and mpi_f08 communicators.
module twinmem_halos
  use, intrinsic :: iso_c_binding
  use mpi_f08, only: MPI_Comm
  use twinmem_base
  implicit none
  private
  public :: twinmem_select_device, twinmem_halo_plan_create, twinmem_halo_plan_destroy, twinmem_halo_plan_self_test
  public :: twinmem_halo_exchange, twinmem_halo_begin, twinmem_halo_progress, twinmem_halo_end

  integer(c_int), parameter, public :: TWINMEM_CELL = 0, TWINMEM_FACE_X = 1, TWINMEM_FACE_Y = 2, TWINMEM_EDGE_Z = 3, &
    TWINMEM_FACE_Z = 4, TWINMEM_EDGE_Y = 5, TWINMEM_EDGE_X = 6, TWINMEM_VERTEX = 7
  integer(c_int), parameter, public :: TWINMEM_COMPONENTS_FIRST = 0, TWINMEM_COMPONENTS_LAST = 1
  integer(c_int), parameter, public :: TWINMEM_FORWARD = 0, TWINMEM_REVERSE_SUM = 1, TWINMEM_REVERSE_MIN = 2, &
    TWINMEM_REVERSE_MAX = 3

  type, public :: twinmem_halo_plan
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, public :: twinmem_exchange
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, bind(c), public :: twinmem_field
    private
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: element_bytes = 0
    integer(c_ptrdiff_t) :: extents(4) = 0, stride_bytes(4) = 0
    integer(c_int) :: rank = 0, type = 0, side = TWINMEM_HOST, centring = TWINMEM_CELL
    integer(c_int) :: component_axis = TWINMEM_COMPONENTS_LAST, verdict = 0
  end type

  type, bind(c) :: c_grid
    integer(c_int) :: cells(3) = 1, ghost(3) = 0, faces_only = 0
  end type

  type, bind(c) :: c_exchange_options
    integer(c_int) :: depth = 0
    type(c_ptr) :: stream = c_null_ptr
    integer(c_int) :: operation = TWINMEM_FORWARD
  end type

  interface twinmem_field
    module procedure field_of
  end interface
  interface twinmem_select_device
    module procedure select_device, select_device_f08
  end interface
  interface twinmem_halo_plan_create
    module procedure create_plan, create_plan_f08
  end interface

  interface
    subroutine c_describe(array, facts, field) bind(c, name='twinmem_fortran_describe')
      import
      type(*), target, intent(in) :: array(..)
      type(c_facts), intent(in) :: facts
      type(twinmem_field), intent(inout) :: field
    end subroutine
    integer(c_int) function c_select_device(comm) bind(c, name='twinmem_fortran_select_device')
      import
      integer(c_int), value :: comm
    end function
    integer(c_int) function c_create_plan(comm, grid, neighbours, axes, plan) bind(c, name='twinmem_fortran_create_plan')
      import
      integer(c_int), value :: comm, axes
      type(c_grid), intent(in) :: grid
      integer(c_int), intent(in), optional :: neighbours(*)
      type(c_ptr), intent(inout) :: plan
    end function
    subroutine c_destroy_plan(plan) bind(c, name='twinmem_halo_plan_destroy')
      import
      type(c_ptr), intent(inout) :: plan
    end subroutine
    integer(c_int) function c_self_test(plan) bind(c, name='twinmem_halo_plan_self_test')
      import
      type(c_ptr), value :: plan
    end function
    integer(c_int) function c_exchange(plan, fields, count, options, begun) bind(c, name='twinmem_fortran_exchange')
      import
      type(c_ptr), value :: plan
      type(twinmem_field), intent(in) :: fields(*)
      integer(c_size_t), value :: count
      type(c_exchange_options), intent(in) :: options
      type(c_ptr), intent(inout), optional :: begun
    end function
    integer(c_int) function c_progress(exchange, done) bind(c, name='twinmem_halo_progress')
      import
      type(c_ptr), value :: exchange
      integer(c_int), intent(inout) :: done
    end function
    integer(c_int) function c_end(exchange) bind(c, name='twinmem_halo_end')
      import
      type(c_ptr), intent(inout) :: exchange
    end function
  end interface

contains

  ! One side of an array or section in the registry, ghosts included. Its dimensions are the plan's axes, and one
  ! more holds the components.
  type(twinmem_field) function field_of(array, side, centring, component_axis) result(field)
    type(*), target, intent(in) :: array(..)
    integer, intent(in) :: side
    integer, intent(in), optional :: centring, component_axis
    call c_describe(array, facts_of(array), field)
    field%side = side
    if (present(centring)) field%centring = centring
    if (present(component_axis)) field%component_axis = component_axis
  end function

  subroutine select_device(comm, stat, errmsg)
    integer, intent(in) :: comm
    include 'stat.inc'
    call finish(c_select_device(comm), stat, errmsg)
  end subroutine

  subroutine select_device_f08(comm, stat, errmsg)
    type(MPI_Comm), intent(in) :: comm
    include 'stat.inc'
    call select_device(comm%MPI_VAL, stat, errmsg)
  end subroutine

  ! Without neighbours(2, axes), the lower and upper rank on each axis, the communicator is Cartesian.
  subroutine create_plan(plan, comm, cells, ghost, corners, neighbours, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    integer, intent(in) :: comm, cells(:), ghost(:)
    logical, intent(in), optional :: corners
    integer, intent(in), optional, contiguous :: neighbours(:, :)
    include 'stat.inc'
    type(c_grid) :: grid
    logical :: agree
    agree = size(cells) >= 1 .and. size(cells) <= 3 .and. size(ghost) == size(cells)
    if (present(neighbours)) agree = agree .and. all(shape(neighbours) == [2, size(cells)])
    if (agree) then  ! if not, this rank still takes part, so that the error reaches all
      grid%cells(:size(cells)) = cells
      grid%ghost(:size(cells)) = ghost
    end if
    if (present(corners)) grid%faces_only = merge(0, 1, corners)
    call finish(c_create_plan(comm, grid, neighbours, merge(size(cells), 0, agree), plan%handle), stat, errmsg)
  end subroutine

  subroutine create_plan_f08(plan, comm, cells, ghost, corners, neighbours, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(MPI_Comm), intent(in) :: comm
    integer, intent(in) :: cells(:), ghost(:)
    logical, intent(in), optional :: corners
    integer, intent(in), optional, contiguous :: neighbours(:, :)
    include 'stat.inc'
    call create_plan(plan, comm%MPI_VAL, cells, ghost, corners, neighbours, stat, errmsg)
  end subroutine

  subroutine twinmem_halo_plan_destroy(plan)
    type(twinmem_halo_plan), intent(inout) :: plan
    call c_destroy_plan(plan%handle)
  end subroutine

  subroutine twinmem_halo_plan_self_test(plan, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    include 'stat.inc'
    call finish(c_self_test(plan%handle), stat, errmsg)
  end subroutine

  type(c_exchange_options) function options_of(depth, stream, operation) result(options)
    integer, intent(in), optional :: depth, operation
    type(c_ptr), intent(in), optional :: stream
    options = c_exchange_options(stream=or_no_stream(stream))
    if (present(depth)) options%depth = merge(depth, -1, depth > 0)  ! C takes zero for absent
    if (present(operation)) options%operation = operation
  end function

  subroutine twinmem_halo_exchange(plan, fields, depth, stream, operation, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(:)
    integer, intent(in), optional :: depth, operation
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_exchange(plan%handle, fields, size(fields, kind=c_size_t), options_of(depth, stream, operation)), &
                stat, errmsg)
  end subroutine

  subroutine twinmem_halo_begin(plan, fields, exchange, depth, stream, operation, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_field), intent(in) :: fields(:)
    type(twinmem_exchange), intent(out) :: exchange
    integer, intent(in), optional :: depth, operation
    type(c_ptr), intent(in), optional :: stream
    include 'stat.inc'
    call finish(c_exchange(plan%handle, fields, size(fields, kind=c_size_t), options_of(depth, stream, operation), &
                           exchange%handle), stat, errmsg)
  end subroutine

  subroutine twinmem_halo_progress(exchange, done, stat, errmsg)
    type(twinmem_exchange), intent(in) :: exchange
    logical, intent(out), optional :: done
    include 'stat.inc'
    integer(c_int) :: arrived
    arrived = 0
    call finish(c_progress(exchange%handle, arrived), stat, errmsg)
    if (present(done)) done = arrived /= 0
  end subroutine

  subroutine twinmem_halo_end(exchange, stat, errmsg)
    type(twinmem_exchange), intent(inout) :: exchange
    include 'stat.inc'
    call finish(c_end(exchange%handle), stat, errmsg)
  end subroutine

end module
