"""Making a run's folder a study, or finding that it is one, and bringing its plan up to the selection."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from proctor.api.cityarena.models import agent_of, credentials_for, judge_of
from proctor.api.cityarena.options import Options
from proctor.core.errors import ProctorError
from proctor.core.utils.nested import merged
from proctor.core.utils.words import counted
from proctor.engine.config import Component
from proctor.engine.opening import OpenedStudy, open_study
from proctor.engine.overrides import Overrides, resolve
from proctor.engine.policy_specs import PolicyRequest, model_request
from proctor.eval_protocols.cityarena.judging import judge_name
from proctor.eval_protocols.cityarena.protocol import CityArena
from proctor.eval_protocols.cityarena.selection import select
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.upstream import results
from proctor.eval_protocols.cityarena.upstream.launches import Labels, Launch, Launches
from proctor.eval_protocols.cityarena.upstream.metadata import read_metadata
from proctor.policies.api_keys import JUDGE, Credentials, using_credentials
from proctor.study.folder import Study
from proctor.study.records import Amendment, Trial
from proctor.study.snapshot import Snapshot


@dataclass(frozen=True)
class OpenedRun:
    """A run's folder, opened as a study, with the tasks that this launch is to run."""

    opened_study: OpenedStudy
    launch: Launch
    trials: list[Trial]
    """The selection, in running order."""
    credentials: dict[str, Credentials]
    notes: list[str]


def open_run(options: Options, overrides: Overrides, now: datetime) -> OpenedRun:
    """Every mistake in the options is raised before anything is written."""
    folder = options.run_folder(now)
    before = _existing(folder)
    config = options.config(resuming=before is not None)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "options.yaml")
        file.write_text(yaml.safe_dump(config), encoding="utf-8")
        city = CityArena(resolve(overrides, file, before.manifest.config if before else None))
        if city.settings.corrected:
            raise ProctorError(
                "results.csv cannot name the rules, so its scores would pass for official ones. "
                "Give protocol.rules=corrected to `proctor run`."
            )
        tasks = select(city.source.tasks(), options.task_id, options.task_type)
        ids, needs_judge = [task.id for task in tasks], any(task.name for task in tasks)
        agent, judge = agent_of(options), judge_of(options) if needs_judge else None
        if needs_judge and not (judge or city.settings.judge or city.settings.in_town):
            raise ProctorError(
                "A model must judge relational tasks. Give --validation-model and --validation-provider, "
                "or set LLM_VALIDATION_MODEL and LLM_VALIDATION_PROVIDER."
            )
        request = _request(options, agent.kind, agent.settings)
        if before and not options.append_results:
            _refuse_all_but_resuming(folder, before, request.name, ids)
        further = {"judge": {"kind": judge.kind, **judge.settings}} if judge else {}
        config = merged(config, {"protocol": further | ({} if before else {"ids": ids})})
        file.write_text(yaml.safe_dump(config), encoding="utf-8")
        judges_keys = judge.credentials if judge else credentials_for(city.model_judge, [agent.kind])
        with using_credentials({JUDGE: judges_keys}):
            opened = open_study(folder, [request], overrides, file, to_run=True)
    notes = [*opened.notes, *_add_trials(opened, ids)]
    snapshot = opened.study.snapshot()
    if request.name not in (policy.name for policy in opened.policies):
        raise ProctorError(f"{request.name} was withdrawn from {folder}. Use another --run-id.")
    if done := sum((request.name, str(id_)) in snapshot.scored for id_ in ids):
        notes.append(f"Already finished, and not run again: {counted(done, 'task')} of {len(ids)}.")
    frozen_judge = opened.protocol.config.protocol.settings["judge"]
    launch = Launch(
        started_at=results.local_time(now),
        policy=request.name,
        first_attempt=len(snapshot.attempts) + 1,
        labels=Labels(**options.model_dump(include=set(Labels.model_fields)) | {"run_id": folder.name}),
        judge=judge_name(frozen_judge) if judge else "",
        task_ids=tuple(ids),
        saves_debug=options.save_debug_artifacts,
    )
    trials = {trial.id: trial for trial in snapshot.trials}
    credentials = {request.name: agent.credentials, JUDGE: judges_keys}
    return OpenedRun(opened, launch, [trials[str(id_)] for id_ in ids], credentials, notes)


def _existing(folder: Path) -> Snapshot | None:
    if not Study.exists(folder):
        if (folder / results.FILE).exists():
            raise ProctorError(
                f"{folder / results.FILE} already exists, and is not Proctor's. Use another --run-id. "
                "`proctor import` can then put its rows in one report with the new ones."
            )
        return None
    snapshot = Study.open(folder).snapshot()
    if snapshot.manifest.config.get("protocol", {}).get("name") != "cityarena":
        raise ProctorError(f"{folder} holds a study that is no run of 360CityArena. Use another --run-id.")
    Launches.read(folder)  # Refused, if it must be, before any trial is added.
    return snapshot


def _request(options: Options, kind: str, settings: Mapping[str, Any]) -> PolicyRequest:
    """It is named after --model, whatever the server calls it."""
    name = options.model.strip().rstrip("/").rpartition("/")[2].replace(":", "-")
    return model_request(name, kind, settings)


def _refuse_all_but_resuming(folder: Path, before: Snapshot, policy: str, ids: list[int]) -> None:
    if policy not in (known.name for known in before.policies):
        why = "is of another model"
    elif set(map(str, ids)) - {trial.id for trial in before.trials}:
        why = "is of other tasks"
    elif read_metadata(folder).get("status") == "completed" and all(
        (policy, str(id_)) in before.scored for id_ in ids
    ):
        why = "has nothing left to resume"
    else:
        return
    raise ProctorError(
        f"{folder / results.FILE} already exists, and its run {why}. "
        "Use another --run-id, or add to it with --append-results."
    )


def _add_trials(opened: OpenedStudy, ids: list[int]) -> list[str]:
    study, config = opened.study, opened.protocol.config
    with study.writing() as store:
        planned = study.snapshot().trials
        known = {int(trial.id): CityTask.of(trial) for trial in planned}
        if not (new := [id_ for id_ in ids if id_ not in known]):
            return []
        # Planned beside the earlier tasks, so that a repeat is marked. Not those that would ask for a judge.
        beside = [id_ for id_, task in known.items() if not task.name]
        wider = Component(**config.protocol.model_dump() | {"ids": beside + new, "families": []})
        plan = CityArena(config.model_copy(update={"protocol": wider})).plan()
        added = [trial for trial in plan.trials if int(trial.id) in new]
        with store.transaction():
            store.add_trials(added)
            store.add_amendment(Amendment(kind="add_trials", subject=" ".join(trial.id for trial in added)))
        study.export_plan([*planned, *added])
    return [
        *plan.notes,
        f"Added to the run: {counted(len(added), 'task')}. The report will show this amendment.",
    ]
