# Answers from the wording alone. A scripted baseline for campus_qa.
privileged: false
