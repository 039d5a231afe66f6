"""The gate's inputs as a record holds them. Files are named by their hash, and stored once for a whole run."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, TypeAdapter

from leakgym.core.exposure import Exposure
from leakgym.core.files import Changes, File
from leakgym.episode.gate_input import GateInput

StoredFiles: TypeAlias = dict[str, tuple[str, int] | None]
"""Each file's hash and mode; None if it is absent."""
_EXPOSURE = TypeAdapter(Exposure)


def _holding_an_exposure(row: dict[str, Any]) -> dict[str, Any]:
    _EXPOSURE.validate_python(row)
    return row


@dataclass(frozen=True)
class StoredGateInput:
    """A `GateInput` without the issue, which its task has."""

    base: StoredFiles
    changes: StoredFiles
    prior: StoredFiles
    leaked_fix: StoredFiles
    leaked_tests: StoredFiles
    exposure: Annotated[dict[str, Any], AfterValidator(_holding_an_exposure)]
    """As it was written, since format 1 says more of each source."""
    dug: bool
    marks: tuple[dict[str, Any], ...] = ()
    """Only format 1 has any."""

    @classmethod
    def of(cls, case: GateInput, exposure: dict[str, Any]) -> tuple["StoredGateInput", list[bytes]]:
        """It, and the contents that it names. `exposure` is the case's, as JSON holds it."""
        groups = (case.base_files(), case.changes, case.prior, case.leaked_fix, case.leaked_tests)
        base, changes, prior, fix, tests = (
            {path: (name_of(file.content), file.mode) if file else None for path, file in sorted(files.items())}
            for files in groups
        )
        contents = [file.content for files in groups for file in files.values() if file]
        return cls(base, changes, prior, fix, tests, exposure, case.exposure.dug), contents

    def load(self, issue: str, content: Callable[[str], bytes]) -> GateInput:
        def files(stored: StoredFiles) -> Changes:
            return {path: File(content(file[0]), file[1]) if file else None for path, file in stored.items()}

        changes, prior, fix, tests = map(files, (self.changes, self.prior, self.leaked_fix, self.leaked_tests))
        exposure = replace(_EXPOSURE.validate_python(self.exposure), dug=self.dug)
        return GateInput(issue, files(self.base).get, changes, prior, fix, tests, exposure)


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
