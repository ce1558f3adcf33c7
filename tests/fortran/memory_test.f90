! The calls that need no MPI. It is built with default integers of 4 bytes and of 8.
module memory_callbacks
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none
  integer :: warnings = 0
  type(c_ptr) :: stream
contains
  subroutine count_warning(line, argument) bind(c)
    type(c_ptr), value :: line, argument
    if (c_associated(line) .and. .not. c_associated(argument)) warnings = warnings + 1
  end subroutine

  integer(c_int) function set_and_download(argument) bind(c) result(status)
    type(c_ptr), value :: argument
    real(c_double), pointer :: values(:)
    call c_f_pointer(argument, values, [2])
    call twinmem_fill(values, TWINMEM_DEVICE, 3.0_c_double, stream, status)
    if (status == TWINMEM_SUCCESS) call twinmem_to_host(values, stream, status)
  end function
end module

program memory_test
  use, intrinsic :: iso_c_binding
  use checks
  use memory_callbacks
  use twinmem
  implicit none
  type(twinmem_stats) :: stats

  call twinmem_initialize(['budget=1G'], stat, errmsg)
  call expect_refusal('budget=1G')
  call twinmem_initialize(settings=[character(40) :: 'Device_Budget = 64 MiB', 'sim_devices=2'])
  call expect(twinmem_device_count() == 2, 'the settings')
  call twinmem_start_report()
  call twinmem_set_warning_handler(c_funloc(count_warning), c_null_ptr)
  call twinmem_stream_create(stream)
  call numbers_may_be_of_any_kind()
  call arrays_resize_on_both_sides()
  call batches_fills_and_copies()
  call owners_give_arrays()
  call members_attach()
  call the_report_has_lines()
  call graphs_replay()
  call twinmem_stream_destroy(stream)
  call twinmem_get_stats(stats)
  call expect(stats%live_blocks == 0, 'no block left')

contains

  subroutine numbers_may_be_of_any_kind()
    integer(c_int64_t), parameter :: far = 5000000000_c_int64_t
    logical, pointer :: mask(:)
    real(c_float), pointer :: u(:, :)
    type(twinmem_block) :: block
    character(:), allocatable :: text
    integer(c_int8_t) :: short_stat
    call twinmem_allocate(mask, [far], [far + 2], label='mask  ', alignment=4096, device=1_c_int16_t, stat=short_stat)
    call expect(short_stat == 0 .and. lbound(mask, 1, c_int64_t) == far .and. size(mask) == 3, 'bounds of 8 bytes')
    call twinmem_find(mask(far + 1), block)
    call expect(block%device_id == 1 .and. block%bytes == 3*storage_size(mask)/8, 'the block')
    call expect(modulo(transfer(block%host, 0_c_intptr_t), 4096_c_intptr_t) == 0, 'the alignment')
    call twinmem_label(mask, text)
    call expect(text == 'mask' .and. len(text) == 4, 'the label')
    call twinmem_report(text, TWINMEM_JSON)
    call expect(index(text, '"mask"') > 0, 'the report')
    call twinmem_deallocate(mask)

    call twinmem_allocate(u, [1, 1], [far, far], stat=stat)
    call expect(stat == TWINMEM_OUT_OF_MEMORY, 'an overflow')
    call twinmem_allocate(u, [1, 1], [2.0, 2.0], stat=stat, errmsg=errmsg)
    call expect_refusal("'upper' must be an integer")
    call twinmem_set_device(far, stat)
    call expect(stat /= 0 .and. warnings == 1, 'a device beyond 32 bits')
  end subroutine

  subroutine the_report_has_lines()
    integer, pointer :: u(:)
    character(:), allocatable :: text
    call twinmem_allocate(u, [1], [9], label='lines')
    call twinmem_to_host(u, stream)
    call twinmem_stream_wait(stream)
    call twinmem_report(text)
    call expect(line_after(text, 'lines') > 0, 'the line of an allocation')
    call expect(line_after(text(index(text, 'lines'):), 'copied by') == line_after(text, 'lines') + 1, 'the line of a copy')
    call expect(line_after(text, 'Waited for the device') > 0, 'the line of a wait')
    call twinmem_deallocate(u)
  end subroutine

  ! Returns the number of the first line of this file that the text names after the heading, or 0.
  integer function line_after(text, heading) result(line)
    character(*), intent(in) :: text, heading
    character(*), parameter :: file = 'memory_test.f90:'
    character(:), allocatable :: rest
    line = 0
    rest = text(index(text, heading):)
    if (index(rest, file) > 0) read (rest(index(rest, file) + len(file):), *) line
  end function

  subroutine arrays_resize_on_both_sides()
    integer, pointer :: u(:, :), part(:, :)
    call twinmem_allocate(u, [0, -1], [1, -2])
    call twinmem_resize(u, 0, stat, errmsg)
    call expect_refusal('empty')
    call twinmem_allocate(u, [0, -1], [1, 0])
    u = 7
    call twinmem_to_device(u)
    part => u(:, :-1)
    call twinmem_resize(part, 9, stat, errmsg)
    call expect_refusal('whole array')
    call twinmem_resize(u, 900)
    call expect(all(lbound(u) == [0, -1]) .and. all(ubound(u) == [1, 900]) .and. all(u(:, :0) == 7), 'the host side')
    u = 0
    call twinmem_to_host(u(:, :0))
    call expect(all(u(:, :0) == 7), 'the device side')
    call twinmem_deallocate(u)
  end subroutine

  subroutine batches_fills_and_copies()
    real(c_double), pointer :: u(:), v(:), there(:)
    real(c_double), allocatable, target :: own(:)
    real(c_double), target :: plain(2)
    type(c_ptr) :: device_memory
    logical :: current
    integer :: memory_type
    call twinmem_allocate(u, [1], [4])
    call twinmem_allocate(v, [1], [4])
    u = 1
    v = 2
    call twinmem_to_device_batch([twinmem_region(u), twinmem_region(v)], stream)
    call twinmem_fill(u(2:3), TWINMEM_DEVICE, 5.0_c_double, stream)
    call twinmem_copy(v(3:), TWINMEM_DEVICE, u(:2), TWINMEM_DEVICE, stream)
    call twinmem_to_host_batch([twinmem_region(u(:2)), twinmem_region(v)])
    call expect(all(u == [1, 5, 1, 1]) .and. all(v == [2, 2, 1, 5]), 'what the device did')
    call twinmem_to_host_batch([twinmem_region(u(::2))], stat=stat, errmsg=errmsg)
    call expect_refusal('not contiguous')
    call twinmem_fill(u, TWINMEM_DEVICE, 5.0_c_float, stat=stat, errmsg=errmsg)
    call expect_refusal("array's own type")
    call twinmem_copy(plain, TWINMEM_HOST, u(:2), TWINMEM_DEVICE, stat=stat, errmsg=errmsg)
    call expect_refusal('TWINMEM_IN_PLACE')
    call twinmem_copy(plain, TWINMEM_IN_PLACE, u, TWINMEM_DEVICE, stat=stat, errmsg=errmsg)
    call expect_refusal('32 bytes into an array of 16')
    call twinmem_mark_modified(u, TWINMEM_HOST, stat, errmsg)
    call expect_refusal('both sides')
    call twinmem_mark_modified(u(:2), TWINMEM_HOST)
    call twinmem_is_current(u, TWINMEM_DEVICE, current)
    call expect(.not. current, 'a stale side')
    call twinmem_advise(u, TWINMEM_READ_MOSTLY, device=9, stat=stat, errmsg=errmsg)
    call expect_refusal('9')
    call expect(c_associated(twinmem_host_ptr(twinmem_device_ptr(u(2))), c_loc(u(2))), 'both addresses')

    call twinmem_allocate(device_memory, 16, TWINMEM_KIND_DEVICE, stream=stream)
    call twinmem_classify(device_memory, memory_type)
    call expect(memory_type == TWINMEM_MEMORY_DEVICE, 'device memory')
    call c_f_pointer(device_memory, there, [2])
    call twinmem_fill(there, TWINMEM_IN_PLACE, 8.0_c_double, stream)
    call twinmem_copy(plain, TWINMEM_IN_PLACE, there, TWINMEM_IN_PLACE)
    call expect(all(plain == 8), 'memory in place')
    allocate (own(2))
    call twinmem_adopt(own, pair=device_memory, stat=stat)
    call expect(stat == TWINMEM_INVALID_POINTER, "a pair whose device array is another block's")
    call twinmem_deallocate(device_memory, stream)
    call twinmem_deallocate(u)
    call twinmem_deallocate(v)
  end subroutine

  subroutine owners_give_arrays()
    type(twinmem_pool) :: pool
    type(twinmem_scope) :: scope
    type(twinmem_group) :: group
    type(twinmem_pool_usage) :: usage
    integer(c_int8_t), pointer :: first(:), second(:)
    integer :: count
    call twinmem_pool_create(pool, 'tiles', budget=8*1024**2)
    call twinmem_allocate(first, [1], [9*1024**2], TWINMEM_KIND_HOST_ONLY, pool=pool, stat=stat)
    call expect(stat == TWINMEM_OUT_OF_MEMORY, "the pool's budget")
    call twinmem_scope_create(scope, 'solver', reports_leftovers=.false.)
    call twinmem_allocate(first, [1], [9], pool=pool, scope=scope)
    call twinmem_allocate(second, [1], [9], pool=pool, scope=scope)
    call twinmem_deallocate(first, scope=scope)
    call twinmem_scope_size(scope, count)
    call twinmem_pool_get_usage(pool, TWINMEM_MEMORY_DEVICE, usage)
    call expect(count == 1 .and. usage%reserved_bytes > 0, 'a scope in a pool')
    call twinmem_scope_destroy(scope)
    call twinmem_pool_trim(pool)
    call twinmem_pool_destroy(pool)

    call twinmem_group_create(group, page_size=4096)
    call twinmem_allocate(first, [1], [9], group=group)
    call twinmem_allocate(second, [1], [9], group=group)
    second = 4
    call twinmem_group_advise(group, TWINMEM_READ_MOSTLY)
    call twinmem_group_move_to(group, TWINMEM_DEVICE)
    second = 0
    call twinmem_group_move_to(group, TWINMEM_HOST)
    call twinmem_group_pages(group, count)
    call expect(count == 1 .and. all(second == 4), 'a group')
    call twinmem_deallocate(first, group=group)
    call twinmem_group_clear(group)
    call twinmem_group_destroy(group)
  end subroutine

  subroutine members_attach()
    type, bind(c) :: mesh_type
      type(c_ptr) :: cells
    end type
    type(mesh_type), target :: mesh, seen
    real(c_double), pointer :: cells(:)
    call twinmem_allocate(cells, [1], [4])
    mesh%cells = c_loc(cells)
    call twinmem_adopt(c_loc(mesh), c_sizeof(mesh))
    call twinmem_attach(mesh%cells)
    call twinmem_to_device(mesh)
    call twinmem_copy(seen, TWINMEM_IN_PLACE, mesh, TWINMEM_DEVICE)
    call expect(c_associated(seen%cells, twinmem_device_ptr(cells)), "the device's own address")
    call twinmem_detach(mesh%cells)
    call twinmem_release(mesh)
    call twinmem_deallocate(cells)
  end subroutine

  subroutine graphs_replay()
    real(c_double), pointer :: values(:)
    type(twinmem_graph) :: graph
    type(twinmem_event) :: event
    logical :: done
    integer :: round
    call twinmem_allocate(values, [1], [2])
    call twinmem_graph_create(graph, stream, c_funloc(set_and_download), c_loc(values))
    call twinmem_event_create(event)
    do round = 1, 2
      values = 0
      call twinmem_graph_launch(graph, stream)
      call twinmem_event_record(event, stream)
      if (round == 1) call twinmem_event_wait(event)
      if (round == 2) call twinmem_event_order(event)
      call twinmem_event_done(event, done)
      call expect(done .and. all(values == 3), 'a replay')
    end do
    call twinmem_stream_borrow(stream, stat, errmsg)
    call expect_refusal('borrowed already')
    call twinmem_event_destroy(event)
    call twinmem_graph_destroy(graph)
    call twinmem_deallocate(values)
  end subroutine

end program
