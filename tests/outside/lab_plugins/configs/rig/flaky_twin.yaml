_target_: lab_plugins.arms.FlakyTwin
defaults: [twin, _self_]
freeze_at_tick: 4
frozen_resets: [1]
