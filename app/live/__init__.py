"""The server's side of live logging: jobs, their batches, and appending to a run."""
