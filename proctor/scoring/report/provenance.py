"""The section on where the results came from and how they were analysed."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, StudySource
from proctor.scoring.report.comparability import settings_table
from proctor.scoring.report.document import Block, ReportTable, Section, TableCell, TableRow
from proctor.scoring.report.methods import method_paragraphs
from proctor.scoring.report.wording import judge_name
from proctor.study.manifest import Manifest
from proctor.study.origins import was_imported, was_simulated
from proctor.study.policy_setup import read_setup
from proctor.study.records import Attempt
from proctor.study.served import read_served
from proctor.study.training_scenes import TRAINING_SCENES, trained_on


def provenance_section(analysis: Analysis) -> Section:
    several = len(analysis.sources) > 1
    facts = [
        TableRow([TableCell(name), TableCell(value)], heading=source.name if several else "")
        for source in analysis.sources
        for name, value in _facts(source).items()
        if value
    ]
    has_trajectories = analysis.sources[0].has_trajectories
    header = ["Policy", "Kind", "Privileged", *([] if has_trajectories else ["Fingerprint of weights"])]
    policies = [TableRow([TableCell(text) for text in _about(p)[: len(header)]]) for p in analysis.policies]
    training = [
        TableRow([TableCell(name), TableCell(value)], heading=policy.name)
        for policy in analysis.policies
        for name, value in _provenance(policy).items()
    ]
    tables = [
        ReportTable("", "Study", [], facts, labels=2),
        settings_table(analysis.sources),
        ReportTable("", "Policies", header, policies, labels=4),
        ReportTable(
            "",
            "Models and prompts" if has_trajectories else "Training, as each checkpoint records it",
            [],
            training,
            labels=2,
        ),
    ]
    blocks: list[Block] = [*method_paragraphs(analysis)]
    blocks += [table for table in tables if table.rows]
    return Section("provenance", "Methods and provenance", "", blocks)


def training_caveats(analysis: Analysis) -> Iterator[str]:
    """A caveat for each policy that was tested on scenes of its own training data."""
    for policy in analysis.policies:
        trials = [outcome.trial for outcome in policy.outcomes.values()]
        if seen := trained_on(policy.entry, trials):
            yield (
                f"{policy.name} was trained on the scenes of {len(seen):,} of its {len(trials):,} scored "
                "trials, so its score may overstate how it does in new scenes. Test it on other scenes, as "
                "another `seed` draws."
            )


def _provenance(policy: PolicyResults) -> dict[str, str]:
    rows = dict(policy.entry.provenance)
    if scenes := rows.get(TRAINING_SCENES):
        tested = trained_on(policy.entry, policy.source.snapshot.trials)
        rows[TRAINING_SCENES] = f"{len(scenes.split()):,} on record. Trials here on those: {len(tested):,}"
    if setup := read_setup(policy.source.study.root).get(policy.entry.name):
        rows["Run with"] = setup.described()
    return rows


def _about(policy: PolicyResults) -> list[str]:
    entry = policy.entry
    weights = entry.fingerprint or _served_weights(policy) or "none"
    return [policy.name, entry.kind, "yes" if entry.privileged else "no", weights]


def _served_weights(policy: PolicyResults) -> str:
    served = read_served(policy.source.study.root).get(policy.entry.name, {})
    return f"{served['artifact']}, says its server" if served.get("artifact") else ""


def _world(attempt: Attempt, manifest: Manifest) -> str:
    if was_simulated(attempt, manifest):
        return "simulator"
    return "not recorded" if was_imported(attempt) or manifest.report.attempts == "journeys" else "physical"


def _tally(counts: Counter[str]) -> str:
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items())


def _facts(source: StudySource) -> dict[str, str]:
    snapshot, manifest = source.snapshot, source.snapshot.manifest
    planned = manifest.origin == "planned"
    scored = snapshot.scored.values()
    started = sorted(attempt.started_at for attempt in snapshot.attempts if not was_imported(attempt))
    worlds = Counter(_world(attempt, manifest) for attempt in scored)
    judges = Counter(judge_name(a.verdict) for a in scored if a.verdict)
    labellers = Counter(f"{a.label.author} ({a.label.author_kind})" for a in scored if a.label)
    return {
        "Origin": f"{manifest.origin} at {manifest.created_at}",
        "Attempts started": f"{started[0]} to {started[-1]}" if started else "",
        "World": _tally(worlds),
        **manifest.report.methods,
        "Verdicts by": _tally(judges),
        "Later labels by": _tally(labellers),
        "Home pose": ", ".join(f"{joint} {value:g}" for joint, value in (snapshot.home or {}).items()),
        "Plan hash": manifest.plan_hash,
        "Seed": str(manifest.seed) if planned else "",
        "Retries allowed": str(manifest.max_retries) if started else "",
        "Created with": ", ".join(f"{package} {number}" for package, number in manifest.versions.items()),
        "Reported with": f"proctor {version('proctor')}",
    }
