import pytest

from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.study.codebook import MODE_KEYS
from proctor.study.vocabulary import Term, Vocabulary
from tests.shipped import shipped

SHIPPED = shipped("spa_bench/vocabulary")["vocabulary"]
CODEBOOK = Vocabulary(**SHIPPED).codebook


def with_modes(modes):
    return parse(Vocabulary, SHIPPED | {"failure_modes": modes}, "the test").codebook


def test_a_failed_no_intervention_trial_is_unnecessary_and_keeps_what_it_did_as_flags():
    assert CODEBOOK.apply("no_intervention", "grasp", ["drop"]) == ("unnecessary", ("grasp", "drop"))
    assert CODEBOOK.apply("no_intervention", "") == ("unnecessary", ())
    assert CODEBOOK.apply("ood", "grasp", ["drop", "grasp", "drop"]) == ("grasp", ("drop",))


@pytest.mark.parametrize(("mode", "flags"), [("unnecessary", []), ("grasp", ["unnecessary"]), ("gasp", [])])
def test_a_mode_that_the_trial_cannot_have_is_refused(mode, flags):
    with pytest.raises(ProctorError, match="failure mode"):
        CODEBOOK.apply("ood", mode, flags)


def test_a_vocabulary_from_before_codebooks_gets_the_same_keys():
    modes = tuple(Term(id=mode.id, title=mode.title) for mode in CODEBOOK.modes)
    earlier = Vocabulary(tasks=(), conditions=(), failure_modes=modes).codebook
    assert [mode.key for mode in earlier.modes] == [mode.key for mode in CODEBOOK.modes]
    assert earlier.edition.startswith("unversioned")


def test_a_labs_own_modes_get_free_keys_and_another_edition():
    own = with_modes(
        [{"id": f"m{n}", "title": "M"} for n in range(20)] + [{"id": "z", "title": "Z", "key": 1}]
    )
    assert [mode.key for mode in own.modes] == [*MODE_KEYS[1:], *[""] * 5, "1"]
    assert own.apply("no_intervention", "m3") == ("m3", ())
    assert own.edition != CODEBOOK.edition


@pytest.mark.parametrize(("keys", "message"), [("1s", "one of 1 2"), ("xX", "two failure modes")])
def test_a_key_that_would_clash_is_refused(keys, message):
    with pytest.raises(ProctorError, match=message):
        with_modes([{"id": key, "title": key, "key": key} for key in keys])
