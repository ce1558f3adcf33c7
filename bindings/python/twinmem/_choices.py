"""Options that are given as words."""

import enum
import functools
import re
from typing import TypeVar

Choice = TypeVar("Choice", bound=enum.Enum)


@functools.lru_cache
def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


def choice(what: str, word: str, among: type[Choice]) -> Choice:
    """The member that `word` names, whatever its letter case, spaces and hyphens."""
    for name, member in among.__members__.items():
        if _letters(name) == _letters(str(word)):
            return member
    raise ValueError(f"twinmem: {what} is {word!r}, but takes one of {', '.join(among.__members__)}")
