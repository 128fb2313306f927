"""Where a run's attempts take place: `--workers` and `--ray`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from proctor.core.errors import ProctorError
from proctor.core.extras import require
from proctor.eval_protocols.config import NO_RIG
from proctor.eval_protocols.protocol import EvalProtocol, Runner
from proctor.eval_protocols.workers import InProcess, Processes, Threads, Workers
from proctor.policies.vlm.kinds import model_kind
from proctor.study.records import PolicyEntry


@dataclass(frozen=True)
class Placement:
    workers: int | None = None
    """None is one here, and as many as fit on a cluster."""
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ProctorError("The number of workers must be at least 1.")
        if self.ray is not None:
            require("ray", "ray")

    @property
    def flags(self) -> str:
        """Those that ask for more than one attempt at a time, or for one elsewhere."""
        asked = {"--workers": (self.workers or 1) > 1, "--ray": self.ray is not None}
        return " and ".join(flag for flag, given in asked.items() if given)

    def check(self, protocol: EvalProtocol) -> None:
        config = protocol.config
        if self.flags and (protocol.traits.concurrency == "serial" or config.judge == "operator"):
            subject = "This world" if config.rig.name == NO_RIG else "A real rig or a person judging"
            raise ProctorError(f"{subject} takes one attempt at a time. Drop {self.flags}.")

    def open(
        self, protocol: EvalProtocol, policies: Sequence[PolicyEntry], open_here: Callable[[], Runner]
    ) -> Workers:
        if self.ray is not None:
            from proctor.eval_protocols.cluster import Cluster

            return Cluster(self.ray, protocol, policies, self.workers)
        count = self.workers or 1
        # Threads share a provider's rate limit. Baselines wait on nobody, and need cores of their own.
        asks_models = any(model_kind(policy.kind) for policy in policies)
        if protocol.traits.concurrency == "threads" and (asks_models or count == 1):
            return Threads(open_here(), count)
        return InProcess(open_here()) if count == 1 else Processes(protocol.config, policies, count)
