"""The order in which a dataset's episodes are shown, and saving the decisions about them."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from proctor.core.errors import ProctorError
from proctor.datasets import decisions
from proctor.datasets.decisions import Choice, DecisionLog, Decisions, EpisodeDecision
from proctor.datasets.suspects import EpisodeMeasurer, Measured, Ranked, rank
from proctor.datasets.tools.source import DamageError, Dataset, Episode

_FIRST_RANKING_S, _MOST_TO_WAIT_FOR = 0.3, 100
"""A dataset that is measured in this time opens at its most suspect episode. A larger one does not wait."""
_PAUSE_FOR_THE_PAGE_S = 0.4
_GROWTH_BEFORE_RANKING = 1.05


@dataclass(frozen=True)
class Ranking:
    """The episodes that have been measured so far, most suspect first."""

    episodes: Mapping[int, Ranked]
    digests: Mapping[int, str]
    complete: bool


class ReviewService:
    """Measures a dataset's episodes in a thread, and saves and undoes decisions about them."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.log = dataset, DecisionLog(dataset)
        self.fault = ""
        """Why not every episode could be measured."""
        self._episodes: dict[int, Episode] = {}
        self._measured: list[tuple[Measured, str]] = []
        self._ranking = Ranking({}, {}, complete=False)
        self._lock = threading.RLock()
        self._paused_until_s = 0.0
        self._begun, self._finished, self._stopping = (threading.Event() for _ in range(3))

    @contextmanager
    def measuring(self) -> Iterator[None]:
        thread = threading.Thread(target=self._measure, name="review", daemon=True)
        thread.start()
        try:
            self._begun.wait()
            if not self._measured:
                raise ProctorError(self.fault or f"{self.dataset.root} has no episodes to review.")
            yield
        finally:
            self._stopping.set()
            thread.join()

    def pause(self) -> None:
        """Leave the processors to the page for a moment, since measuring a large dataset takes them all."""
        if self._is_large:
            self._paused_until_s = time.monotonic() + _PAUSE_FOR_THE_PAGE_S

    @property
    def _is_large(self) -> bool:
        return self.dataset.info.total_episodes > _MOST_TO_WAIT_FOR

    def ranking(self) -> Ranking:
        with self._lock:
            ranked = len(self._ranking.episodes)
            complete = self._finished.wait(0 if ranked or self._is_large else _FIRST_RANKING_S)
            if complete != self._ranking.complete or len(self._measured) > ranked * _GROWTH_BEFORE_RANKING:
                measured = self._measured.copy()
                self._ranking = Ranking(
                    {each.index: each for each in rank([each for each, _ in measured])},
                    {each.index: digest for each, digest in measured},
                    complete,
                )
            return self._ranking

    def decisions(self, log: Sequence[EpisodeDecision]) -> Decisions:
        ranking = self.ranking()
        return Decisions.of(log, ranking.digests, complete=ranking.complete and not self.fault)

    def episode(self, index: int, digest: str) -> Episode:
        """The page names an episode by its hash too, since another dataset may now be at its address."""
        if self.ranking().digests.get(index) != digest:
            raise ProctorError(f"The dataset has no such episode {index}. Reload the page.")
        return self._episodes[index]

    def rows(self, episode: Episode) -> pa.Table | DamageError:
        [(_, rows)] = decisions.read_file(self.dataset, [episode])
        if decisions.episode_digest(self.dataset, episode, rows) != self.ranking().digests[episode.index]:
            raise ProctorError(f"{self.dataset.root} has changed. Start `proctor review` again.")
        return rows

    def decide(self, index: int, digest: str, action: Choice, prompt: str) -> None:
        """A decision that changes nothing is not logged, so one that is sent twice is undone in one step."""
        prompt = prompt.strip() if action == "prompt" else ""
        if action == "prompt" and not prompt:
            raise ProctorError("A prompt cannot be empty.")
        with self._lock:
            self.episode(index, digest)
            now = self.decisions(self.log.read())
            is_new = {
                "keep": index not in now.kept,
                "drop": index not in now.dropped,
                "prompt": now.prompts.get(index) != prompt,
            }
            if is_new[action]:
                self.log.add(action, index, digest, "review", prompt)

    def undo(self, decision_id: str) -> EpisodeDecision:
        """Undo the latest decision. The id must match, so that a request sent twice undoes only one."""
        with self._lock:
            latest = undoable(self.log.read())
            if latest is None or latest.id != decision_id:
                raise ProctorError("That decision has been undone or followed by another. Reload the page.")
            self.log.undo(latest)
            return latest

    def _measure(self) -> None:
        dataset = self.dataset
        stills = [key for key in dataset.cameras if key not in dataset.info.videos]
        try:
            with EpisodeMeasurer(dataset) as measurer:
                for episode, rows in decisions.read_past_damage(dataset, also=stills):
                    if self._stopping.is_set():
                        return
                    self._episodes[episode.index] = replace(episode, listed={})
                    digest = decisions.episode_digest(dataset, episode, rows)
                    self._measured.append((measurer.measure(episode, rows), digest))
                    if not self._begun.is_set():
                        self.pause()
                        self._begun.set()
                    while (left_s := self._paused_until_s - time.monotonic()) > 0:
                        time.sleep(left_s)
        except Exception as error:
            self.fault = str(error)
            if not isinstance(error, ProctorError):
                raise
        finally:
            self._finished.set()
            self._begun.set()


def undoable(log: Sequence[EpisodeDecision]) -> EpisodeDecision | None:
    """The latest decision that was made on this page. Keeping an episode takes back its withdrawal."""
    return next((each for each in reversed(decisions.standing(log)) if each.origin == "review"), None)
