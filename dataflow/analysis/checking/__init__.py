"""Take a loop from its ir to its report: encode it, decide it, and say why."""
