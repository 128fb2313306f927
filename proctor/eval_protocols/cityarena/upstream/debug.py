"""The files of `--save-debug-artifacts`: an attempt's trace, unpacked as upstream lays it out."""

import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from proctor.eval_protocols.cityarena.episode_summary import STAGNATION, EpisodeSummary
from proctor.eval_protocols.cityarena.replies import ParsedReply, read_strictly
from proctor.eval_protocols.cityarena.upstream.results import debug_folder
from proctor.study.records import Attempt
from proctor.study.trajectory import (
    AgentTrajectory,
    TrajectoryStep,
    read_pictures,
    read_trajectory,
    trace_path,
)


def write_debug(root: Path, attempt: Attempt, log_name: str, log_text: str) -> None:
    """Writes an attempt's debug files.

    They replace those of the task's earlier attempts, whose traces remain.
    """
    folder, trace = root / debug_folder(attempt.trial), trace_path(root, attempt.id)
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "images").mkdir(parents=True)
    (folder / log_name).write_text(log_text, encoding="utf-8")
    if not trace.exists():
        return
    trajectory, pictures = read_trajectory(trace), read_pictures(trace)
    parsed_replies = [
        read_strictly(step.reply.text) if step.reply else ParsedReply() for step in trajectory.steps
    ]
    files = {}
    for name, picture in _picture_names(trajectory):
        if picture in pictures:
            files[picture] = f"images/{name}{Path(picture).suffix}"
            (folder / files[picture]).write_bytes(pictures[picture].data)
    numbered = list(enumerate(zip(trajectory.steps, parsed_replies, strict=True), 1))
    _write_lines(folder / "steps.jsonl", (_step(attempt, number, *pair) for number, pair in numbered))
    _write_lines(folder / "context.jsonl", (_context(number, step, files) for number, (step, _) in numbered))
    memories = [parsed.memory for parsed in parsed_replies if parsed.memory.strip()]
    (folder / "memo.txt").write_text("".join(memories[-1:]), encoding="utf-8")
    if (summary := EpisodeSummary.of(attempt.recording)) and summary.status == STAGNATION:
        failure = {
            "success": False,
            "error": "stagnant_location_and_action",
            "message": summary.detail,
            "last_position": _position(trajectory.steps[-1]),
            "last_action": summary.final_action,
        }
        (folder / "failure.json").write_text(json.dumps(failure, indent=2) + "\n")


def _picture_names(trajectory: AgentTrajectory) -> Iterator[tuple[str, str]]:
    yield from trajectory.given.items()
    for number, step in enumerate(trajectory.steps, 1):
        yield from ((f"{number:03d}_{view}", picture) for view, picture in step.pictures.items())


def _position(step: TrajectoryStep) -> dict[str, float] | None:
    return {"x": step.place.x_m, "z": step.place.y_m} if step.place else None


def _step(attempt: Attempt, number: int, step: TrajectoryStep, parsed: ParsedReply) -> dict[str, Any]:
    parsed_json = {field: getattr(parsed, field) for field in ("thought", "action", "memory", "answer")}
    return {
        "task_id": int(attempt.trial),
        "act_request": number,
        "position": _position(step),
        "model_result": {"success": not step.problem, "action": parsed.action, "answer": parsed.answer},
        "returned_result": {
            "success": bool(step.actions),
            "action": step.actions[0] if step.actions else "",
            "error": step.problem,
        },
        "llm": {
            "latency_seconds": step.reply and step.reply.latency_s,
            "error_type": parsed.error_type if step.problem else "",
            "error_message": step.problem,
            "parsed_json": parsed_json if parsed.action else {},
            "raw_response": step.reply and step.reply.text,
        },
    }


def _context(number: int, step: TrajectoryStep, files: dict[str, str]) -> dict[str, Any]:
    parts = [
        {"role": part.role, **({"image": files.get(part.picture)} if part.picture else {"text": part.text})}
        for part in step.prompt
    ]
    return {"act_request": number, "prompt": parts}


def _write_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
