"""The section on where the results came from and how they were analysed."""

from collections import Counter
from importlib.metadata import version

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, StudySource
from proctor.scoring.report.comparability import settings_table
from proctor.scoring.report.document import Block, ReportTable, Section, TableCell, TableRow
from proctor.scoring.report.wording import judge_name
from proctor.study.manifest import Manifest
from proctor.study.origins import was_imported, was_simulated
from proctor.study.records import Attempt
from proctor.study.served import read_served

_METHODS = (
    "A rate is successes over scored trials, with a 95% Wilson interval, which treats trials as "
    "independent. Totals pool trials, which weights tasks equally when they have equal numbers of trials.",
    "A difference uses only pairs with both sides scored. Its interval is the task-stratified paired "
    "bootstrap where pairs are independent, many and varied. Otherwise it is a t interval over scene "
    "families, widened for small samples. "
    "Either is extended to zero if the test does not reject.",
    "The test flips the sign of each scene family's summed difference, exactly. A conclusion needs a "
    "Holm-corrected p below 0.05 among the planned tests, and an interval that excludes zero. "
    "“Cannot tell” does not mean “equal”: the interval shows how large a difference is still plausible.",
)
_METHODS_FOR_AGENTS = (
    "Trials that share a case form a family, and every interval allows for a family's trials going together. "
    "A rate has a 95% Wilson interval. A mean has a beta interval that allows for values that the sample has "
    "not yet shown: out to the metric's limits or, if it has none, to half the observed range beyond each "
    "end. A metric is averaged over the attempts that have it, and each figure gives its own count.",
    "A difference uses only pairs with a value on both sides. Between rates its interval is the "
    "task-stratified paired bootstrap or an adjusted t over families, and between means the beta interval. "
    "Each is extended to zero if the test does not reject.",
    _METHODS[-1].replace("scene family's summed difference, exactly", "family's summed difference"),
)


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
        for name, value in policy.entry.provenance.items()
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
    blocks: list[Block] = [*(_METHODS_FOR_AGENTS if has_trajectories else _METHODS)]
    blocks += [table for table in tables if table.rows]
    return Section("provenance", "Methods and provenance", "", blocks)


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
    return "not recorded" if was_imported(attempt) else "physical"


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
