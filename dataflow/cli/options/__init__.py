"""Read what several commands are given. Start at `targets`; `arguments`, `inputs` and `upgrades` read options."""
