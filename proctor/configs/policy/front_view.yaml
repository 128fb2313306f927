# Answers from the first camera view and its rendered depth. A scripted baseline for campus_qa.
privileged: true
