"""Process-level services: threads, memory, progress bars, fork detection and atomic writes."""
