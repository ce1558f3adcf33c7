! On two ranks.
program v1_1_fortran_mpi
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use twinmem
  implicit none
  integer :: rank, level
  character(:), allocatable :: text

  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call twinmem_select_device(MPI_COMM_WORLD)
  if (any([TWINMEM_KEEP, TWINMEM_ODD] == TWINMEM_NEAREST) .or. TWINMEM_SUM == TWINMEM_MAX) error stop 'constants'
  if (any([TWINMEM_TRANSPORT_DEFAULT, TWINMEM_TRANSPORT_DIRECT, TWINMEM_TRANSPORT_IPC, TWINMEM_TRANSPORT_NCCL] &
          == TWINMEM_TRANSPORT_STAGED)) error stop 'transports'
  call messages()
  call patches()
  call meshes()
  call particles()
  call twinmem_ranks_report(MPI_COMM_WORLD, text)
  if (len(text) == 0) error stop 'report'
  deallocate (text)
  call MPI_Finalize()

contains

  subroutine messages()
    integer, target :: sent(1), received(1)
    type(twinmem_request) :: sending, receiving
    type(twinmem_message_status) :: status
    type(twinmem_bound) :: least
    logical :: done
    sent = 5 + rank
    call twinmem_isend(twinmem_field(sent, TWINMEM_IN_PLACE), MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, sending)
    call twinmem_irecv(twinmem_field(received, TWINMEM_IN_PLACE), MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, receiving)
    call twinmem_request_wait(receiving, status)
    do
      call twinmem_request_test(sending, done)
      if (done) exit
    end do
    if (received(1) /= 6 - rank .or. status%tag /= 2) error stop 'message'
    call twinmem_bind_allreduce(MPI_COMM_WORLD, twinmem_field(sent, TWINMEM_IN_PLACE), TWINMEM_MIN, least)
    call twinmem_bound_enqueue(least)
    call twinmem_bound_check(least)
    if (sent(1) /= 5) error stop 'minimum'
    call twinmem_bound_destroy(least)
  end subroutine

  subroutine patches()
    type(twinmem_halo_plan) :: plan
    type(twinmem_bound) :: halo
    type(twinmem_field) :: fields(1, 1)
    type(twinmem_cells) :: interior
    type(twinmem_cells), allocatable :: shell(:)
    integer, target :: u(0:4)
    integer :: lower(1, 1)
    lower = 1 + 3*rank
    call twinmem_patch_plan_create(plan, MPI_COMM_WORLD, [6], [1], lower, lower, transport=TWINMEM_TRANSPORT_AUTO)
    call twinmem_patch_plan_rebuild(plan, lower, lower + 2)
    fields = twinmem_field(u, TWINMEM_IN_PLACE, below=[twinmem_boundary(TWINMEM_EVEN)], &
                           above=[twinmem_boundary(TWINMEM_CONSTANT, 7)])
    call twinmem_halo_bind(plan, fields, halo)
    u = 1 + rank
    call twinmem_bound_start(halo)
    call twinmem_bound_finish(halo)
    if (u(0) /= 1 .or. u(4) /= 2 + 5*rank) error stop 'ghosts'
    call twinmem_halo_plan_interior(plan, interior, patch=1)
    call twinmem_halo_plan_shell(plan, shell, patch=1)
    call twinmem_halo_plan_explain(plan, text)
    if (interior%upper(1) /= interior%lower(1) + 1 .or. size(shell) /= 1 .or. len(text) == 0) error stop 'boxes'
    call twinmem_bound_destroy(halo)
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine meshes()
    type(twinmem_halo_plan) :: plan
    integer(c_int), allocatable :: ranks(:), arrivals(:)
    integer, target :: u(2)
    integer :: entries
    call twinmem_index_plan_create(plan, MPI_COMM_WORLD, owned=1, send_ranks=[1 - rank], send_entries=[1])
    call twinmem_index_plan_self_test(plan, [rank, 1 - rank])
    call twinmem_index_plan_receives(plan, entries, ranks, arrivals)
    if (entries /= 2 .or. ranks(1) /= 1 - rank .or. arrivals(1) /= 2) error stop 'lists'
    call twinmem_index_plan_rebuild(plan, [0, 1 + rank])
    u = 4
    call twinmem_halo_exchange(plan, [twinmem_field(u, TWINMEM_IN_PLACE)], operation=TWINMEM_SHARED_SUM)
    if (any(u /= [8, 4])) error stop 'shared nodes'
    call twinmem_halo_plan_destroy(plan)
  end subroutine

  subroutine particles()
    type(twinmem_migration) :: migration
    real, target :: x(2)
    integer :: count
    call twinmem_migration_create(migration, MPI_COMM_WORLD)
    call twinmem_migration_set_boxes(migration, [0], [2], reshape([rank], [1, 1]), reshape([rank + 1], [1, 1]))
    x = 0.5
    call twinmem_migration_prepare(migration, [twinmem_field(x, TWINMEM_IN_PLACE)], 1, count)
    call twinmem_migration_move(migration, [twinmem_field(x, TWINMEM_IN_PLACE)])
    call twinmem_migration_explain(migration, text)
    if (count /= 2 - 2*rank .or. len(text) == 0) error stop 'migration'
    call twinmem_migration_destroy(migration)
  end subroutine

end program
