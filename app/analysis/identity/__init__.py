"""Which run a newcomer belongs to. In doubt it is a new one, since a wrong merge is the worse fault."""
