module checks
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: stat
  character(400) :: errmsg
contains
  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine refused(code, words)
    integer, intent(in) :: code
    character(*), intent(in) :: words
    call expect(stat == code .and. index(errmsg, words) > 0, 'not refused with "'//words//'": '//trim(errmsg))
    errmsg = ''
  end subroutine

  subroutine set_flag(address) bind(c)
    type(c_ptr), value :: address
    integer(c_int), pointer :: flag
    call c_f_pointer(address, flag)
    flag = 1
  end subroutine
end module

program v1
  use checks
  use twinmem
  implicit none
  type(c_ptr) :: stream
  type(twinmem_stats) :: stats
  integer(c_int), target, volatile :: flag = 0
  logical :: discrete

  call twinmem_initialize()
  discrete = twinmem_backend() /= 'cpu'
  call twinmem_set_device(twinmem_current_device())
  call twinmem_set_device(twinmem_device_count(), stat, errmsg)
  call refused(TWINMEM_ERROR, 'no device')
  call twinmem_stream_create(stream)
  call twinmem_stream_enqueue(stream, c_funloc(set_flag), c_loc(flag))
  call twinmem_stream_wait(stream)
  call expect(flag == 1, 'enqueue')

  call types_and_ranks()
  call sections()
  call adoption_and_tracking()

  call twinmem_stream_destroy(stream)
  call twinmem_trim()
  call twinmem_get_stats(stats)
  call expect(stats%live_blocks == 0 .and. stats%reserved_bytes == 0 .and. stats%peak_bytes > 0, 'statistics')
  call twinmem_finalize()

contains

  subroutine types_and_ranks()
    real(c_float), pointer :: a(:)
    complex(c_float), pointer :: b(:, :)
    complex(c_double), pointer :: c(:, :, :)
    integer(c_int8_t), pointer :: d(:, :, :, :)
    integer(c_int64_t), pointer :: e(:, :, :, :, :)
    logical, pointer :: f(:, :, :, :, :, :)
    integer, pointer :: g(:, :, :, :, :, :, :)
    integer :: i
    call twinmem_allocate(a, [-2], [2], kind=TWINMEM_KIND_MAPPED)
    call twinmem_allocate(b, [1, 1], [3, 0])
    call twinmem_allocate(c, [0, 0, 0], [1, 2, 3], TWINMEM_KIND_HOST_ALIGNED, 'c', stream, TWINMEM_MIRROR_LAZY)
    call twinmem_allocate(d, [(1, i=1, 4)], [(2, i=1, 4)], kind=TWINMEM_KIND_DEVICE)
    call twinmem_allocate(e, [(1, i=1, 5)], [(2, i=1, 5)], kind=TWINMEM_KIND_HOST_ONLY)
    call twinmem_allocate(f, [(1, i=1, 6)], [(2, i=1, 6)], kind=TWINMEM_KIND_HOST_PINNED)
    call twinmem_allocate(g, [(-i, i=1, 7)], [(1 - i, i=1, 7)], mirror=TWINMEM_MIRROR_EVICTABLE)
    call expect(lbound(a, 1) == -2 .and. size(b) == 0 .and. all(ubound(c) == [1, 2, 3]) .and. lbound(g, 7) == -7, 'bounds')
    call expect(c_associated(twinmem_device_ptr(a(1)), c_loc(a(1))), 'a mapped address')
    call expect(.not. c_associated(twinmem_device_ptr(e)), 'no device side')
    c = (1, 2)
    call twinmem_to_device(b)
    call twinmem_to_device(c)
    if (discrete) c = 0
    call twinmem_to_host(c)
    call expect(all(c == (1, 2)), 'complex values')
    call twinmem_deallocate(a)
    call twinmem_deallocate(a)
    call twinmem_deallocate(b)
    call twinmem_deallocate(c, stream)
    call twinmem_deallocate(d)
    call twinmem_deallocate(e)
    call twinmem_deallocate(f)
    call twinmem_deallocate(g)
    call expect(.not. (associated(a) .or. associated(b) .or. associated(g)), 'nullified')

    call twinmem_allocate(b, [1], [2], stat=stat, errmsg=errmsg)
    call refused(TWINMEM_ERROR, 'for each dimension')
    call twinmem_allocate(c, [1, 1, 1], [huge(i), huge(i), huge(i)], stat=stat, errmsg=errmsg)
    call refused(TWINMEM_OUT_OF_MEMORY, 'overflows')
  end subroutine

  subroutine sections()
    real(c_double), pointer :: u(:, :, :)
    real(c_double) :: expected(0:5, -1:3, 4)
    call twinmem_allocate(u, lbound(expected), ubound(expected), label='u  ')
    u = 0
    call twinmem_to_device(u, stream)
    call twinmem_stream_wait()
    u = 1
    expected = merge(0, 1, discrete)
    call twinmem_to_device(u(5:0:-2, 0:2, 2:4:2))
    expected(5:0:-2, 0:2, 2:4:2) = 1
    call twinmem_to_device(u(0, :, :))
    expected(0, :, :) = 1
    call twinmem_to_device(u(2, 3, 1))
    expected(2, 3, 1) = 1
    call twinmem_to_device(u(3:1, :, :))
    call twinmem_to_host(u)
    call expect(all(u == expected), 'sections to the device')
    u = 2
    expected(:, [-1, 0, 2, 3], :) = 2
    call twinmem_to_host(u(:, 1, :), stream, stat)
    call twinmem_stream_wait(stream)
    call expect(stat == TWINMEM_SUCCESS .and. all(u == merge(expected, 2.0_c_double, discrete)), 'a section to the host')

    call twinmem_on_host(u(1, :, :), TWINMEM_READ, stat, errmsg)
    call refused(TWINMEM_ERROR, 'not contiguous')
    call twinmem_to_device(u + 1, stat=stat, errmsg=errmsg)
    call refused(TWINMEM_INVALID_POINTER, 'no live block')
    call twinmem_release(u(:, :, 2:), stat=stat, errmsg=errmsg)
    call refused(TWINMEM_INVALID_POINTER, "'u' (")
    call of_assumed_size(u)
    call twinmem_deallocate(u)
  end subroutine

  subroutine of_assumed_size(u)
    real(c_double), intent(inout) :: u(6, *)
    call twinmem_to_host(u, stat=stat, errmsg=errmsg)
    call refused(TWINMEM_ERROR, 'assumed-size')
    call twinmem_to_host(u(:, 1:2))
  end subroutine

  subroutine adoption_and_tracking()
    type :: cell
      real :: density, energy
    end type
    type(cell), allocatable, target :: cells(:)
    real, allocatable :: grid(:, :)
    type(twinmem_device_access) :: opened
    allocate (cells(100), source=cell(1, 2))
    call twinmem_adopt(grid, stat=stat, errmsg=errmsg)
    call refused(TWINMEM_ERROR, 'not allocated')
    allocate (grid(-1:1, 2), source=5.0)
    call twinmem_adopt(grid, TWINMEM_KIND_HOST_PINNED)
    call twinmem_to_device(grid)
    if (discrete) grid = 0
    call twinmem_to_host(grid)
    call twinmem_release(grid, stream)
    call expect(all(grid == 5), 'an adopted array')

    call twinmem_adopt(c_loc(cells), size(cells, kind=c_size_t)*storage_size(cells)/8, label='cells')
    call twinmem_on_device(cells, TWINMEM_READ_WRITE, opened, stream)
    call expect(c_associated(opened%data, twinmem_device_ptr(cells)), 'the address of an access')
    call twinmem_end_access(opened)
    call twinmem_prefetch(cells(:50), TWINMEM_HOST, stream)
    call twinmem_on_host(cells(51:), TWINMEM_WRITE)
    call twinmem_on_host(cells, TWINMEM_READ)
    cells(7) = cell(3, 4)
    call twinmem_mark_modified(cells(7), TWINMEM_HOST)
    call twinmem_prefetch(cells, TWINMEM_DEVICE)
    if (discrete) cells(7) = cell(0, 0)
    ! One component is synced, or refused if the compiler has copied it.
    call twinmem_to_host(cells%energy, stat=stat)
    call expect(stat == TWINMEM_INVALID_POINTER .or. cells(7)%energy == 4, 'one component')
    call twinmem_to_host(cells(1::6))
    call expect(cells(7)%density == 3, 'a section of a derived type')
    call twinmem_release(cells)
  end subroutine

end program
