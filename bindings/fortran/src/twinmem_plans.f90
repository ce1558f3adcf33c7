!> Selects each rank's device, and creates and queries plans. Cells, patches and entries count from 1.
module twinmem_plans
  use, intrinsic :: iso_c_binding
  use twinmem_base
  implicit none
  private
  public :: twinmem_select_device, twinmem_ranks_report, twinmem_halo_plan_create, twinmem_patch_plan_create
  public :: twinmem_patch_plan_rebuild, twinmem_index_plan_create, twinmem_index_plan_rebuild
  public :: twinmem_index_plan_receives, twinmem_index_plan_self_test, twinmem_halo_plan_interior
  public :: twinmem_halo_plan_shell

  !> Refers to a plan on a grid, on patches or on a mesh. A plan holds geometry and buffers on the device that was
  !! current when it was created, and works for any field. One thread uses a plan at a time.
  type, bind(c), public :: twinmem_halo_plan
    private  ! The layout is that of DescribedPlan in fields.hpp.
    type(c_ptr) :: handle = c_null_ptr
    integer(c_int) :: axes = 0, ghost(3) = 0
  end type

  !> Describes a box of cells, in which the first owned cell has the index 1. The box is empty if any upper bound is
  !! below its lower bound.
  type, bind(c), public :: twinmem_cells
    integer(c_int) :: lower(3) = 1  !< Holds the first cell on each axis.
    integer(c_int) :: upper(3) = 0  !< Holds the last cell on each axis.
  end type

  ! BEGIN GENERATED fortran_declarations halo_plan
  public :: twinmem_halo_plan_destroy, twinmem_halo_plan_explain, twinmem_halo_plan_self_test
  procedure(c_destructor), bind(c, name='twinmem_halo_plan_destroy') :: c_halo_plan_destroy
  procedure(c_result_call), bind(c, name='twinmem_halo_plan_explain') :: c_halo_plan_explain
  procedure(c_handle_call), bind(c, name='twinmem_halo_plan_self_test') :: c_halo_plan_self_test
  ! END GENERATED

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
    integer(c_int) function c_receive_lists(plan, total, count, ranks, entries) &
        bind(c, name='twinmem_fortran_receive_lists')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      integer(c_int), intent(inout) :: total, count
      integer(c_int), intent(out), optional :: ranks(*), entries(*)
    end function
    integer(c_int) function c_interior_and_shell(plan, depth, patch, boxes, count) &
        bind(c, name='twinmem_fortran_interior_and_shell')
      import
      type(twinmem_halo_plan), intent(in) :: plan
      type(*), intent(in), optional :: depth(..), patch(..)
      type(twinmem_cells), intent(inout) :: boxes(7)
      integer(c_int), intent(inout) :: count
    end function
  end interface

contains

  !> Assigns the ranks of each node to that node's devices in round-robin order, and makes this rank's device current.
  !! The call is collective, and blocks.
  !! \param comm is the communicator of the ranks to assign.
  !! \param stat,errmsg report TWINMEM_ERROR if MPI is not running or twinmem cannot start.
  subroutine twinmem_select_device(comm, stat, errmsg)
    type(*), intent(in) :: comm(..)
    include 'stat.inc'
    call set_stat(c_select_device(comm), stat, errmsg)
  end subroutine

  !> Combines the reports of all ranks, and gives the result to every rank. The call is collective, and blocks.
  !! \param comm is the communicator of the ranks to combine.
  !! \param text receives the report.
  !! \param format is TWINMEM_TABLE, which is the default, or TWINMEM_JSON.
  !! \param stat,errmsg report TWINMEM_ERROR if MPI is not running or the format is unknown.
  subroutine twinmem_ranks_report(comm, text, format, stat, errmsg)
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: format(..)
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    status = c_ranks_report(comm, to_c_int(format), c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

  !> Creates a plan for a structured grid that has one box of cells on each rank. The call is collective, and blocks.
  !! \param plan receives the new plan.
  !! \param comm is the communicator. It must be Cartesian unless `neighbours` is present.
  !! \param cells counts the cells that this rank owns, on each of 1 to 3 axes.
  !! \param ghost counts the ghost layers on each side, for each axis.
  !! \param corners says whether edges and corners are exchanged too, which they are by default.
  !! \param neighbours holds the ranks of the lower and the upper neighbour along each axis, with MPI_PROC_NULL at a
  !!   wall.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which an exchange stops waiting for a peer and fails. By default
  !!   there is no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if any rank has a bad argument, or if the grids of neighbours
  !!   do not match.
  subroutine twinmem_halo_plan_create(plan, comm, cells, ghost, corners, neighbours, transport, timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..), cells(..), ghost(..)
    type(*), intent(in), optional :: corners(..), neighbours(..), transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_create_grid(plan, comm, cells, ghost, corners, neighbours, transport, timeout), stat, errmsg)
  end subroutine

  !> Creates a plan for a structured grid that has any number of patches on each rank. The patches need not cover the
  !! domain. The call is collective, and blocks.
  !! \param plan receives the new plan.
  !! \param comm is any communicator.
  !! \param cells counts the cells of the whole domain, on each of 1 to 3 axes.
  !! \param ghost counts the ghost layers around each patch, for each axis.
  !! \param lower holds the first cell of each of this rank's patches, counted from 1.
  !! \param upper holds the last cell of each patch, and has the same shape as `lower`.
  !! \param periodic says for each axis whether it wraps around. By default none does.
  !! \param corners says whether edges and corners are exchanged too, which they are by default.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which an exchange stops waiting for a peer and fails. By default
  !!   there is no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if patches overlap or leave the domain, or if the ranks'
  !!   domains differ.
  subroutine twinmem_patch_plan_create(plan, comm, cells, ghost, lower, upper, periodic, corners, transport, &
      timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..), cells(..), ghost(..), lower(..), upper(..)
    type(*), intent(in), optional :: periodic(..), corners(..), transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_create_patches(plan, comm, cells, ghost, lower, upper, periodic, corners, transport, timeout), &
        stat, errmsg)
  end subroutine

  !> Replaces a plan's patches with others in the same domain, and keeps the plan's communicator and buffers. No
  !! exchange may be in flight, and the plan's bound exchanges must be bound again. The call is collective, and blocks.
  !! \param plan is a plan on patches.
  !! \param lower holds the first cell of each of this rank's patches, counted from 1.
  !! \param upper holds the last cell of each patch, and has the same shape as `lower`.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank, with the plan unchanged, if patches overlap or leave the
  !!   domain.
  subroutine twinmem_patch_plan_rebuild(plan, lower, upper, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in) :: lower(..), upper(..)
    include 'stat.inc'
    call set_stat(c_rebuild_patches(plan, lower, upper), stat, errmsg)
  end subroutine

  !> Creates a plan for an unstructured mesh, whose fields have one axis of entries. Describe the mesh in one of four
  !! ways: by `ids`; by `ids` and `owned`; by `owned` and the send lists; or by `entries` and both lists. The call is
  !! collective, and blocks.
  !! \param plan receives the new plan.
  !! \param comm is any communicator.
  !! \param ids holds a global id for each entry. Without `owned`, entries that have the same id are one mesh node that
  !!   their ranks share.
  !! \param owned is the number of entries that this rank owns, which come first. With `ids`, the rest are ghosts. With
  !!   only the send lists, the received entries follow the owned ones, in the order of the senders' ranks.
  !! \param entries is the number of all entries on this rank. Give it with the send and the receive lists.
  !! \param send_ranks,send_entries say that entry `send_entries(i)`, counted from 1, goes to rank `send_ranks(i)`.
  !! \param receive_ranks,receive_entries say that entry `receive_entries(i)` comes from rank `receive_ranks(i)`.
  !! \param transport is one of the constants such as TWINMEM_TRANSPORT_STAGED. The default is the setting
  !!   TWINMEM_TRANSPORT.
  !! \param timeout is the number of seconds after which an exchange stops waiting for a peer and fails. By default
  !!   there is no limit.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if an index or a rank is out of range, if the ranks' lists or
  !!   ids do not match, or if an entry that is not a shared node is both received and sent.
  subroutine twinmem_index_plan_create(plan, comm, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
      receive_entries, transport, timeout, stat, errmsg)
    type(twinmem_halo_plan), intent(out) :: plan
    type(*), intent(in) :: comm(..)
    type(*), intent(in), optional :: ids(..), owned(..), entries(..)
    type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
    type(*), intent(in), optional :: transport(..), timeout(..)
    include 'stat.inc'
    call set_stat(c_create_mesh(plan, comm, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
        receive_entries, transport, timeout), stat, errmsg)
  end subroutine

  !> Gives a plan a new mesh, described in one of the four ways of twinmem_index_plan_create, and keeps its communicator
  !! and buffers. No exchange may be in flight, and the plan's bound exchanges must be bound again. The call is
  !! collective, and blocks.
  !! \param plan is a plan on a mesh.
  !! \param ids holds a global id for each entry. Without `owned`, entries that have the same id are one mesh node that
  !!   their ranks share.
  !! \param owned is the number of entries that this rank owns, which come first. With `ids`, the rest are ghosts. With
  !!   only the send lists, the received entries follow the owned ones, in the order of the senders' ranks.
  !! \param entries is the number of all entries on this rank. Give it with the send and the receive lists.
  !! \param send_ranks,send_entries say that entry `send_entries(i)`, counted from 1, goes to rank `send_ranks(i)`.
  !! \param receive_ranks,receive_entries say that entry `receive_entries(i)` comes from rank `receive_ranks(i)`.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank, with the plan unchanged, if an index or a rank is out of
  !!   range, or if the ranks' lists or ids do not match.
  subroutine twinmem_index_plan_rebuild(plan, ids, owned, entries, send_ranks, send_entries, receive_ranks, &
      receive_entries, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in), optional :: ids(..), owned(..), entries(..)
    type(*), intent(in), optional :: send_ranks(..), send_entries(..), receive_ranks(..), receive_entries(..)
    include 'stat.inc'
    call set_stat(c_rebuild_mesh(plan, ids, owned, entries, send_ranks, send_entries, receive_ranks, receive_entries), &
        stat, errmsg)
  end subroutine

  !> Reads a plan's number of entries, and where its received entries come from. It does not block.
  !! \param plan is a plan on a mesh.
  !! \param entries receives the number of entries that a field has on this rank, the received ones included.
  !! \param receive_ranks,receive_entries are allocated, and say that entry `receive_entries(i)`, counted from 1, comes
  !!   from rank `receive_ranks(i)`.
  !! \param stat,errmsg report TWINMEM_ERROR for another kind of plan.
  subroutine twinmem_index_plan_receives(plan, entries, receive_ranks, receive_entries, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*) :: entries(..)
    integer(c_int), allocatable, intent(out), optional :: receive_ranks(:), receive_entries(:)
    include 'stat.inc'
    integer(c_int) :: status, total, count
    total = 0
    count = 0
    status = c_receive_lists(plan, total, count)
    if (present(receive_ranks)) allocate (receive_ranks(count))
    if (present(receive_entries)) allocate (receive_entries(count))
    if (status == TWINMEM_SUCCESS) status = c_receive_lists(plan, total, count, receive_ranks, receive_entries)
    call set_stat_and_integer(status, int(total, c_int64_t), entries, stat, errmsg)
  end subroutine

  !> Exchanges ids on the device, and checks that every ghost gets its owner's id. The call is collective, and blocks.
  !! \param plan is a plan on a mesh.
  !! \param ids holds a global id for each entry.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if a ghost is wrong.
  subroutine twinmem_index_plan_self_test(plan, ids, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(*), intent(in) :: ids(..)
    include 'stat.inc'
    call set_stat(c_test_mesh(plan, ids), stat, errmsg)
  end subroutine

  ! BEGIN GENERATED fortran_procedures halo_plan

  !> Destroys a plan of any kind. It never waits for a peer.
  !! \param plan is the handle, which becomes null. A null handle is ignored.
  subroutine twinmem_halo_plan_destroy(plan)
    type(twinmem_halo_plan), intent(inout) :: plan
    call c_halo_plan_destroy(plan%handle)
  end subroutine

  !> Says which transport carries device fields to each peer of a plan, and why. It does not block.
  !! \param plan is the plan.
  !! \param text receives a line for each peer.
  !! \param stat,errmsg report TWINMEM_ERROR if the handle is null.
  subroutine twinmem_halo_plan_explain(plan, text, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    character(:), allocatable, intent(out) :: text
    include 'stat.inc'
    type(c_ptr) :: c_result
    integer(c_int) :: status
    c_result = c_null_ptr
    status = c_halo_plan_explain(plan%handle, c_result)
    call set_stat_and_text(status, c_result, text, stat, errmsg)
  end subroutine

  !> Exchanges global ids on the device, and checks every ghost of a plan on a grid or on patches. The call is
  !! collective, and blocks.
  !! \param plan is the plan.
  !! \param stat,errmsg report TWINMEM_ERROR on every rank if a ghost is wrong, or if the plan is on a mesh.
  subroutine twinmem_halo_plan_self_test(plan, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    include 'stat.inc'
    call set_stat(c_halo_plan_self_test(plan%handle), stat, errmsg)
  end subroutine

  ! END GENERATED

  !> Finds the owned cells that a stencil can update before an exchange ends. It does not block.
  !! \param plan is a plan on a grid or on patches.
  !! \param interior receives the cells.
  !! \param depth is the radius of the stencil, and by default the number of ghost layers.
  !! \param patch is the position of a patch in this rank's list, from 1. Give it only for a plan on patches.
  !! \param stat,errmsg report TWINMEM_ERROR for a bad depth, a bad patch or another kind of plan.
  subroutine twinmem_halo_plan_interior(plan, interior, depth, patch, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_cells), intent(out) :: interior
    type(*), intent(in), optional :: depth(..), patch(..)
    include 'stat.inc'
    type(twinmem_cells) :: boxes(7)
    integer(c_int) :: count
    count = 0
    call set_stat(c_interior_and_shell(plan, depth, patch, boxes, count), stat, errmsg)
    interior = boxes(1)
  end subroutine

  !> Finds the owned cells that a stencil can update only after an exchange has ended. It does not block.
  !! \param plan is a plan on a grid or on patches.
  !! \param shell is allocated, and receives up to six boxes that do not overlap.
  !! \param depth is the radius of the stencil, and by default the number of ghost layers.
  !! \param patch is the position of a patch in this rank's list, from 1. Give it only for a plan on patches.
  !! \param stat,errmsg report TWINMEM_ERROR for a bad depth, a bad patch or another kind of plan.
  subroutine twinmem_halo_plan_shell(plan, shell, depth, patch, stat, errmsg)
    type(twinmem_halo_plan), intent(in) :: plan
    type(twinmem_cells), allocatable, intent(out) :: shell(:)
    type(*), intent(in), optional :: depth(..), patch(..)
    include 'stat.inc'
    type(twinmem_cells) :: boxes(7)
    integer(c_int) :: count
    count = 0
    call set_stat(c_interior_and_shell(plan, depth, patch, boxes, count), stat, errmsg)
    allocate (shell, source=boxes(2:count))
  end subroutine

end module
