"""The normalised column headers that an import understands.

If a sheet has several for one field, the first that is filled in counts.
"""

TRIAL = ("trial", "trial_id")
EPISODE = ("episode", "episode_number", "episode_no", "episode_id", "trial_number", "trial_no")
TASK = ("canonical_task", "task", "task_being_assessed", "task_name")
CONDITION = ("condition",)
SUBTYPE = ("comparison_subtype", "subtype")
FAMILY = ("family", "scene_family")
REFERENCE = ("paired_with", "reference_episode")
INSTRUCTION = ("instruction", "prompt")
REPEAT = ("repeat",)
TAGS = {
    "cell": ("cell",),
    "counterfactual": ("counterfactual",),
    "scene": (
        "scene",
        "scene_setup",
        "scene_setup_p1_p4",
        "objects_and_relative_positions",
        "scene_description",
    ),
    "answer": ("answer", "expected_target_action", "expected_target_placement"),
    "margin_m": ("margin_m",),
}

POLICY = ("policy", "model", "policy_name", "model_name")
OUTCOME = ("status", "success", "outcome", "result")
NOTE = ("observations", "observation", "note", "notes", "comment", "comments")
FAILURE_MODE = ("primary_failure_mode", "failure_mode")
FLAGS = ("secondary_flags", "flags")
CONFIDENCE = ("classification_confidence", "confidence")
JUDGE = ("judge", "scored_by", "labelled_by", "labeled_by")

OF_OWN_RESULTS = frozenset({"policy", "trial", "attempt", "success", "judge"})
"""These mark Proctor's own results.csv, whose further columns are metrics."""

_PASSED_OVER = (
    "attempt",
    "episode_index",
    "bowl_start",
    "candidate_category",
    "classification_basis",
    "collection_block",
    "design_note",
    "manifest_alignment",
    "needs_manual_review",
    "object_count",
    "original_training_episode_s",
    "query_concept",
    "reference_media_filename",
    "setup_change_from_previous",
    "valid_candidate_count",
)

READ = (
    *(TRIAL + EPISODE + TASK + CONDITION + SUBTYPE + FAMILY + REFERENCE + INSTRUCTION + REPEAT),
    *(POLICY + OUTCOME + NOTE + FAILURE_MODE + FLAGS + CONFIDENCE + JUDGE),
    *(header for headers in TAGS.values() for header in headers),
)
KNOWN = ("task", "episode", "condition", "policy", "status", "prompt", *READ, *_PASSED_OVER)
"""The first six are the examples given when a file has no header."""
