"""Observe a cluster, judge what was seen, and rank the causes."""
