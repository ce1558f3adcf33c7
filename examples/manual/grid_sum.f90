program grid_sum
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use twinmem
  implicit none
  integer, parameter :: cells(2) = [48, 32], ghost(2) = [1, 1]
  type(twinmem_halo_plan) :: plan
  real(c_double), pointer :: u(:, :)
  real(c_double) :: total
  integer :: rank, lower(2), upper(2), i, j

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call twinmem_select_device(MPI_COMM_WORLD)
  call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper, ghost=ghost)
  call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells, ghost, lower, upper)

  call twinmem_allocate(u, lower - ghost, upper + ghost, label='u')  ! u has the indices of the whole grid.
  u = 0
  do j = lower(2), upper(2)
    do i = lower(1), upper(1)
      u(i, j) = 0.1_c_double*(i*j)
    end do
  end do
  call twinmem_to_device(u)
  call twinmem_halo_reduce(plan, twinmem_field(u, TWINMEM_DEVICE), TWINMEM_SUM, total)

  if (rank == 0) print '(a, es23.16)', 'sum =', total
  if (abs(total - 0.1_c_double*product(cells*(cells + 1)/2)) > 1e-9_c_double) error stop 'the sum is wrong'
  call twinmem_deallocate(u)
  call twinmem_halo_plan_destroy(plan)
  call MPI_Finalize()
end program
