type(*), optional :: stat(..)  ! The status goes into an integer of any kind.
character(*), intent(inout), optional :: errmsg
