"""Putting one question to a policy, and marking its answer."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from proctor.core.chat import Exchange, Picture, Prompt, Turn
from proctor.core.errors import FaultError
from proctor.core.travel import Sight
from proctor.eval_protocols.agents import ORACLE, RANDOM, Agents, Brief, voided
from proctor.eval_protocols.campus.qa.drawing import draw
from proctor.eval_protocols.campus.qa.questions import Question, caption
from proctor.eval_protocols.campus.qa.replies import UnreadableError, read_choice
from proctor.eval_protocols.protocol import Job, Outcome
from proctor.eval_protocols.travelling import Decision, Log
from proctor.sim.splat.walking.viewing import Optics, Viewer
from proctor.study.records import PolicyEntry, Verdict

_QUESTIONS_KEPT = 64
DEFAULT_BRIEF = Brief(
    prompt={
        "system": "You are on foot in an outdoor scene, and answer multiple-choice questions about it from "
        "pictures. Exactly one option is right.",
        "reply": 'Think briefly if you need to. End with a line that reads "Answer: " and the letter of '
        "one option.",
    }
)


def wording(question: Question, optics: Optics) -> str:
    """All that must be known besides the pictures, so it is the same whatever a policy's prompt."""
    camera = (
        f"Views are from a level camera {optics.eye_height_m:g} m above the ground, "
        f"and span {optics.fov_deg:g} degrees from side to side."
    )
    if any(figure.kind == "map" for _, figure in question.figures):
        camera += " The map shows the scene from straight above."
    return f"{camera}\n\n{question.text}\n{question.listed_options}"


def prompt_for(brief: Brief, words: str, pictures: Mapping[str, Picture]) -> Prompt:
    shown = [part for name, picture in pictures.items() for part in (f"{caption(name)}:", picture)]
    return Prompt(brief.prompt["system"], (Turn("user", (*shown, f"{words}\n\n{brief.prompt['reply']}")),))


class Examiner:
    def __init__(self, viewer: Viewer, policies: Sequence[PolicyEntry], *, record: bool) -> None:
        self._viewer, self._record = viewer, record
        self._agents = Agents(policies)
        # Policies take each question in turn, so its pictures are soon wanted again.
        self._draw = lru_cache(_QUESTIONS_KEPT)(partial(draw, viewer))
        self._drawing = threading.Lock()  # The rasteriser uses every core already.

    def attempt(self, job: Job) -> Outcome:
        question, log = Question.model_validate(job.trial.setup), Log(keep_pictures=self._record)
        with self._drawing:
            needed = self._record or job.policy in self._agents.models
            pictures = self._draw(question) if needed else {}
        try:
            decision = self._decide(job, question, pictures)
        except FaultError as fault:
            return voided(fault, None)
        log.add(Sight(None, pictures), decision)
        letter, options = decision.move, question.lettered
        facts = {
            "Options": question.listed_options,
            "Answer given": f"{letter}. {options[letter]}" if letter else "None",
            "Right answer": f"{question.answer}. {options[question.answer]}",
        }
        right = letter == question.answer
        mode = "" if right else "wrong_option" if letter else "unparseable"
        return Outcome(
            recording=log.save(job.trace_path, {}, {}, facts=facts),
            verdict=Verdict(success=right, author="geometry", author_kind="simulator", failure_mode=mode),
        )

    def close(self) -> None:
        self._agents.close()

    def _decide(self, job: Job, question: Question, pictures: Mapping[str, Picture]) -> Decision[str]:
        """The move is the letter chosen, if any."""
        kind, exchange = self._agents.kinds[job.policy], None
        if kind == ORACLE:
            letter = question.answer
        elif kind == RANDOM:
            letter = str(np.random.default_rng(job.seed).choice(list(question.lettered)))
        else:
            words = wording(question, self._viewer.optics)
            prompt = prompt_for(self._agents.briefs[job.policy], words, pictures)
            exchange = Exchange(prompt, self._agents.models[job.policy].ask(prompt))
            try:
                reply = exchange.reply
                letter = read_choice(reply.text, question.lettered, cut_off=reply.finish_reason == "length")
            except UnreadableError as error:
                return Decision("", exchange=exchange, problem=str(error), ending="unparseable")
        return Decision(letter, (f"answer {letter}",), exchange, ending="answered")
