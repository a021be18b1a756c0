"""Projects and their entries: the only place that knows paquo."""
