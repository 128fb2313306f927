"""A LeRobot policy in memory, between its own pre- and post-processors."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lerobot.configs import RTCAttentionSchedule
from lerobot.configs.policies import PreTrainedConfig
from lerobot.inference.execution import estimate_delay
from lerobot.inference.prediction import chunk_inference_context, predict_chunk
from lerobot.inference.rtc import supports_rtc_inference
from lerobot.policies import (
    ExecutionMode,
    PreTrainedPolicy,
    RTCConfig,
    get_policy_class,
    make_pre_post_processors,
    prepare_observation_for_inference,
)
from lerobot.policies.rtc.configuration_rtc import validate_trained_rtc_horizon
from lerobot.processor import (
    NormalizerProcessorStep,
    bind_relative_anchor,
    policy_output_to_transition,
    transition_to_policy_action,
)
from lerobot.rollout.context import _load_pretrained_policy

from proctor.core.arm import Chunk, EpisodeContext, Frame, Observation, RigSpec
from proctor.core.errors import PolicyFaultError, ProctorError
from proctor.policies.lerobot.checkpoint import STATE_KEY, Checkpoint, image_key
from proctor.policies.lerobot.loaded_weights import check_loaded_weights
from proctor.policies.lerobot.normalisation import check_loaded_statistics
from proctor.policies.rtc import RtcChunk, RtcObservation, RtcSettings


def check_rtc(checkpoint: Checkpoint, rtc: RtcSettings) -> None:
    """Refuses what the config alone rules out, so that no study is frozen with it."""
    config = checkpoint.config
    try:
        if get_policy_class(config.type).supports_rtc is PreTrainedPolicy.supports_rtc:
            raise ValueError(f"LeRobot has none for {config.type}.")
        if rtc.mode == "trained":
            most = config.rtc_training_max_delay
            validate_trained_rtc_horizon(rtc.execution_horizon, getattr(config, "chunk_size", 0), most)
            if rtc.queue_threshold < most:
                raise ValueError(f"queue_threshold ({rtc.queue_threshold}) must be at least {most}.")
    except (ValueError, ImportError) as error:
        raise _no_rtc(error) from None


def _no_rtc(reason: object) -> ProctorError:
    return ProctorError(f"It cannot run with real-time chunking. {reason} Change `rtc`, or set `rtc: false`.")


class _NotFiniteError(Exception):
    """The model gave NaN or infinity."""


class _FiniteActions:
    """Wraps a policy to raise `_NotFiniteError` for NaN.

    NaN is the policy's failure, but LeRobot's own error for it looks like any other fault.
    """

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def predict_action_chunk(self, batch: Any, **settings: Any) -> Any:
        output = self._policy.predict_action_chunk(batch, **settings)
        if not transition_to_policy_action(policy_output_to_transition(output)).isfinite().all():
            raise _NotFiniteError
        return output


class _RealTimeChunker:
    """Gives LeRobot's RTC what is left of the chunk that is being executed, as its own engine does."""

    def __init__(
        self, policy: Any, preprocessor: Any, postprocessor: Any, rtc: RtcSettings, rig: RigSpec
    ) -> None:
        if not supports_rtc_inference(policy):
            raise _no_rtc(f"LeRobot has none for this {policy.config.type}.")
        try:
            self._spec = policy.chunk_inference_spec()
        except ValueError as error:
            raise _no_rtc(error) from None
        policy.config.rtc_config = RTCConfig(
            mode=rtc.mode,
            execution_horizon=rtc.execution_horizon,
            max_guidance_weight=rtc.max_guidance_weight,
            prefix_attention_schedule=RTCAttentionSchedule(rtc.prefix_attention_schedule),
        )
        if hasattr(policy, "init_rtc_processor"):
            policy.init_rtc_processor()
        self._policy, self._preprocessor, self._postprocessor = policy, preprocessor, postprocessor
        self._mode, self._horizon = ExecutionMode(f"rtc_{rtc.mode}"), rtc.execution_horizon
        self._joint_count = len(rig.joints)
        self._relative = bind_relative_anchor(policy, preprocessor)
        if self._relative and self._relative.action_names is None:
            self._relative.action_names = list(rig.joint_names)
        self._normaliser = next(
            (s for s in preprocessor.steps if isinstance(s, NormalizerProcessorStep)), None
        )
        self._model_width: int | None = None
        self.reset()

    def reset(self) -> None:
        self._chunks: dict[int, Any] = {}
        self._replies = 0

    def predict(self, batch: Any, request: RtcObservation) -> RtcChunk:
        try:
            return self._predict(batch, request)
        except _NotFiniteError:
            # The guard ends the attempt at the first of these, so nothing will continue them.
            return RtcChunk(np.full((self._spec.prediction_steps, self._joint_count), np.nan, np.float32))

    def _predict(self, batch: Any, request: RtcObservation) -> RtcChunk:
        executing = self._chunks[request.chunk] if request.leftover else None
        delay = estimate_delay(
            request.latency, 1, self._mode, self._spec.training_max_delay, request.leftover
        )
        with chunk_inference_context(self._mode):
            prediction = predict_chunk(
                _FiniteActions(self._policy),
                self._postprocessor,
                self._preprocessor(batch | {"task": [batch["task"]]}),
                spec=self._spec,
                mode=self._mode,
                canonical_action_dim=self._joint_count,
                model_action_dim=self._model_width,
                device=self._policy.config.device,
                rtc_horizon=self._horizon,
                inference_delay=delay,
                model_continuation=executing and executing.model_actions[-request.leftover :].clone(),
                canonical_continuation=executing and executing.canonical_actions[-request.leftover :].clone(),
                relative_step=self._relative,
                normalizer_step=self._normaliser,
            )
        self._model_width = prediction.model_actions.shape[1]
        # The old chunk continues if this one comes too late.
        self._chunks = {request.chunk: executing, self._replies: prediction}
        self._replies += 1
        fixed = delay if executing and self._mode is ExecutionMode.RTC_TRAINED else None
        return RtcChunk(prediction.canonical_actions.float().cpu().numpy(), fixed_actions=fixed)


class LeRobotModel:
    """A checkpoint that has been loaded, checked against its files and warmed up."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        rig: RigSpec,
        device: str | None,
        actions_per_chunk: int | None,
        rtc: RtcSettings | None = None,
    ) -> None:
        self._image_sizes = checkpoint.image_sizes(rig)
        self._robot_type = rig.robot_type
        try:
            with _captured_output():
                self._load(checkpoint, device)
                self._chunk_steps = self._choose_chunk_steps(actions_per_chunk)
                parts = (self._policy, self._preprocessor, self._postprocessor)
                self._rtc = _RealTimeChunker(*parts, rtc, rig) if rtc else None
                self._warm_up(rig)
        except ProctorError:
            raise
        except Exception as error:  # A checkpoint can fail in any way that its model's code can.
            raise ProctorError(
                f"LeRobot could not run {checkpoint.folder}: {type(error).__name__}: {error}\n"
                "Check its files and cameras. If memory ran out, add runtime.hold_one_policy=true."
            ) from error

    def reset(self, briefing: EpisodeContext) -> None:
        self._instruction = briefing.instruction
        torch.manual_seed(briefing.seed)
        for part in (self._policy, self._preprocessor, self._postprocessor):
            part.reset()
        if self._rtc:
            self._rtc.reset()

    def act(self, observation: Observation) -> Chunk:
        try:
            return self._predict(observation)
        except (RuntimeError, ValueError) as error:
            raise PolicyFaultError(f"Inference failed: {error}") from error

    def _load(self, checkpoint: Checkpoint, device: str | None) -> None:
        config = PreTrainedConfig.from_pretrained(checkpoint.folder)
        config.device = device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        if getattr(config, "pretrained_backbone_weights", None):
            config.pretrained_backbone_weights = None  # The checkpoint overwrites them, so skip the download.
        # As `lerobot-rollout` has them, whatever the checkpoint was trained with.
        for name, value in (("compile_model", False), ("rtc_config", None)):
            if hasattr(config, name):
                setattr(config, name, value)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
        self._device = torch.device(config.device)
        self._autocast = config.use_amp and self._device.type == "cuda"
        self._policy = _load_pretrained_policy(config).to(self._device).eval()
        check_loaded_weights(self._policy, checkpoint.folder, checkpoint.base())
        self._preprocessor, self._postprocessor = make_pre_post_processors(
            config, checkpoint.folder, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        check_loaded_statistics(checkpoint.folder, self._preprocessor, self._postprocessor)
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
        self.reset(EpisodeContext("Stay still.", seed=0))
        first = RtcObservation(rig.home, 0, frames, chunk=0, leftover=0, latency=0)
        chunk = self._predict(first)
        if self._rtc and np.isfinite(chunk.targets).all():  # Continuing takes another path through the model.
            self._predict(replace(first, leftover=len(chunk.targets)))

    def _predict(self, observation: Observation) -> Chunk:
        if self._rtc and isinstance(observation, RtcObservation):
            return self._rtc.predict(self._batch(observation), observation)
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
def _captured_output() -> Iterator[None]:
    """Loading prints the model's name, which would unblind an operator who is watching a swap."""
    output = io.StringIO()
    loggers = [logging.getLogger(name) for name in (None, "transformers", "huggingface_hub")]
    before = [(logger.handlers, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers = [logging.StreamHandler(output)]
        logger.setLevel(logging.WARNING)
    try:
        with redirect_stdout(output), redirect_stderr(output):
            yield
    finally:
        for logger, (handlers, level) in zip(loggers, before, strict=True):
            logger.handlers = handlers
            logger.setLevel(level)
