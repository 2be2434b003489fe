"""Checks of what sets a namespace whose jobs fail apart from the others."""
