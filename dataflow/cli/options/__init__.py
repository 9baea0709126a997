"""Read the options that several commands take: a flow's `arguments`, and `upgrades`."""
