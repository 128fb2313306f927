"""Hardware, emulated below its real driver."""
