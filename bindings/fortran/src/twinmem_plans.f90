!> Making plans, and asking about them. A communicator is an integer or mpi_f08's, and indices count from 1.
module twinmem_plans
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_select_device, twinmem_ranks_report, twinmem_halo_plan_create, twinmem_patch_plan_create
  public :: twinmem_patch_plan_rebuild, twinmem_index_plan_create, twinmem_index_plan_rebuild
  public :: twinmem_index_plan_receives, twinmem_index_plan_self_test, twinmem_halo_plan_destroy
  public :: twinmem_halo_plan_self_test, twinmem_halo_plan_explain, twinmem_halo_plan_interior
  public :: twinmem_halo_plan_shell

  !> The values of ::twinmem_transport in C.
  integer(c_int), parameter, public :: TWINMEM_TRANSPORT_DEFAULT = 0, TWINMEM_TRANSPORT_AUTO = 1, &
    TWINMEM_TRANSPORT_STAGED = 2, TWINMEM_TRANSPORT_DIRECT = 3, TWINMEM_TRANSPORT_IPC = 4, TWINMEM_TRANSPORT_NCCL = 5

  !> A plan on a grid, on patches, or on a mesh.
  type, bind(c), public :: twinmem_halo_plan
    private  ! as DescribedPlan in fields.hpp
    type(c_ptr) :: handle = c_null_ptr
    integer(c_int) :: axes = 0, ghost(3) = 0
  end type

  !> A box of cells, counted from 1 at the first that is no ghost. It is empty if any upper is below its lower.
  type, bind(c), public :: twinmem_cells
    integer(c_int) :: lower(3) = 1, upper(3) = 0
  end type

  procedure(c_destructor), bind(c, name='twinmem_halo_plan_destroy') :: c_halo_plan_destroy
  procedure(c_handle_call), bind(c, name='twinmem_halo_plan_self_test') :: c_halo_plan_self_test
  procedure(c_result_call), bind(c, name='twinmem_halo_plan_explain') :: c_halo_plan_explain

  interface
    integer(c_int) function c_select_device(comm) bind(c, name='twinmem_fortran_select_device')
      import
      type(*), intent(in) :: comm(..)
    end function
    integer(c_int) function c_ranks_report(comm, format, text) bind(c, name='twinmem_fortran_ranks_report')
      import
      type(*), intent(in) :: comm(..)
      integer(c_int), value :: format
      type(c_ptr), intent(out) :: text
    end function
    integer(c_int) function c_create_grid(plan, comm, cells, ghost, corners, neighbours, transport, timeout) bind(c, &
        name='twinmem_fortran_create_grid_plan')
      import
      type(twinmem_halo_plan), intent(inout) :: plan
      type(*), intent(in) :: comm(..), cells(..), ghost(..)
      type(*), intent(in), optional :: corners(..), neighbours(..), transport(..), timeout(..)
    end function
    integer(c_int) function c_create_patches(plan, comm, cells, ghost, lower, upper, periodic, corners, transport, &
        timeout) bind(c, name='twinmem_fortran_create_patch_plan')
      import
      type(twinmem_halo_plan), intent(inout) :: plan
      type(*), intent(in) :: comm(..), cells(..), ghost(..), lower(..), upper(..)
      type(*), intent(in), optional :: periodic(..), corners(..), transport(..), timeout(..)
    end function
    integer(c_int) function c_rebuild_patches(plan, lower, upper) bind(c, name='twinmem_fortran_rebuild_patch_plan')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: lower(..), upper(..)
    end function
    integer(c_int) function c_create_mesh(plan, comm, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
        receive_entries, transport, timeout) bind(c, name='twinmem_fortran_create_index_plan')
      import
      type(twinmem_halo_plan), intent(inout) :: plan
      type(*), intent(in) :: comm(..)
      type(*), intent(in), optional :: ids(..), owned(..), entries(..)
      type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
      type(*), intent(in), optional :: transport(..), timeout(..)
    end function
    integer(c_int) function c_rebuild_mesh(plan, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
        receive_entries) bind(c, name='twinmem_fortran_rebuild_index_plan')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in), optional :: ids(..), owned(..), entries(..)
      type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
    end function
    integer(c_int) function c_test_mesh(plan, ids) bind(c, name='twinmem_fortran_test_index_plan')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in) :: ids(..)
    end function
    integer(c_int) function c_arrivals(plan, total, count, ranks, entries) bind(c, name='twinmem_fortran_receive_lists')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      integer(c_int), intent(inout) :: total, count
      integer(c_int), intent(out), optional :: ranks(*), entries(*)
    end function
    integer(c_int) function c_cells(plan, depth, patch, boxes, count) bind(c, name='twinmem_fortran_interior_and_shell')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in), optional :: depth(..), patch(..)
      type(twinmem_cells), intent(inout) :: boxes(7)
      integer(c_int), intent(inout) :: count
    end function
  end interface

contains

  !> As ::twinmem_select_device in C.
  subroutine twinmem_select_device(comm, stat, errmsg)
    type(*), intent(in) :: comm(..)
    include 'stat.inc'
    call finish(c_select_device(comm), stat, errmsg)
  end subroutine

  !> As ::twinmem_ranks_report in C.
  subroutine twinmem_ranks_report(comm, text, format, stat, errmsg)
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: format(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: answer
    integer(c_int) :: status
    status = c_ranks_report(comm, int_of(format), answer)
    call finish_text(status, answer, text, stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_plan_create in C. Without neighbours(2, axes), the lower and upper rank on each axis, the
  !! communicator is Cartesian.
  subroutine twinmem_halo_plan_create(plan, comm, cells, ghost, corners, neighbours, transport, timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..), cells(..), ghost(..)
    type(*), intent(in), optional :: corners(..), neighbours(..), transport(..), timeout(..)
    include 'stat.inc'
    call finish(c_create_grid(plan, comm, cells, ghost, corners, neighbours, transport, timeout), stat, errmsg)
  end subroutine

  !> As ::twinmem_patch_plan_create in C. lower(axes, patches) and upper are the first and last cells of this rank's
  !! patches.
  subroutine twinmem_patch_plan_create(plan, comm, cells, ghost, lower, upper, periodic, corners, transport, &
      timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..), cells(..), ghost(..), lower(..), upper(..)
    type(*), intent(in), optional :: periodic(..), corners(..), transport(..), timeout(..)
    include 'stat.inc'
    call finish(c_create_patches(plan, comm, cells, ghost, lower, upper, periodic, corners, transport, timeout), &
        stat, errmsg)
  end subroutine

  !> As ::twinmem_patch_plan_rebuild in C.
  subroutine twinmem_patch_plan_rebuild(plan, lower, upper, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in) :: lower(..), upper(..)
    include 'stat.inc'
    call finish(c_rebuild_patches(plan, lower, upper), stat, errmsg)
  end subroutine

  !> As ::twinmem_index_plan_create in C. It takes ids, and for ghosts owned too; or else sends, with owned or with
  !! receives and the count of all entries. Entry send_entries(i) goes to send_ranks(i).
  subroutine twinmem_index_plan_create(plan, comm, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
      receive_entries, transport, timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: ids(..), owned(..), entries(..)
    type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call finish(c_create_mesh(plan, comm, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
        receive_entries, transport, timeout), stat, errmsg)
  end subroutine

  !> As ::twinmem_index_plan_rebuild in C.
  subroutine twinmem_index_plan_rebuild(plan, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
      receive_entries, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in), optional :: ids(..), owned(..), entries(..)
    type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
    include 'stat.inc'
    call finish(c_rebuild_mesh(plan, ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries), &
        stat, errmsg)
  end subroutine

  !> How many entries a field has, and where those that arrive come from.
  subroutine twinmem_index_plan_receives(plan, entries, receive_ranks, receive_entries, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*) :: entries(..)
    integer(c_int), allocatable, intent(out), optional :: receive_ranks(:), receive_entries(:)
    include 'stat.inc'
    integer(c_int) :: status, total, count
    total = 0
    count = 0
    status = c_arrivals(plan, total, count)
    if (present(receive_ranks)) allocate (receive_ranks(count))
    if (present(receive_entries)) allocate (receive_entries(count))
    if (status == TWINMEM_SUCCESS) status = c_arrivals(plan, total, count, receive_ranks, receive_entries)
    call finish_with(status, int(total, c_int64_t), entries, stat, errmsg)
  end subroutine

  !> As ::twinmem_index_plan_self_test in C.
  subroutine twinmem_index_plan_self_test(plan, ids, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in) :: ids(..)
    include 'stat.inc'
    call finish(c_test_mesh(plan, ids), stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_plan_destroy in C.
  subroutine twinmem_halo_plan_destroy(plan)
    type(twinmem_halo_plan), intent(inout) :: plan
    call c_halo_plan_destroy(plan%handle)
  end subroutine

  !> As ::twinmem_halo_plan_self_test in C.
  subroutine twinmem_halo_plan_self_test(plan, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    include 'stat.inc'
    call finish(c_halo_plan_self_test(plan%handle), stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_plan_explain in C.
  subroutine twinmem_halo_plan_explain(plan, text, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: answer
    integer(c_int) :: status
    status = c_halo_plan_explain(plan%handle, answer)
    call finish_text(status, answer, text, stat, errmsg)
  end subroutine

  !> As ::twinmem_halo_plan_interior in C. patch is for a plan on patches.
  subroutine twinmem_halo_plan_interior(plan, interior, depth, patch, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_cells), intent(out) :: interior
    type(*), intent(in), optional :: depth(..), patch(..)
    include 'stat.inc'
    type(twinmem_cells) :: boxes(7)
    integer(c_int) :: count
    count = 0
    call finish(c_cells(plan, depth, patch, boxes, count), stat, errmsg)
    interior = boxes(1)
  end subroutine

  !> As ::twinmem_halo_plan_shell in C.
  subroutine twinmem_halo_plan_shell(plan, shell, depth, patch, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_cells), allocatable, intent(out) :: shell(:)
    type(*), intent(in), optional :: depth(..), patch(..)
    include 'stat.inc'
    type(twinmem_cells) :: boxes(7)
    integer(c_int) :: count
    count = 0
    call finish(c_cells(plan, depth, patch, boxes, count), stat, errmsg)
    allocate (shell, source=boxes(2:count))
  end subroutine

end module
