"""The statistics and reports that every evaluation shares."""
