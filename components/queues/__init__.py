"""Kueue, and the teams' queues."""
