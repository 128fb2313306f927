# The success criteria. The paper gives the sector and the gap; the other thresholds are Proctor's.
criteria:
  sector_deg: 45
  edge_gap_m: [0.02, 0.08]
  still_tolerance: 5
  home_tolerance: 15
  settle_s: 1.0
  # These choose a failure's mode in the twin, and never change a score.
  symptoms:
    approach_m: 0.025
    dwell_s: 0.3
    carry_m: 0.03
    drop_m: 0.04
    wander_m: 1.5
