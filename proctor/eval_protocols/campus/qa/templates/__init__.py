"""The kinds of question, by the capability that each tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from proctor.eval_protocols.campus.qa.questions import QuestionVariant
from proctor.eval_protocols.campus.qa.templates import (
    consistency,
    foresight,
    grounding,
    localization,
    metric,
    planning,
)
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker


@dataclass(frozen=True)
class Template:
    """One kind of question: the capability that it tests, its number of options and its generator."""

    capability: str
    options: int
    draft: Callable[[VisibilityChecker, np.random.Generator], list[QuestionVariant]]
    """Makes a variant for each option, at a random place. Most calls raise `UnsuitablePlaceError`."""


TEMPLATES = {
    "which_action": Template("action_grounding", 6, grounding.which_action),
    "two_actions": Template("action_grounding", 6, grounding.two_actions),
    "next_view": Template("spatial_foresight", 4, foresight.next_view),
    "marker_bearing": Template("spatial_foresight", 4, foresight.marker_bearing),
    "marker_distance": Template("metric_awareness", 4, metric.marker_distance),
    "distance_walked": Template("metric_awareness", 4, metric.distance_walked),
    "marker_gap": Template("metric_awareness", 5, metric.marker_gap),
    "reach_marker": Template("goal_directed_planning", 4, planning.reach_marker),
    "detour": Template("goal_directed_planning", 4, planning.detour),
    "where_am_i": Template("ego_allocentric_localization", 4, localization.where_am_i),
    "which_way": Template("ego_allocentric_localization", 4, localization.which_way),
    "view_from_map": Template("ego_allocentric_localization", 4, localization.view_from_map),
    "frame_order": Template("spatio_temporal_consistency", 4, consistency.frame_order),
    "same_spot": Template("spatio_temporal_consistency", 4, consistency.same_spot),
}
