"""`protocol=campus_nav`: walk to where a picture was taken, and stop there."""
