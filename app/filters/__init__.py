"""The filter language, as text to a tree. The store turns the tree into SQL."""
