"""Puts the page, the bench and the dataset together."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter
from fastapi.responses import FileResponse

from proctor.arm.home import HomeQuestion, Pose
from proctor.arm.protocol import ArmProtocol
from proctor.arm.reset_check.checker import ResetChecker
from proctor.collection.dataset import Collection, with_the_datasets_home
from proctor.collection.queue import DemoQueue, scenes_for
from proctor.console.collect.benches import open_teleop_rig
from proctor.console.collect.desk import CollectController
from proctor.console.collect.session import QuitError, TeleopSession
from proctor.console.live_view import LiveView
from proctor.console.page_data import chosen_pose, home_state
from proctor.console.server import Address, file_within, serve
from proctor.console.table import table_router
from proctor.core.progress import Progress
from proctor.datasets import layout
from proctor.engine.config import rig_spec
from proctor.robot.live import LEFT_HOLDING, LiveRig


def collect_by_hand(
    collection: Collection,
    protocol: ArmProtocol,
    instruction: str,
    address: Address,
    limit: int | None,
    show: Callable[[Progress], None],
) -> None:
    config, rules = protocol.config, protocol.arm_rules()
    scenes = scenes_for(instruction, protocol.demonstration_plan().trials, rules.scene) if instruction else []
    syllabus = DemoQueue(collection, rules, instruction, scenes)
    if limit == 0 or syllabus.next() is None:
        return
    total = min(filter(None, (limit, len(collection.remaining()))), default=0)
    desk, live = CollectController(config.runtime.page_silence_s), LiveView()
    table = ResetChecker(collection.root / layout.TABLE, rig_spec(config), live.newest)
    routers = (
        desk.channel.router,
        live.router,
        table_router(table, desk.channel),
        _routes(collection, syllabus),
    )
    with serve("collect", address, *routers) as url:
        show(Progress(0, total, f"Open {url} to demonstrate. Ctrl-C ends the session."))
        try:
            config = with_the_datasets_home(collection, config, partial(_choose_home, desk, live))
        except QuitError:
            desk.close({"stage": "closed", "warnings": [], **_counts(collection)})
            return
        desk.controls = bench = open_teleop_rig(config, live, lambda: desk.channel.attended)
        try:
            session = TeleopSession(collection, syllabus, rules, bench, desk, live, table)
            session.run(limit, lambda kept: show(Progress(kept, total)))
        finally:
            last = _counts(collection)
            if desk.held_for_the_page:
                bench.stop()  # Nobody has seen why it holds, so it must not park unseen.
            desk.begin({"stage": "parking", **last})
            bench.close()
            warnings = [LEFT_HOLDING] if isinstance(bench.rig, LiveRig) and bench.rig.stopped else []
            for warning in warnings:
                show(Progress(0, 0, warning))
            desk.close({"stage": "closed", "warnings": warnings, **last})


def _choose_home(desk: CollectController, live: LiveView, question: HomeQuestion) -> Pose:
    rig, pose = question.rig, None
    rig.viewer = live.offer
    state = {"stage": "choose_home", "cameras": list(rig.spec.cameras), "kept": 0} | home_state(question)
    while pose is None:
        desk.begin(state, "choose", "quit")
        command = desk.wait(lambda: desk.channel.update(problem=rig.glance()))
        if command["do"] == "quit":
            raise QuitError
        pose = chosen_pose(question, command.get("source"))
    desk.begin({"stage": "loading", "kept": 0})
    return pose


def _counts(collection: Collection) -> dict[str, int]:
    return {"kept": len(collection.kept), "planned": len(collection.plan.trials)}


def _routes(collection: Collection, syllabus: DemoQueue) -> APIRouter:
    router = APIRouter()
    router.add_api_route("/coverage", syllabus.coverage)

    @router.get("/video")
    def video(path: str) -> FileResponse:
        return file_within(collection.root, path)

    return router
