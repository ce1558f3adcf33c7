! This program runs on two ranks. It uses what release 2.0 added to the Fortran interface, with and without MPI.
program v2_fortran_mpi
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use twinmem
  implicit none
  integer, parameter :: cells(2) = [4, 3], ghost(2) = [1, 1]
  ! This is the rank's 2 x 3 cells with their ghosts. The cells of the domain hold 0 to 11, with x fastest.
  real(c_double), pointer :: u(:, :)
  type(twinmem_halo_plan) :: plan
  integer :: rank, level, ranks(2), lower(2), upper(2), i, j

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call twinmem_initialize([character(30) :: 'sides_may_differ=scratch*'])
  call twinmem_arrange_ranks(2, cells, ranks, fixed=[0, 1], ghost=ghost)
  call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper, fixed=ranks, ghost=ghost)
  if (any(ranks /= [2, 1]) .or. any(lower /= [2*rank + 1, 1]) .or. any(upper /= [2*rank + 2, 3])) error stop 'shares'

  call twinmem_allocate(u, [1, 1], [4, 5])
  call twinmem_let_sides_differ(u)
  u = -1
  do j = 1, 3
    do i = 1, 2
      u(i + 1, j + 1) = (2*rank + i - 1) + 4*(j - 1)
    end do
  end do
  call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells, ghost, lower, upper, periodic=[.true., .true.])
  call layouts()
  call reductions()
  call twinmem_halo_plan_destroy(plan)
  call redistribution()
  call twinmem_deallocate(u)
  call MPI_Finalize()

contains

  ! Exchanges along x only, in each of the three ways. The second field lacks the y axis, and has two components.
  subroutine layouts()
    logical, parameter :: only_x(2) = [.true., .false.]
    integer, target :: surface(2, 4)
    type(twinmem_field) :: fields(2)
    type(twinmem_exchange) :: exchange
    type(twinmem_bound) :: bound
    integer :: way
    fields = [twinmem_field(u, TWINMEM_HOST), twinmem_field(surface, TWINMEM_IN_PLACE, dimensions='cx')]
    call twinmem_halo_bind(plan, fields, bound, axes=only_x)
    do way = 1, 3
      surface = rank
      if (way == 1) call twinmem_halo_exchange(plan, fields, axes=only_x)
      if (way == 2) call twinmem_halo_begin(plan, fields, exchange, axes=only_x)
      if (way == 2) call twinmem_halo_end(exchange)
      if (way == 3) call twinmem_bound_enqueue(bound)
      if (any(surface(2, :) /= [1 - rank, rank, rank, 1 - rank])) error stop 'surface'
      if (u(4, 2) /= 2 - 2*rank .or. u(2, 1) /= -1) error stop 'axes'
    end do
    call twinmem_bound_destroy(bound)
  end subroutine

  ! The cells hold 0 to 11, so their sum is 66 and the sum of their squares is 506.
  subroutine reductions()
    type(twinmem_field) :: field
    type(twinmem_field_index) :: places(3), place
    type(twinmem_bound) :: bound
    real(c_double) :: results(3)
    real(c_double), target :: greatest
    integer(c_int64_t), target :: offsets(4, 1)
    complex(c_double), target :: total
    field = twinmem_field(u, TWINMEM_HOST)
    call twinmem_halo_reduce(plan, [field, field, field, field], [TWINMEM_SUM, TWINMEM_DOT, TWINMEM_MIN], &
      results, places)
    if (any(results /= [66, 506, 0]) .or. any(places(3)%index(:2) /= 1)) error stop 'reductions'

    call twinmem_halo_bind_reduce(plan, field, TWINMEM_MAX, twinmem_field(greatest, TWINMEM_IN_PLACE), bound, &
      offsets=twinmem_field(offsets, TWINMEM_IN_PLACE))
    call twinmem_bound_enqueue(bound)
    call twinmem_bound_destroy(bound)
    call twinmem_halo_plan_place(plan, offsets(:, 1), place)
    if (greatest /= 11 .or. any(place%index(:2) /= cells) .or. place%component /= 1) error stop 'maximum'

    total = cmplx(1, rank, c_double)
    call twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_field(total, TWINMEM_IN_PLACE), TWINMEM_SUM, bound)
    call twinmem_bound_enqueue(bound)
    call twinmem_bound_destroy(bound)
    if (total /= (2, 1)) error stop 'complex sum'
  end subroutine

  ! Gathers the whole domain on both ranks, first with x fastest and then with y fastest.
  subroutine redistribution()
    type(twinmem_redistribution) :: gather
    type(twinmem_bound) :: bound
    real(c_double), target :: whole(4, 3), transposed(3, 4)
    character(:), allocatable :: text
    call twinmem_redistribution_create(gather, MPI_COMM_WORLD, cells, lower, upper, [1, 1], cells, from_ghost=ghost, &
      to_ghost=[0, 0], periodic=[.false., .false.], transport=TWINMEM_TRANSPORT_STAGED, timeout=60)
    call twinmem_redistribution_copy(gather, twinmem_field(u, TWINMEM_HOST), twinmem_field(whole, TWINMEM_IN_PLACE))
    if (any(whole /= reshape([(i, i=0, 11)], cells))) error stop 'gather'

    call twinmem_redistribution_bind(gather, twinmem_field(u, TWINMEM_HOST), &
      twinmem_field(transposed, TWINMEM_IN_PLACE, order=[2, 1]), bound)
    call twinmem_bound_enqueue(bound)
    call twinmem_bound_destroy(bound)
    if (any(transposed /= transpose(whole))) error stop 'transpose'
    call twinmem_redistribution_explain(gather, text)
    if (index(text, 'staged') == 0) error stop 'explanation'
    call twinmem_redistribution_destroy(gather)
  end subroutine

end program
