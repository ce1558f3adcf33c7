! The examples of the Fortran reference that need no MPI. dev-scripts/fortran-reference copies them into the manual.
module memory_examples
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none

  type :: graph_inputs
    type(c_ptr) :: stream
    real(c_double), pointer :: u(:)
  end type

contains

  subroutine start_and_report()
    real(c_double), pointer :: u(:)
    type(twinmem_stats) :: before, after
    character(:), allocatable :: report

    call twinmem_initialize(settings=['device_budget = 4 GiB'])  ! This must be the first call of twinmem.
    call twinmem_start_report()
    call twinmem_get_stats(before)
    call twinmem_allocate(u, [1], [1000], label='density')
    u = 1
    call twinmem_to_device(u)
    call twinmem_get_stats(after)
    call twinmem_report(report, TWINMEM_TABLE)

    if (after%live_blocks /= before%live_blocks + 1) error stop 'the block was not counted'
    if (index(report, 'density') == 0) error stop 'the report lacks the block'
    call twinmem_deallocate(u)
  end subroutine

  subroutine allocate_and_adopt()
    real(c_double), pointer :: u(:, :)
    integer, allocatable, target :: mask(:)

    call twinmem_allocate(u, [0, 0], [65, 9], label='u')  ! This gives u(0:65, 0:9) and its mirror.
    u = 1
    call twinmem_resize(u, 19)  ! This gives u(0:65, 0:19), and keeps the values.
    if (ubound(u, 2) /= 19 .or. any(u(:, :9) /= 1)) error stop 'resizing lost values'
    call twinmem_deallocate(u)

    allocate (mask(100))
    call twinmem_adopt(mask, label='mask')  ! Your own array gets a mirror.
    if (.not. c_associated(twinmem_device_ptr(mask))) error stop 'the array has no mirror'
    call twinmem_release(mask)
    deallocate (mask)
  end subroutine

  subroutine copy_between_sides()
    real(c_double), pointer :: u(:, :), v(:)
    type(twinmem_device_access) :: opened

    ! An explicit sync copies exactly the elements that you name.
    call twinmem_allocate(u, [1, 1], [8, 8], label='u')
    u = 1
    call twinmem_to_device(u)
    call twinmem_fill(u(:, 8), TWINMEM_DEVICE, 2.0_c_double)
    call twinmem_to_host(u(:, 8))
    if (sum(u) /= 72) error stop 'the last column was not downloaded'

    ! Tracked access copies only what is stale.
    call twinmem_allocate(v, [1], [8], label='v')
    call twinmem_on_host(v, TWINMEM_WRITE)
    v = 3
    call twinmem_on_device(v, TWINMEM_READ_WRITE, opened)  ! This uploads v. A kernel would use opened%data.
    call twinmem_end_access(opened)
    call twinmem_on_host(v, TWINMEM_READ)  ! This downloads v.
    if (any(v /= 3)) error stop 'the values did not come back'

    call twinmem_deallocate(u)
    call twinmem_deallocate(v)
  end subroutine

  subroutine look_up_a_block()
    real(c_double), pointer :: u(:)
    type(twinmem_block) :: found
    character(:), allocatable :: label
    type(c_ptr) :: on_gpu

    call twinmem_allocate(u, [1], [100], label='u')
    on_gpu = twinmem_device_ptr(u(51))  ! This is the device address of u(51).
    call twinmem_find(on_gpu, found)  ! Any address in a block finds the block.
    call twinmem_label(u(3:7), label)

    if (found%bytes /= 800 .or. label /= 'u') error stop 'another block was found'
    if (.not. c_associated(twinmem_host_ptr(on_gpu), c_loc(u(51)))) error stop 'the host address is wrong'
    call twinmem_deallocate(u)
  end subroutine

  subroutine launch_a_graph()
    type(c_ptr) :: stream
    type(twinmem_graph) :: graph
    type(twinmem_event) :: downloaded
    real(c_double), pointer :: u(:)
    type(graph_inputs), target :: inputs
    type(c_funptr) :: work

    call twinmem_stream_create(stream)
    call twinmem_event_create(downloaded)
    call twinmem_allocate(u, [1], [100], label='u')
    inputs = graph_inputs(stream, u)
    work = c_funloc(queue_work)
    call twinmem_graph_create(graph, stream, work, c_loc(inputs))

    call twinmem_graph_launch(graph, stream)
    call twinmem_event_record(downloaded, stream)
    call twinmem_event_wait(downloaded)
    if (any(u /= 7)) error stop 'the graph did not run'

    call twinmem_graph_destroy(graph)
    call twinmem_event_destroy(downloaded)
    call twinmem_deallocate(u)
    call twinmem_stream_destroy(stream)
  end subroutine

  integer(c_int) function queue_work(argument) result(status) bind(c)
    type(c_ptr), value :: argument
    type(graph_inputs), pointer :: inputs

    call c_f_pointer(argument, inputs)
    call twinmem_fill(inputs%u, TWINMEM_DEVICE, 7.0_c_double, inputs%stream, stat=status)
    if (status == TWINMEM_SUCCESS) call twinmem_to_host(inputs%u, inputs%stream, stat=status)
  end function

  subroutine own_arrays_together()
    type(twinmem_pool) :: pool
    type(twinmem_scope) :: scope
    type(twinmem_group) :: group
    real(c_double), pointer :: u(:), v(:), weights(:), offsets(:)
    integer :: blocks, pages

    ! The pool limits a solver to 64 MiB, and the scope releases the solver's arrays in one call.
    call twinmem_pool_create(pool, label='solver', budget=64*1024**2)
    call twinmem_scope_create(scope, label='solver')
    call twinmem_allocate(u, [1], [1000], pool=pool, scope=scope)
    call twinmem_allocate(v, [1], [1000], pool=pool, scope=scope)
    call twinmem_scope_size(scope, blocks)
    if (blocks /= 2) error stop 'the scope lacks an array'
    call twinmem_scope_destroy(scope)
    call twinmem_pool_destroy(pool)

    ! The small arrays of a group share a page, so one copy uploads them all.
    call twinmem_group_create(group, label='tables')
    call twinmem_allocate(weights, [1], [8], group=group)
    call twinmem_allocate(offsets, [1], [8], group=group)
    weights = 1
    offsets = 0
    call twinmem_group_move_to(group, TWINMEM_DEVICE)
    call twinmem_group_pages(group, pages)
    if (pages /= 1) error stop 'the arrays do not share a page'
    call twinmem_group_destroy(group)
  end subroutine

  subroutine handle_a_failure()
    real(c_double), target :: unknown(10)
    character(200) :: message
    integer :: status

    unknown = 0
    call twinmem_to_device(unknown, stat=status, errmsg=message)  ! This array has no mirror.
    if (status /= TWINMEM_INVALID_POINTER .or. message == '') error stop 'the upload was not refused'
  end subroutine

end module

program fortran_memory
  use memory_examples
  implicit none

  call start_and_report()
  call allocate_and_adopt()
  call copy_between_sides()
  call look_up_a_block()
  call launch_a_graph()
  call own_arrays_together()
  call handle_a_failure()
  call twinmem_finalize()
end program
