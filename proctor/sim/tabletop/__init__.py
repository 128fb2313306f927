"""The MuJoCo twin of an SO-101 at a table."""
