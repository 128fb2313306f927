import pytest

from proctor.arm.operator import Controls
from proctor.console.interlock import PAGE_LOST, Interlock


@pytest.mark.parametrize(
    ("lost_while_moving", "person_is_back", "parks"),
    [(True, False, False), (True, True, True), (False, False, True)],
)
def test_an_arm_that_holds_for_a_lost_page_does_not_park_unseen(lost_while_moving, person_is_back, parks):
    interlock, events = Interlock(), []
    controls = Controls(stop=lambda: events.append("stop"))
    interlock.hear_a_person()
    with interlock.guarding(controls, events.append):
        if lost_while_moving:
            interlock.lose_the_page()
    interlock.lose_the_page()
    if person_is_back:
        interlock.hear_a_person()
    with interlock.guarding(controls, None):
        assert events == [PAGE_LOST] * lost_while_moving + ["stop"] * (not parks)
