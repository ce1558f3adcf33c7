! Compares reductions, redistributions and exchanges of arrays in any order with one undivided array, on two ranks.
module whole_fields
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  use twinmem
  implicit none
  private
  public :: whole_fields_match_an_undivided_array

  integer, parameter :: cells(3) = [5, 4, 3], ghost(3) = 1, tracers = 2
  ! The values differ, and are integers, so that any sum of them is exact.
  real(c_double), target :: undivided(cells(1), cells(2), cells(3), tracers)
  integer :: rank
  type(c_ptr) :: stream

contains

  subroutine whole_fields_match_an_undivided_array(given_rank, given_stream)
    integer, intent(in) :: given_rank
    type(c_ptr), intent(in) :: given_stream
    integer :: i
    rank = given_rank
    stream = given_stream
    undivided = reshape([(mod(37*i + 50, 127) - 40, i=1, size(undivided))], shape(undivided))
    call domains_are_cut_as_asked()
    call grids_and_patches_reduce()
    call a_rank_with_no_patches_reduces()
    call places_on_meshes_are_ids_or_entries()
    call bad_reductions_fail_on_every_rank()
    call slabs_are_transposed()
    call an_empty_share_keeps_its_order()
    call one_rank_gathers_and_scatters_two_patches()
    call a_model_exchanges_its_arrays_as_they_are()
    call seven_dimensions_are_the_limit()
  end subroutine

  subroutine domains_are_cut_as_asked()
    integer :: lower(2), upper(2), ranks(2)
    integer(c_int8_t) :: narrow(2)
    call twinmem_decompose(MPI_COMM_WORLD, [4, 600], lower, upper, ghost=[1, 1])
    call expect(all(lower == [1, 1 + 300*rank]) .and. all(upper == [4, 300 + 300*rank]), 'a share')
    call twinmem_decompose(MPI_COMM_WORLD, [1, 6], lower, upper, fixed=[2, 0])
    call expect(all(upper - lower + 1 == [rank, 6]), 'an empty share')
    call twinmem_arrange_ranks(6, [4, 600], ranks, fixed=[2, 0])
    call expect(all(ranks == [2, 3]), 'the ranks along each axis')
    call twinmem_arrange_ranks(7, [4, 600], ranks, fixed=[2, 0], stat=stat, errmsg=errmsg)
    call expect_refusal('7 rank')
    call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper, stat=stat, errmsg=errmsg)
    call expect_refusal("'lower' must be an array of 3 integer")
    call twinmem_decompose(MPI_COMM_WORLD, [4, 600], lower, narrow, stat=stat, errmsg=errmsg)
    call expect_refusal("'upper' is of a kind that cannot hold")
  end subroutine

  ! Allocates a patch of the undivided array, with its global bounds and huge ghosts, on both sides.
  subroutine make_patch(u, lower, upper)
    real(c_double), pointer, intent(out) :: u(:, :, :, :)
    integer, intent(in) :: lower(3), upper(3)
    call twinmem_allocate(u, [lower - 1, 1], [upper + 1, tracers])
    u = huge(u)
    u(lower(1):upper(1), lower(2):upper(2), lower(3):upper(3), :) = &
      undivided(lower(1):upper(1), lower(2):upper(2), lower(3):upper(3), :)
    call twinmem_to_device(u)
  end subroutine

  logical function is_at(place, indices)
    type(twinmem_field_index), intent(in) :: place
    integer, intent(in) :: indices(4)
    is_at = all([place%index, place%component] == indices)
  end function

  ! Reduces at once into host variables, and then as a bound exchange into device memory.
  subroutine expect_reductions(plan, u, side)
    type(twinmem_halo_plan), intent(in) :: plan
    real(c_double), intent(in) :: u(:, :, :, :)
    integer(c_int), intent(in) :: side
    integer(c_int), parameter :: kinds(4) = [TWINMEM_SUM, TWINMEM_DOT, TWINMEM_MIN, TWINMEM_MAX]
    type(twinmem_field) :: fields(5)
    type(twinmem_field_index) :: places(4), place
    type(twinmem_bound) :: bound
    real(c_double) :: expected(4), results(8)
    real(c_double), pointer :: mirrored(:)
    integer(c_int64_t), pointer :: offsets(:, :)
    fields = twinmem_field(u, side)
    fields(2:3) = [twinmem_field(u(:, :, :, 1), side), twinmem_field(u(:, :, :, 2), side)]
    expected = [sum(undivided), sum(undivided(:, :, :, 1)*undivided(:, :, :, 2)), minval(undivided), maxval(undivided)]
    results = 0
    call twinmem_halo_reduce(plan, fields, kinds, results(::2), places, stream)
    call expect(all(results(::2) == expected) .and. all(results(2::2) == 0), 'the results')
    call expect(is_at(places(3), minloc(undivided)) .and. is_at(places(4), maxloc(undivided)), 'the places')
    call expect(is_at(places(1), [0, 0, 0, 0]), 'a sum has no place')

    call twinmem_allocate(mirrored, [1], [4])
    call twinmem_allocate(offsets, [1, 1], [4, 4])
    call twinmem_halo_bind_reduce(plan, fields, kinds, twinmem_field(mirrored, TWINMEM_DEVICE), bound, &
                                  twinmem_field(offsets, TWINMEM_DEVICE))
    call twinmem_bound_enqueue(bound, stream)
    call twinmem_to_host(mirrored)
    call twinmem_to_host(offsets(:, 4))
    call twinmem_halo_plan_place(plan, offsets(:, 4), place)
    call expect(all(mirrored == expected) .and. is_at(place, maxloc(undivided)), 'the bound results')
    call twinmem_bound_destroy(bound)
    call twinmem_deallocate(mirrored)
    call twinmem_deallocate(offsets)
  end subroutine

  subroutine grids_and_patches_reduce()
    type(twinmem_halo_plan) :: plan
    type(MPI_Comm) :: cartesian
    real(c_double), pointer :: u(:, :, :, :)
    integer :: lower(3), upper(3)
    integer(c_int) :: ranks(3)
    call twinmem_arrange_ranks(2, cells, ranks)
    call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper)
    call make_patch(u, lower, upper)
    call MPI_Cart_create(MPI_COMM_WORLD, 3_c_int, ranks, spread(.false._4, 1, 3), .false._4, cartesian)
    call twinmem_halo_plan_create(plan, cartesian, upper - lower + 1, ghost)
    call expect_reductions(plan, u, TWINMEM_DEVICE)
    call twinmem_halo_plan_destroy(plan)
    call MPI_Comm_free(cartesian)
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells, ghost, lower, upper)
    call expect_reductions(plan, u, TWINMEM_HOST)
    call twinmem_halo_plan_destroy(plan)
    call twinmem_deallocate(u)
  end subroutine

  subroutine a_rank_with_no_patches_reduces()
    type(twinmem_halo_plan) :: plan
    type(twinmem_field) :: fields(2, 1)
    type(twinmem_field_index) :: place
    real(c_double) :: least
    integer :: lower(3, 2), upper(3, 2), mine
    lower = reshape([1, 1, 1, 3, 1, 1], [3, 2])
    upper = reshape([2, cells(2:), cells], [3, 2])
    mine = 2*rank
    fields(:, 1) = [twinmem_field(undivided(:2, :, :, :), TWINMEM_IN_PLACE), &
                    twinmem_field(undivided(3:, :, :, :), TWINMEM_IN_PLACE)]
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells, [0, 0, 0], lower(:, :mine), upper(:, :mine))
    call twinmem_halo_reduce(plan, fields(:mine, :), TWINMEM_MIN, least, place)
    call expect(least == minval(undivided) .and. is_at(place, minloc(undivided)), 'the minimum of two patches')
    call twinmem_patch_plan_rebuild(plan, lower(:, :0), upper(:, :0))
    call twinmem_halo_reduce(plan, fields(:0, :), TWINMEM_MIN, least, place)
    call expect(least > huge(least) .and. is_at(place, [0, 0, 0, 0]), 'the minimum of nothing')
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine places_on_meshes_are_ids_or_entries()
    type(twinmem_halo_plan) :: plan
    type(twinmem_field_index) :: place
    integer, target :: u(3)
    real(c_double) :: most
    u = [1, 5 + rank, 99]
    call twinmem_index_plan_create(plan, MPI_COMM_WORLD, [60 + rank, 70 + rank, 61 - rank], owned=2)
    call twinmem_halo_reduce(plan, twinmem_field(u, TWINMEM_IN_PLACE), TWINMEM_MAX, most, place)
    call expect(most == 6 .and. place%index(1) == 71 .and. place%component == 1, 'an id')
    call twinmem_index_plan_rebuild(plan, owned=2, send_ranks=[1 - rank], send_entries=[1])
    call twinmem_halo_reduce(plan, twinmem_field(u, TWINMEM_IN_PLACE), TWINMEM_MAX, most, place)
    call expect(most == 6 .and. all(place%index(:2) == [2, 1]), 'an entry and its rank')
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  ! Only rank 1 makes each mistake.
  subroutine bad_reductions_fail_on_every_rank()
    type(twinmem_halo_plan) :: plan
    type(twinmem_bound) :: bound
    type(twinmem_field) :: good, total
    type(twinmem_field_index) :: places(2)
    real(c_double), target :: u(2), results(2)
    complex(c_double), target :: waves(2)
    integer(c_int64_t), target :: offsets(4)
    u = [1, 2]
    waves = 0
    results = 0
    good = twinmem_field(u, TWINMEM_IN_PLACE)
    total = twinmem_field(results(1), TWINMEM_IN_PLACE)
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [4], [0], [1 + 2*rank], [2 + 2*rank])
    call twinmem_halo_reduce(plan, good, merge(TWINMEM_DOT, TWINMEM_SUM, rank == 1), results(1), stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, the reductions take 2 field(s), but 1')
    call twinmem_halo_reduce(plan, good, 9*rank, results(1), stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, 9 is not a twinmem_reduce')
    call twinmem_halo_reduce(plan, good, TWINMEM_SUM, results(:1 - rank), stat=stat, errmsg=errmsg)
    call expect_refusal("on rank 1, 'results' must be")
    call twinmem_halo_reduce(plan, good, TWINMEM_MIN, results(1), places(:1 + rank), stat=stat, errmsg=errmsg)
    call expect_refusal("on rank 1, 'places' must be")
    call twinmem_halo_reduce(plan, merge(twinmem_field(waves, TWINMEM_IN_PLACE), good, rank == 1), TWINMEM_SUM, &
                             results(1), stat=stat, errmsg=errmsg)
    call expect_refusal('complex')
    call twinmem_halo_bind_reduce(plan, good, TWINMEM_SUM, merge(twinmem_field(offsets(1), TWINMEM_IN_PLACE), total, &
                                                                 rank == 1), bound, stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, results: it must have 1 number(s) of type real(c_double)')
    call twinmem_halo_bind_reduce(plan, good, TWINMEM_MIN, total, bound, &
                                  twinmem_field(offsets(:4 - rank), TWINMEM_IN_PLACE), stat, errmsg)
    call expect_refusal('on rank 1, offsets: it must have 4')
    call twinmem_bind_allreduce(MPI_COMM_WORLD, total, merge(TWINMEM_DOT, TWINMEM_SUM, rank == 1), bound, stat=stat, &
                                errmsg=errmsg)
    call expect_refusal('on rank 1, an allreduce has no TWINMEM_DOT')
    call expect(all(results == 0), 'a refused reduction writes nothing')
    call twinmem_halo_bind_reduce(plan, good, TWINMEM_SUM, total, bound)
    call twinmem_bound_enqueue(bound)
    call expect(all(results == [6, 0]), 'the plan still works')
    call twinmem_bound_destroy(bound)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine slabs_are_transposed()
    type(twinmem_redistribution) :: transpose
    type(twinmem_field) :: from, to(2)
    real(c_double), pointer :: u(:, :, :, :), turned(:, :, :, :)
    character(:), allocatable :: text
    integer :: lower(3), upper(3), first(3), last(3), j
    call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper, [2, 1, 1])
    call twinmem_decompose(MPI_COMM_WORLD, cells, first, last, [1, 1, 2])
    call twinmem_redistribution_create(transpose, MPI_COMM_WORLD, cells, [1, 1, 1], cells, first, last, stat=stat, &
                                       errmsg=errmsg)
    call expect_refusal('overlap')
    call twinmem_redistribution_create(transpose, MPI_COMM_WORLD, cells, lower, upper, first(:3 - rank), last, &
                                       stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, to_lower and to_upper have the shape (3, patches)')
    call twinmem_redistribution_create(transpose, MPI_COMM_WORLD, cells, lower, upper, first, last, from_ghost=ghost)
    call make_patch(u, lower, upper)
    call twinmem_allocate(turned, [1, first(3), 1, 1], [cells(2), last(3), cells(1), tracers])
    from = twinmem_field(u, TWINMEM_DEVICE)
    to = twinmem_field(turned, TWINMEM_DEVICE, order=[2, 3, 1])
    call twinmem_redistribution_copy(transpose, from, to(:1 + rank), stat=stat, errmsg=errmsg)
    call expect_refusal("on rank 1, 'from' has 1 field(s), but 'to' has 2")
    call twinmem_redistribution_copy(transpose, from, twinmem_field(turned, TWINMEM_DEVICE, order=[2, 3, 1] - rank), &
                                     stat=stat, errmsg=errmsg)
    call expect_refusal('on rank 1, the target of field 0: its order must list the integers from 1')
    call twinmem_redistribution_copy(transpose, from, to(1), stream)
    call twinmem_to_host(turned)
    call expect(all([(all(turned(:, :, j, :) == undivided(j, :, first(3):last(3), :)), j=1, cells(1))]), 'the transpose')
    call twinmem_redistribution_explain(transpose, text)
    call expect(index(text, merge('rank 1:', 'rank 0:', rank == 0)) > 0, 'the peer')
    call twinmem_redistribution_destroy(transpose)
    call twinmem_deallocate(u)
    call twinmem_deallocate(turned)
  end subroutine

  ! The domain has one plane of z, so the target of one rank is empty.
  subroutine an_empty_share_keeps_its_order()
    type(twinmem_redistribution) :: transpose
    real(c_double), allocatable, target :: turned(:, :, :)
    integer :: plane(3), lower(3), upper(3), first(3), last(3), i
    plane = [cells(:2), 1]
    call twinmem_decompose(MPI_COMM_WORLD, plane, lower, upper, [2, 1, 1])
    call twinmem_decompose(MPI_COMM_WORLD, plane, first, last, [1, 1, 2])
    allocate (turned(cells(2), first(3):last(3), cells(1)))
    call twinmem_redistribution_create(transpose, MPI_COMM_WORLD, plane, lower, upper, first, last)
    call twinmem_redistribution_copy(transpose, twinmem_field(undivided(lower(1):upper(1), :, :1, 1), TWINMEM_IN_PLACE), &
                                     twinmem_field(turned, TWINMEM_IN_PLACE, order=[2, 3, 1]))
    call expect(size(turned, 2) == rank, 'the planes of each rank')
    if (rank == 1) call expect(all([(turned(:, 1, i) == undivided(i, :, 1, 1), i=1, cells(1))]), 'the turned plane')
    call twinmem_redistribution_destroy(transpose)
  end subroutine

  ! Rank 0 holds the domain as two patches. The second reaches across the periodic edge of y.
  subroutine one_rank_gathers_and_scatters_two_patches()
    type(twinmem_redistribution) :: gather, scatter
    type(twinmem_bound) :: bound
    type(twinmem_field) :: halves(2, 1)  ! Rank 1 leaves these empty.
    real(c_double), target :: middle(cells(1), 2, cells(3), tracers), edge(cells(1), 2, cells(3), tracers)
    real(c_double), pointer :: u(:, :, :, :)
    real(c_double), allocatable :: before(:, :, :, :)
    logical, parameter :: periodic(3) = [.false., .true., .false.]
    integer :: lower(3), upper(3), firsts(3, 2), lasts(3, 2), mine
    firsts = reshape([1, 2, 1, 1, 4, 1], [3, 2])
    lasts = reshape([cells(1), 3, cells(3), cells(1), 5, cells(3)], [3, 2])
    mine = 2 - 2*rank
    if (rank == 0) halves(:, 1) = [twinmem_field(middle, TWINMEM_IN_PLACE), twinmem_field(edge, TWINMEM_IN_PLACE)]
    call twinmem_decompose(MPI_COMM_WORLD, cells, lower, upper)
    call make_patch(u, lower, upper)
    call twinmem_redistribution_create(gather, MPI_COMM_WORLD, cells, lower, upper, firsts(:, :mine), lasts(:, :mine), &
                                       from_ghost=ghost, periodic=periodic)
    call twinmem_redistribution_bind(gather, twinmem_field(u, TWINMEM_DEVICE), halves, bound)
    call twinmem_bound_start(bound, stream)
    call twinmem_bound_finish(bound)
    if (rank == 0) call expect(all(middle == undivided(:, 2:3, :, :)) .and. all(edge == undivided(:, [4, 1], :, :)), &
                               'the gathered patches')

    allocate (before, source=u)
    where (u /= huge(u)) u = 0
    call twinmem_redistribution_create(scatter, MPI_COMM_WORLD, cells, firsts(:, :mine), lasts(:, :mine), lower, upper, &
                                       to_ghost=ghost, periodic=periodic)
    call twinmem_redistribution_copy(scatter, halves(:mine, :), twinmem_field(u, TWINMEM_HOST))
    call expect(all(u == before), 'the scattered patch and its ghosts')
    call twinmem_bound_destroy(bound)
    call twinmem_redistribution_destroy(gather)
    call twinmem_redistribution_destroy(scatter)
    call twinmem_deallocate(u)
  end subroutine

  ! The plan is periodic in x and y, and has two axes or three. Each rank has two of the four rows of y.
  subroutine a_model_exchanges_its_arrays_as_they_are()
    type(twinmem_halo_plan) :: plan
    type(twinmem_exchange) :: exchange
    type(twinmem_bound) :: bound
    type(twinmem_field) :: fields(2)
    real(c_double), target :: q(0:6, cells(3), 0:3, tracers), ps(0:6, 0:3)
    real(c_double) :: full(0:6, cells(3), 0:3, tracers)
    integer :: axes, j, lower(3), upper(3), depths(3)
    logical :: only_y(3)
    lower = [1, 1 + 2*rank, 1]
    upper = [cells(1), 2 + 2*rank, cells(3)]
    depths = [1, 1, 0]
    only_y = [.false., .true., .false.]
    do j = 0, 3
      full(:, :, j, :) = undivided([5, 1, 2, 3, 4, 5, 1], 1 + modulo(2*rank + j - 1, 4), :, :)
    end do
    fields = [twinmem_field(q, TWINMEM_IN_PLACE, dimensions='X, Z, Y, C'), twinmem_field(ps, TWINMEM_IN_PLACE)]
    do axes = 2, 3
      call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, cells(:axes), depths(:axes), lower(:axes), upper(:axes), &
                                     periodic=depths(:axes) > 0)
      q = -99
      q(1:5, :, 1:2, :) = full(1:5, :, 1:2, :)
      ps = q(:, 1, :, 1)
      call twinmem_halo_bind(plan, fields, bound, axes=only_y(:axes - rank), stat=stat, errmsg=errmsg)
      call expect_refusal("on rank 1, 'axes' needs one entry for each of")
      if (axes == 2) then
        call twinmem_halo_begin(plan, fields, exchange, axes=only_y(:axes))
        call twinmem_halo_end(exchange)
      else
        call twinmem_halo_bind(plan, fields, bound, axes=only_y)
        call twinmem_bound_enqueue(bound)
        call twinmem_bound_destroy(bound)
      end if
      call twinmem_halo_exchange(plan, fields, axes=only_y(:axes))
      call expect(all(q(1:5, :, :, :) == full(1:5, :, :, :)) .and. all(q(0:6:6, :, :, :) == -99), 'the ghosts along y')
      call expect(all(ps == q(:, 1, :, 1)), "the surface's ghosts along y")
      call twinmem_halo_exchange(plan, fields)
      call expect(all(q == full) .and. all(ps == full(:, 1, :, 1)), 'all ghosts')
      call twinmem_halo_plan_destroy(plan)
    end do
  end subroutine

  subroutine seven_dimensions_are_the_limit()
    type(twinmem_halo_plan) :: plan
    type(twinmem_bound) :: bound
    integer, target :: f(2, 3, 3, 3, 2, 2, 2), eight(1, 1, 1, 1, 1, 1, 1, 1)
    integer :: owned(2, 2, 2, 2), i
    owned = reshape([(i, i=1, 16)], shape(owned))
    f = 0
    f(:, 2, 2, 2, :, :, :) = owned + 100*rank
    eight = 0
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [2, 1, 1], ghost, [1 + rank, 1, 1], [1 + rank, 1, 1])
    call twinmem_halo_exchange(plan, twinmem_field(f, TWINMEM_IN_PLACE, dimensions='cxyzccc'))
    call expect(all(f(:, 3 - 2*rank, 2, 2, :, :, :) == owned + 100*(1 - rank)) .and. count(f /= 0) == 32, 'seven dimensions')
    call twinmem_halo_bind(plan, twinmem_field(eight, TWINMEM_IN_PLACE), bound, stat=stat, errmsg=errmsg)
    call expect_refusal('1 to 7 dimensions, not 8')
    call twinmem_halo_bind(plan, twinmem_field(f, TWINMEM_IN_PLACE, dimensions='cxyzccc'//repeat('c', rank)), bound, &
                           stat=stat, errmsg=errmsg)
    call expect_refusal("on rank 1, field 0: its array has 7 dimension(s), but 'dimensions' names 8")
    call twinmem_halo_bind(plan, twinmem_field(f, TWINMEM_IN_PLACE, order=[1.0, 2.0, 3.0]), bound, stat=stat, errmsg=errmsg)
    call expect_refusal('its order must list the integers')
    call twinmem_halo_plan_destroy(plan)
  end subroutine

end module
