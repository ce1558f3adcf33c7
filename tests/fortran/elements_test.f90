module particles
  use, intrinsic :: iso_c_binding, only: c_double
  implicit none
  type :: particle
    real(c_double) :: mass, x
  contains
    procedure :: moment
  end type
contains
  elemental real(c_double) function moment(self)
    class(particle), intent(in) :: self
    moment = self%mass*self%x
  end function
end module

! On two ranks: each element type is exchanged rightly, or refused by name. A failed exchange reaches the waits.
program elements_test
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  use particles
  use twinmem
  implicit none
  type(twinmem_halo_plan) :: plan
  type(MPI_Comm) :: ring
  integer :: rank, level

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., ring)
  call twinmem_halo_plan_create(plan, ring, [2], [1])
  call structures_and_their_components()
  call operations_that_a_type_lacks()
  call an_empty_array_from_zero_is_a_field()
  call waits_report_a_failed_exchange()
  call twinmem_halo_plan_destroy(plan)
  call MPI_Finalize()

contains

  subroutine structures_and_their_components()
    type(particle), target :: p(4)
    real(c_double), pointer :: x(:)
    p = particle(2, 1 + rank)
    call twinmem_halo_exchange(plan, [twinmem_field(p, TWINMEM_IN_PLACE)])
    call expect(all(p%moment() == 2*[2 - rank, 1 + rank, 1 + rank, 2 - rank]), 'a type with procedures')

    p = particle(rank, 5 + rank)
    call twinmem_halo_exchange(plan, [twinmem_field(p%x, TWINMEM_IN_PLACE)], stat=stat, errmsg=errmsg)
    if (stat /= 0) call expect_refusal('component')
    call expect(stat /= 0 .or. p(1)%x == 6 - rank, 'a component is exchanged, or refused')
    call twinmem_adopt(c_loc(p), 64)
    x => p%x
    call twinmem_halo_exchange(plan, [twinmem_field(x, TWINMEM_HOST)])
    call expect(p(1)%x == 6 - rank .and. all(p%mass == rank), 'a pointer to a component')
    call twinmem_release(p)
  end subroutine

  subroutine operations_that_a_type_lacks()
    logical, target :: flags(4)
    character(4), target :: names(4)
    real(selected_real_kind(30)), target :: quads(4)
    complex(c_double), target :: waves(4)
    type(twinmem_bound) :: bound
    flags = .true.
    names = 'iron'
    quads = rank
    waves = cmplx(1 + rank, -1, c_double)
    call twinmem_halo_exchange(plan, [twinmem_field(quads, TWINMEM_IN_PLACE)])
    call expect(quads(1) == 1 - rank, 'quad precision is copied')
    call twinmem_bind_allreduce(ring, twinmem_field(quads, TWINMEM_IN_PLACE), TWINMEM_SUM, bound, stat=stat, errmsg=errmsg)
    call expect_refusal('quad precision')
    call twinmem_halo_bind(plan, [twinmem_field(flags, TWINMEM_IN_PLACE)], bound, operation=TWINMEM_REVERSE_SUM, &
                           stat=stat, errmsg=errmsg)
    call expect_refusal('logical')
    call twinmem_halo_bind(plan, [merge(twinmem_field(flags, TWINMEM_IN_PLACE), twinmem_field(names, TWINMEM_IN_PLACE), &
                                        rank == 0)], bound, stat=stat, errmsg=errmsg)
    call expect_refusal('character')
    call twinmem_bind_allreduce(ring, twinmem_field(waves, TWINMEM_IN_PLACE), TWINMEM_MAX, bound, stat=stat, errmsg=errmsg)
    call expect_refusal('complex')
    call twinmem_bind_allreduce(ring, twinmem_field(waves, TWINMEM_IN_PLACE), TWINMEM_SUM, bound)
    call twinmem_bound_enqueue(bound)
    call twinmem_bound_destroy(bound)
    call expect(all(waves == (3, -2)), 'a complex sum')
  end subroutine

  ! gfortran describes x(0:-1) as it does an assumed-size array.
  subroutine an_empty_array_from_zero_is_a_field()
    real(c_double), allocatable, target :: x(:)
    type(twinmem_halo_plan) :: mesh
    integer :: i
    allocate (x(0:rank - 1), source=1.0_c_double)
    call twinmem_index_plan_create(mesh, ring, [(i, i=1, rank)])
    call twinmem_halo_exchange(mesh, [twinmem_field(x, TWINMEM_IN_PLACE)], operation=TWINMEM_SHARED_SUM, stat=stat)
    call expect(stat == 0 .and. all(x == 1), 'a rank may have no entries')
    call twinmem_halo_plan_destroy(mesh)
  end subroutine

  subroutine waits_report_a_failed_exchange()
    real(c_double), pointer :: mass(:)
    type(twinmem_bound) :: total
    type(c_ptr) :: stream
    call twinmem_stream_create(stream)
    call twinmem_allocate(mass, [1], [1])
    call twinmem_fill(mass, TWINMEM_DEVICE, 1.0_c_double)
    call twinmem_bind_allreduce(ring, twinmem_field(mass, TWINMEM_DEVICE), TWINMEM_SUM, total)
    if (rank == 1) call twinmem_bound_destroy(total)
    call MPI_Barrier(ring)
    if (rank == 0) then
      call twinmem_bound_enqueue(total, stream, stat, errmsg)
      if (stat == 0) call twinmem_to_host(mass, stat=stat, errmsg=errmsg)
      call expect_refusal('rank 1')
    end if
    call twinmem_bound_destroy(total)
    call twinmem_deallocate(mass)
    call twinmem_stream_destroy(stream)
  end subroutine

end program
