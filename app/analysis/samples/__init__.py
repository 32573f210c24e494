"""Where a model goes wrong: aligning its answers, counting the errors, and telling a real gain from chance."""
