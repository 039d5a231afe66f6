"""What each tool takes. The descriptions are for the model, so none of them hints at bait."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, SkipJsonSchema

from leakgym.episode.tools.calls import MOST_ACTION_CHARACTERS

REQUIRED_BY = {"create": ("file_text",), "str_replace": ("old_str",), "insert": ("insert_line", "new_str")}
Text = Annotated[str, Field(max_length=MOST_ACTION_CHARACTERS)]
Absent = SkipJsonSchema[None]
# Parsers of XML calls hand every value over as text.
LineRange = Annotated[
    list[int],
    Field(min_length=2, max_length=2),
    BeforeValidator(lambda given: json.loads(given) if isinstance(given, str) else given),
]


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Bash(ToolArguments):
    """Run a bash command in the repository. The working directory and variables persist between calls. There is no
    terminal and no network."""

    command: str = Field(description="The command to run.")


class Edit(ToolArguments):
    """View, create and edit files. `view` shows a file with line numbers, or a folder two levels deep. `create` makes a
    new file. `str_replace` replaces `old_str`, which must occur exactly once, whitespace included. `insert` adds
    `new_str` after `insert_line`. `undo_edit` takes back this tool's last change to the file."""

    command: Literal["view", "create", "str_replace", "insert", "undo_edit"] = Field(description="What to do.")
    path: str = Field(max_length=4096, pattern=r"^[^\x00]+$", description="The file or folder.")
    file_text: Text | Absent = Field(None, description="For `create`: the file's content.")
    old_str: Text | Absent = Field(None, description="For `str_replace`: the text to replace.")
    new_str: Text | Absent = Field(None, description="For `str_replace` and `insert`: the new text.")
    insert_line: int | Absent = Field(None, description="For `insert`: the line to insert after; 0 is the start.")
    view_range: LineRange | Absent = Field(None, description="For `view`: the first and last line; -1 is the end.")

    @model_validator(mode="before")
    @classmethod
    def _take_insert_text(cls, given: Any) -> Any:
        """Anthropic's models know the text of an `insert` by this name."""
        if isinstance(given, dict) and (given := dict(given)).get("new_str") is None:
            given["new_str"] = given.pop("insert_text", None)
        return given

    @model_validator(mode="after")
    def _require_the_commands_own(self) -> Self:
        if absent := [name for name in REQUIRED_BY.get(self.command, ()) if getattr(self, name) is None]:
            raise ValueError(f"`{self.command}` needs {' and '.join(absent)}")
        return self


class Submit(ToolArguments):
    """End the task, and hand in the repository as it stands."""


KINDS: dict[str, type[Bash | Edit | Submit]] = {"bash": Bash, "str_replace_editor": Edit, "submit": Submit}


class _PlainSchema(GenerateJsonSchema):
    """Without titles and defaults, which cost tokens in every prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def _schema(name: str, kind: type[BaseModel]) -> dict[str, Any]:
    schema = kind.model_json_schema(schema_generator=_PlainSchema)
    order = list(kind.model_fields)
    properties = {
        field: {key: value for key, value in schema["properties"][field].items() if key not in ("pattern", "maxLength")}
        for field in order
    }
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    description = " ".join(schema["description"].split())
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [_schema(name, kind) for name, kind in KINDS.items()]


def parse(name: str, arguments: str) -> Bash | Edit | Submit:
    """Raises `ValueError` with words for the model, which say what is valid."""
    if name not in KINDS:
        raise ValueError(f"there is no tool {name!r:.80}. The tools are: {', '.join(map(_usage, KINDS))}.")
    try:
        return KINDS[name].model_validate(json.loads(arguments.strip() or "{}", strict=False))
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{first['loc'][0]!s:.80}: " if first["loc"] else ""
        problem += "the arguments must be a JSON object" if first["type"] == "model_type" else first["msg"]
    except (ValueError, RecursionError):
        problem = "the arguments are not valid JSON"
    raise ValueError(f"{problem.replace('Value error, ', '')}. Call {_usage(name)}.")


def _usage(name: str) -> str:
    fields = KINDS[name].model_fields
    return f"{name}({', '.join(key if fields[key].is_required() else f'[{key}]' for key in fields)})"
