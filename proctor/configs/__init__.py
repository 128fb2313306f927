"""Hydra groups: one YAML file per protocol, rig and policy."""
