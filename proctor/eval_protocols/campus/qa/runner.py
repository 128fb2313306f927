"""Asks a policy one question, parses its reply and scores the answer."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from proctor.agents.admission import ORACLE, RANDOM, Agents, voided
from proctor.agents.human import model_for
from proctor.agents.loop import AGENT_RULES_VERSION, Decision, Transcript
from proctor.agents.prompts import PromptConfig
from proctor.agents.reasoning import boxed_answer, strip_reasoning
from proctor.agents.user_agents import AgentEpisode
from proctor.core.chat import Exchange, Picture, Prompt, Turn
from proctor.core.errors import FaultError, ProctorError
from proctor.core.navigation import NavObservation
from proctor.engine.protocol import Job, Outcome
from proctor.eval_protocols.campus.qa.baselines import baseline_answer
from proctor.eval_protocols.campus.qa.drawing import draw
from proctor.eval_protocols.campus.qa.keys import question_form
from proctor.eval_protocols.campus.qa.questions import Question
from proctor.eval_protocols.campus.scene_settings import SceneSettings
from proctor.scoring.importing.answers import GivenReply
from proctor.sim.splat.walking.viewing import Optics, Viewer
from proctor.study.records import PolicyEntry, Trial, Verdict

_DECORATION = re.compile(r"""\\(?:text|textbf|mathrm|mathbf)\b|\\[()\[\]]|```(?:json)?|[*_`$"“”{}]""")
_ANSWER = r"\b(?:answer|(?:correct|right|best|final|my) (?:option|choice))'?"
_DECLARED = re.compile(
    rf"(?:<answer>|\\boxed|{_ANSWER}(?: ?[:=\uff1a]| -)"
    rf"|(?P<in_prose>{_ANSWER} (?:is|would be|must be)\b:?|\bI (?:choose|pick|select)\b))"
    r"\s*",
    re.IGNORECASE,
)
_CONTEXT_CHARACTERS = 1000
_HEDGE = re.compile(r"\b(?:if|unless|whether|suppose|assume|doubt|not)\b|n't\b", re.IGNORECASE)
_RUNNER_UP = re.compile(r"\b(?:second|next|wrong|incorrect|other|alternative)[ -](?:best )?$", re.IGNORECASE)
_NOUN = r"(?i:(?:option|choice|picture|image|marker|arrow|letter) )?"
_LETTER = re.compile(rf"{_NOUN}[(\[']?([A-Za-z])(?![\w-]|'\w)[)\]']?(.*)", re.DOTALL)
_SECOND_LETTER = re.compile(
    rf"(?:[\s,/&(]|\b(?:or|and|maybe|perhaps|possibly)\b)+{_NOUN}[A-Z]\b(?!')|.*\bor {_NOUN}\(?[A-Z]\b"
)
_NEGATION = re.compile(r"\s*(?:is not|isn't|is wrong|is incorrect|cannot)\b")

_QUESTIONS_KEPT = 64
DEFAULT_PROMPTS = PromptConfig(
    prompt={
        "system": "You are on foot in an outdoor scene, and answer multiple-choice questions about it from "
        "pictures. Exactly one option is right.",
        "reply": 'Think briefly if you need to. End with a line that reads "Answer: " and the letter of '
        "one option.",
    }
)
PROMPTS_WITHOUT_A_SCENE = PromptConfig(
    prompt=DEFAULT_PROMPTS.prompt
    | {"system": "You answer multiple-choice questions from pictures. Exactly one option is right."}
)


class UnparseableChoiceError(Exception):
    """A reply from which no single option can be read. The message is shown in the report."""


def read_choice(reply: str, options: Mapping[str, str], *, cut_off: bool = False) -> str:
    """The letter that the reply last declares as its answer, or else the letter that it consists of.

    `cut_off` means that the reply reached its token limit, so its last line is not a conclusion.
    """
    text = _DECORATION.sub("", strip_reasoning(reply)).strip()
    if _stated_letter(boxed := _DECORATION.sub("", boxed_answer(reply)), options, declared=True):
        later = _DECORATION.sub("", strip_reasoning(reply.rpartition("<|end_of_box|>")[2]))
        text = f"Answer: {boxed}\n{later}"
    if not text:
        raise UnparseableChoiceError("The reply is empty.")
    if (declared := next(_declarations(text, options), None)) is not None:
        chosen = _stated_letter(declared, options, declared=True)
    else:
        lines = [line.strip(" #->") for line in text.splitlines() if line.strip()]
        stated = [_stated_letter(line, options, declared=False) for line in lines]
        # A list of the options states several letters, and a letter in mid-reasoning is not a conclusion.
        chosen = (stated[0] or ("" if cut_off else stated[-1])) if len(set(filter(None, stated))) == 1 else ""
    if not chosen:
        raise UnparseableChoiceError("The reply does not give one option as its answer.")
    if chosen not in options:
        raise UnparseableChoiceError(f"The reply chose {chosen}, which is not an option.")
    return chosen


def _declarations(text: str, options: Mapping[str, str]) -> Iterator[str]:
    """The text after each declaration of an answer, last first.

    Phrases such as "if the answer is B", "my answer is based on" and "the next best answer" are not
    declarations.
    """
    for found in reversed(list(_DECLARED.finditer(text))):
        # Only nearby text is read, since a model that loops may declare its answer ten thousand times.
        before = text[max(0, found.start() - _CONTEXT_CHARACTERS) : found.start()]
        after = text[found.end() : found.end() + _CONTEXT_CHARACTERS]
        said, clause = re.split(r"(?i)</answer>|\n", after)[0], re.split(r"[.,;:\n]", before)[-1]
        names_one = re.search(r"\b[A-Z]\b", said) or _stated_letter(said, options, declared=True)
        if _RUNNER_UP.search(clause):
            continue
        if not found["in_prose"] or (names_one and not _HEDGE.search(clause)):
            yield said


def _stated_letter(text: str, options: Mapping[str, str], *, declared: bool) -> str:
    by_words = _letters_by_words(options)
    if _normalised(text) in by_words:
        return by_words[_normalised(text)]
    found = _LETTER.fullmatch(text.strip(" :"))
    if not found:
        return ""
    letter, rest = found[1].upper(), found[2]
    if _normalised(rest) in by_words:
        return letter if by_words[_normalised(rest)] == letter else ""
    if any(
        f"{_normalised(rest)} ".startswith(f"{words} ") for words in by_words if by_words[words] != letter
    ):
        return ""
    if not _normalised(rest):
        return "" if "?" in rest else letter
    # Only a declared capital may run on into a sentence, and "A" or "I" may be that sentence's first word.
    is_word = letter in "AI" and text.startswith(letter) and re.match(r" (?!because|since|as\b)[a-z]", rest)
    doubtful = is_word or found[1].islower() or _SECOND_LETTER.match(rest) or _NEGATION.match(rest)
    return letter if declared and not doubtful else ""


def _letters_by_words(options: Mapping[str, str]) -> dict[str, str]:
    """A user's options may differ only in their signs, as -5 and 5 do, or be letters. Those identify none."""
    words = [_normalised(text) for text in options.values()]
    return {
        said: letter
        for letter, said in zip(options, words, strict=True)
        if said and words.count(said) == 1 and said.upper() not in options
    }


def _normalised(text: str) -> str:
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", text.casefold())
    return " ".join("m" if word in ("metres", "meters") else word for word in words)


def camera_details(question: Question, optics: Optics) -> str:
    """What a question says of its rendered pictures. It is empty for plain images."""
    if not question.figures:
        return ""
    camera = (
        f"Views are from a level camera {optics.eye_height_m:g} m above the ground, "
        f"and span {optics.fov_deg:g} degrees from side to side."
    )
    if any(figure.kind == "map" for _, figure in question.figures):
        camera += " The map shows the scene from straight above."
    return camera


def wording(question: Question, optics: Optics) -> str:
    """The question's full text, with the camera's details. It does not depend on a policy's prompt."""
    preamble = camera_details(question, optics) or question.preamble
    return "\n\n".join(filter(None, (preamble, f"{question.text}\n{question.listed_options}")))


def prompt_for(
    prompt_config: PromptConfig, question: Question, words: str, pictures: Mapping[str, Picture]
) -> Prompt:
    shown = [
        part for name, picture in pictures.items() for part in (f"{question.caption_of(name)}:", picture)
    ]
    return Prompt(
        prompt_config.prompt["system"],
        (Turn("user", (*shown, f"{words}\n\n{prompt_config.prompt['reply']}")),),
    )


def score_reply(trial: Trial, reply: GivenReply) -> Verdict:
    """An `AnswerScorer`. It reads a reply that was given elsewhere as it would a model's."""
    if not isinstance(reply, str) and len(reply) != 1:
        raise ProctorError(f"A question takes one reply, and this is a list of {len(reply)}. Keep one.")
    question, text = Question.model_validate(trial.setup), reply if isinstance(reply, str) else reply[0]
    letter = _decision(text, question.lettered, cut_off=False).move
    if not letter and text.strip().isdecimal():
        raise ProctorError(
            "The reply is a number, which could count from 0 or from 1. Give the option's letter."
        )
    return _verdict(question, letter).model_copy(
        update={"metrics": {"replies": 1, "unparseable": int(not letter)}}
    )


def _verdict(question: Question, letter: str) -> Verdict:
    right = letter == question.answer
    mode = "" if right else "wrong_option" if letter else "unparseable"
    author = "geometry" if question.figures else "answer key"
    return Verdict(success=right, author=author, author_kind="simulator", failure_mode=mode)


class QuestionRunner:
    """The runner of `campus_qa`. Threads may share it."""

    def __init__(
        self,
        settings: SceneSettings,
        policies: Sequence[PolicyEntry],
        *,
        record: bool,
        operator: object = None,
    ) -> None:
        self._viewers, self._optics, self._record = settings.viewers(), settings.optics, record
        self._baselines = {p.name: p.kind for p in policies if "baseline" in p.provenance}
        self._agents = Agents([policy for policy in policies if policy.name not in self._baselines], operator)
        # Policies take each question in turn, so its pictures are cached.
        self._draw = lru_cache(_QUESTIONS_KEPT)(draw)
        self._drawing = threading.Lock()  # The rasteriser uses every core already.

    def attempt(self, job: Job) -> Outcome:
        question, transcript = (
            Question.model_validate(job.trial.setup),
            Transcript(keep_pictures=self._record),
        )
        viewer, pictures = self._viewers.of(job.trial) if question.figures else None, job.pictures
        if viewer and (self._record or self._agents.sees(job.policy)):
            with self._drawing:
                pictures = self._draw(viewer, question)
        save = partial(transcript.save, job.trace_path, {}, {}, rules_version=AGENT_RULES_VERSION)
        try:
            decision = self._decide(job, viewer, question, pictures, transcript)
        except FaultError as fault:
            return voided(fault, save() if transcript.steps else None)
        transcript.add(NavObservation(None, pictures), decision)
        letter, options = decision.move, question.lettered
        facts = {
            "Options": question.listed_options,
            "Answer given": f"{letter}. {options[letter]}" if letter else "None",
            "Right answer": f"{question.answer}. {options[question.answer]}",
        }
        return Outcome(recording=save(facts=facts), verdict=_verdict(question, letter))

    def close(self) -> None:
        self._agents.close()

    def _decide(
        self,
        job: Job,
        viewer: Viewer | None,
        question: Question,
        pictures: Mapping[str, Picture],
        transcript: Transcript,
    ) -> Decision[str]:
        """The policy's decision. Its move is the chosen letter, or empty if there is none."""
        agents, options = self._agents, question.lettered
        if kind := self._baselines.get(job.policy):
            return _answered(baseline_answer(kind, viewer, question, np.random.default_rng(job.seed)))
        if agents.kinds[job.policy] == ORACLE:
            return _answered(question.answer)
        if agents.kinds[job.policy] == RANDOM:
            return _answered(str(np.random.default_rng(job.seed).choice(list(options))))
        prompt_config, words = agents.briefs[job.policy], wording(question, self._optics)
        if factory := agents.factories.get(job.policy):
            instructions = "\n\n".join(prompt_config.prompt[part] for part in ("system", "reply"))
            return AgentEpisode(factory, job, transcript, instructions, {}).decide(
                NavObservation(None, pictures),
                words,
                lambda reply: _decision(reply.text, options, cut_off=reply.cut_off),
            )
        prompt = prompt_for(prompt_config, question, words, pictures)
        form = partial(question_form, options, question.text)
        reply = model_for(job, agents.models[job.policy], form).ask(prompt)
        decision = _decision(reply.text, options, cut_off=reply.finish_reason == "length")
        return replace(decision, exchange=Exchange(prompt, reply))


def _decision(reply: str, options: Mapping[str, str], *, cut_off: bool) -> Decision[str]:
    try:
        return _answered(read_choice(reply, options, cut_off=cut_off))
    except UnparseableChoiceError as error:
        return Decision("", problem=str(error), ending="unparseable")


def _answered(letter: str) -> Decision[str]:
    return Decision(letter, (f"answer {letter}",), ending="answered")
