_target_: lab_plugins.roaming.Roaming
path: null
