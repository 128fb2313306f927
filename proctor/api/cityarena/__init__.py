"""`proctor cityarena`: the drop-in runner, rescoring, and the town in Unity's place."""
