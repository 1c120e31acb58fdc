"""Where work runs, and how it reports and leaves its results."""
