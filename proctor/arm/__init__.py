"""One attempt on an arm: the rollout, the operator's session, blinding and the check of the reset."""
