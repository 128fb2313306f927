# A real SO-101, for planning only: Proctor has no driver for it. Score its trials with `proctor import`.
defaults:
  - twin
  - _self_

spec:
  simulated: false
