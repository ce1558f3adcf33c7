type(*), optional :: stat(..)  ! an integer of any kind
character(*), intent(inout), optional :: errmsg
