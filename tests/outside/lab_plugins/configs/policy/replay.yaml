_target_: lab_plugins.replay.Replay
actions: ""
