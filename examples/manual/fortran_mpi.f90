! The examples of the Fortran reference that need MPI. dev-scripts/fortran-reference copies them into the manual.
module mpi_examples
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use twinmem
  implicit none
contains

  subroutine cut_a_domain()
    integer :: count, ranks(3), lower(3), upper(3), cells

    call MPI_Comm_size(MPI_COMM_WORLD, count)
    call twinmem_arrange_ranks(count, [48, 32, 24], ranks, fixed=[1, 0, 0])  ! The x axis is not cut.
    call twinmem_decompose(MPI_COMM_WORLD, [48, 32, 24], lower, upper, fixed=ranks)

    call MPI_Allreduce(product(upper - lower + 1), cells, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    if (cells /= 48*32*24 .or. lower(1) /= 1 .or. upper(1) /= 48) error stop 'the patches are wrong'
  end subroutine

  subroutine create_plans()
    type(twinmem_halo_plan) :: grid, mesh
    type(twinmem_cells) :: interior
    type(MPI_Comm) :: square
    integer :: count, rank, ranks(2), ids(3)

    call MPI_Comm_size(MPI_COMM_WORLD, count)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)

    ! Each rank has 16 x 8 cells of a periodic grid, and one layer of ghosts.
    ranks = 0
    call MPI_Dims_create(count, 2, ranks)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, ranks, [.true., .true.], .false., square)
    call twinmem_halo_plan_create(grid, square, cells=[16, 8], ghost=[1, 1], corners=.false.)
    call twinmem_halo_plan_self_test(grid)
    call twinmem_halo_plan_interior(grid, interior)
    if (any(interior%lower(:2) /= [2, 2] .or. interior%upper(:2) /= [15, 7])) error stop 'the interior is wrong'
    call twinmem_halo_plan_destroy(grid)
    call MPI_Comm_free(square)

    ! Each rank owns two entries of a mesh, and has a ghost of the next rank's first entry.
    ids = [2*rank, 2*rank + 1, 2*modulo(rank + 1, count)]
    call twinmem_index_plan_create(mesh, MPI_COMM_WORLD, ids=ids, owned=2)
    call twinmem_index_plan_self_test(mesh, ids)
    call twinmem_halo_plan_destroy(mesh)
  end subroutine

  subroutine fill_ghosts_at_walls()
    type(twinmem_halo_plan) :: plan
    type(twinmem_field) :: field
    real(c_double), pointer :: velocity(:, :)
    integer :: lower(1), upper(1)

    call twinmem_decompose(MPI_COMM_WORLD, [64], lower, upper)
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [64], [1], lower, upper)
    call twinmem_allocate(velocity, [1, lower - 1], [3, upper + 1])  ! This is velocity(component, i).
    velocity = 1
    call twinmem_to_device(velocity)

    field = twinmem_field(velocity, TWINMEM_DEVICE, component_axis=TWINMEM_COMPONENTS_FIRST, &
                          below=[twinmem_boundary(TWINMEM_ODD)], above=[twinmem_boundary(TWINMEM_CONSTANT, 5)])
    call twinmem_halo_exchange(plan, field)

    call twinmem_to_host(velocity)
    if (any(velocity(:, lower(1) - 1) /= merge(-1, 1, lower(1) == 1))) error stop 'a lower ghost is wrong'
    if (any(velocity(:, upper(1) + 1) /= merge(5, 1, upper(1) == 64))) error stop 'an upper ghost is wrong'
    call twinmem_deallocate(velocity)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine exchange_halos()
    type(twinmem_halo_plan) :: plan
    type(twinmem_exchange) :: exchange
    type(twinmem_bound) :: bound
    type(c_ptr) :: stream
    real(c_double), pointer :: u(:, :)
    integer :: lower(2), upper(2)

    call twinmem_decompose(MPI_COMM_WORLD, [32, 24], lower, upper)
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [32, 24], [1, 1], lower, upper, periodic=[.true., .true.])
    call twinmem_stream_create(stream)
    call twinmem_allocate(u, lower - 1, upper + 1, label='u')
    u = 0
    u(lower(1):upper(1), lower(2):upper(2)) = 1
    call twinmem_to_device(u, stream)

    ! In a plain exchange, the host waits for the peers.
    call twinmem_halo_exchange(plan, twinmem_field(u, TWINMEM_DEVICE), stream=stream)

    ! Between these two calls, kernels may update the interior.
    call twinmem_halo_begin(plan, twinmem_field(u, TWINMEM_DEVICE), exchange, stream=stream)
    call twinmem_halo_end(exchange)

    ! A bound exchange is set up once, and each round then only puts work on the stream.
    call twinmem_halo_bind(plan, twinmem_field(u, TWINMEM_DEVICE), bound)
    call twinmem_bound_enqueue(bound, stream)

    call twinmem_to_host(u, stream)
    call twinmem_stream_wait(stream)
    if (any(u /= 1)) error stop 'a ghost was not filled'
    call twinmem_bound_destroy(bound)
    call twinmem_deallocate(u)
    call twinmem_stream_destroy(stream)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine reduce_a_field()
    type(twinmem_halo_plan) :: plan
    type(twinmem_field) :: field
    type(twinmem_field_index) :: places(2)
    real(c_double), pointer :: u(:)
    real(c_double) :: results(2)
    integer :: lower(1), upper(1), i

    call twinmem_decompose(MPI_COMM_WORLD, [100], lower, upper)
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [100], [0], lower, upper)
    call twinmem_allocate(u, lower, upper, label='u')
    u = [(i, i=lower(1), upper(1))]
    call twinmem_to_device(u)

    ! The dot product takes the first two fields, and the maximum takes the third.
    field = twinmem_field(u, TWINMEM_DEVICE)
    call twinmem_halo_reduce(plan, [field, field, field], [TWINMEM_DOT, TWINMEM_MAX], results, places)

    if (any(results /= [sum([(i**2, i=1, 100)]), 100])) error stop 'a result is wrong'
    if (places(2)%index(1) /= 100) error stop 'the maximum is in another cell'
    call twinmem_deallocate(u)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine gather_on_rank_0()
    type(twinmem_redistribution) :: gather
    real(c_double), pointer :: u(:), whole(:)
    integer :: rank, lower(1), upper(1), last, i

    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call twinmem_decompose(MPI_COMM_WORLD, [100], lower, upper)
    call twinmem_allocate(u, lower, upper, label='u')
    u = [(i, i=lower(1), upper(1))]
    call twinmem_to_device(u)

    last = merge(100, 0, rank == 0)  ! The target patch of every other rank is empty.
    call twinmem_allocate(whole, [1], [last], label='whole')
    call twinmem_redistribution_create(gather, MPI_COMM_WORLD, [100], lower, upper, to_lower=[1], to_upper=[last])
    call twinmem_redistribution_copy(gather, twinmem_field(u, TWINMEM_DEVICE), twinmem_field(whole, TWINMEM_HOST))

    if (any(whole /= [(i, i=1, last)])) error stop 'a cell was not gathered'
    call twinmem_redistribution_destroy(gather)
    call twinmem_deallocate(whole)
    call twinmem_deallocate(u)
  end subroutine

  subroutine send_to_the_next_rank()
    type(twinmem_request) :: send, receive
    real(c_double), pointer :: outgoing(:), incoming(:)
    integer :: count, rank, next, previous

    call MPI_Comm_size(MPI_COMM_WORLD, count)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    next = modulo(rank + 1, count)
    previous = modulo(rank - 1, count)
    call twinmem_allocate(outgoing, [1], [100])
    call twinmem_allocate(incoming, [1], [100])
    call twinmem_fill(outgoing, TWINMEM_DEVICE, real(rank, c_double))

    call twinmem_irecv(twinmem_field(incoming, TWINMEM_DEVICE), MPI_REAL8, previous, 0, MPI_COMM_WORLD, receive)
    call twinmem_isend(twinmem_field(outgoing, TWINMEM_DEVICE), MPI_REAL8, next, 0, MPI_COMM_WORLD, send)
    call twinmem_request_wait(receive)
    call twinmem_request_wait(send)

    call twinmem_to_host(incoming)
    if (any(incoming /= previous)) error stop 'the message is wrong'
    call twinmem_deallocate(outgoing)
    call twinmem_deallocate(incoming)
  end subroutine

  subroutine migrate_particles()
    type(twinmem_migration) :: migration
    real(c_double), pointer :: x(:)
    integer :: ranks, rank, count

    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)

    ! Each rank owns one unit of a periodic line, and two of its three particles have crossed the upper end.
    call twinmem_migration_create(migration, MPI_COMM_WORLD)
    call twinmem_migration_set_boxes(migration, [0], [ranks], [rank], [rank + 1], periodic=[.true.])
    call twinmem_allocate(x, [1], [3], label='x')
    x = rank + [0.5_c_double, 1.25_c_double, 1.75_c_double]
    call twinmem_to_device(x)

    call twinmem_migration_prepare(migration, twinmem_field(x, TWINMEM_DEVICE), 3, count)
    if (count > size(x)) call twinmem_resize(x, count)
    call twinmem_migration_move(migration, twinmem_field(x, TWINMEM_DEVICE))

    call twinmem_to_host(x)
    if (count /= 3 .or. any(floor(x) /= rank)) error stop 'a particle is on the wrong rank'
    call twinmem_deallocate(x)
    call twinmem_migration_destroy(migration)
  end subroutine

end module

program fortran_mpi
  use mpi_examples
  implicit none
  integer :: provided

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided)
  call twinmem_select_device(MPI_COMM_WORLD)
  call cut_a_domain()
  call create_plans()
  call fill_ghosts_at_walls()
  call exchange_halos()
  call reduce_a_field()
  call gather_on_rank_0()
  call send_to_the_next_rank()
  call migrate_particles()
  call twinmem_finalize()
  call MPI_Finalize()
end program
