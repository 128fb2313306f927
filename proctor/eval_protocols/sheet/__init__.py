"""A lab's own trials, from one instruction or a sheet of prompts."""
