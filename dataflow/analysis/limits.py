"""How far the checker looks. Each limit counts work and not time, so that a result is the same on every machine.

Past a limit the answer is "may be anything", which can cost a proof. The few that narrow what a proof covers are under
"What a proof assumes" in the manual.
"""

# Of a chain of names that stand for names. The deepest in real packages take fifty.
RESOLUTION_DEPTH = 500
# Names and classes that are resolved for one loop. An agent at the heart of a framework takes 40,000.
READING_STEPS = 100_000
# Functions in a project, past which a loop that drives no model and no retry is checked within its own package.
# The biggest agent frameworks have half as many.
LARGE_PROJECT = 15_000
# Functions that are opened for one name. A name that more have, such as `name`, says nothing about one object.
UNITS_PER_NAME = 150
# Steps in following one object. A parser's list of tokens takes hundreds; what takes more has gone everywhere.
FLOW_STEPS = 1_500
# Further steps once the object has escaped. What they find can only make a reason or a witness better.
STEPS_AFTER_ESCAPE = 100
# The same in a fast search, which only has to find the plain ways.
FAST_FLOW_STEPS = 200
# Functions that such a search opens for one name.
FAST_UNITS_PER_NAME = 30
# Steps in finding only where a value comes from. One that is plain takes a few dozen.
ORIGIN_STEPS = 400
# The same for the object of a `getattr` or the like. Each attribute that is followed asks this of each of them.
REFLECTION_STEPS = 150
# Functions whose reflection is all traced. With more, that in unrelated files is listed as an assumption.
TRACED_REFLECTIONS = 12
# Functions and files with a class whose base is computed. With more, such a class extends only what its file names.
COMPUTED_BASES = 50
# Steps in following a `__dict__`, or all instances of a class. What stays within a few functions takes fewer.
INSTANCE_STEPS = 400
# Flows that wait on other flows, as when an object is handed to a callback that is itself a parameter.
FLOW_NESTING = 4
# Containers within containers whose keys are told apart.
ACCESS_PATH_DEPTH = 3
# Functions from which a write can be reached. If more can, it may happen at any time.
CALLERS = 300
# Steps in following all of those functions.
CALLER_STEPS = 10_000
# The number of functions in a fast search, which leaves the rest out.
FAST_CALLERS = 20
# Functions above a loop's own that are searched for the start of a thread or a task that runs it.
STARTERS = 6
# Functions above it that are searched for a way by which it calls itself. Cycles in real packages have under ten.
REENTRY_CALLERS = 60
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
# Tests that choose among the objects whose field is read. The field is copied through them all.
CHOICES = 200
# Values that wait on other values. It keeps the encoder within Python's stack.
VALUE_DEPTH = 200
# Values that are worked out for one loop.
ENCODING_STEPS = 10_000
# The same for a loop that drives no model and no retry, once its own counters have failed to prove it.
BRIEF_ENCODING_STEPS = 1_000
# The same for a recursion, whose depth is counted near its calls or not at all.
RECURSION_STEPS = 2_500
# Further steps for each block of the loop, so that a long one is not given up on for its length.
STEPS_PER_BLOCK = 20
BRIEF_STEPS_PER_BLOCK = 4
# Ways back into a recursive function that are told apart.
RECURSIVE_CALLS = 8
# Python's own limit while the checker runs. The frames are Python's, and take little of the C stack.
RECURSION = 15_000
# Calls between a loop and the model that it drives. Agent, step, retry, provider, request and client make six.
MODEL_DEPTH = 8
# Calls between a loop and the prompt at which it waits for a person.
PERSON_DEPTH = 3
# Definitions that a method of an unknown object is looked for in. A name that more have says nothing.
SAME_NAME_DEFINITIONS = 25
# Values that are searched for the path of a request. A URL is put together in a few steps.
URL_STEPS = 60
# Values that are searched for the count behind one test. An exit that rests on a helper's result takes about a hundred.
LIMITER_STEPS = 400
# Instructions in a helper whose guessed limit is taken for its caller's. A longer one has limits of its own.
HELPER_FUNCTION = 240
# Steps in all searches for a way round one loop. Each flag that it sets and tests may double them.
PATH_STEPS = 200_000
# Encodings of one loop, each with safer guesses about the types that its variables take.
RESTARTS = 10
# The depth up to which the calls of a recursion that branches are added up. Past it the sum tells nobody anything.
TREE_DEPTH = 40
# Sets of a state graph's nodes that are tried for running in one step. Past it, any node may run beside any.
ACTIVE_SETS = 20_000
# Subgraphs within subgraphs that are followed into. A deeper one may write anything.
SUBGRAPH_DEPTH = 3
# Items of a list of targets or messages that are told apart. People write out two or three.
LISTED_ITEMS = 8
# Functions behind a state graph's nodes that are searched for the keys that they use and the limits that they test.
GRAPH_HELPERS = 60
# Files that are opened for the usual start of one key. A key that more mention is too common a word to say anything.
START_FILES = 12

# Steps of the search that is tried before z3. It settles nine questions in ten, and costs as much as one call of z3.
SEARCH_STEPS = 2_000
# The share of each way to a verdict, in z3's units (`rlimit`). It is about a third of a second.
SOLVER_WORK = 1_500_000
# The share of a search that in real functions succeeds soon or never.
BRIEF_WORK = 200_000
# The share for making a bound neater, which gains no verdict.
SIMPLIFYING_WORK = 100_000
# The share of one question to z3, so that a hard one is dropped before it takes all the rest.
QUERY_WORK = 200_000
# z3's recent models that are tried on a new question. Trying one takes a tenth of a search.
MODELS_KEPT = 4
# Terms in a test on the way to a loop. A larger one is seldom about its cap, and is left out.
CONDITION_TERMS = 120
# Loops whose invariants wait on other loops' invariants. Each level multiplies the work.
INVARIANT_NESTING = 4
# Terms in a loop, past which other loops get invariants only for what flows into its own numbers.
INVARIANT_TERMS = 250
# Numbers that are guessed to keep step with each other. The guesses grow with the square of this.
PAIRED_NUMBERS = 4
# Comparisons that are guessed to be invariant. The loop's own test comes first, and later ones seldom help.
GUESSED_TESTS = 16
# Terms in a loop, past which the bound of a plain counter is not worth improving on.
IMPROVED_TERMS = 150
# Numbers that are tried as measures, in the order of their tests. Each takes a question in every round.
MEASURES = 16
# Flags that are tried as measures, for the same reason.
FLAG_MEASURES = 10
# Sums of two measures that are tried, as for a loop that steps one count or the other.
SUM_MEASURES = 6
# Values of a compared or assigned number that each suggest a measure. More come only from unrelated branches.
TESTED_CASES = 6
# Values of a number's change that are read for its step. With more, the solver is asked.
STEP_CASES = 16
# Assumptions that a proof tries to do without one by one. Each try is a whole proof.
DROPPED_ASSUMPTIONS = 6
# Terms in a loop that is unrolled as soon as it has no ranking, and not only as a last resort.
EARLY_UNROLLED_TERMS = 300
# How far that goes: enough for a flag or two that allow one more try.
EARLY_UNROLLED_PASSES = 4
# Passes that are ever unrolled. A delay that doubles meets any ceiling within them.
UNROLLED_PASSES = 64
# Terms, over all passes, that are unrolled only to make a bound exact.
UNROLLED_TERMS = 5_000
# Caps, and switches, that a condition may speak of. The likeliest come first, and each takes several proofs.
SETTINGS = 6
# Passes before the cycle of a witness, and passes in it. The longer ones outlast a count that starts as a constant.
LASSOS = ((0, 1), (1, 1), (1, 2), (3, 1), (8, 1), (8, 2), (6, 3), (20, 1))
# Candidates for a witness of one shape. Each one that fails rules out others like it.
WITNESS_TRIES = 3
# Candidates refuted by what is not understood, after which a longer witness is unlikely to do better.
REFUTED_WITNESSES = 4
# The size of a setting that a witness may pick, so that a huge cap does not look like none.
WITNESS_SETTING = 10_000
# Steps in following a function that calls a model. A helper that is called from hundreds of places takes a thousand.
CALLABLE_FLOW_STEPS = 3_000
# Such searches that wait on others, as when a function is returned by one that is returned.
CALLABLE_FLOW_NESTING = 5
# Steps, in all of a project's searches, that rest on a name alone. An application takes a few thousand.
GUESSED_STEPS = 20_000
# Functions that lead to a model only by a guess, and whose callers are found, nearest first. An application has dozens.
GUESSED_MODEL_CALLERS = 200
# Parts of the formula for one setting. Nobody could read a longer one.
FORMULA_SIZE = 80
# Polynomials of which a ceiling is the greatest. More are merged into one that is above them all.
CEILING_OPTIONS = 6
# Terms in one of those, past which the count is given up.
CEILING_TERMS = 60
# Values that are followed for the settings of one library's loop. Options from a settings object take about a hundred.
SETTING_STEPS = 2_000
# A library's default from which on it is no cap: the money is gone long before it is met.
NO_REAL_CAP = 1_000
# Calls that are put in for callbacks and recursion within one function. Each may lead to many more.
CALLBACKS = 100
# Tests above a `raise` that are searched for a helper's cap. Earlier ones are about something else.
TESTS_BEFORE_RAISE = 3
# The same for a guessed limit, which no proof checks.
LIMITERS_BEFORE_RAISE = 2
# Items of a live container that are looked at besides its callables. A longer one is data, such as a conversation.
LIVE_ITEMS = 100
# Earlier subscripts of a sequence that a new one may equal. The comparisons grow with the square of this.
ALIASED_SUBSCRIPTS = 8
# Rounds of taking in other loops' invariants, each of which may mention further loops.
INVARIANT_ROUNDS = 3
# The exponent and base up to which a power or a shift of constants is worked out. More could fill the memory.
FOLDED_EXPONENT = 128
FOLDED_BASE = 2**64
# Bits of a shift that is taken as a product. A wider one only gives the solver huge coefficients.
LINEAR_SHIFT = 64
# Characters of an expression that a message uses as the name of a place. A longer one is no name.
LABEL_LENGTH = 60
# Terms that are visited for each value that is sought of a number, as many branches give the same value.
TERMS_PER_CASE = 20
# Dominators of a loop that are searched for the tests on the way to it. Most end in no test that matters.
ENTRY_BLOCKS = 4 * ENTRY_TESTS
# Instructions in a helper that is opened because it passes state on: about fifty lines.
STATE_HELPER = 5 * SMALL_FUNCTION
# Instructions in a helper whose result becomes part of a ceiling's formula: about forty lines.
FORMULA_HELPER = 4 * SMALL_FUNCTION
