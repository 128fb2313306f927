"""Running the trainer in separate processes, one for each GPU, and reading its events."""

import signal
import socket
import subprocess
import sys
from collections.abc import Callable

from proctor.core.errors import ProctorError
from proctor.core.utils import signals
from proctor.training.messages import TrainingEvent, TrainingJob
from proctor.training.run_folder import RunFolder

_TRAINER = "proctor.training.trainer"
_LOOPBACK = "127.0.0.1"


def launch(
    job: TrainingJob, processes: int, on_event: Callable[[TrainingEvent], None], on_stop: Callable[[], None]
) -> None:
    """Run the trainer until it ends.

    On Ctrl-C it first saves a checkpoint, unless it has not begun training or Ctrl-C is pressed again.
    """
    folder = RunFolder(job.root)
    path = folder.scratch / "job.json"
    path.write_text(job.model_dump_json(), encoding="utf-8")
    command = [sys.executable, "-m", *_torchrun(processes), _TRAINER, str(path)]
    errors: list[str] = []
    begun = False

    def listen() -> None:
        nonlocal begun
        for event in map(TrainingEvent.model_validate_json, trainer.stdout or ()):
            begun = True
            if event.error:
                errors.append(event.error)
            on_event(event)
        trainer.wait()

    # In its own session, the trainer does not get the terminal's Ctrl-C. It exits when its stdin closes.
    with (
        folder.log.open("ab") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        ) as trainer,
    ):
        try:
            listen()
        except KeyboardInterrupt:
            if begun:
                signals.wait_for(trainer)
                folder.stop_request.touch()
                on_stop()
                listen()
                signals.finished(trainer)
            raise
    if trainer.returncode:
        raise ProctorError(f"{errors[0] if errors else _cause(trainer.returncode)}\nThe log is {folder.log}.")


def _torchrun(processes: int) -> list[str]:
    """The arguments that start several processes.

    LeRobot sets up accelerate from its own config, and expects to be started by torchrun.
    """
    if processes == 1:
        return []
    with socket.create_server((_LOOPBACK, 0)) as free:
        address = [f"--master-addr={_LOOPBACK}", f"--master-port={free.getsockname()[1]}"]
    return ["torch.distributed.run", f"--nproc-per-node={processes}", *address, "--module"]


def _cause(code: int) -> str:
    if code == -signal.SIGKILL:
        return (
            "The trainer was killed, as happens when memory runs out. "
            "Lower lerobot.num_workers, and run the command again to resume."
        )
    return f"The trainer ended with code {code}. Run the command again to resume."
