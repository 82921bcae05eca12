from pathlib import Path

from filelock import FileLock, Timeout


class Lock:
    """A lock between processes that the system lets go of when its holder dies. Any thread may release it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path, thread_local=False, mode=0o600)

    def acquire(self, wait: float = 0) -> bool:
        try:
            if not self._lock.is_locked:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._lock.acquire(timeout=wait)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release(force=True)

    def is_taken(self) -> bool:
        if self._lock.is_locked:
            return True
        try:
            return self._path.exists() and not self.acquire()
        except OSError:
            return False
        finally:
            self.release()
