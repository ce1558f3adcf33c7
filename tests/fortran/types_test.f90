module shapes
  use, intrinsic :: iso_c_binding, only: c_double
  implicit none
  type :: cell
    real(c_double) :: mass = 0, speed = 0
  contains
    procedure :: momentum
  end type
  type, extends(cell) :: plasma_cell
    real(c_double) :: charge = 0
  end type
  type :: counter
    integer :: count = 0
  contains
    final :: reset
  end type
contains
  elemental real(c_double) function momentum(self)
    class(cell), intent(in) :: self
    momentum = self%mass*self%speed
  end function

  subroutine reset(self)
    type(counter), intent(inout) :: self
    self%count = -1
  end subroutine
end module

! Every call that takes an array takes any type, and moves exactly its elements.
program types_test
  use, intrinsic :: iso_c_binding
  use checks
  use shapes
  use twinmem
  implicit none

  call types_may_have_procedures()
  call a_final_procedure_is_not_called()
  call polymorphic_arguments_move_whole()
  call text_and_logicals_keep_their_sizes()
  call an_address_names_its_block()

contains

  subroutine types_may_have_procedures()
    type(cell), target :: cells(6)
    type(twinmem_device_access) :: opened
    type(twinmem_block) :: block
    character(:), allocatable :: label
    logical :: current
    call twinmem_adopt(c_loc(cells), 96, label='cells')
    call twinmem_fill(cells, TWINMEM_DEVICE, cell(2, 3))
    call twinmem_to_host(cells(1:5:2))
    call expect(all(cells%momentum() == [6, 0, 6, 0, 6, 0]), 'a section of a type with procedures')
    cells(2) = cell(1, 5)
    call twinmem_to_device(cells(2))
    call twinmem_copy(cells(4:4), TWINMEM_DEVICE, cells(2), TWINMEM_DEVICE)
    call twinmem_to_host_batch([twinmem_region(cells(:3)), twinmem_region(cells(4:))])
    call expect(all(cells%momentum() == [6, 5, 6, 5, 6, 6]), 'an element, a copy and a batch')

    call twinmem_on_host(cells, TWINMEM_READ_WRITE)
    call twinmem_mark_modified(cells, TWINMEM_HOST)
    call twinmem_mark_modified(cells, TWINMEM_DEVICE, stat, errmsg)
    call expect(stat == TWINMEM_ERROR, 'a mark that would drop values is refused')
    call twinmem_prefetch(cells, TWINMEM_DEVICE)
    call twinmem_on_device(cells, TWINMEM_READ, opened)
    call expect(c_associated(opened%data, twinmem_device_ptr(cells)), 'the address of an access')
    call twinmem_end_access(opened)
    call twinmem_is_current(cells, TWINMEM_DEVICE, current)
    call twinmem_advise(cells, TWINMEM_PREFER_HOST)
    call twinmem_find(cells(3), block)
    call twinmem_label(cells, label)
    call expect(current .and. block%bytes == 96 .and. label == 'cells', 'lookups')
    call twinmem_make_present(cells, TWINMEM_OPENACC, stat, errmsg)
    call expect_refusal('OpenACC')
    call twinmem_release(cells)
  end subroutine

  subroutine a_final_procedure_is_not_called()
    type(counter), target :: counters(2)
    counters%count = 7
    call twinmem_adopt(c_loc(counters), 8)
    call twinmem_to_device(counters)
    counters%count = 0
    call twinmem_to_host(counters)
    call twinmem_release(counters)
    call expect(all(counters%count == 7), 'a type with a final procedure')
  end subroutine

  subroutine polymorphic_arguments_move_whole()
    type(plasma_cell), target :: cells(5)
    cells%charge = [1, 2, 3, 4, 5]
    call twinmem_adopt(c_loc(cells), 120)
    call twinmem_to_device(cells)
    cells%charge = 0
    call download(cells, cells(5))
    call expect(all(cells%charge == [1, 2, 0, 4, 5]), 'the dynamic type moves, and nothing else')
    call twinmem_release(cells)
  end subroutine

  subroutine download(some, last)
    class(cell), target :: some(:), last
    call twinmem_to_host(some(2:4:2))
    call twinmem_to_host(some(1))
    call twinmem_to_host(last)
  end subroutine

  subroutine text_and_logicals_keep_their_sizes()
    character(5), target :: names(4)
    logical, pointer :: flags(:)
    real, pointer :: reals(:)
    integer(c_size_t) :: before
    call twinmem_adopt(c_loc(names), 20)
    call twinmem_fill(names, TWINMEM_DEVICE, 'argon')
    names = 'neon'
    before = bytes_up()
    call twinmem_to_device(names(1:3:2))
    call twinmem_to_device(names(4))
    call twinmem_to_host(names)
    call expect(bytes_up() - before == 15 .and. names(2) == 'argon' .and. count(names == 'neon') == 3, 'text')
    call twinmem_release(names)

    call twinmem_allocate(flags, [1], [3])
    call twinmem_allocate(reals, [1], [3])
    call twinmem_fill(flags, TWINMEM_HOST, .true.)
    call expect(all(flags), 'logicals')
    call twinmem_fill(flags, TWINMEM_HOST, 1, stat=stat, errmsg=errmsg)
    call expect_refusal('own type')
    call twinmem_copy(reals, TWINMEM_HOST, flags, TWINMEM_HOST, stat=stat, errmsg=errmsg)
    call expect_refusal('one type')
    call twinmem_deallocate(flags)
    call twinmem_deallocate(reals)
  end subroutine

  subroutine an_address_names_its_block()
    type(cell), target :: cells(10)
    type(twinmem_block) :: block
    type(c_ptr) :: address
    call twinmem_adopt(c_loc(cells), 160)
    address = c_loc(cells(2))
    call expect(c_associated(twinmem_device_ptr(address), twinmem_device_ptr(cells(2))), 'an address on the device')
    call twinmem_to_device(address, stat=stat, errmsg=errmsg)
    call expect_refusal('c_ptr has no size')
    call twinmem_release(c_loc(cells))
    call twinmem_find(address, block, stat, errmsg)
    call expect_refusal('no live block')

    call twinmem_allocate(address, 80, kind=TWINMEM_KIND_SYSTEM)
    call twinmem_find(address, block)
    call expect(block%kind == TWINMEM_KIND_SYSTEM, 'the kind round-trips')
    call twinmem_deallocate(address)
  end subroutine

end program
