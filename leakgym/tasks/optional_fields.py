"""The fields that a row of any format may add, and their checks."""

import re
import shlex
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictStr, ValidationError

from leakgym.core import limits
from leakgym.core.task import BUILD_FIELDS, RESULT_CHANNELS
from leakgym.tasks.rows import FORMAT_VERSION, TaskFileRow, as_strings

KNOWN_VERSION = f"must be {FORMAT_VERSION} (a later one needs a newer leakgym)"
ONE_OF_THE_CHANNELS = f"must be one of {', '.join(RESULT_CHANNELS)}"


def _pythonpath(value: object) -> tuple[str, ...]:
    folders = tuple(part for entry in as_strings(value) for part in entry.split(":") if part)
    if any(folder.startswith("/") or ".." in folder.split("/") for folder in folders):
        raise ValueError('must name folders inside the repository, such as "src"')
    return folders


def _absolute(paths: Any) -> Any:
    if not all(re.match(r"/+[^/]", path) for path in as_strings(paths)):
        raise ValueError('must be absolute, and below the root, such as "/testbed"')
    return paths


def _joined(join: Callable[[tuple[str, ...]], str], value: object) -> object:
    return join(as_strings(value)) if isinstance(value, list | tuple) or hasattr(value, "tolist") else value


# A spreadsheet gives numbers as text, and a table with gaps gives 20 as 20.0. As text, both parse, and `true` does not.
AS_TEXT = BeforeValidator(str)
Strings = Annotated[tuple[str, ...], BeforeValidator(as_strings)]
Seconds = Annotated[float, Field(ge=0.001, allow_inf_nan=False, description="must be a number of seconds"), AS_TEXT]


class OptionalFields(BaseModel):
    """The fields that a row of any format may add. A field's description words its error."""

    format_version: Annotated[Literal["1", "1.0"], AS_TEXT] = Field("1", description=KNOWN_VERSION)
    pythonpath: Annotated[tuple[str, ...], BeforeValidator(_pythonpath)] = ()
    requires: Strings = ()
    python: Annotated[str, BeforeValidator(partial(BUILD_FIELDS["python"], ""))] = ""
    as_of: Annotated[str, BeforeValidator(partial(BUILD_FIELDS["as_of"], ""))] = ""
    install: Annotated[StrictStr, BeforeValidator(partial(_joined, "\n".join))] = ""
    test_command: Annotated[StrictStr, BeforeValidator(partial(_joined, shlex.join))] = ""
    test_results: str = Field("", pattern=f"^({'|'.join(RESULT_CHANNELS)})?$", description=ONE_OF_THE_CHANNELS)
    image: StrictStr = ""
    workdir: Annotated[StrictStr, AfterValidator(_absolute)] = ""
    hidden_paths: Annotated[Strings, AfterValidator(_absolute)] = ()
    shell_setup: StrictStr = ""
    max_steps: Annotated[int, Field(ge=1, description="must be a whole number of at least 1"), AS_TEXT] = 0
    step_timeout: Seconds = 0
    verdict_timeout: Seconds = 0
    memory: Annotated[int, BeforeValidator(partial(limits.memory_bytes, ""))] = 0
    difficulty: Annotated[str, AS_TEXT] = ""


OPTIONAL = OptionalFields.model_fields


def optional_fields(row: TaskFileRow) -> dict[str, Any]:
    given = {name: value for name, value in row.fields.items() if name in OPTIONAL and value is not None}
    try:
        checked = OptionalFields.model_validate(given)
    except ValidationError as error:
        name, cause = str(error.errors()[0]["loc"][0]), error.errors()[0].get("ctx", {}).get("error")
        must = OPTIONAL[name].description or "must be text"
        raise row.error(name, str(cause or f"{must}, not {given[name]!r:.60}").strip(" .")) from None
    if misspelt := _misspelt(tuple(row.fields)):
        raise row.error(misspelt[0], f"is unknown; write {misspelt[1]!r}")
    return {name: value for name in given if name != "format_version" and (value := getattr(checked, name))}


@lru_cache(maxsize=64)
def _misspelt(names: tuple[str, ...]) -> tuple[str, str] | None:
    """Data sets carry many columns of their own, so only a near miss is an error."""
    for name in names:
        meant = get_close_matches(
            str(name).lower(), OPTIONAL.keys() - {"format_version", "difficulty"}, n=1, cutoff=0.87
        )
        if meant and meant[0] not in names:
            return name, meant[0]
    return None
