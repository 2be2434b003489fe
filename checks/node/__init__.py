"""Checks that follow up on what the others found, at the nodes themselves."""
