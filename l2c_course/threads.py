"""Keep torch, NumPy and SciPy on one thread.

The course's work is long chains of small operations. More threads gain little on those, and each operation waits
for all of them: when another program takes one core, training becomes several times slower than on one thread.
Set the environment variable OMP_NUM_THREADS to give torch more.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import scipy.linalg  # noqa: F401  (the controller finds only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

_pools, _limit, _lock, _users = ThreadpoolController().select(user_api="blas"), ExitStack(), Lock(), 0


def use_one() -> None:
    """Take one thread for the rest of the notebook, so that its own loops stay quick on a busy computer."""
    _pools.limit(limits=1)
    _limit_torch()


@contextmanager
def one_thread() -> Iterator[None]:
    """The same for a block, or as a decorator. The limit belongs to the process, so the last to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools.limit(limits=1))
        _users += 1
    before = _limit_torch()
    try:
        yield
    finally:
        if before > 1:
            sys.modules["torch"].set_num_threads(before)
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def _limit_torch() -> int:
    """Returns the number of threads to go back to. Reduced models need no torch, so this never imports it."""
    torch = sys.modules.get("torch")
    if torch is None or "OMP_NUM_THREADS" in os.environ:
        return 1
    before = torch.get_num_threads()
    if before > 1:
        torch.set_num_threads(1)
    return before
