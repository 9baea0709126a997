"""Random pipelines, each with a plain-Python function that must behave as it does.

Operators and guards depend only on `x`, and change it in place. Every call is logged with the counters of
the loop pipelines around it.
"""

import asyncio
import copy
import random
from collections import Counter

import dataflow as df


class Flake(Exception):
    pass


def fresh():
    return {"n": 1, "log": []}


def answer_to(question):
    return question * 3 + 1


class Program:
    """`pipeline` logs to `calls`, and `reference(x)` to `expected`."""

    def __init__(self, seed, *, constructs=False, awaits=False, depth=3):
        self.random = random.Random(seed)
        self.awaits = awaits
        self.calls, self.expected, self.keys = [], [], []
        self.count = 0
        self.kinds = [self.sequence, self.branch, self.switch, self.for_loop, self.while_loop, self.topology]
        if constructs:
            self.kinds += [self.parallel, self.map, self.step, self.ask, self.ask]
        body, reference = self.sequence(depth)
        self.pipeline, self.reference = body, lambda x: reference(x, ())

    def same_calls(self):
        return Counter(self.calls) == Counter(self.expected)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def logged(self, prefix, work):
        name = self.name(prefix)

        def function(*args):
            context = df.context()
            counters = tuple(i for path, i in context.loops.items() if path.rpartition("/")[2].startswith("loop"))
            self.calls.append((name, args[-1]["n"], counters, *args[:-1]))
            self.keys.append(context.key)
            return work(*args)

        async def coroutine(*args):
            await asyncio.sleep(0)
            return function(*args)

        def reference(counters, *args):
            self.expected.append((name, args[-1]["n"], counters, *args[:-1]))
            return work(*args)

        chosen = coroutine if self.random.random() < 0.7 and self.awaits else function
        chosen.__name__ = name
        return chosen, reference

    def guard(self, outcomes):
        salt = self.random.randrange(1, 50)
        return self.logged("guard", lambda x: x["n"] // salt % outcomes)

    def body(self, depth):
        if depth > 0 and self.random.random() < 0.75:
            return self.random.choice(self.kinds)(depth - 1)
        salt = self.random.randrange(1000)

        def work(x):
            x["n"] = (x["n"] * 31 + salt) % 10007
            x["log"].append(salt)
            return x

        operator, reference = self.logged("op", work)
        return operator, lambda x, counters: reference(counters, x)

    def bodies(self, depth, least, most):
        return zip(*(self.body(depth) for _ in range(self.random.randint(least, most))), strict=True)

    def sequence(self, depth):
        bodies, references = self.bodies(depth, 1, 3)

        def reference(x, counters):
            for each in references:
                x = each(x, counters)
            return x

        return df.SequentialPipeline(bodies), reference

    def branch(self, depth):
        (guard, decide), (bodies, references) = self.guard(2), self.bodies(depth, 2, 2)
        return df.IfElsePipeline(guard, *bodies), lambda x, c: references[0 if decide(c, x) else 1](x, c)

    def switch(self, depth):
        (guard, decide), (bodies, references) = self.guard(4), self.bodies(depth, 3, 3)
        pipeline = df.SwitchPipeline(guard, dict(enumerate(bodies[:2])), bodies[2])
        return pipeline, lambda x, c: references[min(decide(c, x), 2)](x, c)

    def for_loop(self, depth):
        (body, run), (last, on_cap), (guard, stop) = self.body(depth), self.body(depth - 1), self.guard(2)
        cap, breaks = self.random.randint(-1, 3), self.random.random() < 0.5

        def reference(x, counters):
            for i in range(cap):
                x = run(x, (*counters, i))
                if breaks and stop((*counters, i), x):
                    return x
            return on_cap(x, counters)

        return df.ForLoopPipeline(body, cap, *[guard] * breaks, on_max_loop=last, name=self.name("loop")), reference

    def while_loop(self, depth):
        (body, run), (last, on_cap) = self.body(depth), self.body(0)
        cap = self.random.choice([None, None, 0, 1, 2])
        guard, more = self.logged("guard", lambda i, x: i < 3 and x["n"] % 5)

        def reference(x, counters):
            i = 0
            while cap is None or i < cap:
                if not more((*counters, i), i, x):
                    return x
                x = run(x, (*counters, i))
                i += 1
            return on_cap(x, counters)

        return df.WhileLoopPipeline(body, guard, max_loop=cap, on_max_loop=last, name=self.name("loop")), reference

    def topology(self, depth):
        """Any wiring. Each node has a limit that diverts to a later one, so every run ends."""
        bodies, references = self.bodies(depth - 1, 1, 4)
        names = [self.name("node") for _ in bodies]
        topology, ways, limits = df.Topology(), {}, {}
        for index, name in enumerate(names):
            limits[name] = self.random.randint(0, 3), self.random.choice([*names[index + 1 :], df.END])
            topology.add(name, bodies[index]).limit(name, *limits[name])
        for name in [df.START, *names]:
            targets = [self.random.choice([*names, *names, df.END]) for _ in range(3)]
            if self.random.random() < 0.4:
                topology.edge(name, targets[0])
                ways[name] = targets, lambda counters, x: 0
            else:
                guard, decide = self.guard(3)
                topology.route(name, guard, dict(enumerate(targets[:2])), targets[2])
                ways[name] = targets, decide

        def reference(x, counters):
            at, runs = df.START, Counter()
            while True:
                targets, decide = ways[at]
                at = targets[decide(counters, x)]
                while at is not df.END and runs[at] >= limits[at][0]:
                    at = limits[at][1]
                if at is df.END:
                    return x
                runs[at] += 1
                x = references[names.index(at)](x, counters)

        return topology, reference

    def parallel(self, depth):
        bodies, references = self.bodies(depth, 1, 3)
        pipeline = df.ParallelPipeline(bodies, merge, max_workers=self.random.choice([None, 1, 2]))
        return pipeline, lambda x, c: merge(x, [each(copy.deepcopy(x), c) for each in references])

    def map(self, depth):
        body, run = self.body(depth)

        def items(x):
            return [{"n": x["n"] + k, "log": []} for k in range(x["n"] % 4)]

        pipeline = df.MapPipeline(body, items, merge, max_workers=self.random.choice([None, 1]))
        return pipeline, lambda x, c: merge(x, [run(item, c) for item in items(x)])

    def step(self, depth):
        """The body shares its log with the `x` that the step keeps, and fails on its first attempt."""
        body, run = self.body(depth)

        def fail_once(x):
            if x["tries"] == 1:
                raise Flake
            return x

        def count(x):
            x["tries"] += 1
            return x

        def narrow(x):
            return {"n": x["n"], "log": x["log"], "tries": 0}

        def reference(x, counters):
            given = narrow(x)
            run(count(given), counters)
            return merge(x, [run(count(given), counters)])

        def output(x, result):
            return merge(x, [result])

        return df.Step([count, body, fail_once], input=narrow, output=output, retries=1, retry_on=Flake), reference

    def ask(self, depth):
        question, asked = self.logged("question", lambda x: x["n"])

        def apply(x, answer):
            return merge(x, [{"n": answer, "log": []}])

        return df.Ask(question, apply), lambda x, c: apply(x, answer_to(asked(c, x)))


def merge(x, results):
    for result in results:
        x["n"] = (x["n"] * 7 + result["n"] + len(result["log"])) % 10007
    x["log"].append(len(results))
    return x
