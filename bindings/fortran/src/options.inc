type(*), intent(in), optional :: kind(..), mirror(..), alignment(..), device(..), present_for(..)
character(*), intent(in), optional :: label
type(c_ptr), intent(in), optional :: stream
type(twinmem_pool), intent(in), optional :: pool
