! heat3d in Fortran and OpenACC: heat3d_fortran [cells along each edge] [steps]. It prints the same checksum.
program heat3d
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use openacc
  use twinmem
  implicit none

  real(c_double), parameter :: pi = acos(-1.0_c_double), diffusion_number = 0.125_c_double
  real(c_double), parameter :: amplitudes(3) = [1.0_c_double, 0.8_c_double, 0.6_c_double]
  real(c_double), parameter :: phases(3) = [0.3_c_double, 1.1_c_double, 2.0_c_double]
  real(c_double), parameter :: periods(3, 3) = reshape([1, 1, 0, 1, -1, 1, 0, 2, -1], [3, 3])
  real(c_double), parameter :: decay_rates(3) = 4*pi**2*sum(periods**2, dim=1)
  integer, parameter :: queue = 1

  real(c_double), pointer :: u(:, :, :), next(:, :, :), swap(:, :, :)
  type(MPI_Comm) :: cube
  type(twinmem_halo_plan) :: plan
  type(c_ptr) :: stream
  integer :: edge, steps, step, rank, first(3), last(3), cells(3), i, j, k
  logical :: passed

  call MPI_Init()
  edge = argument(1, 64, 8)
  steps = argument(2, 200, 0)
  call split_the_cube()

  call twinmem_select_device(cube)
  call acc_set_device_num(twinmem_current_device(), acc_get_device_type())
  call twinmem_openacc_stream(queue, stream)
  call twinmem_halo_plan_create(plan, cube, cells, ghost=[1, 1, 1], corners=.false.)
  call twinmem_allocate(u, first - 1, last + 1, label='temperature', present_for=TWINMEM_OPENACC)
  call twinmem_allocate(next, first - 1, last + 1, label='next temperature', present_for=TWINMEM_OPENACC)

  do k = first(3), last(3)
    do j = first(2), last(2)
      do i = first(1), last(1)
        u(i, j, k) = exact([i, j, k], 0.0_c_double)
      end do
    end do
  end do
  call twinmem_to_device(u(first(1):last(1), first(2):last(2), first(3):last(3)))
  do step = 1, steps
    call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_DEVICE)], stream=stream)
    call diffuse(cells(1), cells(2), cells(3), u, next)
    swap => u
    u => next
    next => swap
  end do
  call twinmem_to_host(u)
  call check(steps*diffusion_number/edge/edge)

  call twinmem_deallocate(u)
  call twinmem_deallocate(next)
  call twinmem_halo_plan_destroy(plan)
  call twinmem_finalize()
  call MPI_Finalize()
  if (.not. passed) error stop

contains

  ! The brackets keep C++'s order of operations.
  subroutine diffuse(nx, ny, nz, old, new)
    integer, value :: nx, ny, nz
    real(c_double), intent(in) :: old(0:nx + 1, 0:ny + 1, 0:nz + 1)
    real(c_double), intent(inout) :: new(0:nx + 1, 0:ny + 1, 0:nz + 1)
    real(c_double) :: around
    integer :: x, y, z
    !$acc parallel loop collapse(3) private(around) present(old, new) async(queue)
    do z = 1, nz
      do y = 1, ny
        do x = 1, nx
          around = ((((old(x - 1, y, z) + old(x + 1, y, z)) + old(x, y - 1, z)) + old(x, y + 1, z)) &
                    + old(x, y, z - 1)) + old(x, y, z + 1)
          new(x, y, z) = old(x, y, z) + (diffusion_number*(around - (6*old(x, y, z))))
        end do
      end do
    end do
  end subroutine

  integer function argument(position, otherwise, least) result(number)
    integer, intent(in) :: position, otherwise, least
    character(32) :: text
    integer :: failed
    number = otherwise
    if (command_argument_count() < position) return
    call get_command_argument(position, text)
    read (text, *, iostat=failed) number
    if (failed /= 0 .or. number < least) error stop 'usage: heat3d_fortran [cells along each edge, 8 or more] [steps]'
  end function

  subroutine split_the_cube()
    integer :: ranks, shares(3), here(3)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    shares = 0
    call MPI_Dims_create(ranks, 3, shares)
    call MPI_Cart_create(MPI_COMM_WORLD, 3, shares, [.true., .true., .true.], .false., cube)
    call MPI_Comm_rank(cube, rank)
    call MPI_Cart_coords(cube, rank, 3, here)
    first = edge*here/shares
    last = edge*(here + 1)/shares - 1
    cells = last - first + 1
  end subroutine

  ! Plane waves, each of which decays on its own. The brackets keep C++'s order of operations.
  real(c_double) function exact(cell, time)
    integer, intent(in) :: cell(3)
    real(c_double), intent(in) :: time
    real(c_double) :: at(3), turns
    integer :: wave
    at = (cell + 0.5_c_double)/edge
    exact = 0
    !GCC$ novector
    do wave = 1, 3
      turns = (periods(1, wave)*at(1) + periods(2, wave)*at(2)) + periods(3, wave)*at(3)
      exact = exact + (amplitudes(wave)*exp(-decay_rates(wave)*time))*cos(((2*pi)*turns) + phases(wave))
    end do
  end function

  subroutine check(time)
    real(c_double), intent(in) :: time
    integer, parameter :: wide = selected_int_kind(38)
    integer(wide), parameter :: wrap = 2_wide**64
    integer(wide) :: checksum
    integer(c_int64_t) :: halves(2)
    real(c_double) :: error, allowed
    error = 0
    checksum = 0
    do k = first(3), last(3)
      do j = first(2), last(2)
        do i = first(1), last(1)
          if (.not. abs(u(i, j, k)) < huge(error)) error = huge(error)
          error = max(error, abs(u(i, j, k) - exact([i, j, k], time)))
          checksum = modulo(checksum + transfer(u(i, j, k), 0_c_int64_t)*(2*((int(k, wide)*edge + j)*edge + i) + 1), wrap)
        end do
      end do
    end do
    halves = int([checksum/2_wide**32, modulo(checksum, 2_wide**32)], c_int64_t)
    call MPI_Allreduce(MPI_IN_PLACE, halves, 2, MPI_INTEGER8, MPI_SUM, cube)
    call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, cube)
    ! The scheme gets each decay rate r wrong by less than r**2 h**2 / 12.
    allowed = 1e-12_c_double + sum(amplitudes*exp(-decay_rates*time)*(exp(min(50.0_c_double, decay_rates**2*time/edge**2/12)) - 1))
    passed = error <= allowed
    if (rank /= 0) return
    print '(a, z16.16)', 'Checksum ', modulo(halves(1)*2_wide**32 + halves(2), wrap)
    print '(2(a, es9.2), a)', 'Largest error against the analytic solution', error, ', allowed', allowed, &
      merge(': PASSED', ': FAILED', passed)
  end subroutine

end program
