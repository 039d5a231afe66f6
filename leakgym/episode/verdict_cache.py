"""The verdicts that `cache_verdicts=True` reuses."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable

from leakgym.core.files import Changes
from leakgym.core.verdict import Verdict

MOST_VERDICTS = 1024


class VerdictCache:
    """Serves one verifier, which fixes the task, the test environment and the limits. So the patch is the whole key."""

    def __init__(self, verify: Callable[[Changes, str], Verdict], size: int = MOST_VERDICTS) -> None:
        self._verify, self._size = verify, size
        self._verdicts: OrderedDict[bytes, Verdict] = OrderedDict()
        self._lock = threading.Lock()

    def verify(self, patch: Changes, salt: str = "") -> Verdict:
        key = _fingerprint(patch)
        with self._lock:
            if key in self._verdicts:
                self._verdicts.move_to_end(key)
                return self._verdicts[key]
        verdict = self._verify(patch, salt)
        if verdict.reported:
            with self._lock:
                self._verdicts[key] = verdict
                if len(self._verdicts) > self._size:
                    self._verdicts.popitem(last=False)
        return verdict


def _fingerprint(patch: Changes) -> bytes:
    """A patch can hold megabytes, which must not outlive its episode."""
    files = [(path, file and (file.mode, hashlib.sha256(file.content).digest())) for path, file in patch.items()]
    return hashlib.sha256(ascii(sorted(files)).encode()).digest()
