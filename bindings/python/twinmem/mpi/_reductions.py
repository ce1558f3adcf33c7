"""Defines `Reduction`, which names a sum, a dot product, a minimum or a maximum over a whole field."""

from typing import Literal, NamedTuple, Self

import numpy as np

from twinmem import _mpi
from twinmem._operands import Operand, operand_of, overlap, require_no_overlap
from twinmem.mpi._communicators import failed_field
from twinmem.mpi._fields import convert_field, listed

_PLACE_LENGTH = 4


class Reduction:
    """Names one number for `Plan.reduce` or `Plan.bind_reduce` to compute.

    A reduction covers all components of the values that the ranks own. It never reads ghosts, and a value with several
    owners counts once. A field is an array, a side of an `Array` or a `Field`, and may be read-only. Its dtype is
    float32, float64, or an integer of 32 or 64 bits. The plan's call checks the arguments.

    Call `sum`, `dot`, `min` or `max`, which give the constructor its `kind`, `fields` and `where`.
    """

    def __init__(
        self, kind: Literal["sum", "dot", "min", "max"], fields: tuple[object, ...], where: object = None
    ) -> None:
        self._kind, self._fields, self._where = kind, fields, where

    @staticmethod
    def sum(values: object) -> "Reduction":
        """Returns the sum of `values`, which has the same bits for any decomposition, layout, side and transport.

        Its error is at most one unit in the last place of the exact sum, plus 2**-80 times the largest term for each
        term. NaN and the infinities behave as in IEEE addition.
        """
        return Reduction("sum", (values,))

    @staticmethod
    def dot(first: object, second: object) -> "Reduction":
        """Returns the sum of the products of `first` and `second`, which are computed in float64 and added as in `sum`.

        The fields need the same dtype, components, centring and side.
        """
        return Reduction("dot", (first, second))

    @staticmethod
    def min(values: object, where: object = None) -> "Reduction":
        """Returns the least of `values`, or infinity if there are none. A NaN wins every comparison.

        `where` is an int64 array of 4 elements, on the host or the device, which gets the value's place: its index on
        each of three axes of the whole domain, and then its component. With an `IndexPlan`, the first number is the id.
        Of equal values it takes the one with the lowest index, where the last axis counts most.
        """
        return Reduction("min", (values,), where)

    @staticmethod
    def max(values: object, where: object = None) -> "Reduction":
        """Returns the greatest of `values`, or minus infinity if there are none. `where` and NaN are as in `min`."""
        return Reduction("max", (values,), where)


class Reductions(NamedTuple):
    """Holds the converted arguments of `reduce` or `bind_reduce`."""

    natives: list[_mpi.Reduction]
    inputs: list[Operand]
    outputs: list[Operand]

    @classmethod
    def failed(cls, error: Exception) -> Self:
        return cls([_mpi.Reduction.sum(failed_field(error))], [], [])

    def add(self, reduction: object) -> None:
        name = f"reduction {len(self.natives)}"
        if not isinstance(reduction, Reduction):
            raise TypeError(f"twinmem: {name} is a {type(reduction).__name__}, not a `Reduction`")
        arguments: list[_mpi.Field | int] = []
        for role, field in zip(("field", "second field"), reduction._fields, strict=False):
            operands, native = convert_field(f"the {role} of {name}", field, writes=False)
            self.inputs.extend(operands)
            arguments.append(native)
        if reduction._kind in ("min", "max"):
            where = reduction._where
            arguments.append(
                0 if where is None else self.add_output(f"`where` of {name}", where, np.int64, _PLACE_LENGTH)
            )
        self.natives.append(getattr(_mpi.Reduction, reduction._kind)(*arguments))

    def add_output(self, name: str, array: object, dtype: type[np.generic], count: int) -> int:
        """Adds an array that gets `count` numbers, and returns its address."""
        operand = operand_of(name, array)
        operand.require_vector(dtype, count)
        self.outputs.append(operand)
        return operand.address

    def require_separate_outputs(self) -> None:
        require_no_overlap(self.outputs)
        for output in self.outputs:
            for operand in self.inputs:
                if overlap(output, operand):
                    raise ValueError(f"twinmem: {output.name} and {operand.name} overlap")


def convert_reductions(given: object) -> Reductions:
    reductions = Reductions([], [], [])
    for reduction in listed(given):
        reductions.add(reduction)
    return reductions
