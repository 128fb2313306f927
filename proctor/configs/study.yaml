defaults:
  - protocol: spa_bench
  - rig: twin
  - _self_

seed: 0
record: true
judge: null    # auto or operator; null is auto on a simulated rig and operator on a real one
block_size: 1  # above 1, a policy runs whole families of at least this many trials before the next takes over
max_retries: 2

stopping:
  gap: null      # stop once the answer is clear: the smallest difference that matters, in points, such as 20
  goal: compare  # or best, which only picks one policy and drops others as it goes

# These settings are not frozen with the plan, and may change from one run of a study to the next.
runtime:
  hold_one_policy: false  # keep one policy in memory, and swap during resets
  equal_wait: true        # make every reset as long as the slowest swap; always so when a person judges
  max_faults_in_a_row: 5
  page_silence_s: 1.5     # the arm holds once the operator's page has been silent for this long
  gpus_per_worker: 0      # on Ray: the share of a GPU that each worker reserves
  cluster_wait_s: 300     # on Ray: how long to wait while no node can take an attempt
  budget:                 # what models may use over all runs of the study; null is no limit
    tokens: null
    cost: null            # in the currency of the policies' prices
