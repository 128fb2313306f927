"""Working out what each column of a lab's own results sheet holds."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.spreadsheets import Sheet, spelling_key
from proctor.scoring.importing import columns
from proctor.scoring.importing.durations import is_duration
from proctor.scoring.importing.layout import NUMBER, QUANTITY, SET_ASIDE, policy_name
from proctor.scoring.importing.options import ImportOptions
from proctor.scoring.importing.scores import is_blank, is_marked, is_word, number

_TRIAL = (
    *(columns.TRIAL + columns.EPISODE),
    *("ep", "episode_index", "episode_idx", "episode_ix", "trial_nr", "trial_num", "trial_index", "rollout"),
    *("#", "no", "nr", "number", "id", "test"),
)
_COUNTERS = ("run", "run_id", "run_number", "attempt", "rep", "repeat", "repetition")
"""They number the trials if no other column does."""
_SCENES = ("scene", "scene_id", "seed", "layout", "position", "start_position", "start", "init_state")
"""Each of their values names one start, so policies with the same value had the same scene."""
_HEADERS: dict[str, tuple[str, ...]] = {
    "trial": (*_TRIAL, *_COUNTERS, *_SCENES),
    "policy": (*columns.POLICY, "method", "system", "agent", "algorithm"),
    "checkpoint": ("checkpoint", "ckpt", "training_step", "train_step", "policy_path"),
    "task": columns.TASK,
    "condition": columns.CONDITION,
    "family": columns.FAMILY,
    "prompt": columns.INSTRUCTION,
    "outcome": (*columns.OUTCOME, "verdict", "succeeded", "successful", "is_success", "pass_fail", "passed"),
    "score": (
        "progress",
        "score",
        "task_progress",
        "partial_score",
        "partial_success",
        "completion",
        "points",
    ),
    "stage": (
        "stage",
        "stages",
        "stage_reached",
        "stages_completed",
        "furthest_stage",
        "subgoal",
        "subgoals",
    ),
    "duration": (),
    "failure_mode": (*columns.FAILURE_MODE, "failure", "failure_type", "failure_reason", "fail_reason"),
    "note": (*columns.NOTE, "memo", "remarks"),
    "judge": (*columns.JUDGE, "rater", "annotator"),
    "void": ("void", "invalid", "excluded"),
}
FIELDS = (*_HEADERS, "factor", "metric", "ignore")
"""What `--column FIELD=HEADER` can name."""
KNOWN = (
    *columns.KNOWN,
    "ep",
    "run",
    "rollout",
    "#",
    "seed",
    "checkpoint",
    "ckpt",
    "verdict",
    "score",
    "progress",
)
"""The headers that mark the header's row. Words that cells hold, such as `failure`, are left out."""

_ALWAYS_FACTORS = (*_SCENES, "run", "run_id", "rep", "repetition", "date", "day", "session", "cell")
_NEVER_FACTORS = (
    *_TRIAL,
    *_COUNTERS,
    "order",
    "timestamp",
    "ts",
    "time",
    "started",
    "paired_with",
    "unnamed_0",
)
_RESULT_WORDS = re.compile(
    r"(^|_)(reach|grasp|pick|lift|plac(e$|ed)|drop|colli|succe|fail|stop|error|reward|retr|attempts|frames|steps)"
)
"""A column with such a header says what happened in the attempt, and not what the policy was given."""
_NOTE_WORDS = re.compile(r"(^|_)(note|comment|remark|memo)s?\d*(_|$)")
"""Free text is no factor even if it repeats, since policies share a trial only if its factors are equal."""
_SCALE = re.compile(
    r"\s*([(\[].*|[%?]|/\s*\d+|[_ ](out.of.\d+|0[-_]\d+|pct|percent))\s*$|^%\s*", re.IGNORECASE
)
_COMPUTED = ("unsure", "time_to_success_s")
"""Columns of Proctor's own results.csv that are no measurements."""
_MOST_LEVELS, _MOST_NUMERIC_LEVELS = 30, 12


@dataclass
class OwnLayout:
    """The columns of a lab's sheet, by what they hold."""

    fields: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The columns of each of `FIELDS`."""
    policies: dict[str, str] = field(default_factory=dict)
    """Each column that holds a policy's outcomes, and that policy's name."""
    stages: list[str] = field(default_factory=list)
    """A column for each stage, in order, that says whether it was completed."""
    unread: list[str] = field(default_factory=list)

    def column(self, name: str) -> str:
        return next(iter(self.fields[name]), "")

    @property
    def has_results(self) -> bool:
        return bool(self.policies or self.stages or any(map(self.column, ("outcome", "score", "stage"))))

    @property
    def names_scenes(self) -> bool:
        """Whether the sheet shows that policies had the same scenes. Equal trial numbers alone do not."""
        used = {*self.fields["trial"], *self.fields["factor"]}
        return bool(len(self.policies) > 1 or self.fields["family"] or used.intersection(_SCENES))


def find_own_layout(
    sheet: Sheet,
    options: ImportOptions,
    stages: Sequence[str],
    has_policy: bool,
    passed_over: Collection[str],
) -> OwnLayout:
    """Assign each column: by `--column`, then by its header, then by its cells.

    `has_policy` says whether --policy is given. `passed_over` are the headers of a plan's own columns.
    """
    layout, cells = OwnLayout(), {c: [t for row in sheet.rows if (t := row.cells[c])] for c in sheet.headers}
    free = dict(sheet.headers)
    for name, header in options.columns:
        if name not in FIELDS:
            raise unknown("field of --column:", name, FIELDS)
        if column := find_column(sheet, header):
            layout.fields[name].append(column)
            free.pop(column, None)
    is_own = sheet.headers.keys() >= columns.OF_OWN_RESULTS
    keys = {
        column: spelling_key(_SCALE.sub("", typed) or typed)
        for column, typed in free.items()
        if not typed.startswith(SET_ASIDE) or column in ("#", *columns.TRIAL, *columns.POLICY, *columns.TASK)
    }
    if (
        stages
        and not layout.column("stage")
        and set(wanted := [*map(spelling_key, stages)]) <= {*keys.values()}
    ):
        layout.stages = [next(column for column in keys if keys[column] == key) for key in wanted]
    used = (*layout.stages, *(_COMPUTED if is_own else ()))
    free = {column: free[column] for column in keys if column not in used}
    for name, headers in _HEADERS.items():
        usual = [*map(spelling_key, headers), *(["code"] if name == "outcome" and options.success else [])]
        found = [column for key in dict.fromkeys(usual) for column in free if keys[column] == key]
        if name == "duration":
            found = [column for column in free if cells[column] and is_duration(free[column], cells[column])]
        if found and not layout.fields[name]:
            layout.fields[name] = _choose(name, found, sheet, cells)
            free = {column: typed for column, typed in free.items() if column not in layout.fields[name]}
    others = {c: cells[c] for c in free if cells[c] and c not in passed_over}
    named = has_policy or bool(layout.column("policy") or layout.column("checkpoint"))
    if not is_own and not any(map(layout.column, ("score", "stage"))) and not layout.stages:
        _find_outcomes(sheet, layout, others, named, options, stages)
    for column, values in others.items():
        if column not in (*layout.policies, *layout.fields["outcome"]):
            _assign_other(layout, column, values, is_own)
    return layout


def find_column(sheet: Sheet, header: str) -> str:
    """The column with this header, or "" if the sheet has none."""
    return next((c for c, typed in sheet.headers.items() if spelling_key(typed) == spelling_key(header)), "")


def _choose(name: str, found: list[str], sheet: Sheet, cells: Mapping[str, list[str]]) -> list[str]:
    """The column for a field, of those with one of its usual headers."""
    filled = [column for column in found if cells[column]]
    if name == "outcome" and filled[1:]:
        filled = [column for column in filled if _fits(cells[column], ())] or filled
    if name in ("outcome", "score", "stage", "duration") and filled[1:]:
        first, second = (sheet.headers[column] for column in filled[:2])
        raise ProctorError(
            f"Both {first!r} and {second!r} could be the {name}. Choose with --column '{name}={first}'."
        )
    return (filled or (found if name == "outcome" else []))[:1]


def _fits(values: Sequence[str], stages: Sequence[str], top: float = 1) -> bool:
    """Whether most of a column's cells are outcomes or scores, so that a typo is reported and not skipped."""
    keys = {*map(spelling_key, stages)}
    filled = [text for text in values if not is_blank(text)]
    numbers = [value for text in filled if (value := number(text)) is not None]
    fits = sum(is_word(text) or is_marked(text) or spelling_key(text) in keys for text in filled)
    return bool(filled) and max(numbers, default=0) <= top and 2 * (fits + len(numbers)) >= len(filled)


def _find_outcomes(
    sheet: Sheet,
    layout: OwnLayout,
    others: Mapping[str, list[str]],
    named: bool,
    options: ImportOptions,
    stages: Sequence[str],
) -> None:
    """Find the outcomes of a sheet that has them under no usual header."""
    if layout.column("outcome"):
        return
    open_ = {c: v for c, v in others.items() if c not in (*_ALWAYS_FACTORS, *_NEVER_FACTORS)}
    open_ = {c: v for c, v in open_.items() if not QUANTITY.search(c)}
    top = number(options.success) or 1
    fitting = [
        column
        for column, values in open_.items()
        if _fits(values, stages, 100 if "%" in sheet.headers[column] else top)
        or (options.success and options.success in values and number(options.success) is None)
    ]
    if named:
        in_words = [c for c in fitting if any(t.casefold().startswith(("succe", "fail")) for t in open_[c])]
        layout.fields["outcome"] = in_words if len(in_words) == 1 else []
        return
    if layout.column("failure_mode") and not fitting:
        return
    for column, values in open_.items():
        if column not in fitting and all(number(text) is not None or is_blank(text) for text in values):
            raise ProctorError(
                f"{sheet.headers[column]!r} holds numbers over {top:g}. If they are a policy's scores, give "
                "the score of a success with --success N. If not, give "
                f"--column 'factor={sheet.headers[column]}', or start its header with #."
            )
    layout.policies = {c: policy_name(_SCALE.sub("", sheet.headers[c]) or sheet.headers[c]) for c in fitting}


def _assign_other(layout: OwnLayout, column: str, values: Sequence[str], is_own: bool) -> None:
    """Take a column as a factor if it has a few values that repeat, and as a metric if it has numbers."""
    numeric = all(NUMBER.fullmatch(text) or is_blank(text) for text in values)
    levels = len({spelling_key(text.replace(",", ".")) for text in values})
    is_result = _RESULT_WORDS.search(column) or any(
        t.casefold().startswith(("succe", "fail")) for t in values
    )
    repeats = levels <= (min(_MOST_NUMERIC_LEVELS, len(values) / 2) if numeric else _MOST_LEVELS)
    if column == "repeat":
        layout.fields["repeat"].append(column)
    elif column in _ALWAYS_FACTORS:
        layout.fields["factor"].append(column)
    elif column in (*_NEVER_FACTORS, *_HEADERS["note"]) or (_NOTE_WORDS.search(column) and not numeric):
        layout.unread += [] if is_own else [column]
    elif repeats and levels < len(values) and not is_result and not (is_own and numeric):
        layout.fields["factor"].append(column)
    elif numeric:
        layout.fields["metric"].append(column)
    else:
        layout.unread.append(column)
