"""The daemon's read-only HTTP face: health checks, metrics and report pages."""
