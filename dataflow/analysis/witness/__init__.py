"""Show that a loop can go on for ever, or that nothing ends it."""
