"""Locks on folders. The kernel releases them when their process dies, which is how orphans are recognised."""

import os
from pathlib import Path


class FolderLock:
    """Raises BlockingIOError if the folder is held and `wait` is false."""

    def __init__(self, folder: Path, *, shared: bool = False, wait: bool = True) -> None:
        import fcntl  # Here, since a run with no sandbox must work without it.

        self._descriptor: int | None = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def __enter__(self) -> "FolderLock":
        return self

    def __exit__(self, *error: object) -> None:
        self.release()


def is_held(folder: Path) -> bool:
    try:
        FolderLock(folder, wait=False).release()
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
