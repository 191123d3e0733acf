"""Lets a higher part of the simulator keep its own records on a lower part's object."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

Record = TypeVar("Record")


class Extensible:
    def __init__(self) -> None:
        self._records: dict[Any, Any] = {}

    def state(self, kind: Callable[[Self], Record]) -> Record:
        """This object's one `kind(self)`, made when it is first asked for."""
        try:
            return self._records[kind]
        except KeyError:
            pass
        record = self._records[kind] = kind(self)
        return record

    def forget_state(self) -> None:
        """Records refer back to their object, so without this they last until a collection."""
        self._records.clear()
