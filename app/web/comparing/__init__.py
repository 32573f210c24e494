"""What the workspace and the comparison page show of several runs."""
