"""Plain data and the meaning of metric names."""
