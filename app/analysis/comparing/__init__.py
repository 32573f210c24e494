"""Several runs against each other: what differs, which settings win, and which matter."""
