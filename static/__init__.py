"""Style sheets and ES modules, installed as `trainboard.static`."""
