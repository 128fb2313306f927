# Success, in numbers. The paper gives the sector and the gap; the other thresholds are Proctor's.
criteria:
  sector_deg: 45
  edge_gap_m: [0.02, 0.08]
  still_tolerance: 5
  home_tolerance: 15
  settle_s: 1.0
