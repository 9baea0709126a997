"""The public functions, which join front ends to back ends."""
