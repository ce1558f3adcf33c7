! Every constant of the MPI modules reaches the library with its own meaning. The program runs on two ranks of sim, with
! TWINMEM_TRANSPORT=staged. whole_fields.f90 covers TWINMEM_DOT.
program mpi_enumerators_test
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  use twinmem
  implicit none
  type(twinmem_halo_plan) :: plan
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)

  call twinmem_halo_plan_create(plan, MPI_COMM_SELF, [1, 1, 1], [1, 1, 1], neighbours=spread([0, 0], 2, 3))
  call centring(TWINMEM_CELL, [3, 3, 3])
  call centring(TWINMEM_FACE_X, [4, 3, 3])
  call centring(TWINMEM_FACE_Y, [3, 4, 3])
  call centring(TWINMEM_FACE_Z, [3, 3, 4])
  call centring(TWINMEM_EDGE_X, [3, 4, 4])
  call centring(TWINMEM_EDGE_Y, [4, 3, 4])
  call centring(TWINMEM_EDGE_Z, [4, 4, 3])
  call centring(TWINMEM_VERTEX, [4, 4, 4])
  call twinmem_halo_plan_destroy(plan)

  call twinmem_halo_plan_create(plan, MPI_COMM_SELF, [2], [1], neighbours=spread([0, 0], 2, 1))
  call component_axis(TWINMEM_COMPONENTS_FIRST, 9)
  call component_axis(TWINMEM_COMPONENTS_LAST, 3)
  call operation(TWINMEM_FORWARD, [7, 1, 7, 1])
  call operation(TWINMEM_REVERSE_SUM, [5, 4, 12, 3])
  call operation(TWINMEM_REVERSE_MIN, [5, 1, 5, 3])
  call operation(TWINMEM_REVERSE_MAX, [5, 3, 7, 3])
  call operation(TWINMEM_SHARED_SUM, [5, 1, 7, 3])
  call expect_refusal('SharedSum')
  call twinmem_halo_plan_destroy(plan)

  call twinmem_halo_plan_create(plan, MPI_COMM_SELF, [2], [2], neighbours=spread([MPI_PROC_NULL, MPI_PROC_NULL], 2, 1))
  call boundary_rule(TWINMEM_KEEP, 0)
  call boundary_rule(TWINMEM_EVEN, 2)
  call boundary_rule(TWINMEM_ODD, 8)
  call boundary_rule(TWINMEM_NEAREST, 1)
  call boundary_rule(TWINMEM_CONSTANT, 5)
  call twinmem_halo_plan_destroy(plan)

  call reduction(TWINMEM_SUM, 5)
  call reduction(TWINMEM_MIN, 2)
  call reduction(TWINMEM_MAX, 3)

  call transport(TWINMEM_TRANSPORT_DEFAULT, ': staged')
  call transport(TWINMEM_TRANSPORT_AUTO, ': ipc')
  call transport(TWINMEM_TRANSPORT_STAGED, ': staged')
  call transport(TWINMEM_TRANSPORT_DIRECT, 'direct')
  call transport(TWINMEM_TRANSPORT_IPC, ': ipc')
  call transport(TWINMEM_TRANSPORT_NCCL, 'nccl')
  call MPI_Finalize()

contains

  ! The exchange refuses an array whose extents do not suit the centring.
  subroutine centring(given, extents)
    integer, intent(in) :: given, extents(3)
    integer, target :: values(extents(1), extents(2), extents(3))
    values = 0
    call twinmem_halo_exchange(plan, twinmem_field(values, TWINMEM_IN_PLACE, centring=given))
  end subroutine

  subroutine component_axis(given, first_ghost)
    integer, intent(in) :: given, first_ghost
    integer, target :: values(4, 4)
    integer :: i
    values = reshape([(i, i=1, 16)], [4, 4])
    call twinmem_halo_exchange(plan, twinmem_field(values, TWINMEM_IN_PLACE, component_axis=given))
    call expect(values(1, 1) == first_ghost, 'the component axis')
  end subroutine

  subroutine operation(given, expected)
    integer, intent(in) :: given, expected(4)
    integer, target :: values(4)
    values = [5, 1, 7, 3]
    call twinmem_halo_exchange(plan, twinmem_field(values, TWINMEM_IN_PLACE), operation=given, stat=stat, errmsg=errmsg)
    call expect(all(values == expected), 'the operation')
  end subroutine

  subroutine boundary_rule(given, outer_ghost)
    integer, intent(in) :: given, outer_ghost
    integer, target :: values(6)
    values = [0, 0, 1, 2, 0, 0]
    call twinmem_halo_exchange(plan, twinmem_field(values, TWINMEM_IN_PLACE, below=[twinmem_boundary(given, 5)]))
    call expect(values(1) == outer_ghost, 'the boundary rule')
  end subroutine

  subroutine reduction(given, expected)
    integer, intent(in) :: given, expected
    integer, target :: value
    type(twinmem_bound) :: bound
    value = 2 + rank
    call twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_field(value, TWINMEM_IN_PLACE), given, bound)
    call twinmem_bound_enqueue(bound)
    call twinmem_bound_destroy(bound)
    call expect(value == expected, 'the reduction')
  end subroutine

  ! A transport that this MPI or this build lacks is named in the error.
  subroutine transport(given, name)
    integer, intent(in) :: given
    character(*), intent(in) :: name
    character(:), allocatable :: text
    call twinmem_halo_plan_create(plan, MPI_COMM_WORLD, [2], [1], neighbours=spread([1 - rank, 1 - rank], 2, 1), &
      transport=given, stat=stat, errmsg=errmsg)
    text = errmsg
    if (stat == TWINMEM_SUCCESS) call twinmem_halo_plan_explain(plan, text)
    call expect(index(text, name) > 0, 'the transport'//name)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

end program
