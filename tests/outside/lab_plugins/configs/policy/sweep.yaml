_target_: lab_plugins.sweep.Sweep
think_s: 0
hang_once_if_present: ""
