"""Commit groups: how a thread waits for its own asynchronous operations.

An operation takes effect when it is issued. What comes late is the permission to rely on it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from ..masks import NONE, Array, Mask, simplify, split
from .machine import Machine

Finish = Callable[[Mask], None]


@dataclass
class _Group:
    number: Array  # for each thread, how many groups it had committed before this one
    threads: Mask = field(default_factory=lambda: NONE)  # those that have yet to wait
    finishes: list[Finish] = field(default_factory=list)


class Groups:
    """Subclass this for each kind of operation that has its own commit and wait."""

    def __init__(self, m: Machine) -> None:
        self._committed = np.zeros((1, 1, 1), np.int64)
        self._groups: list[_Group] = []

    def add(self, threads: Mask, finish: Finish) -> None:
        """Have `finish` called with those threads whose wait covers this operation."""
        if not self._groups or self._groups[-1].number is not self._committed:
            self._groups.append(_Group(self._committed))
        group = self._groups[-1]
        if group.threads is not threads:
            group.threads = threads if group.threads is NONE else simplify(group.threads | threads)
        group.finishes.append(finish)

    def unfinished(self) -> Mask:
        """The threads that have yet to wait for something."""
        return reduce(np.logical_or, (group.threads for group in self._groups), NONE)

    def commit(self, threads: Mask) -> None:
        self._committed = self._committed + threads

    def wait(self, threads: Mask, allowed: int) -> None:
        """Finish all but the latest `allowed` committed groups. -1 takes in the uncommitted too."""
        limit = self._committed - allowed
        for group in self._groups:
            due, group.threads = split(group.threads, threads & (group.number < limit))
            if due is not NONE:
                for finish in group.finishes:
                    finish(due)
        self._groups = [group for group in self._groups if group.threads is not NONE]
