"""Navigation and spatial questions in Gaussian-splat scenes, after Lost on Campus."""
