"""Locks that a forked child can use.

A child has only the thread that forked, so a lock that another thread held would stay taken.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, Self, TypeVar, overload

_T = TypeVar("_T")

# Hold this around a late import, or whatever else a child must not inherit half done.
NO_FORK = threading.RLock()
_locks: list[AbstractContextManager[Any]] = [NO_FORK]


def hold_while_forking(lock: AbstractContextManager[Any]) -> None:
    """Make every fork wait for a library's own reentrant lock."""
    with NO_FORK:
        _locks.append(lock)


def _acquire_all() -> None:
    for lock in _locks:
        lock.__enter__()


def _release_all() -> None:
    for lock in reversed(_locks):
        lock.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )


class cached_property(Generic[_T]):
    """As `functools.cached_property`, without the lock that it takes before Python 3.12."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> _T: ...
    def __get__(self, instance: object, owner: type) -> _T | Self:
        if instance is None:
            return self
        vars(instance)[self._compute.__name__] = value = self._compute(instance)
        return value
