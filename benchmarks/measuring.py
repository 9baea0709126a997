"""What the runtime's benchmarks share. Import it before any peer: it turns their tracing and telemetry off."""

import os
import time

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", BURR_TELEMETRY_ENABLED="false")


def best_of(rounds, contenders, clock=time.process_time):
    """Return the least time of each function. They take turns, so that a busy moment falls on all of them."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, contender in contenders.items():
            start = clock()
            contender()
            best[name] = min(best[name], clock() - start)
    return best


def table(title, heads, rows):
    print(f"\n{title}\n")
    for row in [heads, ["---"] * len(heads), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
