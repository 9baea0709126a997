"""What caps the loop inside each library. Each fact was read in the source of the release that is named."""

from __future__ import annotations

from dataflow.analysis.frameworks.schema import (
    Default,
    EachRun,
    Elsewhere,
    Fixed,
    Library,
    Limit,
    Policy,
    Row,
    Runner,
    Setting,
    Since,
    When,
    first_met,
)

_NO_CAP, _UNLISTED = Fixed("none"), Fixed("unlisted")
_ONE_REPLY = "limits one reply"


def _budgets(*paths: str) -> list[Limit]:
    return [Setting(path, kind="budget") for path in paths]


def _clock(path: str, default: int | None = None) -> Setting:
    return Setting(path, default, "clock")


def _number(path: str, default: int | Limit | None = None) -> Setting:
    """A count that nothing switches off."""
    return Setting(path, default, none="error")


# LangChain and LangGraph

_GRAPH_DEFAULT = Since("langgraph", "1.1.4", Default(10_007), Since("langgraph", "1.0.6", Default(10_000), Default(25)))
_LIMIT_MIDDLEWARE = Policy(
    "middleware",
    {
        "ModelCallLimitMiddleware": first_met(Setting("run_limit"), Setting("thread_limit")),
        "ToolCallLimitMiddleware": When(
            "exit_behavior",
            ("end", "error"),
            When(
                "tool_name",
                (None,),
                first_met(Setting("run_limit", extra=1), Setting("thread_limit", extra=1)),
                Fixed("none", "limits one tool, and the model can go on with another"),
            ),
            Fixed("none", "only refuses further tool calls, and the model is asked again"),
            default="continue",
        ),
    },
    is_open=True,
)
_PAUSES = When("interrupt_before", (None,), _NO_CAP, Fixed("person"))
_GRAPH_SIGNATURES = {
    **dict.fromkeys(("invoke", "ainvoke", "stream", "astream", "astream_events", "batch", "abatch"), "input config"),
    **dict.fromkeys(("create_agent", "create_react_agent", "create_deep_agent"), "model tools"),
    "with_config": "config",
    "RunnableConfig": "",
}


def _graph_agent(call: str, default: Limit, *others: Limit, tools: str = "tools", is_flat: bool = True) -> Row:
    steps = Setting("config.recursion_limit", default, none="default")
    return Row(
        call,
        "steps",
        first_met(EachRun(steps, "with_config", ("recursion_limit", "config.recursion_limit")), _PAUSES, *others),
        "`GraphRecursionError`. A model call and its tools take two steps. Limit middleware ends the run or raises",
        ".with_config(recursion_limit={steps})",
        {
            "recursion_limit": "is not read as an argument of a run",
            "input.recursion_limit": "is not read from the input",
            "config.configurable.recursion_limit": "is read only at the top of the config",
        },
        runs="invoke ainvoke stream astream astream_events batch abatch",
        tools=tools,
        other_caps="jump_to" if others else "",
        assumes=("no graph that runs it, and no environment variable, sets a higher `recursion_limit`",),
        extra_calls=1 if is_flat else None,
        multipliers="as_tool batch abatch middleware pre_model_hook post_model_hook",
    )


_LANGCHAIN = Library(
    "langchain",
    "1.7.1",
    "langchain",
    (
        _graph_agent(
            "create_agent",
            Since("langchain", "1.0.5", Default(9_999), _GRAPH_DEFAULT),
            _LIMIT_MIDDLEWARE,
            tools="tools middleware response_format",
        ),
    ),
    _GRAPH_SIGNATURES,
)
_LANGGRAPH = Library(
    "langgraph", "1.3.6", "langgraph", (_graph_agent("create_react_agent", _GRAPH_DEFAULT),), _GRAPH_SIGNATURES
)
_DEEPAGENTS = Library(
    "deepagents",
    "0.7.32",
    "deepagents",
    (_graph_agent("create_deep_agent", Default(9_999), _LIMIT_MIDDLEWARE, tools="", is_flat=False),),
    _GRAPH_SIGNATURES,
)
_LANGCHAIN_CLASSIC = Library(
    "langchain-classic",
    "1.1.0",
    "langchain_classic langchain",
    (
        Row(
            "AgentExecutor AgentExecutor.from_agent_and_tools initialize_agent",
            "iterations",
            first_met(Setting("max_iterations", 15), _clock("max_execution_time")),
            "It returns a text that says it was stopped",
            "max_iterations={cap}",
            {"early_stopping_method": "says only what to do at a cap"},
            runs="invoke ainvoke stream astream run arun",
        ),
    ),
    aliases="langchain",
)

# The model vendors

_OPENAI_AGENTS = Library(
    "openai-agents",
    "0.28.0",
    "agents",
    (
        Row(
            "Runner.run Runner.run_sync Runner.run_streamed Runner().run Runner().run_sync Runner().run_streamed "
            "run_demo_loop",
            "turns",
            Since("openai-agents", "0.16.0", Setting("max_turns", 10), _number("max_turns", 10)),
            "`MaxTurnsExceeded`",
            "max_turns={cap}",
            extra_calls=0,
            multipliers="as_tool",
        ),
        Row(
            "Agent().as_tool",
            "turns",
            Setting("max_turns", 10, none="default"),
            "`MaxTurnsExceeded`",
            "max_turns={cap}",
        ),
    ),
)
_OPTIONS = "ClaudeAgentOptions ClaudeCodeOptions"
_CLAUDE_AGENT_SDK = Library(
    "claude-agent-sdk",
    "0.2.205",
    "claude_agent_sdk claude_code_sdk",
    (
        Row(
            _OPTIONS,
            "turns",
            first_met(Setting("max_turns", zero="off"), *_budgets("max_budget_usd")),
            "A result of the subtype `error_max_turns` or `error_max_budget_usd`",
            "max_turns={cap}",
            {"max_thinking_tokens": _ONE_REPLY, "task_budget": "is only told to the model"},
        ),
        Row(
            "query ClaudeSDKClient",
            "turns",
            Policy("options", dict.fromkeys(_OPTIONS.split(), _UNLISTED)),
            advice="give it `options` that have a `max_turns`",
        ),
    ),
    {"ClaudeSDKClient": "options"},
    aliases="claude-code-sdk",
)
_ANTHROPIC = Library(
    "anthropic",
    "2.25.0",
    "anthropic",
    (
        Row(
            "*.messages.tool_runner",
            "requests",
            Setting("max_iterations"),
            "The iteration ends, with no error",
            "max_iterations={cap}",
            {"max_tokens": _ONE_REPLY},
            extra_calls=0,
            multipliers="compaction_control",
        ),
    ),
)
_MODEL_CALLS = "max_llm_calls"
_ADK_DEFAULT = "`ADK_MAX_LLM_CALLS` is not set in the environment"
_GOOGLE_ADK = Library(
    "google-adk",
    "2.17.1",
    "google.adk",
    (
        Row(
            " ".join(f"{cls}().{run}" for cls in ("Runner", "InMemoryRunner") for run in ("run", "run_async")),
            "model calls",
            Setting(f"run_config.{_MODEL_CALLS}", 500, none="error", zero="off"),
            "`LlmCallsLimitExceededError`",
            "run_config=google.adk.agents.run_config.RunConfig(max_llm_calls={cap})",
            assumes=(_ADK_DEFAULT,),
            extra_calls=0,
            multipliers="AgentTool events_compaction_config",
        ),
        Row(
            "LoopAgent",
            "passes",
            When(
                "max_iterations",
                (None, 0),  # Older releases take 0 for no cap.
                Elsewhere(Setting(_MODEL_CALLS, 500, none="error", zero="off"), "each pass calls a model"),
                _number("max_iterations"),
            ),
            "The loop ends, with no error",
            "max_iterations={cap}",
        ),
    ),
    {"RunConfig": ""},
)

# AutoGen and AG2

_WAITS = Fixed("none", "waits for something that need never come")
_TERMINATION = Policy(
    "termination_condition",
    {
        "MaxMessageTermination": _number("max_messages"),
        "TokenUsageTermination": first_met(*_budgets("max_total_token", "max_prompt_token", "max_completion_token")),
        "TimeoutTermination": Setting("timeout_seconds", kind="clock", none="error"),
        **{
            f"{name}Termination": _WAITS
            for name in "TextMention TextMessage StopMessage Handoff SourceMatch FunctionCall External".split()
        },
    },
)
_USER = Policy("participants", {"UserProxyAgent": Fixed("person")}, is_open=True)


def _team(calls: str, turns: int | None, look_alikes: dict[str, str], edges: str = "") -> Row:
    cap = first_met(Setting("max_turns", turns), _TERMINATION, _USER)
    return Row(
        calls,
        "turns",
        cap,
        "The run returns, with a stop reason",
        "max_turns={cap}",
        look_alikes,
        runs="run run_stream",
        edges=edges,
    )


_AUTOGEN = Library(
    "autogen-agentchat",
    "0.7.5",
    "autogen_agentchat",
    (
        _team(
            "RoundRobinGroupChat SelectorGroupChat Swarm",
            None,
            {"max_selector_attempts": "limits one choice of a speaker"},
        ),
        _team("GraphFlow", None, {}, edges="graph.self.add_edge()"),
        _team("MagenticOneGroupChat", 20, {"max_stalls": "only starts a new plan"}),
        Row(
            "AssistantAgent",
            "tool iterations",
            When("max_tool_iterations", (1,), _UNLISTED, _number("max_tool_iterations"), default=1),
            "The agent's turn ends",
        ),
    ),
    {
        **dict.fromkeys(("RoundRobinGroupChat", "Swarm"), "participants termination_condition max_turns"),
        **dict.fromkeys(("SelectorGroupChat", "MagenticOneGroupChat"), "participants model_client"),
        "GraphFlow": "participants graph termination_condition max_turns",
        "MaxMessageTermination": "max_messages",
        "TokenUsageTermination": "max_total_token max_prompt_token max_completion_token",
        "TimeoutTermination": "timeout_seconds",
        "build": "",
        "DiGraphBuilder": "",
        "add_edge": "source target",
    },
)
_MODES = {"ConversableAgent": "TERMINATE", "AssistantAgent": "NEVER", "UserProxyAgent": "ALWAYS"}


def _replies(extra: int) -> dict[str, Limit]:
    """The agent that opens a chat has sent one message before its first reply."""
    replies = Setting("max_consecutive_auto_reply", 100, none="default", extra=extra)
    return {cls: When("human_input_mode", ("NEVER",), replies, Fixed("person"), mode) for cls, mode in _MODES.items()}


_CHAT = "recipient clear_history silent cache max_turns"
_CHATS = ("initiate_chat", "a_initiate_chat", "run", "a_run")
_AG2_CLASSIC = Library(
    "ag2",
    "0.14.0",
    "autogen",
    (
        Row(
            " ".join(f"{cls}().{method}" for cls in _MODES for method in _CHATS),
            "round trips",
            first_met(
                Setting("max_turns"),
                Policy("recipient", {**_replies(0), "GroupChatManager": _UNLISTED}),
                Policy("self", _replies(1)),
            ),
            "The chat ends",
            "max_turns={cap}",
            {"self.is_termination_msg": "waits for a message that need never come"},
            assumes=("`update_max_consecutive_auto_reply` and `reset_consecutive_auto_reply_counter` are not called",),
        ),
        Row("GroupChat", "rounds", _number("max_round", 10), "The chat ends", "max_round={cap}"),
        Row(
            "initiate_group_chat a_initiate_group_chat run_group_chat a_run_group_chat",
            "rounds",
            _number("max_rounds", 20),
            "The chat ends",
            "max_rounds={cap}",
        ),
    ),
    {
        **dict.fromkeys(_CHATS, _CHAT),
        **{f"{a}{verb}_group_chat": "pattern messages max_rounds" for a in ("", "a_") for verb in ("initiate", "run")},
        "ConversableAgent": "name system_message is_termination_msg max_consecutive_auto_reply human_input_mode",
        "AssistantAgent": "name system_message llm_config is_termination_msg max_consecutive_auto_reply "
        "human_input_mode",
        "UserProxyAgent": "name is_termination_msg max_consecutive_auto_reply human_input_mode",
        "GroupChat": "agents messages max_round",
    },
    aliases="autogen pyautogen",
)
_AG2 = Library(
    "ag2",
    "1.2.1",
    "ag2",
    (Row("Agent().ask Agent().run", "turns", _NO_CAP, tools="tools self.tools self.tool()"),),
    {"Agent": ""},
)

# Other agent frameworks

_CREWAI = Library(
    "crewai",
    "1.15.53",
    "crewai",
    (
        Row(
            "Agent",
            "iterations",
            _number(
                "max_iter",
                When(
                    "config",
                    (None,),
                    Default(25),
                    Fixed("count", "`max_iter` must be a number"),
                ),
            ),
            "One more model call forces an answer",
            "max_iter={cap}",
            {"max_rpm": "is a rate", "max_execution_time": "does not stop the thread that does the work"},
        ),
        Row(
            "router",
            "calls of each listener",
            Since("crewai", "1.10.1", Elsewhere(_number("max_method_calls", 100))),
            "`RecursionError`",
            advice="set `max_method_calls` on the flow",
        ),
    ),
)
_USAGE = "tool_calls_limit cost_limit input_tokens_limit output_tokens_limit total_tokens_limit"
_PYDANTIC_AI = Library(
    "pydantic-ai-slim",
    "2.82.0",
    "pydantic_ai",
    (
        Row(
            " ".join(f"Agent().{run}" for run in "run run_sync run_stream run_stream_sync run_stream_events".split())
            + " Agent().iter",
            "requests",
            first_met(
                Setting("usage_limits.request_limit", 50), *_budgets(*(f"usage_limits.{n}" for n in _USAGE.split()))
            ),
            "`UsageLimitExceeded`",
            "usage_limits=pydantic_ai.usage.UsageLimits(request_limit={cap})",
            {
                "self.retries": "counts only failures",
                "usage_limits.per_request_input_tokens_limit": "limits one request",
            },
            extra_calls=0,
            multipliers="FallbackModel",
        ),
    ),
    {"UsageLimits": "request_limit", "Agent": "model"},
    aliases="pydantic-ai",
)
_SMOLAGENTS = Library(
    "smolagents",
    "1.26.0",
    "smolagents",
    (
        Row(
            "CodeAgent ToolCallingAgent",
            "steps",
            EachRun(Setting("max_steps", _number("max_steps", 20), none="default", zero="default")),
            "One more model call asks for an answer",
            "max_steps={cap}",
            runs="run",
            extra_calls=1,
            multipliers="managed_agents planning_interval",
        ),
    ),
    {"run": "task stream reset images additional_args max_steps"},
)
_LLAMA_INDEX = Library(
    "llama-index-core",
    "0.14.26",
    "llama_index",
    (
        Row(
            "FunctionAgent().run ReActAgent().run CodeActAgent().run AgentWorkflow().run "
            "AgentWorkflow.from_tools_or_functions().run",
            "replies",
            Since("llama-index-core", "0.12.47", Setting("max_iterations", 20, none="default", zero="default")),
            "`WorkflowRuntimeError`",
            "max_iterations={cap}",
            {"self.max_iterations": "is not read from the constructor"},
            assumes=("no earlier run has left a higher `max_iterations` in its `ctx`",),
        ),
    ),
    {"run": "user_msg chat_history memory ctx max_iterations", "FunctionAgent": "", "ReActAgent": ""},
    aliases="llama-index",
)
_NODE_TIMEOUT = "limits one node"
_STRANDS = Library(
    "strands-agents",
    "1.70.0",
    "strands",
    (
        Row(
            "Agent() Agent().invoke_async Agent().stream_async",
            "turns",
            Since(
                "strands-agents",
                "1.42.0",
                first_met(_number("limits.turns"), *_budgets("limits.total_tokens", "limits.output_tokens")),
                _NO_CAP,
            ),
            'It returns with `stop_reason="limit_turns"`',
            'limits={{"turns": {cap}}}',
            {"limits.structured_output_attempts": "counts only failed structured replies"},
            tools="self.tools self.load_tools_from_directory self.plugins",
            other_caps="invocation_context stop_event_loop",
        ),
        Row(
            "GraphBuilder",
            "node executions",
            first_met(Setting("set_max_node_executions().max_executions"), _clock("set_execution_timeout().timeout")),
            "The status is `FAILED`",
            ".set_max_node_executions({cap})",
            {"set_node_timeout().timeout": _NODE_TIMEOUT},
            edges="add_edge()",
        ),
        Row(
            "Graph",
            "node executions",
            first_met(
                Setting("max_node_executions"),
                _clock("execution_timeout"),
                Fixed("unknown", "its edges were not read"),
            ),
            "The status is `FAILED`",
            "max_node_executions={cap}",
            look_alikes={"node_timeout": _NODE_TIMEOUT},
        ),
        Row(
            "Swarm",
            "node executions",
            first_met(_number("max_handoffs", 20), _number("max_iterations", 20), _clock("execution_timeout", 900)),
            "The status is `FAILED`",
            "max_iterations={cap}",
            look_alikes={"node_timeout": _NODE_TIMEOUT},
        ),
    ),
    {
        "Agent": "model messages tools",
        "Limits": "",
        "Graph": "nodes edges entry_points max_node_executions execution_timeout",
        "set_max_node_executions": "max_executions",
        "set_execution_timeout": "timeout",
        "set_node_timeout": "timeout",
        "add_edge": "from_node to_node",
    },
)
_AGNO_LOOK_ALIKES = {
    "tool_call_limit": "only refuses further tool calls, and the model is asked again",
    "max_tool_calls_from_history": "only trims the history",
}
_AGNO_RUNS = "run arun print_response aprint_response"
_AGNO = Library(
    "agno",
    "3.1.10",
    "agno",
    (
        Row(
            "Agent",
            "turns",
            _NO_CAP,
            look_alikes=_AGNO_LOOK_ALIKES,
            runs=_AGNO_RUNS,
            tools="tools knowledge",
            other_caps="StopAgentRun",
        ),
        Row(
            "Team",
            "turns",
            When("mode", ("tasks",), _number("max_iterations", 10), _NO_CAP),
            "The loop over the tasks ends",
            look_alikes={**_AGNO_LOOK_ALIKES, "max_iterations": "holds only in the mode `tasks`"},
            runs=_AGNO_RUNS,
            other_caps="StopAgentRun",
        ),
        Row("Loop", "passes", _number("max_iterations", 3), "The loop ends", "max_iterations={cap}"),
    ),
    {"Loop": "steps name description max_iterations"},
)

# Retries

_DELAY = Setting("max_delay", kind="clock", none="error")
_STOPS: dict[str, Limit] = {
    "stop_after_attempt": _number("max_attempt_number"),
    "stop_after_delay": _DELAY,
    "stop_before_delay": _DELAY,
    "stop_never": _NO_CAP,
    "stop_when_event_set": _WAITS,
}
_STOPS |= {"stop_any": Policy("*", _STOPS), "stop_all": Policy("*", _STOPS, needs_all=True)}
_PAUSE = "limits the pause"
_STOP_AFTER = "stop=tenacity.stop_after_attempt({cap})"
_TENACITY = Library(
    "tenacity",
    "9.2.1",
    "tenacity",
    (
        Row(
            "retry Retrying AsyncRetrying",
            "attempts",
            Policy("stop", _STOPS),
            "`RetryError`, or the last error with `reraise=True`",
            _STOP_AFTER,
            {"wait.max": _PAUSE},
            other_caps="retry_with",
            counters="attempt_number",
        ),
        Row(
            "retry*().retry_with *Retrying().copy",
            "attempts",
            Policy("stop", _STOPS, _UNLISTED),
            "As for `retry`",
            _STOP_AFTER,
            counters="attempt_number",
        ),
    ),
    {
        **dict.fromkeys(("Retrying", "AsyncRetrying"), "sleep stop"),
        **dict.fromkeys(("stop_after_delay", "stop_before_delay"), "max_delay"),
        **dict.fromkeys(("wait_exponential", "wait_random_exponential"), "multiplier max"),
        "stop_after_attempt": "max_attempt_number",
    },
    "retry",
)
_BACKOFF = Library(
    "backoff",
    "2.2.1",
    "backoff",
    (
        Row(
            "on_exception on_predicate",
            "attempts",
            first_met(Setting("max_tries", zero="off"), _clock("max_time")),
            "`on_exception` raises the last error, and `on_predicate` returns the last value",
            "max_tries={cap}",
            {"max_value": _PAUSE, "interval": "is the pause"},
        ),
    ),
    {"on_exception": "wait_gen exception max_tries max_time", "on_predicate": "wait_gen predicate max_tries max_time"},
    "retry",
)
_STAMINA = Library(
    "stamina",
    "26.2.0",
    "stamina",
    (
        Row(
            "retry retry_context RetryingCaller AsyncRetryingCaller",
            "attempts",
            first_met(Setting("attempts", 10), _clock("timeout", 45)),
            "The last error is raised",
            "attempts={cap}",
            {"wait_max": _PAUSE},
        ),
    ),
    {
        **dict.fromkeys(("RetryingCaller", "AsyncRetryingCaller"), "attempts timeout"),
        "retry_context": "on attempts timeout",
    },
    "retry",
)

LIBRARIES = (
    _LANGCHAIN,
    _LANGGRAPH,
    _DEEPAGENTS,
    _LANGCHAIN_CLASSIC,
    _OPENAI_AGENTS,
    _CLAUDE_AGENT_SDK,
    _ANTHROPIC,
    _GOOGLE_ADK,
    _AUTOGEN,
    _AG2_CLASSIC,
    _AG2,
    _CREWAI,
    _PYDANTIC_AI,
    _SMOLAGENTS,
    _LLAMA_INDEX,
    _STRANDS,
    _AGNO,
    _TENACITY,
    _BACKOFF,
    _STAMINA,
)


def declared(runner: Runner) -> Library:
    """Return a library of one row, for one of a project's own runners. It has no release."""
    call, cap, default = runner
    package, _, name = call.partition(".")
    row = Row(name, "turns", Setting(cap, default), fix=f"{cap}={{cap}}", extra_calls=0)
    return Library(package, "", package, (row,))
