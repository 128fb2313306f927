_target_: lab_plugins.coins.Coins
families: 4
