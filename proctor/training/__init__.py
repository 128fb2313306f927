"""Fine-tuning: recipes, and LeRobot's trainer in processes of its own."""
