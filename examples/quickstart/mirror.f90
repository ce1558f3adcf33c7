program mirror
  use, intrinsic :: iso_c_binding
  use twinmem
  implicit none
  real(c_double), pointer :: u(:, :)
  real(c_double), allocatable, target :: v(:)
  type(c_ptr) :: on_gpu

  call twinmem_allocate(u, [0, 0], [65, 65], label='u')
  u = 1
  call twinmem_to_device(u)
  on_gpu = twinmem_device_ptr(u)  ! for your kernels
  call twinmem_to_host(u(1, 1:64))  ! exactly these elements

  allocate (v(100))
  call twinmem_adopt(v, label='v')
  call twinmem_release(v)
  if (.not. c_associated(on_gpu) .or. any(u /= 1)) error stop
  call twinmem_deallocate(u)
end program
