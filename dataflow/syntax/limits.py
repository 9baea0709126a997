"""How far the readers of source look, here and in `source/`. Past a limit a value is unknown.

The checker's own are in `analysis/limits.py`, which a front end may not import.
"""

# Characters of a string that is worked out from constants. A longer one is a prompt, and names nothing.
TEXT_LENGTH = 10_000
# Names that stand for names, in resolving one. It keeps the resolver within Python's stack.
NAME_DEPTH = 24
# Steps for one name within the calls that it looks into: no answer is kept there, so they can multiply.
NAME_STEPS = 1_000
# Returns of a function whose result is resolved. One with more is no simple factory.
FACTORY_RETURNS = 4
# Imports and aliases that are followed to find `flow`. It ends a circle of imports.
IMPORT_ALIASES = 8
# Files that are read for the callables in memory, so that one pipeline does not bring in a whole environment.
LIVE_MODULES = 200
# Items of a container in memory that is looked into. A longer one is data.
LIVE_ITEMS = 100

# Steps of one evaluation of the code that builds graphs. It ends a builder that would run for long.
EVALUATION_STEPS = 400_000
# Calls within calls that are followed. It keeps the evaluator within Python's stack.
CALL_DEPTH = 16
# Past this depth and these steps, a call is followed only if it is handed something that is being built.
UNRELATED_DEPTH = 6
# The steps alone hold for code that runs after the graph is built.
UNRELATED_STEPS = 3_000
# Statements from which a function is too long to be followed on the chance that it gives a name or a setting.
SMALL_FUNCTION = 6
# Steps after which no call is followed, which leaves the rest for the statements in hand.
CALL_STEPS = 100 * UNRELATED_STEPS
# Nodes in the decision diagrams of conditions, which can double with each test.
CONDITION_NODES = 1_000
# Paths through one of those, for the same reason.
CONDITION_PATHS = 3_000
# A condition with more paths than this is replaced by a test of its own, which loses only precision.
WIDENING_PATHS = 40
# Values that one choice may have. Each operation on it is done for them all.
CHOICE_ARMS = 64
# Values that a choice keeps when its conditions are replaced, as each then needs a new test.
WIDENED_ARMS = 12
# Pairs of values that an operator is applied to. They multiply along an expression.
OPERAND_PAIRS = 16
# Values that an unknown is compared with, or picks among. Each is a test in later conditions.
COMPARED_VALUES = 32
# Items of a list that are told apart, so that a long `range` is not unrolled.
CONTAINER_ITEMS = 2_000
# Items from which the first of a list is not worked out, where each may be missing.
CONDITIONAL_ITEMS = 16
# Characters in the arguments of a string's method that is run, which keeps its result small.
ARGUMENT_TEXT = 100
# Callers of a builder that are evaluated at one level. Each is a whole evaluation.
BUILDER_CALLERS = 12
# Levels of such callers, for the same reason.
BUILDER_LEVELS = 3
# Closures and objects within others that tell two builds of a graph apart. They may refer to each other.
FINGERPRINT_DEPTH = 4
# Tests that one node's wiring may depend on. Each may double its branches.
WIRING_TESTS = 8
# Aliases that are followed in a channel's annotation. It ends a circle of them.
TYPE_ALIASES = 8
