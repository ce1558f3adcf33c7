! Fortran's three interfaces to MPI reach its C functions by different names. The build chooses one with a macro.
! MPI faults if it touches the device's array, since the profiler hides that array from it.
program fortran_test
  use, intrinsic :: iso_c_binding
  use twinmem, only: twinmem_allocate, twinmem_device_ptr, twinmem_release, twinmem_to_device, twinmem_to_host
#if defined(USE_MPI_F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#if !defined(USE_MPI_F08)
#define HANDLE(kind) integer
#endif
#if defined(INCLUDE_MPIF_H)
  include 'mpif.h'
#endif

  interface
    subroutine hide_array_from_mpi(first, bytes) bind(c)
      import :: c_ptr, c_size_t
      type(c_ptr), value :: first
      integer(c_size_t), value :: bytes
    end subroutine
  end interface

  integer, parameter :: n = 128
  real(c_double), pointer :: u(:, :)
  real(c_double), pointer, contiguous :: on_device(:, :)
  HANDLE(MPI_Datatype) :: row
  HANDLE(MPI_Request) :: requests(2)
  integer :: rank, ranks, before, after, round, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  before = modulo(rank - 1, ranks)
  after = modulo(rank + 1, ranks)
  call twinmem_allocate(u, [1, 1], [n, n], alignment=65536)
  call c_f_pointer(twinmem_device_ptr(u), on_device, [n, n])
  call hide_array_from_mpi(c_loc(on_device), c_sizeof(u(1, 1)) * n * n)
  call MPI_Type_vector(n, 1, n, MPI_DOUBLE_PRECISION, row, error)
  call MPI_Type_commit(row, error)

  u = rank
  call twinmem_to_device(u)
  call MPI_Irecv(on_device(1, 1), 1, row, before, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(on_device(2, 1), 1, row, after, 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, on_device(2, 2), n - 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call twinmem_to_host(u)
  if (any(nint(u(1, :)) /= before) .or. any(nint(u(2:, 3:)) /= rank)) error stop 'the row is wrong'
  if (any(nint(u(2:, 2)) /= ranks * (ranks - 1) / 2)) error stop 'the sum is wrong'

  call MPI_Recv_init(on_device(1, 1), n, MPI_DOUBLE_PRECISION, before, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Send_init(on_device(1, 2), n, MPI_DOUBLE_PRECISION, after, 0, MPI_COMM_WORLD, requests(2), error)
  do round = 1, 2
    u = 10 * round + rank
    call twinmem_to_device(u)
    call MPI_Startall(2, requests, error)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, error)
    call twinmem_to_host(u)
    if (any(nint(u(:, 1)) /= 10 * round + before)) error stop 'a persistent message is wrong'
  end do
  call MPI_Request_free(requests(1), error)
  call MPI_Request_free(requests(2), error)

  call MPI_Type_free(row, error)
  call MPI_Finalize(error)
  call twinmem_release(u)
end program
