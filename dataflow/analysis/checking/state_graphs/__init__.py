"""Check a LangGraph graph. Start at `checking`."""
