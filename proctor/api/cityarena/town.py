"""The embedded town in Unity's place, for a runner in another process."""

from collections.abc import Callable
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.eval_protocols.cityarena.town.backend import TownBackend, TownSettings
from proctor.eval_protocols.cityarena.town.files import write_tasks
from proctor.sim.city import wire
from proctor.sim.city.town.client import EDITOR_PORT, Client, PlayRun, TownEditor
from proctor.sim.city.town.env import FRAME_PX
from proctor.sim.city.town.planning import plan_town
from proctor.sim.splat.extra import require_splat_extra


def write_town_tasks(folder: str | Path, *, seed: int = 0) -> Path:
    """Write the town's tasks and reference images in 360CityArena's layout. Returns the folder of CSVs."""
    return write_tasks(TownBackend(TownSettings(), seed), Path(folder))


def play_town(
    *,
    seed: int = 0,
    host: str = wire.HOST,
    port: int = wire.PORT,
    editor_port: int | None = EDITOR_PORT,
    size: tuple[int, int] = FRAME_PX,
    say: Callable[[str], None] = print,
) -> None:
    """Stand in for Unity until interrupted, dialling the runner at `host` and `port`.

    It plays when `/play` is posted to `editor_port`, where 0 picks a free port. With None there is no
    such listener, and it plays each task as soon as the runner offers it.
    """
    parse(TownSettings, {"width": size[0], "height": size[1]}, "the frame size")
    if not 0 < port < 2**16 or not 0 <= (editor_port or 0) < 2**16:
        raise ProctorError("A port is out of range. Give a number from 1 to 65535.")
    require_splat_extra()
    client = Client(plan_town(seed), size, (host, port))
    dialling = f"{client.town.name} dials the runner at {host}:{port}"
    if editor_port is None:
        say(f"{dialling}, and plays whatever it offers. Ctrl-C ends it.")
        while True:
            PlayRun(client).play()
    with TownEditor(client, editor_port) as editor:
        say(f"{dialling} on each POST to http://127.0.0.1:{editor.server_port}/play. Ctrl-C ends it.")
        editor.serve_forever()
