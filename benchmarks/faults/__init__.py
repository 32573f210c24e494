"""Kills, restarts, stalls and long load, against real servers on loopback."""
