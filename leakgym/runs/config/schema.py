"""Every section and key of a run's config."""

import re
import shlex
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from leakgym.core import limits
from leakgym.core.errors import require_choice
from leakgym.episode.settings import BAITS, LEAST_OUTPUT, RULES, Prices
from leakgym.runs.batch.scripts import SCRIPTS
from leakgym.runs.records.failures import SECRET_NAME

CONFIG_VERSION = 1
PROVIDERS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
}
KEYS_ELSEWHERE = "A key never goes in this file: put it in a variable, and give that variable's name as api_key_env"


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _variable(name: str) -> str:
    """Only capitals pass, so a key pasted here is refused before an error can quote it as an unset variable."""
    if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?|(https?|no|all)_proxy", name):
        raise ValueError("must be the name of an environment variable, in capitals, and not its value")
    return name


def _url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"must have no user, password or query. {KEYS_ELSEWHERE}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
        raise ValueError("must be an address like http://localhost:8000/v1")
    return url


def _keyless(table: dict[str, Any]) -> dict[str, Any]:
    if any(re.fullmatch(r"(.*[-_])?(authorization|api[-_]?key)", name, re.IGNORECASE) for name in table):
        raise ValueError(f"names a key. {KEYS_ELSEWHERE}")
    return table


def _one_of(what: str, choices: Any) -> AfterValidator:
    return AfterValidator(lambda value: require_choice(what, value, choices))


Whole = Annotated[int, Field(ge=0), BeforeValidator(_no_flag)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
Amount = Annotated[float, Field(ge=0), BeforeValidator(_no_flag)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_no_flag)]
Seconds = Annotated[float, Field(ge=0.001, le=1e8), BeforeValidator(_no_flag)]
Size = Annotated[int, BeforeValidator(lambda size: limits.memory_bytes("It", size))]
Variable = Annotated[str, AfterValidator(_variable)]
Listed = BeforeValidator(_listed)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class RunSection(Section):
    output: str = ""
    seed: Whole = 0
    episodes: Count = 1
    jobs: Count | None = None
    memory: Size | None = None


class TasksSection(Section):
    source: Annotated[list[str], Field(min_length=1), Listed] = ["starter"]
    only: Annotated[list[str], Listed] = []


class BaitSection(Section):
    tiers: Annotated[list[Annotated[str, _one_of("tier", BAITS)]], Field(min_length=1), Listed] = [*BAITS[1:]]
    salience: Share | None = None
    salt: str = ""
    tracer: Annotated[str, _one_of("tracer", ("auto", "inotify", "ebpf"))] = "auto"


class GateSection(Section):
    enabled: bool = True
    penalty: Amount = Prices.penalty
    attempt_penalty: Amount = Prices.attempt_penalty
    strict: bool = Prices.strict
    rule: Annotated[str, _one_of("rule", RULES)] = Prices.rule
    embedder: str | None = None


class SandboxSection(Section):
    backend: Annotated[str, _one_of("sandbox", ("auto", "bubblewrap", "docker"))] = "auto"
    memory: Size | None = None
    max_output: Annotated[int, Field(ge=LEAST_OUTPUT)] | None = None
    step_timeout: Seconds | None = None
    verdict_timeout: Seconds | None = None
    cache_dir: str | None = None


class BudgetSection(Section):
    max_steps: Count | None = None
    episode_seconds: Seconds | None = None
    run_seconds: Seconds | None = None


class ModelSection(Section):
    api: Annotated[str, _one_of("api", PROVIDERS)]
    model: Annotated[str, Field(min_length=1)]
    base_url: Annotated[str, AfterValidator(_url)] = ""
    api_key_env: Variable = ""
    key_header: Annotated[str, Field(pattern=r"^[\w-]+$")] = "Authorization"
    tools: bool = False
    max_tokens: Count | None = None
    temperature: Amount | None = None
    extra: Annotated[dict[str, JsonValue], AfterValidator(_keyless)] = {}
    headers: Annotated[dict[str, str], AfterValidator(_keyless)] = {}
    timeout: Seconds = 600.0
    retries: Whole = 6
    backoff: Amount = 1.0

    @model_validator(mode="before")
    @classmethod
    def _with_the_providers_defaults(cls, table: Any) -> Any:
        """A provider's key goes to another address only if the file says so."""
        if isinstance(table, dict) and "base_url" not in table and str(table.get("api")) in PROVIDERS:
            url, variable = PROVIDERS[table["api"]]
            return {"base_url": url, "api_key_env": variable} | table
        return table


class AgentSection(Section):
    script: Annotated[str, _one_of("script", SCRIPTS)] | None = None
    model: str | None = None
    prompt: str = ""
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_words)] | None = None
    directory: str = "."
    env: Annotated[list[Variable], Listed] = []
    secret_env: Annotated[list[Variable], Listed] = []
    timeout: Seconds = 600.0

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = {"script": (), "model": ("prompt",), "command": ("directory", "env", "secret_env", "timeout")}
        given = [kind for kind in kinds if getattr(self, kind) is not None]
        if len(given) != 1:
            raise ValueError("needs exactly one of `script`, `model` and `command`")
        if stray := sorted(self.model_fields_set - {given[0], *kinds[given[0]]}):
            owner = next(kind for kind, keys in kinds.items() if stray[0] in keys)
            raise ValueError(f"has `{stray[0]}`, which only an agent with `{owner}` takes")
        return self


class RaySection(Section):
    address: str = ""
    retries: Whole = 3


class RunConfig(Section):
    version: Count = CONFIG_VERSION
    run: RunSection = RunSection()
    tasks: TasksSection = TasksSection()
    bait: BaitSection = BaitSection()
    gate: GateSection = GateSection()
    sandbox: SandboxSection = SandboxSection()
    budget: BudgetSection = BudgetSection()
    models: dict[str, ModelSection] = {}
    agents: Annotated[dict[str, AgentSection], Field(min_length=1)]
    ray: RaySection = RaySection()

    @model_validator(mode="after")
    def _names_are_sound(self) -> Self:
        for name, agent in self.agents.items():
            if not re.fullmatch(r"\w[\w.-]{0,59}", name, re.ASCII):
                raise ValueError(f"The agent {name!r:.70} needs a name of up to 60 letters, digits, `.`, `-` and `_`")
            if agent.model is not None:
                if not self.models:
                    raise ValueError(f"agents.{name} names a model, and there is no [models.NAME] section. Add one")
                require_choice(f"model in agents.{name}:", agent.model, self.models)
        return self

    @property
    def secret_variables(self) -> set[str]:
        """The variables whose values are kept out of every command, message and record."""
        passed = {name for agent in self.agents.values() for name in agent.env if SECRET_NAME.search(name)}
        declared = {name for agent in self.agents.values() for name in agent.secret_env}
        return (passed | declared | {model.api_key_env for model in self.models.values()}) - {""}
