"""The state, operators and flows that `correct.py` and `mistakes.py` put together."""

from dataclasses import dataclass
from typing import TypedDict

import dataflow as df


@dataclass
class Draft:
    text: str = ""
    score: int = 0


class Tally(TypedDict):
    n: int


def write(x: Draft) -> Draft:
    return Draft(x.text + "w", x.score + 1)


async def review(x: Draft) -> Draft:
    return x


def reply(x: Draft | None = None) -> Draft:
    return x or Draft()


def forget(x: Draft) -> None:
    x.score += 1


def render(x: Draft) -> str:
    return x.text


def parse(x: str) -> Draft:
    return Draft(x)


def shout(x: str) -> str:
    return x.upper()


def words(x: Draft) -> list[str]:
    return x.text.split()


def join(x: Draft, results: list[str]) -> Draft:
    return Draft(" ".join(results))


def amend(x: Draft, answer: str) -> Draft:
    return Draft(answer, x.score)


def count(x: Tally) -> Tally:
    return {"n": x["n"] + 1}


def is_good(x: Draft) -> bool:
    return x.score > 2


def is_poor(i: int, x: Draft) -> bool:
    return x.score < 3


async def is_judged_poor(i: int, x: Draft) -> bool:
    return x.score < 3


def is_short(i: int, x: str) -> bool:
    return len(x) < 3


@df.flow
def refine(task: str, rounds: int = 2) -> Draft:
    return Draft(task, rounds)


@df.flow
async def fetch(task: str) -> Draft:
    return Draft(task)


class Agent:
    @df.flow
    def solve(self, task: str) -> int:
        return len(task)

    @df.flow
    async def asolve(self, task: str) -> int:
        return len(task)

    @classmethod
    @df.flow
    def make(cls, task: str) -> int:
        return len(task)

    @staticmethod
    @df.flow
    def size(task: str) -> int:
        return len(task)
