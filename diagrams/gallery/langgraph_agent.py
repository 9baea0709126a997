"""A LangGraph graph, which is read and never imported. Only the model's own answer ends its inner loop."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    wants_tool: bool
    approved: bool
    reviews: int


def build(model, toolbox):
    def agent(state):
        return {"wants_tool": bool(model.invoke(state).tool_calls)}

    def tools(state):
        toolbox.invoke(state)
        return {}

    def review(state):
        return {"approved": model.invoke(state).content == "yes", "reviews": state["reviews"] + 1}

    def after_agent(state):
        return "tools" if state["wants_tool"] else "review"

    def after_review(state):
        return END if state["approved"] or state["reviews"] >= 3 else "plan"

    graph = StateGraph(State)
    graph.add_node("plan", lambda state: {"approved": False})
    graph.add_node("agent", agent)
    graph.add_node("tools", tools)
    graph.add_node("review", review)
    graph.add_edge(START, "plan")
    graph.add_edge("plan", "agent")
    graph.add_conditional_edges("agent", after_agent, ["tools", "review"])
    graph.add_edge("tools", "agent")
    graph.add_conditional_edges("review", after_review, ["plan", END])
    return graph.compile()
