_target_: lab_plugins.arms.Swing
to: 20
