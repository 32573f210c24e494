"""HTTP: pages and API as thin siblings over the store."""
