"""Read LangGraph's `StateGraph` from source: record what a builder is told, then assemble its graph."""
