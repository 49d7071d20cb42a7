"""From staged observations to stored trajectories."""
