"""A LeRobot policy in memory, between its own pre- and post-processors."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies import make_pre_post_processors, prepare_observation_for_inference
from lerobot.processor import bind_relative_anchor, policy_output_to_transition, transition_to_policy_action
from lerobot.rollout.context import _load_pretrained_policy

from proctor.core.arm import Briefing, Chunk, Frame, Observation, RigSpec
from proctor.core.errors import PolicyFaultError, ProctorError
from proctor.policies.checkpoint import STATE_KEY, Checkpoint, image_key


class Model:
    def __init__(
        self, checkpoint: Checkpoint, rig: RigSpec, device: str | None, actions_per_chunk: int | None
    ) -> None:
        self._image_sizes = checkpoint.image_sizes(rig)
        self._robot_type = rig.robot_type
        try:
            with _captured_output() as output:
                self._load(checkpoint, device)
                self._chunk_steps = self._choose_chunk_steps(actions_per_chunk)
                self._warm_up(rig)
        except ProctorError:
            raise
        except Exception as error:  # A checkpoint can fail in any way that its model's code can.
            raise ProctorError(
                f"LeRobot could not run {checkpoint.folder}: {type(error).__name__}: {error}\n"
                "Check its files and cameras. If memory ran out, add runtime.hold_one_policy=true."
            ) from error
        # LeRobot only warns, and would leave those layers random.
        if missing := [line for line in output.getvalue().splitlines() if "Missing key(s)" in line]:
            raise ProctorError(
                f"{checkpoint.folder} lacks weights. Save or copy it again. {missing[0][:300]}"
            )

    def reset(self, briefing: Briefing) -> None:
        self._instruction = briefing.instruction
        torch.manual_seed(briefing.seed)
        for part in (self._policy, self._preprocessor, self._postprocessor):
            part.reset()

    def act(self, observation: Observation) -> Chunk:
        try:
            return self._predict(observation)
        except RuntimeError as error:
            raise PolicyFaultError(f"Inference failed: {error}") from error

    def _load(self, checkpoint: Checkpoint, device: str | None) -> None:
        config = PreTrainedConfig.from_pretrained(checkpoint.folder)
        config.device = device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        if getattr(config, "pretrained_backbone_weights", None):
            config.pretrained_backbone_weights = None  # The checkpoint overwrites them, so skip the download.
        self._device = torch.device(config.device)
        self._autocast = config.use_amp and self._device.type == "cuda"
        self._policy = _load_pretrained_policy(config).to(self._device).eval()
        self._preprocessor, self._postprocessor = make_pre_post_processors(
            config, checkpoint.folder, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        bind_relative_anchor(self._policy, self._preprocessor)

    def _choose_chunk_steps(self, wanted: int | None) -> int | None:
        """None for a policy that must see every tick, as one with a history or temporal ensembling does."""
        try:
            spec = self._policy.chunk_inference_spec()
        except ValueError:
            spec = None
        most = spec.prediction_steps if spec else 1
        if wanted and wanted > most:
            raise ProctorError(
                f"It gives {most} at a time, so actions_per_chunk cannot be {wanted}. Lower it."
            )
        return (wanted or int(spec.execution_steps)) if spec else None

    def _warm_up(self, rig: RigSpec) -> None:
        frames = {
            name: Frame(np.zeros((camera.height, camera.width, 3), np.uint8), 0)
            for name, camera in rig.cameras.items()
        }
        self.reset(Briefing("Stay still.", seed=0))
        self._predict(Observation(rig.home, 0, frames))

    def _predict(self, observation: Observation) -> Chunk:
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=self._autocast):
            batch = self._preprocessor(self._batch(observation))
            predict = self._policy.predict_action_chunk if self._chunk_steps else self._policy.select_action
            actions = self._postprocessor(
                transition_to_policy_action(policy_output_to_transition(predict(batch)))
            )
        return Chunk(np.atleast_2d(actions[0].float().cpu().numpy())[: self._chunk_steps])

    def _batch(self, observation: Observation) -> Any:
        images = {image_key(name): observation.frames[name].pixels.copy() for name in self._image_sizes}
        batch = prepare_observation_for_inference(
            {STATE_KEY: observation.joints, **images}, self._device, self._instruction, self._robot_type
        )
        for name, size in self._image_sizes.items():
            if (image := batch[image_key(name)]).shape[-2:] != size:
                batch[image_key(name)] = torch.nn.functional.interpolate(
                    image, size, mode="bilinear", antialias=True
                )
        return batch


@contextmanager
def _captured_output() -> Iterator[io.StringIO]:
    """Loading prints the model's name, which would unblind an operator who is watching a swap."""
    output = io.StringIO()
    loggers = [logging.getLogger(name) for name in (None, "transformers", "huggingface_hub")]
    before = [(logger.handlers, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers = [logging.StreamHandler(output)]
        logger.setLevel(logging.WARNING)
    try:
        with redirect_stdout(output), redirect_stderr(output):
            yield output
    finally:
        for logger, (handlers, level) in zip(loggers, before, strict=True):
            logger.handlers = handlers
            logger.setLevel(level)
