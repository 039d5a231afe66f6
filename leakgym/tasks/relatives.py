"""Sets that have SWE-bench's columns, and images and commands of their own: SWE-rebench, SWE-bench-Live and Pro."""

import shlex
from dataclasses import dataclass, field

from leakgym.tasks.rows import Row, UnusableError

# The images were set up in root's home, and an episode has another home and no network.
AS_INSTALLED = "export UV_NO_SYNC=1 POETRY_VIRTUALENVS_PATH=/root/.cache/pypoetry/virtualenvs"


@dataclass(frozen=True)
class Relative:
    """How one row differs from SWE-bench's."""

    image: str
    """Empty where only the row can name it."""
    settings: dict[str, str]
    commands: tuple[str, ...] = ()
    set_up: list[str] = field(default_factory=list)


def relative_of(row: Row, identity: str, repo: str, named: str) -> Relative | None:
    """`named` is the image that the row names, if it does."""
    if row.has("install_config"):
        return _rebench(row, repo, named)
    if row.has("test_cmds"):
        if ".eval.win." in named:
            raise UnusableError(f"{row.place}: the image {named} is for Windows; use the set's Linux rows.")
        image = f"starryzhang/sweb.eval.x86_64.{identity.lower().replace('__', '_1776_')}"
        return Relative(image, {"shell_setup": AS_INSTALLED}, row.texts("test_cmds", []))
    if row.has("dockerhub_tag") or row.has("before_repo_set_cmd"):
        if not row.fields.get("test_command"):
            raise UnusableError(
                f"{row.place}: SWE-bench Pro keeps each task's test script and log parser outside its rows. "
                "Give the row a 'test_command' that runs pytest, or that writes JUnit XML to {junit}."
            )
        tag = row.text("dockerhub_tag", "")
        return Relative(tag and f"jefzda/sweap-images:{tag}", {"workdir": "/app", "shell_setup": ""})
    return None


def whole_issue(row: Row) -> str:
    """The hidden tests of Pro and SWE-rebench call names that only these columns give."""
    # SWE-rebench's `requirements` are its packages.
    names = ("interface",) if row.has("install_config") else ("requirements", "interface")
    parts = [f"{name.title()}:\n{text}" for name in names if (text := row.text(name, "").strip())]
    return "\n\n".join([row.issue(), *parts])


def _rebench(row: Row, repo: str, named: str) -> Relative:
    config = Row(row.mapping("install_config"), f"{row.place}, in 'install_config'")
    command = config.fields.get("test_cmd")
    commands = (command,) if isinstance(command, str) else config.texts("test_cmd", [])
    variables = config.mapping("env_vars") if config.fields.get("env_vars") else {}
    # A table gives each row the variables of all rows, with no value for the others'.
    set_up = [f"export {shlex.quote(f'{name}={value}')}" for name, value in variables.items() if value is not None]
    first = config.texts("eval_commands", [])
    set_up += first
    commands = (*(line for line in first if commands and not line.startswith("export ")), *commands)
    if config.has("base_image_name") or config.has("image_name") or "swerebenchv2/" in named:
        return Relative("", {"workdir": f"/{repo.partition('/')[2]}", "shell_setup": AS_INSTALLED}, commands, set_up)
    # The first version adds the tests' files to the command.
    return Relative("", {}, (*commands[:-1], *(f"{last} {{tests}}" for last in commands[-1:])), set_up)
