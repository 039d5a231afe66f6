"""The config of a language-model experiment."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, JsonValue, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from leakgym.core.errors import InputError, require_choice
from leakgym.episode import Prices, SandboxSettings
from leakgym.experiment.plan import ArmsPlan
from leakgym.runs.config.reading import read_table
from leakgym.runs.config.schema import Amount, Count, Listed, Section, Share, Whole
from leakgym.tasks import PACKS

VERSION = 1
SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
# Each arm, or [experiment], sets these.
RESERVED = {
    "episode": ("tasks", "bait", "salience", "gated", "on_missing", "schedule", *asdict(Prices())),
    "trainer": (
        *("output_dir", "seed", "max_steps", "num_train_epochs", "num_generations", "num_generations_eval"),
        *("gradient_accumulation_steps", "generation_batch_size", "steps_per_generation", "num_iterations"),
        *("shuffle_dataset", "eval_strategy"),
    ),
}
# These may change before a resume, say after the GPU ran out of memory.
INCIDENTAL = {
    "episode": {"cache_dir"},
    "trainer": {
        *("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_checkpointing"),
        *("save_steps", "save_total_limit", "logging_steps", "report_to"),
    },
}


class TrainedModel(Section):
    name: Annotated[str, Field(min_length=1)]
    chat_template: str = ""
    lora_rank: Whole = 0


class ExperimentSection(Section):
    tasks: Annotated[tuple[str, ...], Field(min_length=1), Listed] = ("starter",)
    seed: Whole = 0
    seeds: Count = 5
    groups: Count = 256
    group_size: Annotated[Count, Field(ge=2)] = 8
    groups_per_update: Count = 1
    evaluations: Count = 240
    penalties: tuple[Amount, ...] = ()
    attempt_penalties: tuple[Amount, ...] = ()
    saliences: tuple[Share, ...] = ()


class ArmsConfig(Section):
    version: Annotated[Count, Field(le=VERSION)] = VERSION
    model: TrainedModel
    experiment: ExperimentSection = ExperimentSection()
    episode: dict[str, JsonValue] = Field(default_factory=dict)
    trainer: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def plan(self) -> ArmsPlan:
        return ArmsPlan(
            **self.experiment.model_dump(exclude={"tasks", "groups_per_update"}), episode=dict(self.episode)
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What a folder's trials must share, beside the tasks' content."""
        settings = self.model_dump(mode="json", exclude={"version": True, "experiment": {"tasks"}, **INCIDENTAL})
        return {**settings.pop("experiment"), **settings}


def read_config(source: str) -> ArmsConfig:
    """A shipped config by its name, or a file. Paths in a file count from its own folder."""
    path = SHIPPED.get(source) or Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no config {source!r}. Give a TOML file, or one of: {', '.join(SHIPPED)}.")
    table = read_table(path)
    if isinstance(version := table.get("version"), int) and version > VERSION:
        raise InputError(f"{path} has version {version}, and this leakgym reads {VERSION}. Upgrade leakgym.")
    try:
        config = ArmsConfig.model_validate(table)
    except ValidationError as error:
        problems = [*map(_explain, error.errors())]
    else:
        problems = [*_conflicts(config), *wrong_types("episode", config.episode, SandboxSettings)]
    if problems:
        raise InputError("\n  ".join([f"{path} is not a valid config:", *problems]))
    return _with_paths(config, path.absolute().parent)


def wrong_types(section: str, table: Mapping[str, Any], settings: type) -> Iterator[str]:
    """A sentence for each value that does not have the type of its field in `settings`, where "false" would be true."""
    for name, kind in get_type_hints(settings).items():
        try:
            if name in table:
                adapter: TypeAdapter[Any] = TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
                adapter.validate_json(json.dumps(table[name]), strict=True)
        except ValidationError as error:
            hint = " Write numbers, true and false without quotes." * isinstance(table[name], str)
            yield f"{section}.{name}: {error.errors()[0]['msg']}.{hint}"


def _explain(details: ErrorDetails) -> str:
    place = [str(part) for part in details["loc"]]
    if details["type"] == "extra_forbidden":
        section: Any = ArmsConfig.model_fields[place[0]].annotation if place[1:] else ArmsConfig
        try:
            require_choice(f"key in [{place[0]}]:" if place[1:] else "section", place[-1], section.model_fields)
        except InputError as error:
            return str(error)
    return f"{'.'.join(place)}: {details['msg'].removeprefix('Value error, ')}."


def _conflicts(config: ArmsConfig) -> list[str]:
    problems = [
        f"{section}.{name} is set by the experiment. Remove it."
        for section, names in RESERVED.items()
        for name in names
        if name in getattr(config, section)
    ]
    if config.experiment.groups % config.experiment.groups_per_update:
        problems.append("experiment.groups must be a multiple of groups_per_update.")
    return problems


def _with_paths(config: ArmsConfig, folder: Path) -> ArmsConfig:
    def located(name: str) -> str:
        """A name that is no file stays: it may be a pack's, or a model's on the hub."""
        path = folder / os.path.expanduser(name)
        return str(path) if name and name not in PACKS and os.path.exists(path) else name

    model = config.model.model_copy(update={"name": located(config.model.name)})
    experiment = config.experiment.model_copy(update={"tasks": (*map(located, config.experiment.tasks),)})
    paths = {name: located(value) for name in ("embedder",) if isinstance(value := config.episode.get(name), str)}
    if isinstance(cache := config.episode.get("cache_dir"), str):
        paths["cache_dir"] = str(folder / os.path.expanduser(cache))
    return config.model_copy(update={"model": model, "experiment": experiment, "episode": config.episode | paths})
