program v1
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use twinmem
  implicit none
  type(MPI_Comm) :: ring
  type(twinmem_halo_plan) :: plan
  type(c_ptr) :: stream
  integer :: ranks, rank, left, right, stat
  character(400) :: errmsg

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., ring)
  call MPI_Comm_rank(ring, rank)
  call MPI_Cart_shift(ring, 0, 1, left, right)
  call twinmem_select_device(ring)
  call twinmem_select_device(ring%MPI_VAL)
  call twinmem_stream_create(stream)

  call twinmem_halo_plan_create(plan, ring, cells=[4, 2], ghost=[2, 0])
  call exchanges()
  call twinmem_halo_plan_create(plan, MPI_COMM_WORLD%MPI_VAL, [4, 2], [2, 0], corners=.false., &
                                neighbours=reshape([left, right, MPI_PROC_NULL, MPI_PROC_NULL], [2, 2]))
  call exchanges()
  call twinmem_halo_plan_create(plan, ring, [4], [2], stat=stat, errmsg=errmsg)
  if (stat /= TWINMEM_ERROR .or. index(errmsg, 'has 2 axes') == 0) error stop 'too few axes'

  call twinmem_stream_destroy(stream)
  call MPI_Finalize()

contains

  subroutine exchanges()
    real(c_double), pointer :: u(:, :), flux(:, :, :)
    integer, allocatable, target :: ids(:, :, :)
    integer, target :: unknown(8, 2)
    type(twinmem_exchange) :: exchange
    logical :: done
    call twinmem_allocate(u, [-1, 1], [6, 2])
    call twinmem_allocate(flux, [1, -1, 1], [3, 7, 2])
    allocate (ids(-1:6, 4, 3), source=rank)
    call twinmem_adopt(ids)
    u = rank
    flux = rank
    call twinmem_to_device(u)
    call twinmem_to_device(flux)

    call twinmem_halo_begin(plan, [twinmem_field(u, TWINMEM_DEVICE), twinmem_field(ids(:, ::2, :), TWINMEM_HOST), &
                                   twinmem_field(flux, TWINMEM_DEVICE, TWINMEM_FACE_X, TWINMEM_COMPONENTS_FIRST)], &
                            exchange, depth=1, stream=stream)
    call twinmem_halo_progress(exchange, done)
    call twinmem_halo_end(exchange)
    call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_DEVICE)], depth=1, operation=TWINMEM_REVERSE_SUM)
    call twinmem_to_host(u)
    call twinmem_to_host(flux)
    if (any(u(:, 2) /= [rank, left, 2*rank, rank, rank, 2*rank, right, rank])) error stop 'a scalar field'
    if (any(flux(:, 0, :) /= left) .or. any(flux(:, 6, :) /= right)) error stop 'a staggered field with components'
    if (any(ids(0, :, 3) /= [left, rank, left, rank])) error stop 'a section on the host'

    call twinmem_halo_exchange(plan, [twinmem_field(u(0:, :), TWINMEM_DEVICE)], stat=stat, errmsg=errmsg)
    if (stat /= TWINMEM_ERROR .or. index(errmsg, '7 x 2') == 0) error stop 'wrong extents'
    call twinmem_halo_exchange(plan, [twinmem_field(unknown, TWINMEM_HOST)], stat=stat)
    if (stat /= TWINMEM_INVALID_POINTER) error stop 'memory that could be a temporary'
    call twinmem_halo_plan_self_test(plan)
    call twinmem_halo_plan_destroy(plan)
    call twinmem_release(ids)
    call twinmem_deallocate(u)
    call twinmem_deallocate(flux)
  end subroutine

end program
