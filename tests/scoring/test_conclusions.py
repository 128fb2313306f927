import pytest

from proctor.core.errors import ProctorError
from proctor.study.records import Amendment, Skip, Trial, Void
from tests.scoring.studies import BARE, SPEC, Written, always, literal, make_study, matched

FAULT = Void(cause="fault", reason="cable pulled")


def amend(study, kind, subject=""):
    with study.writing() as store:
        store.add_amendment(Amendment(kind=kind, subject=subject, reason="as agreed"))


def unfinished(trial):
    return None if trial.id == "counting-0-ood" else literal(trial)


def test_a_clear_difference_names_the_winner_in_either_order(tmp_path):
    policies = {"literal": literal, "oracle": always}
    written = Written(make_study(tmp_path, matched(10), policies, privileged=["oracle"], simulated=True))
    assert "oracle beat literal on OOD trials, by 100.0 points" in written.conclusions
    assert "literal did better on Direct than on matched OOD" in written.conclusions
    assert "cannot tell oracle's Direct and matched OOD trials apart" in written.conclusions
    for caveat in ("from a simulator", "Privileged: oracle.", "Judged by the simulator"):
        assert caveat in written.conclusions
        assert caveat in written.text
    assert (
        "In simulation. With privileged state: oracle."
        in (written.folder / "tables/overview.tex").read_text()
    )
    row = written.row("comparisons", other_policy="oracle", condition="ood", task="all")
    assert (row["policy"], float(row["difference"])) == ("literal", -1)
    assert (float(row["p"]), float(row["p_adjusted"])) == pytest.approx((2 / 2**10, 3 * 2 / 2**10))
    assert ("literal", "OOD", "0/10", "0.0%", "0.0\N{EN DASH}27.8") in written.report.headline.rows


def test_the_correction_can_withhold_a_winner(tmp_path):
    written = Written(make_study(tmp_path, matched(6), {"oracle": always, "literal": literal}))
    assert float(written.row("comparisons", other_policy="literal", condition="ood", task="all")["p"]) < 0.05
    assert "cannot tell oracle and literal apart" in written.conclusions
    assert "beat" not in written.text


def test_many_pairs_in_few_families_conclude_nothing(tmp_path):
    trials = [Trial(id=str(n), task="counting", condition="ood", family=str(n % 3)) for n in range(60)]
    written = Written(make_study(tmp_path, trials, {"oracle": always, "literal": literal}))
    assert "too few scene families" in written.conclusions
    assert written.row("comparisons", task="all")["families"] == "3"


def test_without_family_ids_linked_trials_are_one_family(tmp_path):
    trials = matched(4, family="")
    trials += [Trial(id="again", task="counting", condition="direct", paired_with="counting-0-ood")]
    written = Written(make_study(tmp_path, trials, {"a": literal}, origin="imported"))
    row = written.row("comparisons", task="all")
    assert (row["pairs"], row["families"]) == ("5", "4")
    assert "no family ids" in written.conclusions


def test_an_unfinished_study_names_no_winner(tmp_path):
    written = Written(make_study(tmp_path, matched(20), {"oracle": always, "literal": unfinished}))
    assert "Interim: with 1 attempt still" in written.conclusions
    assert "beat" not in written.text
    assert "Differ " not in written.text
    assert not any(row["p_adjusted"] for row in written.rows("comparisons"))
    assert "Interim results." in (written.folder / "tables/overview.tex").read_text()


def test_a_withdrawn_policy_is_shown_and_corrected_for_but_not_judged(tmp_path):
    study = make_study(tmp_path, matched(12), {"oracle": always, "literal": literal, "quitter": unfinished})
    amend(study, "withdraw_policy", "quitter")
    written = Written(study)
    assert "oracle beat literal" in written.conclusions
    assert "beat quitter" not in written.conclusions
    assert "Policy withdrawn quitter as agreed" in written.text
    row = written.row("comparisons", other_policy="literal", condition="ood", task="all")
    assert float(row["p_adjusted"]) == pytest.approx(6 * float(row["p"]))


def test_a_withdrawn_task_keeps_its_results_and_is_flagged(tmp_path):
    study = make_study(tmp_path, matched(2) + matched(8, task="stacking"), {"a": unfinished})
    amend(study, "withdraw_task", "counting")
    written = Written(study)
    assert "a did better on Direct" in written.conclusions
    assert "Withdrawn after the plan was frozen: counting." in written.conclusions
    assert "Withdrawn unscored 1" in written.text
    assert written.row("comparisons", task="all")["pairs"] == "9"


def test_a_blind_study_is_refused_until_it_is_unblinded(tmp_path):
    study = make_study(tmp_path, matched(2), {"a": unfinished}, judged_blind=True)
    with pytest.raises(ProctorError, match="proctor report --unblind"):
        Written(study)
    assert not (tmp_path / "report").exists()
    amend(study, "unblind")
    assert "The study was unblinded at 20" in Written(study).conclusions


def test_a_trial_out_of_retries_leaves_its_pair_and_is_also_counted_as_failed(tmp_path):
    def unlucky(trial):
        return [FAULT] * 3 if trial.id == "counting-0-direct" else literal(trial)

    written = Written(make_study(tmp_path, matched(7), {"a": unlucky}))

    def count(condition, metric):
        row = written.row("summary", task="all", condition=condition, metric=metric)
        return f"{row['k']}/{row['n']}"

    conditions = ("direct", "ood_matched", "ood")
    assert [count(name, "success") for name in conditions] == ["6/6", "0/6", "0/7"]
    assert [count(name, "success_lost_as_failed") for name in conditions] == ["6/7", "0/7", "0/7"]
    assert [row["pairs"] for row in written.rows("comparisons", task="all")] == ["6", "7"]
    assert len(written.rows("results")) == 13
    assert "changes no conclusion" in written.conclusions
    assert "counting trials out of retries as failures" in written.text


def test_a_conclusion_that_rests_on_lost_trials_is_flagged(tmp_path):
    trials = [Trial(id=str(n), task="counting", condition="ood", family=str(n)) for n in range(14)]
    policies = {"a": lambda t: int(t.id) < 8 or [FAULT] * 3, "b": lambda t: int(t.id) >= 8}
    written = Written(make_study(tmp_path, trials, policies))
    assert "a beat b" in written.conclusions
    assert "changes the conclusion on a minus b" in written.conclusions


def test_totals_pool_unequal_tasks_and_say_so(tmp_path):
    trials = matched(9) + matched(1, task="stacking")
    written = Written(make_study(tmp_path, trials, {"a": lambda t: t.task == "stacking" or literal(t)}))
    assert float(written.row("summary", task="all", condition="ood")["value"]) == 0.1
    assert float(written.row("comparisons", task="all")["difference"]) == 0.9
    assert "a task with more trials weighs more" in written.text


@pytest.mark.parametrize(
    ("conditions", "policies", "spec", "sentence"),
    [
        (["id"], {"a": always, "b": literal}, SPEC, "there are no OOD results"),
        (["my own"], {"a": always, "b": literal}, SPEC, "there are no OOD results"),
        (["ood"], {"a": always}, SPEC, "no other policy or matched trial"),
        (["ood"], {"a": always}, BARE.model_copy(update={"primary": None}), "No primary outcome was planned"),
        (["ood"], {"a": lambda trial: None}, SPEC, "No attempt has been scored"),
        (["ood"], {"a": lambda trial: [FAULT] * 3}, SPEC, "No attempt has been scored"),
        (["ood"], {}, SPEC, "No attempt has been scored"),
        ([], {}, SPEC, "No attempt has been scored"),
    ],
)
def test_a_study_with_nothing_to_test_says_why(tmp_path, conditions, policies, spec, sentence):
    trials = [Trial(id=name, task="stacking", condition=name, family=name) for name in conditions]
    written = Written(make_study(tmp_path, trials, policies, spec))
    assert sentence in written.conclusions
    assert sentence in written.text
    assert len(written.report.headline.rows) == len(written.rows("results"))


def test_a_skipped_scene_says_whose_results_there_count(tmp_path):
    study = make_study(tmp_path, matched(2), {"a": always, "b": unfinished})
    with study.writing() as store:
        store.decide(None, Skip(scene="counting-0", trials=("counting-0-ood",), reason="broken", author="op"))
    written = Written(study)
    assert "already scored (1 of a) count in their policy's score" in written.conclusions
    assert "there for every policy" not in written.text
    assert written.row("summary", policy="a", task="all", condition="ood")["n"] == "2"
