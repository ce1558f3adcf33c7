program mirror
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none
  real(c_double), pointer :: u(:, :)
  type(c_ptr) :: on_gpu

  call twinmem_allocate(u, [0, 0], [9, 9], label='u')  ! This gives u(0:9, 0:9) and its mirror.
  u = 1
  call twinmem_to_device(u)
  on_gpu = twinmem_device_ptr(u)  ! Your kernels take this address.
  call twinmem_fill(u(:, 9), TWINMEM_DEVICE, 2.0_c_double)  ! This call stands for a kernel.
  call twinmem_to_host(u(:, 9))  ! This downloads exactly the last column.

  print '(a, f0.1)', 'sum = ', sum(u)
  if (.not. c_associated(on_gpu) .or. sum(u) /= 110) error stop 'the column was not downloaded'
  call twinmem_deallocate(u)
end program
