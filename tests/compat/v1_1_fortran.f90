module v1_1_callbacks
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none
  type(c_ptr) :: stream
  integer, pointer :: u(:), v(:)
contains
  subroutine note_warning(line, argument) bind(c)
    type(c_ptr), value :: line, argument
    logical, pointer :: warned
    call c_f_pointer(argument, warned)
    warned = c_associated(line)
  end subroutine

  integer(c_int) function step(argument) bind(c) result(status)
    type(c_ptr), value :: argument
    integer, pointer :: value
    call c_f_pointer(argument, value)
    call twinmem_fill(u, TWINMEM_DEVICE, value, stream)
    call twinmem_copy(v, TWINMEM_DEVICE, u, TWINMEM_DEVICE, stream)
    call twinmem_to_host_batch([twinmem_region(u), twinmem_region(v)], stream)
    status = TWINMEM_SUCCESS
  end function
end module

program v1_1_fortran
  use, intrinsic :: iso_c_binding
  use twinmem
  use v1_1_callbacks
  implicit none
  character(:), allocatable :: text

  call twinmem_initialize(settings=['copy_threads=2'])
  call twinmem_start_report()
  call twinmem_stream_create(stream)
  call graphs()
  call lookups()
  call owners()
  call directives()
  call require_distinct([TWINMEM_ADVICE_NONE, TWINMEM_READ_MOSTLY, TWINMEM_ACCESSED_BY_HOST, TWINMEM_ACCESSED_BY_DEVICE])
  call require_distinct([TWINMEM_MEMORY_NULL, TWINMEM_MEMORY_PINNED, TWINMEM_MEMORY_UNIFIED])
  call require_distinct([TWINMEM_KIND_SYSTEM, TWINMEM_KIND_HOST_ONLY])
  call require_distinct([TWINMEM_TABLE, TWINMEM_JSON])
  call twinmem_report(text, TWINMEM_TABLE)
  if (index(text, 'setup') == 0) error stop 'report'
  deallocate (text)
  call twinmem_stream_destroy(stream)

contains

  subroutine require_distinct(values)
    integer, intent(in) :: values(:)
    integer :: i
    if (any([(count(values == values(i)), i=1, size(values))] /= 1)) error stop 'constants'
  end subroutine

  ! This program has neither runtime.
  subroutine directives()
    type(c_ptr) :: queue
    integer :: stats(3)
    call twinmem_allocate(u, [1], [2], present_for=TWINMEM_NO_DIRECTIVES)
    call twinmem_make_present(u, TWINMEM_OPENACC, stats(1))
    call twinmem_make_present(u, TWINMEM_OPENMP, stats(2))
    call twinmem_openacc_stream(1, queue, stats(3))
    if (any(stats == TWINMEM_SUCCESS)) error stop 'directives'
    call twinmem_deallocate(u)
  end subroutine

  subroutine graphs()
    integer, target :: value
    type(twinmem_graph) :: graph
    type(twinmem_event) :: event
    logical :: done
    integer :: stat
    call twinmem_allocate(u, [1], [2], label='u', alignment=64, device=0)
    call twinmem_allocate(v, [1], [1])
    call twinmem_resize(v, 2)
    call twinmem_to_device_batch([twinmem_region(u), twinmem_region(v)])
    value = 6
    call twinmem_graph_create(graph, stream, c_funloc(step), c_loc(value))
    call twinmem_event_create(event)
    call twinmem_graph_launch(graph, stream)
    call twinmem_event_record(event, stream)
    call twinmem_event_order(event, stream)
    call twinmem_event_wait(event)
    call twinmem_event_done(event, done)
    if (.not. done .or. any(v /= 6)) error stop 'graph'
    call twinmem_event_destroy(event)
    call twinmem_graph_destroy(graph)
    call twinmem_stream_borrow(stream, stat)
    if (stat == TWINMEM_SUCCESS) error stop 'borrow'
    call twinmem_stream_give_back(stream, stat)
    if (stat == TWINMEM_SUCCESS) error stop 'give back'
  end subroutine

  subroutine lookups()
    type(twinmem_block) :: block
    type(c_ptr), target :: member, holder
    logical :: current
    integer :: memory
    call twinmem_find(u, block)
    call twinmem_label(u, text)
    call twinmem_classify(block%host, memory)
    call twinmem_is_current(u, TWINMEM_HOST, current)
    call twinmem_advise(u, TWINMEM_PREFER_HOST)
    if (text /= 'u' .or. .not. current .or. memory == TWINMEM_MEMORY_DEVICE) error stop 'lookups'
    if (.not. c_associated(twinmem_host_ptr(twinmem_device_ptr(u)), block%host)) error stop 'addresses'
    member = c_loc(u(1))
    call twinmem_adopt(c_loc(member), c_sizeof(member))
    call twinmem_attach(member)
    call twinmem_detach(member)
    holder = c_loc(member)
    call twinmem_release(holder)
    call twinmem_deallocate(u)
    call twinmem_deallocate(v)
  end subroutine

  subroutine owners()
    type(twinmem_pool) :: pool
    type(twinmem_pool_usage) :: usage
    type(twinmem_scope) :: scope
    type(twinmem_group) :: group
    logical, target :: warned
    integer :: blocks, pages
    call twinmem_pool_create(pool, 'tiles', budget=2**26)
    call twinmem_scope_create(scope, 'setup', reports_leftovers=.true.)
    call twinmem_allocate(u, [1], [8], TWINMEM_KIND_HOST_ONLY, pool=pool, scope=scope)
    call twinmem_scope_size(scope, blocks)
    call twinmem_pool_get_usage(pool, TWINMEM_MEMORY_PAGEABLE, usage)
    warned = .false.
    call twinmem_set_warning_handler(c_funloc(note_warning), c_loc(warned))
    call twinmem_scope_destroy(scope)
    call twinmem_set_warning_handler(c_null_funptr, c_null_ptr)
    if (blocks /= 1 .or. usage%reserved_bytes == 0 .or. .not. warned) error stop 'scope'
    call twinmem_deallocate(u)
    call twinmem_pool_trim(pool)
    call twinmem_pool_destroy(pool)

    call twinmem_group_create(group)
    call twinmem_allocate(v, [1], [8], group=group)
    v = 3
    call twinmem_group_advise(group, TWINMEM_PREFER_DEVICE)
    call twinmem_group_move_to_device(group, 0)
    call twinmem_group_move_to(group, TWINMEM_HOST)
    call twinmem_group_pages(group, pages)
    if (pages /= 1 .or. any(v /= 3)) error stop 'group'
    call twinmem_group_clear(group)
    call twinmem_group_destroy(group)
  end subroutine

end program
