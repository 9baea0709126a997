"""Generated programs pass a cap about, and are run with every answer. No run may be given more than the bound."""

import itertools
import os
import random
import types

import pytest

from dataflow.analysis.checking.statements import check_module
from dataflow.analysis.frameworks.detection import libraries_in
from dataflow.syntax.modules import Module, Project

PROGRAMS = int(os.environ.get("DATAFLOW_SETTING_PROGRAMS", 100))
ANSWERS = 5

HELPERS = """
LIMIT = 3
SHARED = {{"max_turns": 4}}

class Box:
    def __init__(self, turns=6):
        self.turns = turns
        self.options = {{"max_turns": 2}}
    def loosen(self):
        self.turns = {0}
    @property
    def twice(self):
        return self.turns and self.turns * 2

def put(options, value):
    options["max_turns"] = value

def same(value):
    return value

def spread(**options):
    return options

def reset():
    global LIMIT
    LIMIT = {0}

def main():
    n, box, a, b = 5, Box(), {{"max_turns": 7}}, {{}}
"""
NUMBERS = """None 1 8 30 n n LIMIT box.turns box.twice same(n) (n~or~9) (n~and~12) (2~if~n~is~None~else~n)
    a.get("max_turns") b.get("max_turns",11) SHARED.get("max_turns") (n~if~flip()~else~40)
    (LIMIT~if~LIMIT~else~13)""".split()
DICTS = """a a b b SHARED box.options {} dict(a) a.copy() {**a,**b} (b|a) same(b) spread(**a) spread(max_turns=#)
    {"max_turns":#} dict(b,max_turns=#) (a~if~flip()~else~b) (b~or~a) [a,b][flip()]""".split()
STATEMENTS = """n=# n=# a=@ b=@ box=Box(#) box.turns=# box.options=@ box.loosen() reset() put(@,#) @["max_turns"]=#
    @.update(@) @.update(max_turns=#) @.pop("max_turns",0) @.setdefault("max_turns",#) @.clear() a|=@ a,b=b,a
    (lambda:put(a,#))() setattr(box,"turns",#)""".split()
OPENINGS = ["if flip():", "if n:", "if n is None:", "for _ in range(2):"]


def filled(text, chooser):
    while "#" in text or "@" in text:
        text = text.replace("#", chooser.choice(NUMBERS), 1).replace("@", chooser.choice(DICTS), 1)
    return text.replace("~", " ")


def program(seed):
    chooser = random.Random(seed)
    lines = [filled(chooser.choice(STATEMENTS), chooser) for _ in range(chooser.randrange(5))]
    run = filled(f"Runner.run_sync({chooser.choice(['**@', '**@', 'max_turns=#'])})", chooser)
    lines.insert(chooser.choice([len(lines), len(lines), chooser.randint(0, len(lines))]), run)
    body, depth = "", 1
    for line in lines:
        depth = chooser.randint(1, depth)
        if chooser.random() < 0.3:
            body += "    " * depth + chooser.choice(OPENINGS) + "\n"
            depth += 1
        body += "    " * depth + line + "\n"
    return HELPERS.format(chooser.choice([None, 50])) + body


def caps_given(source):
    given = set()
    runner = types.SimpleNamespace(run_sync=lambda max_turns=10: given.add(max_turns))
    for answers in itertools.product((False, True), repeat=ANSWERS):
        names = {"Runner": runner, "flip": itertools.cycle(answers).__next__}
        exec(f"{source}\nmain()\nmain()", names)
    return given


@pytest.mark.parametrize("first", range(0, PROGRAMS, 100))
def test_no_run_is_given_more_than_its_bound(first):
    proved = 0
    for seed in range(first, first + 100):
        source, project = program(seed), Project()
        text = f"from agents import Runner\nfrom outside import flip\n{source}"
        module = project.add(Module("app.py", project, lambda _, text=text: text))
        report, is_faulty = check_module(module, project, libraries=libraries_in(project))
        (loop,), given = [one for one in report.loops if one.origin == "framework"], caps_given(source)
        assert not is_faulty, (loop.reason, source)
        assert loop.verdict != "bounded" or None not in given, source
        if isinstance(loop.bound, int):
            assert all(one <= loop.bound for one in given - {None}), source
            proved += 1
    assert proved >= 20
