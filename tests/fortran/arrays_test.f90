! Arrays whose descriptors are easily misread, and labels from several threads.
program arrays_test
  use, intrinsic :: iso_c_binding
  use checks
  use twinmem
  implicit none
  type :: particle
    real(c_double) :: mass, speed
  end type
  type, extends(particle) :: ion
    real(c_double) :: charge
  end type

  call empty_arrays_move_nothing()
  call assumed_size_arrays_are_refused()
  call an_upper_bound_of_minus_one_is_no_assumed_size()
  call components_are_refused()
  call pointers_to_components_work_only_whole()
  call a_pointer_to_a_structure_in_a_structure_is_refused()
  call a_component_of_a_polymorphic_array_is_refused()
  call labels_stay_whole_among_threads()

contains

  subroutine empty_arrays_move_nothing()
    real(c_double), pointer :: v(:, :), none(:)
    real(c_double), allocatable, target :: own(:)
    integer :: last
    call twinmem_allocate(v, [1, 1], [10, 10])
    do last = 5, 2, -1
      if (last == 4) cycle  ! gfortran describes v(6:4, 3) as it does an assumed-size array
      call twinmem_to_device(v(6:last, 3))
      call twinmem_to_device(v(:, 6:last))
      call twinmem_to_device(v(6:last, :))
      call twinmem_to_device(v(6:last, 6:last))
      call twinmem_on_host(v(:, 6:last), TWINMEM_READ)
      call twinmem_allocate(none, [6], [last])
      call twinmem_to_device(none)
      call twinmem_deallocate(none)
      allocate (own(6:last))
      call twinmem_adopt(own)
      call twinmem_release(own)
      deallocate (own)
    end do
    call expect(bytes_up() == 0, 'empty arrays move nothing')
    call twinmem_deallocate(v)
  end subroutine

  subroutine assumed_size_arrays_are_refused()
    real(c_double), pointer, contiguous :: flat(:)
    real(c_double), pointer :: u(:)
    call twinmem_allocate(u, [1], [30])
    call c_f_pointer(c_loc(u), flat, [30])
    call take_assumed_size(flat, flat(7:), flat)
    call take_assumed_size(flat(7:), flat, flat(7:))
    call twinmem_deallocate(u)
  end subroutine

  subroutine take_assumed_size(from_one, from_zero, from_below)
    real(c_double), target :: from_one(*), from_zero(3, 0:*), from_below(-5:*)
    call twinmem_to_device(from_one, stat=stat, errmsg=errmsg)
    call expect_refusal('assumed-size')
    call twinmem_to_device(from_zero, stat=stat, errmsg=errmsg)
    call expect_refusal('assumed-size')
    call twinmem_mark_modified(from_below, TWINMEM_HOST, stat, errmsg)
    call expect_refusal('assumed-size')
  end subroutine

  subroutine an_upper_bound_of_minus_one_is_no_assumed_size()
    real(c_double), pointer :: u(:, :)
    integer(c_size_t) :: before
    call twinmem_allocate(u, [1, -5], [2, -1])
    before = bytes_up()
    call twinmem_to_device(u)
    call expect(bytes_up() - before == 80, 'a whole array moves, whatever its bounds')
    call twinmem_deallocate(u)
  end subroutine

  subroutine components_are_refused()
    type(ion), target :: ions(9)
    type(particle), pointer :: parents(:)
    complex(c_double), pointer :: waves(:)
    real(c_double) :: plain(9)
    type(particle), target :: unregistered(9)
    ions = ion(1, 2, 3)
    call twinmem_adopt(c_loc(ions), 216)
    call twinmem_to_device(ions%speed, stat=stat, errmsg=errmsg)
    call expect_refusal('one component')
    call twinmem_to_device(ions(2:4)%particle, stat=stat, errmsg=errmsg)
    call expect_refusal('one component')
    call expect(.not. c_associated(twinmem_device_ptr(ions%speed)), 'a component has no known address')
    parents => ions%particle
    call twinmem_to_device(parents, stat=stat, errmsg=errmsg)
    call expect_refusal('pointer to a component')
    call twinmem_release(ions)

    unregistered = particle(1, 2)
    call twinmem_copy(plain, TWINMEM_IN_PLACE, unregistered%speed, TWINMEM_IN_PLACE, stat=stat, errmsg=errmsg)
    call expect_refusal('one component')
    call twinmem_allocate(waves, [1], [4])
    call twinmem_to_host(waves%im, stat=stat, errmsg=errmsg)
    call expect_refusal('one component')
    call twinmem_deallocate(waves)
  end subroutine

  subroutine a_component_of_a_polymorphic_array_is_refused()
    type :: base
      real(c_double) :: x
    end type
    type, extends(base) :: cell
      real(c_double) :: y
    end type
    type(cell), target :: cells(4)
    class(base), pointer :: bases(:)
    cells = cell(1, 2)
    bases => cells
    call twinmem_adopt(c_loc(cells), 64)
    call twinmem_to_device(bases%x, stat=stat, errmsg=errmsg)
    call expect_refusal('one component')
    call twinmem_release(cells)
  end subroutine

  ! The pointer's descriptor is also that of a section of twice as many particles.
  subroutine a_pointer_to_a_structure_in_a_structure_is_refused()
    type :: collision
      type(particle) :: first, second
    end type
    type(collision), target :: collisions(8)
    type(particle), pointer :: seconds(:)
    integer(c_size_t) :: before
    collisions = collision(particle(1, 2), particle(3, 4))
    call twinmem_adopt(c_loc(collisions), 256)
    call twinmem_to_device(collisions)
    seconds => collisions%second
    call twinmem_to_device(seconds, stat=stat, errmsg=errmsg)
    call expect_refusal('pointer to a component')
    seconds => collisions(2:7:2)%second
    call twinmem_to_device(seconds, stat=stat, errmsg=errmsg)
    call expect_refusal('pointer to a component')
    before = bytes_up()
    call twinmem_to_device(collisions(1:4))
    call expect(bytes_up() - before == 128, 'a section of the whole structures still moves')
    call twinmem_release(collisions)
  end subroutine

  subroutine pointers_to_components_work_only_whole()
    type(particle), target :: particles(10)
    real(c_double), pointer :: speeds(:)
    particles = particle(1, 2)
    call twinmem_adopt(c_loc(particles), 160_c_size_t)
    speeds => particles%speed
    call twinmem_to_device(speeds)
    call upload_parts(speeds)
    call twinmem_release(particles)
  end subroutine

  subroutine upload_parts(speeds)
    real(c_double), pointer, intent(in) :: speeds(:)
    integer(c_size_t) :: before
    before = bytes_up()
    call twinmem_to_device(speeds(2:6), stat=stat, errmsg=errmsg)
    call expect_refusal('pointer to a component')
    call twinmem_to_device(speeds)
    call expect(bytes_up() - before == 80, 'a whole pointer to a component moves its elements')
  end subroutine

  ! Adopting a block again is refused with its label.
  subroutine labels_stay_whole_among_threads()
    character(*), parameter :: letters = repeat('abcdefghij', 5)
    real(c_double), pointer :: u(:)
    character(400) :: message
    integer :: i, status, length, wrong
    wrong = 0
    !$omp parallel do num_threads(4) private(u, message, status, length) reduction(+:wrong)
    do i = 1, 20000
      length = 1 + mod(7*i, len(letters))
      call twinmem_allocate(u, [1], [4], label=letters(:length))
      call twinmem_adopt(c_loc(u), 32_c_size_t, stat=status, errmsg=message)
      if (index(message, "'"//letters(:length)//"'") == 0) wrong = wrong + 1
      if (twinmem_backend() /= 'sim') wrong = wrong + 1
      call twinmem_deallocate(u)
    end do
    call expect(wrong == 0, 'labels and messages stay whole')
  end subroutine

end program
