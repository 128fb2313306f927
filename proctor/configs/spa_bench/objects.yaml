# Spa-Bench's 27 objects. The paper gives no dimensions, so these are Proctor's.
objects:
  - {id: white_cup_a, name: white cup, category: white cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [white]}}
  - {id: white_cup_b, name: white cup, category: white cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [white]}}
  - {id: striped_cup_a, name: yellow-white striped cup, category: yellow-white striped cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [yellow, white]}}
  - {id: striped_cup_b, name: yellow-white striped cup, category: yellow-white striped cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [yellow, white]}}
  - {id: brown_cup_a, name: brown cup, category: brown cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [brown]}}
  - {id: brown_cup_b, name: brown cup, category: brown cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [brown]}}
  - {id: spice_container_a, name: glass spice container, category: glass spice container, size_m: [0.036, 0.036, 0.055],
     states: [open, closed, upright, upside-down], twin: {shape: jar, colours: [glass]}}
  - {id: spice_container_b, name: glass spice container, category: glass spice container, size_m: [0.036, 0.036, 0.055],
     states: [open, closed, upright, upside-down], twin: {shape: jar, colours: [glass]}}
  - {id: black_cup_a, name: black cup, category: black cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [black]}}
  - {id: black_cup_b, name: black cup, category: black cup, size_m: [0.046, 0.046, 0.05],
     states: [open, closed, upright, upside-down], twin: {shape: cup, colours: [black]}}
  - {id: red_block, name: red block, category: block, size_m: [0.03, 0.03, 0.03],
     twin: {shape: block, colours: [red]}}
  - {id: green_block, name: green block, category: block, size_m: [0.03, 0.03, 0.03],
     twin: {shape: block, colours: [green]}}
  - {id: blue_block, name: blue block, category: block, size_m: [0.03, 0.03, 0.03],
     twin: {shape: block, colours: [blue]}}
  - {id: yellow_block, name: yellow block, category: block, size_m: [0.03, 0.03, 0.03],
     twin: {shape: block, colours: [yellow]}}
  - {id: green_pen, name: green pen, category: pen, size_m: [0.1, 0.012, 0.012],
     twin: {shape: pen, colours: [green]}}
  - {id: yellow_pen, name: yellow pen, category: pen, size_m: [0.1, 0.012, 0.012],
     twin: {shape: pen, colours: [yellow]}}
  - {id: blue_pen, name: blue pen, category: pen, size_m: [0.1, 0.012, 0.012],
     twin: {shape: pen, colours: [blue]}}
  - {id: red_sharpener, name: red pencil sharpener, category: pencil sharpener, size_m: [0.026, 0.017, 0.014],
     twin: {shape: sharpener, colours: [red]}}
  - {id: green_sharpener, name: green pencil sharpener, category: pencil sharpener, size_m: [0.026, 0.017, 0.014],
     twin: {shape: sharpener, colours: [green]}}
  - {id: coke_can, name: crushed Coke can, category: crushed soda can, size_m: [0.075, 0.05, 0.046],
     twin: {shape: crushed_can, colours: [red, white]}}
  - {id: pepsi_can, name: crushed Pepsi can, category: crushed soda can, size_m: [0.075, 0.05, 0.046],
     twin: {shape: crushed_can, colours: [blue, white, red]}}
  - {id: propeller_airplane, name: airplane toy with propellers, category: airplane toy, size_m: [0.07, 0.05, 0.024],
     twin: {shape: propeller_airplane, colours: [orange, white]}}
  - {id: jet_airplane, name: airplane toy without propellers, category: airplane toy, size_m: [0.07, 0.05, 0.024],
     twin: {shape: airplane, colours: [white, blue]}}
  - {id: pink_marker, name: pink marker, category: marker, size_m: [0.1, 0.018, 0.018],
     twin: {shape: marker, colours: [pink]}}
  - {id: green_highlighter, name: green highlighter, category: highlighter, size_m: [0.085, 0.022, 0.015],
     twin: {shape: highlighter, colours: [lime]}}
  - {id: tape_ball, name: blue tape ball, category: tape ball, size_m: [0.036, 0.036, 0.036],
     twin: {shape: tape_ball, colours: [blue]}}
  - {id: juggling_ball, name: juggling ball, category: juggling ball, size_m: [0.045, 0.045, 0.045],
     twin: {shape: juggling_ball, colours: [red, yellow, blue, green]}}
