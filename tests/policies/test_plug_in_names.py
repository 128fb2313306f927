"""A plug-in keeps a name that Proctor has since given to a policy of its own."""

import pytest

import proctor
from proctor.core import registry
from proctor.core.chat import Reply
from proctor.study.folder import Study


class SaysB:
    def __init__(self, *settings):
        pass

    def ask(self, prompt):
        return Reply(text="B")

    def close(self):
        pass


@pytest.mark.parametrize("name", ["human", "front_view"])
def test_a_plug_in_keeps_a_name_that_is_now_built_in(name, tmp_path, monkeypatch):
    (folder := tmp_path / f"lab_{name}" / "policy").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / f"{name}.yaml").write_text(f"_target_: {__name__}.SaysB\ninterface: chat\nmodel: b\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "outside_packages", lambda: [folder.parent.name])
    file = tmp_path / "questions.jsonl"
    file.write_text('{"question": "Which?", "options": ["up", "down"], "answer": "B", "images": []}')

    proctor.run(tmp_path / "study", [name], ["protocol=campus_qa", f"protocol.file={file}"])
    (attempt,) = Study.open(tmp_path / "study").snapshot().attempts
    assert (attempt.verdict.success, attempt.recording.metrics["replies"]) == (True, 1)
