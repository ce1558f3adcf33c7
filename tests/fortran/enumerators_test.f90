! The module's constants have the numbers of C's enumerators, which CMake lists from the C headers. Each constant that
! needs no MPI also reaches the library with its own meaning, or comes back from it unchanged.
program enumerators_test
  use, intrinsic :: iso_c_binding
  use checks
  use twinmem
  implicit none
  interface
    integer(c_int) function number_in_c(position) bind(c)
      import
      integer(c_int), value :: position
    end function
    integer(c_int) function advice_at(address) bind(c)
      import
      type(c_ptr), value :: address
    end function
  end interface
  integer(c_int) :: compared = 0
  integer :: found
  character(:), allocatable :: text

  include 'enumerators.inc'
  call expect(compared >= 36, 'the enumerators were found in the header')

  call kind_of_block(TWINMEM_KIND_DEFAULT, TWINMEM_MEMORY_PINNED)
  call kind_of_block(TWINMEM_KIND_HOST_ALIGNED, TWINMEM_MEMORY_PAGEABLE)
  call kind_of_block(TWINMEM_KIND_HOST_PINNED, TWINMEM_MEMORY_PINNED)
  call kind_of_block(TWINMEM_KIND_DEVICE, TWINMEM_MEMORY_DEVICE)
  call kind_of_block(TWINMEM_KIND_UNIFIED, TWINMEM_MEMORY_UNIFIED)
  call kind_of_block(TWINMEM_KIND_MAPPED, TWINMEM_MEMORY_PINNED)
  call kind_of_block(TWINMEM_KIND_HOST_ONLY, TWINMEM_MEMORY_PAGEABLE)
  call kind_of_block(TWINMEM_KIND_SYSTEM, TWINMEM_MEMORY_PAGEABLE)
  call twinmem_classify(c_null_ptr, found)
  call expect(found == TWINMEM_MEMORY_NULL, 'the type of a null address')

  call mirror(TWINMEM_MIRROR_EAGER, .true., TWINMEM_OUT_OF_MEMORY)
  call mirror(TWINMEM_MIRROR_LAZY, .false., TWINMEM_OUT_OF_MEMORY)
  call mirror(TWINMEM_MIRROR_EVICTABLE, .false., TWINMEM_SUCCESS)

  call host_access(TWINMEM_READ, 8, .true.)
  call host_access(TWINMEM_WRITE, 0, .false.)
  call host_access(TWINMEM_READ_WRITE, 8, .false.)

  call advice([TWINMEM_PREFER_HOST, TWINMEM_PREFER_DEVICE, TWINMEM_READ_MOSTLY, TWINMEM_ACCESSED_BY_HOST, &
    TWINMEM_ACCESSED_BY_DEVICE])

  call directives(TWINMEM_NO_DIRECTIVES, 'needs OpenACC or OpenMP')
  call directives(TWINMEM_OPENACC, 'no OpenACC runtime')
  call directives(TWINMEM_OPENMP, 'no OpenMP runtime')
  call twinmem_release(found, stat=stat)
  call expect(stat == TWINMEM_INVALID_POINTER, 'the status of an unknown address')

  call twinmem_report(text, TWINMEM_JSON)
  call expect(text(1:1) == '{', 'a report in JSON')
  call twinmem_report(text, TWINMEM_TABLE)
  call expect(text(1:1) /= '{', 'a report as a table')
  deallocate (text)

contains

  subroutine compare(name, number)
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: number
    call expect(number == number_in_c(compared), name//' has its number in C')
    compared = compared + 1
  end subroutine

  subroutine kind_of_block(given, memory_type)
    integer, intent(in) :: given, memory_type
    type(c_ptr) :: address
    type(twinmem_block) :: block
    call twinmem_allocate(address, 8, kind=given)
    call twinmem_find(address, block)
    call twinmem_classify(address, found)
    call expect(block%kind == merge(TWINMEM_KIND_HOST_PINNED, given, given == TWINMEM_KIND_DEFAULT), 'the kind')
    call expect(found == memory_type, 'the type of memory')
    call twinmem_deallocate(address)
  end subroutine

  ! The device has room for only one of the two blocks.
  subroutine mirror(given, starts_on_device, status_of_second)
    integer, intent(in) :: given, status_of_second
    logical, intent(in) :: starts_on_device
    integer(c_int8_t), pointer :: first(:), second(:)
    call twinmem_allocate(first, [1], [128*1024**2], TWINMEM_KIND_HOST_ALIGNED, mirror=given)
    call expect(c_associated(twinmem_device_ptr(first)) .eqv. starts_on_device, 'when the mirror is made')
    call twinmem_prefetch(first(:8), TWINMEM_DEVICE)
    call twinmem_allocate(second, [1], [size(first)], stat=stat)
    call expect(stat == status_of_second, 'whether the mirror is evicted')
    call twinmem_deallocate(first)
    call twinmem_deallocate(second)
  end subroutine

  subroutine host_access(given, copied, device_stays_current)
    integer, intent(in) :: given, copied
    logical, intent(in) :: device_stays_current
    real(c_double), pointer :: u(:)
    type(twinmem_stats) :: before, after
    logical :: on_host, on_device
    call twinmem_allocate(u, [1], [1])
    call twinmem_mark_modified(u, TWINMEM_DEVICE)
    call twinmem_get_stats(before)
    call twinmem_on_host(u, given)
    call twinmem_get_stats(after)
    call twinmem_is_current(u, TWINMEM_HOST, on_host)
    call twinmem_is_current(u, TWINMEM_DEVICE, on_device)
    call expect(after%bytes_to_host - before%bytes_to_host == copied, 'what the access copies')
    call expect(on_host .and. (on_device .eqv. device_stays_current), 'what the access makes stale')
    call twinmem_deallocate(u)
  end subroutine

  subroutine advice(all_given)
    integer, intent(in) :: all_given(:)
    real(c_double), pointer :: u(:)
    integer :: i
    call twinmem_allocate(u, [1], [1024**2], TWINMEM_KIND_UNIFIED)
    do i = 1, size(all_given)
      call twinmem_advise(u, all_given(i))
      call expect(advice_at(c_loc(u)) == all_given(i), 'the advice')
      call twinmem_advise(u, TWINMEM_ADVICE_NONE)
      call expect(advice_at(c_loc(u)) == 0, 'no advice')
    end do
    call twinmem_deallocate(u)
  end subroutine

  ! This program links neither runtime, so the error names the one that was asked for.
  subroutine directives(given, words)
    integer, intent(in) :: given
    character(*), intent(in) :: words
    call twinmem_make_present(found, given, stat, errmsg)
    call expect(stat == TWINMEM_ERROR, 'the status of a missing runtime')
    call expect_refusal(words)
  end subroutine

end program
