"""Planning with a lab's own objects: reading their list, and proposing the tasks that it supports."""
