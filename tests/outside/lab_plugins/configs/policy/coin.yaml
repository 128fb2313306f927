bias: 0.5
faults: {}
dies_on: ""
dies_while: ""
