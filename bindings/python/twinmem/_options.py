"""Parses options that are given as strings."""

import enum
import functools
import re
from typing import TypeVar

Option = TypeVar("Option", bound=enum.Enum)


@functools.lru_cache
def _normalised(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def parse_option(what: str, word: str, enumeration: type[Option]) -> Option:
    """Returns the member that `word` names, ignoring letter case, spaces, underscores and hyphens."""
    for name, member in enumeration.__members__.items():
        if _normalised(name) == _normalised(str(word)):
            return member
    raise ValueError(f"twinmem: {what} is {word!r}, but takes one of {', '.join(enumeration.__members__)}")
