# Answers from the pixels of the markers, as if the ground were level. A scripted baseline for campus_qa.
privileged: false
