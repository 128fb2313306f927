"""The options of 360CityArena's own runner, and the environment variables that stand in for them."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json, typed_path
from proctor.core.values import Frozen, parse


class CliFlag(NamedTuple):
    """A flag's help text, and the environment variables that can set it."""

    help: str
    variables: tuple[str, ...] = ()


def _texts(given: object) -> object:
    items = [given] if isinstance(given, str | int) else given
    return [str(item) for item in items] if isinstance(items, list | tuple | range) else items


def _level(given: object) -> object:
    return given.upper() if isinstance(given, str) else given


Many = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Level = Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(_level)]
Seconds = NonNegativeFloat


class JudgeOptions(Frozen):
    """The options that choose the judge of relational tasks."""

    validation_model: Annotated[str, CliFlag("The judge of relational tasks.", ("LLM_VALIDATION_MODEL",))] = (
        ""
    )
    validation_provider: Annotated[str, CliFlag("The judge's provider.", ("LLM_VALIDATION_PROVIDER",))] = ""
    validation_pretrained: Annotated[
        str, CliFlag("The judge's name on its server.", ("LLM_VALIDATION_PRETRAINED",))
    ] = ""


class Options(JudgeOptions):
    """The options of `proctor cityarena run`."""

    model: Annotated[str, CliFlag("The model to evaluate.", ("MODEL_NAME", "LLM_MODEL"))] = ""
    provider: Annotated[
        str, CliFlag("openai, azure, anthropic, gemini or openai-compatible.", ("PROVIDER", "LLM_PROVIDER"))
    ] = ""
    pretrained: Annotated[
        str, CliFlag("Its name on a compatible server, or its Azure deployment.", ("LLM_PRETRAINED",))
    ] = ""
    api_key: Annotated[str, CliFlag("In place of the provider's own variable.", ("EFFECTIVE_API_KEY",))] = (
        Field("", repr=False)
    )
    api_base: Annotated[str, CliFlag("Of a compatible server or of Azure. Otherwise LLM_API_BASE.")] = ""
    extra_headers: Annotated[str, CliFlag("For that server, as JSON. Otherwise LLM_EXTRA_HEADERS.")] = Field(
        "", repr=False
    )
    organization: Annotated[str, CliFlag("Has no effect.", ("OPENAI_ORG",))] = ""
    max_tokens: Annotated[PositiveInt, CliFlag("Of a reply.", ("LLM_MAX_TOKENS",))] = 8192
    temperature: Annotated[
        NonNegativeFloat | None, CliFlag("Not sent unless given.", ("LLM_TEMPERATURE",))
    ] = None
    prompt_file: Annotated[Path | None, CliFlag("Prompts to use in place of Proctor's own.")] = None

    tasks: Annotated[
        Path | None, CliFlag("The tasks' folder, `hub` or `town`. Otherwise the checkout's.")
    ] = None
    assets: Annotated[Path | None, CliFlag("The reference images, if they are not beside the tasks.")] = None
    task_id: Annotated[Many, CliFlag("Ids and ranges, as in 5001,5003-5010. Repeatable.")] = ()
    task_type: Annotated[Many, CliFlag("Families, as in Counting,MapNavigation. Repeatable.")] = ()
    all: Annotated[bool, CliFlag("Every task.")] = False

    output_root: Annotated[Path, CliFlag("Where the run's folder goes.", ("OUTPUT_ROOT",))] = Path("outputs")
    run_id: Annotated[str, CliFlag("The folder's name. Give it again to resume.", ("RUN_ID",))] = ""
    experiment_id: Annotated[
        str, CliFlag("A label, and the start of a made-up run id.", ("EXPERIMENT_ID",))
    ] = ""
    append_results: Annotated[bool, CliFlag("Add tasks or a model to a run.", ("APPEND_RESULTS",))] = False
    save_debug_artifacts: Annotated[
        bool, CliFlag("Unpack each task's steps into debug/.", ("SAVE_DEBUG_ARTIFACTS",))
    ] = False
    log_file: Annotated[str, CliFlag("The name of each task's log in debug/.")] = "agent_server.log"
    log_level: Annotated[Level, CliFlag("DEBUG, INFO, WARNING or ERROR.")] = "INFO"
    runner_log_file: Annotated[
        Path | None, CliFlag("Log here, not to the console.", ("RUNNER_LOG_FILE",))
    ] = None
    progress_log_interval: Annotated[
        NonNegativeInt, CliFlag("Log one observation in so many. 0 is off.", ("PROGRESS_LOG_INTERVAL",))
    ] = 10
    stop_on_error: Annotated[bool, CliFlag("Stop at the first fault.")] = False
    max_consecutive_errors: Annotated[
        NonNegativeInt, CliFlag("Stop after so many faults in a row. 0 is off.", ("MAX_CONSECUTIVE_ERRORS",))
    ] = 0

    host: Annotated[str, CliFlag("Where to listen for Unity.")] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), CliFlag("Unity dials the default. 0 takes any free one.")] = (
        8765
    )
    manage_unity: Annotated[bool, CliFlag("Enter and leave Play mode, and start the Editor if need be.")] = (
        False
    )
    unity_quit: Annotated[bool, CliFlag("Quit an Editor that this run started.")] = False
    unity_url: Annotated[str, CliFlag("The Editor's endpoint.", ("UNITY_URL",))] = "http://127.0.0.1:5005"
    unity_path: Annotated[Path | None, CliFlag("The Editor's program.", ("UNITY_EDITOR_PATH",))] = None
    unity_project_path: Annotated[
        Path | None, CliFlag("Otherwise the checkout's unity/.", ("UNITY_PROJECT_PATH",))
    ] = None
    unity_start_arg: Annotated[
        Many, CliFlag("For the Editor, as in --unity-start-arg=-logFile. Repeatable.")
    ] = ()
    unity_startup_delay: Annotated[Seconds, CliFlag("Seconds after starting the Editor.")] = 8
    unity_request_timeout: Annotated[PositiveFloat, CliFlag("Seconds for /play or /stop to be answered.")] = 5
    unity_max_attempts: Annotated[PositiveInt, CliFlag("At each /play or /stop.")] = 10
    unity_retry_base_delay: Annotated[
        Seconds, CliFlag("Seconds before the second attempt. It then doubles.")
    ] = 2
    unity_retry_max_delay: Annotated[Seconds, CliFlag("Seconds at which the doubling ends.")] = 15
    unity_activity_timeout: Annotated[Seconds, CliFlag("Seconds for a first observation. 0 is off.")] = 120
    unity_idle_timeout: Annotated[Seconds, CliFlag("Seconds for each later one. 0 is off.")] = 240
    server_ready_timeout: Annotated[Seconds, CliFlag("Has no effect.", ("SERVER_READY_TIMEOUT",))] = 10
    post_stop_delay: Annotated[Seconds, CliFlag("Seconds after /stop.", ("POST_STOP_DELAY",))] = 1.5
    restart_delay: Annotated[
        Seconds, CliFlag("Further seconds before the next /play.", ("RESTART_DELAY",))
    ] = 3

    @property
    def checkout(self) -> Path | None:
        """The benchmark's folder: the one that holds the tasks, or else the working folder."""
        return (self.tasks and self.tasks.exists() and _checkout_around(self.tasks)) or _checkout_around(
            Path()
        )

    @property
    def unity_project(self) -> Path:
        return (self.unity_project_path or (self.checkout or Path()) / "unity").resolve()

    def run_folder(self, now: datetime) -> Path:
        stem = self.experiment_id.strip() or "run"
        run_id = re.sub(r"[^\w.-]", "_", self.run_id.strip() or f"{stem}_{now:%Y%m%d_%H%M%S_%f}")
        if not run_id.strip("."):
            raise ProctorError(f"The run id {run_id!r} names no folder of its own. Choose another.")
        return ((_checkout_around(Path()) or Path()) / typed_path(self.output_root)).resolve() / run_id

    def config(self, *, resuming: bool) -> dict[str, Any]:
        """The study's settings, except the selection and the judge."""
        faults = 1 if self.stop_on_error else self.max_consecutive_errors or _NEVER
        protocol = {
            "name": "cityarena",
            "world": "unity",
            "repeat_history": True,
            **self._sources(),
            "limits": _from_environment(_LIMITS),
            "unity": self._unity() | {"stop_first": resuming},
        }
        return {"protocol": protocol, "runtime": {"max_faults_in_a_row": faults}}

    def _sources(self) -> dict[str, Any]:
        own = self.checkout / "benchmark" if self.checkout else None
        pinned = _pinned_dataset(own / "manifests" / "task_manifest.json") if own else {}
        if self.tasks:
            tasks = str(self.tasks) if str(self.tasks) in ("hub", "town") else str(self.tasks.resolve())
        elif own:
            tasks = str(own / "tasks") if any(own.glob("tasks/*.csv")) and not pinned else "hub"
        else:
            raise ProctorError(
                "There are no tasks here. Run this in a checkout of 360CityArena, or name their folder with "
                "--tasks DIR."
            )
        assets = self.assets or (
            own / "assets" if own and (own / "assets").is_dir() and tasks == "hub" else None
        )
        hub = (pinned if tasks == "hub" else {}) | _from_environment(_DATASET)
        return {"tasks": tasks, "assets": str(assets.resolve()) if assets else None, "hub": hub}

    def _unity(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "port": self.port,
            "activity_timeout_s": self.unity_activity_timeout,
            "idle_timeout_s": self.unity_idle_timeout,
            "progress_interval": self.progress_log_interval,
            "manage": self.manage_unity,
            "url": self.unity_url,
            "editor": str(self.unity_path) if self.unity_path else None,
            "project": str(self.unity_project),
            "editor_arguments": self.unity_start_arg,
            "quit_editor": self.unity_quit,
            "startup_delay_s": self.unity_startup_delay,
            "request_timeout_s": self.unity_request_timeout,
            "max_attempts": self.unity_max_attempts,
            "retry_base_delay_s": self.unity_retry_base_delay,
            "retry_max_delay_s": self.unity_retry_max_delay,
            "post_stop_delay_s": self.post_stop_delay,
            "restart_delay_s": self.restart_delay,
        }


_NEVER = 10**9
_LIMITS = {
    "location_epsilon_m": "LOCATION_EPSILON",
    "stagnation": "LOCATION_STAGNANT_LIMIT",
    "away_from_goal": "GOAL_AWAY_CONSECUTIVE_LIMIT",
}
_DATASET = {key: f"CITYARENA_DATASET_{key.upper()}" for key in ("repo", "config", "split", "revision")}


def flags(model: type[JudgeOptions]) -> dict[str, CliFlag]:
    return {
        name: next(note for note in field.metadata if isinstance(note, CliFlag))
        for name, field in model.model_fields.items()
    }


def variable(*names: str) -> str:
    """The first of them that is set."""
    return next((text for name in names if (text := os.environ.get(name, "").strip())), "")


def completed[Model: JudgeOptions](model: type[Model], given: Mapping[str, Any]) -> Model:
    """What was given, over what the environment says, over the defaults."""
    inherited = {name: text for name, flag in flags(model).items() if (text := variable(*flag.variables))}
    return parse(model, inherited | dict(given), "the options or their environment variables")


def read_options(given: Mapping[str, Any]) -> Options:
    options = completed(Options, given)
    for name in ("model", "provider"):
        if not getattr(options, name).strip():
            raise ProctorError(f"Give --{name}, or set {flags(Options)[name].variables[0]}.")
    if options.all or _items(options.task_id + options.task_type):
        selection = {"task_id": _items(options.task_id), "task_type": _items(options.task_type)}
    elif not (selection := {"task_id": (), "task_type": _items((variable("TASK_TYPES"),))})["task_type"]:
        raise ProctorError("No task is selected. Give --task-id, --task-type or --all.")
    return options.model_copy(update={"task_id": (), "task_type": ()} if options.all else selection)


def _items(lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item.strip() for text in lists for item in text.split(",") if item.strip())


def _from_environment(names: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, name in names.items() if (text := variable(name))}


def _pinned_dataset(manifest: Path) -> dict[str, Any]:
    """Empty for the edition whose tasks are CSV files."""
    source = read_json(manifest, "Restore it with git.").get("source") if manifest.is_file() else None
    named = (
        {key.removesuffix("_id"): value for key, value in source.items()} if isinstance(source, dict) else {}
    )
    return {key: named[key] for key in _DATASET if key in named}


def _checkout_around(place: Path) -> Path | None:
    folders = (place.resolve(), *place.resolve().parents)
    marks = ("benchmark/tasks", "benchmark/manifests")
    return next((folder for folder in folders if any((folder / mark).is_dir() for mark in marks)), None)
