"""Hooks into a run.

Start at `base`. `event_queue` serves streams, and `tracing` makes `spans` with `genai` attributes.
"""
