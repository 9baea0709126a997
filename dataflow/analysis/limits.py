"""How far the checker looks. Each limit counts work and not time, so that a result is the same on every machine.

Past a limit the answer is "may be anything", which can cost a proof and never makes one.
"""

# Of a chain of names that stand for names. Re-exports and wrappers in real packages take about ten.
RESOLUTION_DEPTH = 30
# Functions that are opened for one name. A name that more have, such as `name`, says nothing about one object.
UNITS_PER_NAME = 150
# Steps in following one object. A parser's list of tokens takes hundreds; what takes more has gone everywhere.
FLOW_STEPS = 2_500
# The same in a hasty search, which only has to find the plain ways.
HASTY_FLOW_STEPS = 400
# Flows that wait on other flows, as when an object is handed to a callback that is itself a parameter.
FLOW_NESTING = 4
# Containers within containers whose keys are told apart.
HOLDER_DEPTH = 3
# Functions from which a write can be reached. If more can, it may happen at any time.
CALLERS = 300
# Calls through which a helper is searched for a cap, or for a model's answer.
SUMMARY_DEPTH = 3
# Calls within calls that are opened, and how many in all for one loop.
INLINE_DEPTH = 10
INLINED_CALLS = 60
# How many of those may be helpers that show no sign of a count, which are opened only to be surer of a witness.
PLAIN_CALLS = 12
# Implementations of one method that are opened side by side.
INLINE_TARGETS = 6
# Instructions in a helper that is opened for its result though it shows no cap: about ten lines.
SMALL_FUNCTION = 60
# Blocks that are searched back from a loop for the last write of a place, which keeps long functions linear.
HORIZON = 300
# Earlier loops whose results are followed into the loop in hand, for the same reason.
EARLIER_LOOPS = 6
# Blocks in a loop before or around the one in hand, past which its variables are just unknown.
NEIGHBOURING_LOOP = 40
# Tests on the way to a loop that count as known inside it.
ENTRY_TESTS = 12
# Fields of fields that are followed from pass to pass, as `node = node.parent` would have it for ever.
FIELD_DEPTH = 4
# Values that wait on other values. It keeps the encoder within Python's stack.
VALUE_DEPTH = 200
# Values that are worked out for one loop.
ENCODING_STEPS = 40_000
# Python's own limit while the checker runs. The frames are Python's, and take little of the C stack.
RECURSION = 15_000
# Calls between a loop and the model that it drives. Agent, step, retry, provider, request and client make six.
MODEL_DEPTH = 8
# Calls between a loop and the prompt at which it waits for a person.
PERSON_DEPTH = 3
# Definitions that a method of an unknown object is looked for in. A name that more have says nothing.
NAMESAKES = 25
# Values that are searched for the path of a request. A URL is put together in a few steps.
URL_STEPS = 60
# Encodings of one loop, each with safer guesses about the types that its variables take.
RESTARTS = 10
# The depth up to which the calls of a recursion that branches are added up. Past it the sum tells nobody anything.
TREE_DEPTH = 40
