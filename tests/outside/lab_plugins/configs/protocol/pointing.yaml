_target_: lab_plugins.pointing.Pointing
defaults: [/spa_bench/table@_here_, _self_]
pans_deg: {right: 20, left: -20}
