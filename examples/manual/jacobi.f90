! Solves 5 u - (the sum of the four neighbours) = 1 on a periodic grid. The solution is u = 1.
program jacobi
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use openacc
  use twinmem
  implicit none
  integer, parameter :: cells(2) = [32, 24], queue = 1, sweeps = 10, most_batches = 100
  type(twinmem_halo_plan) :: plan
  type(twinmem_field) :: change_field
  type(twinmem_bound) :: halo, norm
  type(twinmem_event) :: downloaded
  type(c_ptr) :: stream
  real(c_double), pointer :: u(:, :), change(:, :), squared(:)
  integer :: provided, rank, lower(2), upper(2), batch, i

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call twinmem_select_device(MPI_COMM_WORLD)
  call acc_set_device_num(twinmem_current_device(), acc_get_device_type())
  call twinmem_openacc_stream(queue, stream)
  call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper)
  call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells, [1, 1], lower, upper, periodic=[.true., .true.])

  call twinmem_allocate(u, lower - 1, upper + 1, label='u', present_for=TWINMEM_OPENACC)
  call twinmem_allocate(change, lower - 1, upper + 1, label='change', present_for=TWINMEM_OPENACC)
  call twinmem_allocate(squared, [1], [1], label='squared norm')
  u = 0
  call twinmem_to_device(u, stream)

  change_field = twinmem_field(change, TWINMEM_DEVICE)
  call twinmem_halo_bind(plan, twinmem_field(u, TWINMEM_DEVICE), halo)
  call twinmem_halo_bind_reduce(plan, [change_field, change_field], TWINMEM_DOT, &
                                twinmem_field(squared, TWINMEM_DEVICE), norm)
  call twinmem_event_create(downloaded)

  do batch = 1, most_batches
    do i = 1, sweeps
      call twinmem_bound_enqueue(halo, stream)
      call sweep(upper(1) - lower(1) + 1, upper(2) - lower(2) + 1, u, change)
    end do
    if (batch > 1) then  ! The GPU works on this batch while the host reads the previous batch's norm.
      call twinmem_event_wait(downloaded)
      if (sqrt(squared(1)) < 1e-8_c_double) exit
    end if
    call twinmem_bound_enqueue(norm, stream)
    call twinmem_to_host(squared, stream)
    call twinmem_event_record(downloaded, stream)
  end do
  call twinmem_to_host(u, stream)
  call twinmem_stream_wait(stream)

  if (batch > most_batches .or. .not. all(abs(u - 1) < 1e-8_c_double)) error stop 'the solver did not converge'
  if (rank == 0) print '(a, i0, a)', 'converged after ', batch*sweeps, ' sweeps'
  call twinmem_event_destroy(downloaded)
  call twinmem_bound_destroy(norm)
  call twinmem_bound_destroy(halo)
  call twinmem_deallocate(squared)
  call twinmem_deallocate(change)
  call twinmem_deallocate(u)
  call twinmem_halo_plan_destroy(plan)
  call MPI_Finalize()

contains

  subroutine sweep(nx, ny, v, dv)
    integer, value :: nx, ny
    real(c_double), intent(inout) :: v(0:nx + 1, 0:ny + 1), dv(0:nx + 1, 0:ny + 1)
    integer :: x, y
    !$acc parallel loop collapse(2) present(v, dv) async(queue)
    do y = 1, ny
      do x = 1, nx
        dv(x, y) = (1 + v(x - 1, y) + v(x + 1, y) + v(x, y - 1) + v(x, y + 1))/5 - v(x, y)
      end do
    end do
    !$acc parallel loop collapse(2) present(v, dv) async(queue)
    do y = 1, ny
      do x = 1, nx
        v(x, y) = v(x, y) + dv(x, y)
      end do
    end do
  end subroutine

end program
