"""Random functions whose captured objects change between calls, checked against the plain ones.

Usage: python tests/python/random_state.py SEED COUNT
"""

import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

import tilestitch as ts

CALLS = 12

PRELUDE = """
import collections, dataclasses, enum, functools, types, typing
import numpy as np

class Base:
    shared = 1
    def method(self, k=1):
        return self.shared * k

class Plain(Base):
    def __init__(self, v):
        self.v = v
    @property
    def twice(self):
        return self.v * 2
    def method(self, k=1):
        return super().method(k) + self.v
    def __call__(self):
        return self.v + G
    def __getitem__(self, k):
        return self.v * k

class Slotted(Base):
    __slots__ = ("v",)
    __init__, twice = Plain.__init__, Plain.twice
    __call__, __getitem__ = Plain.__call__, Plain.__getitem__

@dataclasses.dataclass
class Data(Base):
    v: object
    extra: int = dataclasses.field(default_factory=lambda: 1)
    twice, __call__, __getitem__ = Plain.twice, Plain.__call__, Plain.__getitem__

class Attributes(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]

class Named(typing.NamedTuple):
    v: object

class Mode(enum.Enum):
    A, B = 1, 2

def helper(k=1):
    return G * k

def other_helper(k=1):
    return G - k

def through(obj):
    return obj.v

G, mode = 1, Mode.A
o, p = Plain(1), Data(2)
table, items, members = {"a": 1}, [1, 2], {1}
recent, attributes, named = collections.deque([1], 3), Attributes(a=1), Named(1)
space, module = types.SimpleNamespace(v=1, inner=[o]), types.ModuleType("module")
module.v = 1
get, bound, partial = table.get, o.method, functools.partial(helper, k=2)
"""

# OBJ stands for an instance, and VALUE for a number or an array.
READS = [
    *("G", "cell", "default", "helper()", "helper(2)", "partial()", "bound()", "module.v"),
    *("OBJ.v", "OBJ.twice", "OBJ.shared", "OBJ.method()", "OBJ()", "OBJ[3]", "through(OBJ)"),
    *("getattr(OBJ, 'note', 7)", "hasattr(OBJ, 'note')", "isinstance(OBJ, Plain)", "(OBJ is OBJ)"),
    *("Base.shared", "Plain(G).method()", "Data(G).twice", "Slotted(2)()", "Data(1).shared"),
    *("table['a']", "table.get('b', 3)", "get('b', 4)", "('b' in table)", "sum(table.values())"),
    *("len(table)", "items[-1]", "len(items)", "sum(v * 2 for v in items)", "(2 in members)"),
    *("sum(map(helper, items))", "len(members)", "recent[0]", "sum(recent)", "attributes.a"),
    *("attributes.get('b', 2)", "named.v", "named[0]", "space.v", "mode.value", "(mode is Mode.A)"),
    "sum(each.v for each in space.inner)",
]
CHANGES = [
    *("G = VALUE", "set_cell(VALUE)", "f.__defaults__ = (VALUE,)", "module.v = VALUE"),
    *("helper.__defaults__ = (VALUE,)", "partial.keywords['k'] = VALUE", "bound = OBJ.method"),
    "helper.__code__, other_helper.__code__ = other_helper.__code__, helper.__code__",
    *("OBJ.v = VALUE", "OBJ.note = VALUE", "vars(OBJ).pop('note', 0)", "OBJ.shared = VALUE"),
    *("OBJ.method = lambda k=1: 9", "vars(OBJ).pop('method', 0)", "Base.shared = VALUE"),
    *("type(OBJ).shared = VALUE", "Base.method = lambda self, k=1: k + NUMBER"),
    "type(OBJ).twice = property(lambda self: self.v * NUMBER)",
    "type(OBJ).__call__ = lambda self: NUMBER",
    "type(OBJ).__getitem__ = lambda self, k: k * NUMBER",
    *("o = CLASS(VALUE)", "p = CLASS(VALUE)", "argument = CLASS(VALUE)", "o = OBJ", "p = OBJ"),
    *("argument = OBJ", "space.inner[0] = OBJ", "space.inner[1:] = [CLASS(VALUE)]"),
    *("table['a'] = VALUE", "table['b'] = VALUE", "table.pop('b', 0)", "table = {'a': VALUE}"),
    *("items[-1] = VALUE", "items[2:] = [VALUE]", "items.reverse()", "members ^= {NUMBER}"),
    *("recent.append(VALUE)", "attributes['a'] = VALUE", "attributes['b'] = VALUE"),
    *("named = Named(VALUE)", "space.v = VALUE", "mode = Mode(3 - mode.value)", "W += 1"),
]
STATEMENTS = [
    "y = y + READ",
    "y = y * 2 - READ * READ",
    "y[1:] += (x * READ)[:-1]",
    "for i in range(2):\n    y = y + i * READ",
    "if x[0] > NUMBER:\n    y = y - READ",
    "y = y + (lambda: READ)()",
]
CHOICES = {
    "READ": READS,
    "OBJ": ["o", "p", "argument", "space.inner[0]"],
    "CLASS": ["Plain", "Slotted", "Data"],
    "VALUE": ["NUMBER", "NUMBER", "NUMBER.5", "np.float64(NUMBER)", "W", "np.arange(4.0) + NUMBER"],
    "NUMBER": ["0", "1", "2", "3"],
}


def fill(text, rng):
    for word, choices in CHOICES.items():
        while word in text:
            text = text.replace(word, rng.choice(choices), 1)
    return text


def script_for(seed):
    """A module that defines `f`, and `changes`, a function to call before each call of it."""
    rng = random.Random(seed)
    body = "\n".join(fill(rng.choice(STATEMENTS), rng) for _ in range(rng.randint(1, 5)))
    lines = [PRELUDE, "W, argument = np.ones(4), Plain(3)", "def make():", "    cell = 1"]
    lines += ["    def set_cell(value):", "        nonlocal cell", "        cell = value"]
    lines += ["    def f(x, argument, default=1):", "        y = x * 1"]
    lines += [f"        {line}" for line in (*body.split("\n"), "return y")]
    lines += ["    return f, set_cell", "f, set_cell = make()", "changes = []"]
    for _ in range(CALLS):
        lines += ["@changes.append", "def change():"]
        lines += ["    global G, W, mode, o, p, argument, table, members, named, bound"]
        lines += [f"    {fill(change, rng)}" for change in rng.sample(CHANGES, rng.randint(1, 6))]
    return "\n".join(lines) + "\n"


def check_seed(seed, folder):
    """Gives the number of calls whose result differed from that of the call before."""
    path = Path(folder) / f"state{seed}.py"
    path.write_text(script_for(seed))
    namespace = runpy.run_path(path)
    f, x = namespace["f"], np.arange(1.0, 5)
    compiled, last, differences = ts.jit(f), None, 0
    for call, change in enumerate(namespace["changes"]):
        argument = f.__globals__["argument"]
        with ts.options(interpret=True):
            got = compiled(x, argument)
        want = f(x, argument)
        np.testing.assert_array_equal(got, want, f"call {call} of {path}", strict=True)
        differences += last is not None and not np.array_equal(last, want)
        last = want
        change()
    return differences


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    folder = tempfile.mkdtemp()
    differences = 0
    for seed in range(first, first + count):
        differences += check_seed(seed, folder)
        (Path(folder) / f"state{seed}.py").unlink()
    Path(folder).rmdir()
    print(f"{count} functions agree; {differences} calls saw a change")
