"""A logger for each training framework. Each module imports its framework, and is loaded only when asked for."""
