"""Random loops, and their true worst case, found by trying every outside answer."""

import random

ANSWERS = (0, 1, "raise")
# No test names a number above 6, so a run that takes a counter this far is not going to end.
FAR = 200


def make_loop(seed):
    """Return the lines before a loop, its test, and its body."""
    rng = random.Random(seed)

    def counter():
        return rng.choice("ab")

    def condition(depth=0):
        kind = rng.random()
        if kind < 0.45:
            return f"{counter()} {rng.choice(['<', '<', '<=', '>', '>=', '>=', '==', '!='])} {rng.randint(0, 6)}"
        if kind < 0.6:
            return rng.choice(["flag", "not flag"])
        if kind < 0.8 or depth:
            return rng.choice(["ask()", "not ask()"])
        return f"({condition(1)} {rng.choice(['and', 'or'])} {condition(1)})"

    def block(depth):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.random()
            if kind < 0.38:
                lines.append(f"{counter()} += {rng.choice([1, 1, 1, 2, 3])}")
            elif kind < 0.42:
                lines.append(f"{counter()} -= 1")
            elif kind < 0.48:
                lines.append(f"{counter()} = {rng.randint(0, 2)}")
            elif kind < 0.56:
                lines.append(f"flag = {rng.choice(['True', 'True', 'False', 'not flag', 'bool(ask())'])}")
            elif kind < 0.66 and depth:
                return [*lines, rng.choice(["continue", "break", "break", "return"])]
            elif kind < 0.9 and depth < 2:
                lines += [f"if {condition()}:", *indent(block(depth + 1))]
                lines += ["else:", *indent(block(depth + 1))] if rng.random() < 0.4 else []
            elif depth < 2:
                lines += [
                    "try:",
                    "    ask()",
                    *indent(block(depth + 1)),
                    "except Exception:",
                    *indent(block(depth + 1)),
                ]
                lines += ["finally:", f"    {counter()} += 1"] if rng.random() < 0.25 else []
        return lines or ["pass"]

    cap = f"{counter()} {rng.choice(['<', '<', '<=', '!='])} {rng.randint(1, 6)}"
    test = rng.choice([cap, cap, f"{cap} and {condition(1)}", f"{cap} or {condition(1)}", "True"])
    body = block(0)
    if rng.random() < 0.5:
        body.insert(rng.choice([0, len(body)]), f"{cap[0]} += 1")
    if test == "True":
        body += [f"if {cap[0]} >= {rng.randint(1, 6)}:", "    break"]
    return [f"a = {rng.randint(0, 2)}", f"b = {rng.randint(0, 2)}", f"flag = {rng.random() < 0.3}"], test, body


def indent(lines):
    return [f"    {line}" for line in lines]


def source(before, test, body):
    return "\n".join(["def run(ask):", *indent([*before, f"while {test}:", *indent(body)])]) + "\n"


class NeedsAnswer(BaseException):
    pass


def worst_case(before, test, body):
    """Return the most times that the body can be entered, or None if there is no most."""
    one_pass = [
        "def one_pass(a, b, flag, ask, seen):",
        "    for again in (False, True):",
        "        if again:",
        "            seen.append((a, b, flag))",
        "            break",
        f"        if not ({test}):",
        "            break",
        "        seen.append('entered')",
        *indent(indent(body)),
    ]
    space = {}
    exec("\n".join([*before, *one_pass]), space)

    def outcomes(state):
        scripts, found = [()], set()
        for script in scripts:
            answers, seen = iter(script), []

            def ask(answers=answers):
                answer = next(answers, None)
                if answer is None:
                    raise NeedsAnswer
                if answer == "raise":
                    raise ValueError
                return answer

            try:
                space["one_pass"](*state, ask, seen)
            except NeedsAnswer:
                scripts += [(*script, answer) for answer in ANSWERS]
                continue
            except ValueError:
                pass
            found.add(tuple(seen))
        return found

    most = {}

    def longest(state):
        if state in most:
            return most[state]
        if max(abs(state[0]), abs(state[1])) > FAR:
            return float("inf")
        most[state] = float("inf")  # Meeting it again on the way is a cycle.
        best = 0
        for seen in sorted(outcomes(state), key=str):
            best = max(best, len(seen) and 1 + (longest(seen[1]) if len(seen) > 1 else 0))
            if best == float("inf"):
                break
        most[state] = best
        return best

    found = longest((space["a"], space["b"], space["flag"]))
    return None if found == float("inf") else found
