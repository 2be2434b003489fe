"""`watch`: follows jobs with the engine of `why`, and keeps their evidence."""
