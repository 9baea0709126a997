"""How a traversal waits. Start at `sync_engine`, which has the interface, and then `async_engine`.

Both start `threads`, and `thread_limits` bounds those of an async fork.
"""
