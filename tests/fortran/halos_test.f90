! Mistakes that must be errors on every rank, and never an abort or a hang.
program halos_test
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  use twinmem
  implicit none
  type(twinmem_halo_plan) :: plan
  type(MPI_Comm) :: ring
  real(c_double), pointer :: u(:, :)
  real(c_double), pointer, contiguous :: same(:, :)
  integer :: rank, ranks

  call twinmem_select_device(MPI_COMM_WORLD, stat, errmsg)
  call expect_refusal('MPI_Init')
  call twinmem_halo_plan_create(plan, MPI_COMM_WORLD, [4], [1], stat=stat, errmsg=errmsg)
  call expect_refusal('MPI_Init')

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring)
  call twinmem_select_device(MPI_COMM_NULL, stat, errmsg)
  call expect_refusal('MPI_COMM_NULL')
  call twinmem_halo_plan_create(plan, ring, [4], spread(1, 1, rank + 1), stat=stat, errmsg=errmsg)
  call expect_refusal("on rank 1, 'ghost' needs one entry for each of 1 axes, but has 2")

  call twinmem_halo_plan_create(plan, ring, [4], [1])
  call twinmem_allocate(u, [0, 1], [5, 2])
  call c_f_pointer(c_loc(u), same, [6, 2])
  call exchange_assumed_size(same)
  call twinmem_halo_plan_self_test(plan)
  call twinmem_deallocate(u)
  call twinmem_halo_plan_destroy(plan)
  call MPI_Finalize()

contains

  subroutine exchange_assumed_size(field)
    real(c_double), target :: field(0:5, *)
    call twinmem_halo_exchange(plan, [twinmem_field(field, TWINMEM_HOST)], stat=stat, errmsg=errmsg)
    call expect_refusal('assumed-size')
  end subroutine

end program
