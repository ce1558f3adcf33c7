! The calls that need MPI, on two ranks. It is built with default integers of 4 bytes and of 8.
program exchanges_test
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  use twinmem
  use whole_fields
  implicit none
  integer(c_int) :: rank, level
  integer :: other
  type(c_ptr) :: stream

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  call twinmem_select_device(MPI_COMM_WORLD)
  call twinmem_stream_create(stream)
  call messages_arrive()
  call a_grid_has_walls_and_an_interior()
  call patches_bind()
  call meshes_take_every_form()
  call sums_run_on_a_stream()
  call particles_migrate()
  call whole_fields_match_an_undivided_array(int(rank), stream)
  call twinmem_stream_destroy(stream)
  call MPI_Finalize()

contains

  subroutine messages_arrive()
    real(c_double), pointer :: u(:, :)
    type(twinmem_request) :: in, out
    type(twinmem_message_status) :: status
    logical :: done
    call twinmem_allocate(u, [1, 1], [3, 2])
    u = rank
    call twinmem_to_device(u, stream)
    call twinmem_irecv(twinmem_field(u(:, 2), TWINMEM_DEVICE), MPI_DOUBLE_PRECISION, other, 7, MPI_COMM_WORLD, in, stream)
    call twinmem_isend(twinmem_field(u(:2, 1), TWINMEM_DEVICE), MPI_DOUBLE_PRECISION%MPI_VAL, other, 7, &
                       int(MPI_COMM_WORLD%MPI_VAL), out, stream)
    call twinmem_request_wait(in, status)
    done = .false.
    do while (.not. done)
      call twinmem_request_test(out, done)
    end do
    call twinmem_to_host(u)
    call expect(status%source == other .and. status%tag == 7 .and. status%bytes == 16, 'the status')
    call expect(all(u(:2, 2) == other) .and. u(3, 2) == rank, 'the message')
    call twinmem_isend(twinmem_field(u(1, :), TWINMEM_HOST), MPI_BYTE, other, 0, MPI_COMM_WORLD, out, stat=stat, errmsg=errmsg)
    call expect_refusal('not contiguous')
    call twinmem_deallocate(u)
  end subroutine

  subroutine a_grid_has_walls_and_an_interior()
    type(twinmem_halo_plan) :: plan
    type(twinmem_cells) :: interior
    type(twinmem_cells), allocatable :: shell(:)
    character(:), allocatable :: text
    integer, target :: u(-1:6)
    integer :: ends(2, 1)
    ends(:, 1) = int(MPI_PROC_NULL)
    ends(2 - rank, 1) = other
    call twinmem_halo_plan_create(plan, MPI_COMM_WORLD, [4], [2], neighbours=ends, transport=9*rank, stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, 9 is not a twinmem_transport')
    call twinmem_halo_plan_create(plan, MPI_COMM_WORLD, [4], [2], .true., ends, transport=TWINMEM_TRANSPORT_STAGED, timeout=60)
    call twinmem_halo_plan_explain(plan, text)
    call expect(index(text, 'staged') > 0, 'the transport')
    u = [0, 0, 1, 2, 3, 4, 0, 0]
    call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_IN_PLACE, below=[twinmem_boundary(TWINMEM_ODD)], &
                                                    above=[twinmem_boundary(TWINMEM_CONSTANT, 9)])])
    call expect(all(u == merge([-2, -1, 1, 2, 3, 4, 1, 2], [3, 4, 1, 2, 3, 4, 9, 9], rank == 0)), 'the ghosts')
    call twinmem_halo_plan_interior(plan, interior, depth=1)
    call twinmem_halo_plan_shell(plan, shell, depth=1)
    call expect(all(interior%lower == [1 + int(rank), 1, 1]) .and. interior%upper(1) == 3 + rank, 'the interior')
    call expect(size(shell) == 1 .and. shell(1)%lower(1) == 4 - 3*rank .and. shell(1)%upper(1) == 4 - 3*rank, 'the shell')
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine patches_bind()
    type(twinmem_halo_plan) :: plan
    type(twinmem_bound) :: bound
    type(twinmem_cells) :: interior
    type(twinmem_field), allocatable :: fields(:, :)
    real(c_double), pointer :: left(:), right(:)
    integer :: lower(1, 2), upper(1, 2), mine
    lower(1, :) = [1, 2]
    upper(1, :) = [1, 4]
    mine = 2*other
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [4], [1], lower(:, :mine), upper(:, :mine), periodic=[.true.])
    call twinmem_allocate(left, [0], [2])
    call twinmem_allocate(right, [1], [5])
    left = 1
    right = [0, 2, 3, 4, 0]
    fields = reshape([twinmem_field(left, TWINMEM_HOST), twinmem_field(right, TWINMEM_HOST)], [2, 1])
    call twinmem_halo_exchange(plan, fields, stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, field 0 has 2 array(s)')
    call twinmem_halo_exchange(plan, fields(:mine, :))
    call expect(rank == 1 .or. (all(left == [4, 1, 2]) .and. all(right == [1, 2, 3, 4, 1])), 'ghosts on one rank')

    call twinmem_patch_plan_rebuild(plan, lower(:, rank + 1:rank + 1), upper(:, rank + 1:rank + 1))
    call twinmem_halo_plan_self_test(plan)
    call twinmem_halo_plan_interior(plan, interior, patch=1)
    call expect(rank == 0 .or. (interior%lower(1) == 2 .and. interior%upper(1) == 2), "a patch's interior")
    call twinmem_halo_bind(plan, fields(rank + 1:rank + 1, :), bound)
    left = 8
    call twinmem_bound_start(bound)
    call twinmem_bound_finish(bound)
    call expect(merge(left(0) == 4, right(5) == 8, rank == 0), 'ghosts from the other rank')
    call twinmem_bound_destroy(bound)
    call twinmem_halo_plan_destroy(plan)
    call twinmem_deallocate(left)
    call twinmem_deallocate(right)
  end subroutine

  subroutine meshes_take_every_form()
    type(twinmem_halo_plan) :: plan
    integer(c_int), allocatable :: ranks(:), arrivals(:)
    integer, target :: u(2)
    integer :: form, entries, ids(2)
    ids = [int(rank), other]
    call twinmem_index_plan_create(plan, MPI_COMM_WORLD, ids, entries=2, stat=stat, errmsg=errmsg)
    call expect_refusal('a mesh is given by')
    call twinmem_index_plan_create(plan, MPI_COMM_WORLD, ids, owned=1)
    do form = 1, 3
      if (form == 2) call twinmem_index_plan_rebuild(plan, owned=1, send_ranks=[other], send_entries=[1])
      if (form == 3) call twinmem_index_plan_rebuild(plan, entries=2, send_ranks=[other], send_entries=[1], &
                                                     receive_ranks=[other], receive_entries=[2])
      call twinmem_index_plan_self_test(plan, ids)
      call twinmem_index_plan_receives(plan, entries, ranks, arrivals)
      u = 10 + rank
      call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_IN_PLACE)])
      call expect(entries == 2 .and. all(ranks == [other]) .and. all(arrivals == [2]) .and. u(2) == 10 + other, 'a ghost')
    end do
    call twinmem_index_plan_rebuild(plan, ids)
    u = 10 + rank
    call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_IN_PLACE)], operation=TWINMEM_SHARED_SUM)
    call expect(all(u == 21), 'shared nodes')
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine sums_run_on_a_stream()
    real(c_double), pointer :: mass(:)
    type(twinmem_bound) :: total
    character(:), allocatable :: text
    call twinmem_allocate(mass, [1], [2], label='mass')
    call twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_field(mass(2), TWINMEM_DEVICE), TWINMEM_SUM, total)
    mass = 1.5_c_double + rank
    call twinmem_to_device(mass, stream)
    call twinmem_bound_enqueue(total, stream)
    call twinmem_to_host(mass, stream)
    call twinmem_stream_wait(stream)
    call twinmem_bound_check(total)
    call expect(mass(1) == 1.5_c_double + rank .and. mass(2) == 4, 'the sum')
    call twinmem_ranks_report(MPI_COMM_WORLD, text)
    call expect(index(text, 'mass') > 0, 'the report')
    call twinmem_bound_destroy(total)
    call twinmem_deallocate(mass)
  end subroutine

  subroutine particles_migrate()
    type(twinmem_migration) :: migration
    type(twinmem_field) :: positions(1)
    real(c_double), target :: x(2, 4)
    integer(c_int), target :: ranks(2)
    integer(c_int64_t), target :: wide_ranks(2)
    character(:), allocatable :: text
    integer :: count
    call twinmem_migration_create(migration, MPI_COMM_WORLD)
    call twinmem_migration_set_boxes(migration, [0, 0], [2, 1], reshape([real(rank), 0.0], [2, 1]), &
                                     reshape([rank + 1.0, 1.0], [2, 1]), periodic=[.true., .false.])
    x(1, :2) = rank + [1.5_c_double, 0.25_c_double]
    x(2, :2) = rank
    positions = twinmem_field(x, TWINMEM_IN_PLACE, component_axis=TWINMEM_COMPONENTS_FIRST)
    call twinmem_migration_prepare(migration, positions, 2, count)
    call twinmem_migration_move(migration, positions)
    call expect(count == 2 .and. x(1, 1) == rank + 0.5_c_double .and. x(2, 1) == other, 'a particle that wraps')
    ranks = 0
    wide_ranks = 0
    call twinmem_migration_prepare(migration, [twinmem_field(wide_ranks, TWINMEM_IN_PLACE)], 2, count, stat=stat, errmsg=errmsg)
    call expect_refusal('4 bytes')
    call twinmem_migration_prepare(migration, [twinmem_field(ranks, TWINMEM_IN_PLACE)], 2, count)
    call twinmem_migration_move(migration, positions)
    call expect(count == 4*other .and. (rank == 1 .or. x(1, 4) == 1.25_c_double), 'all on one rank')
    call twinmem_migration_explain(migration, text)
    call expect(index(text, 'rank') > 0, 'the peers')
    call twinmem_migration_destroy(migration)
  end subroutine

end program
