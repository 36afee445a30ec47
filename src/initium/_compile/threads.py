"""One piece of work on several threads at once."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

GRAIN = 2**16  # the fewest elements that repay waking a thread


def share(work: Callable[[], None], threads: int) -> None:
    """Run `work` here and on other threads. Each call must take shares until none is left."""
    if threads <= 1:
        return work()
    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # no new threads, as when Python is exiting
            for _ in range(threads - 1):
                helpers.append(_pool().submit(work))
        return work()
    finally:
        _join([helper for helper in helpers if not helper.cancel()])


def each(task: Callable[[Any], object], items: Sequence[Any], threads: int) -> None:
    """Call `task` once on every item."""
    remaining = iter(items)

    def work() -> None:
        for item in remaining:
            task(item)

    share(work, min(threads, len(items)))


def _join(helpers: list[Any]) -> None:
    """Wait even through Ctrl-C: the caller may free the memory that the helpers are writing."""
    try:
        for helper in helpers:
            helper.result()
    except KeyboardInterrupt:
        _join(helpers)
        raise


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(
        os.cpu_count(), thread_name_prefix="initium"
    )  # threads start on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
