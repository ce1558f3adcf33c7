! Check mode must name lines 28 and 30, and nothing else. The test's pattern has those numbers.
program check_test
  use, intrinsic :: iso_c_binding
  use checks
  use twinmem
  implicit none
  integer, parameter :: count = 100000
  real(c_double), pointer :: u(:), scratch(:)
  character(40) :: text
  integer :: unit

  call twinmem_allocate(u, [1], [count], label='u')
  call twinmem_allocate(scratch, [1], [count], label='scratch')
  call twinmem_let_sides_differ(scratch)
  call twinmem_fill(scratch, TWINMEM_DEVICE, 1d0)
  write (text, *) scratch(1)

  ! The runtime gives a large record to the system call as it is.
  open (newunit=unit, status='scratch', access='stream')
  u = 1
  write (unit) u
  call twinmem_to_device(u)
  call twinmem_fill(u, TWINMEM_DEVICE, 2d0)
  read (unit, pos=1) u
  call expect(all(u == 1), 'the file is read over stale values')
  call twinmem_to_device(u)
  call twinmem_fill(u, TWINMEM_DEVICE, 3d0)
  write (unit) u
  call twinmem_fill(u, TWINMEM_DEVICE, 4d0)
  write (text, *) u(50)
end program
