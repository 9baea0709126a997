"""What `run` and `resume` share. Start at `driver`, or at `batch` for many inputs."""
