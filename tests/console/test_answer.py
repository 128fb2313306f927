from proctor.console.page_data import expected_answer
from proctor.study.records import Trial


def test_a_plan_s_centimetres_become_the_mat_s_cell_and_a_sheet_s_stay():
    words = "the pen at (23.9, -17.8) cm goes into the bowl"
    typed = Trial(id="t", task="t", condition="id", instruction="Go.", tags={"answer": words})
    placed = typed.model_copy(update={"setup": {"scene": {}}})
    planned = typed.model_copy(update={"setup": {"scene": {}, "goal": {}}})
    assert expected_answer(planned) == "the pen at D7 goes into the bowl"
    assert expected_answer(typed) == expected_answer(placed) == words
