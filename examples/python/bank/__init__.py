"""Writes events to sendoff's outbox and consumes them once, with Django alone."""
