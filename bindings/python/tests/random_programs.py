"""Writes random Python programs, whose `main` is a kernel and a plain function alike.

Integers stay small, and floats stay multiples of a quarter, so both must agree exactly. A name's first letter is its kind.
"""

import random
import re

INT, FLOAT, VECTOR, ARRAY, MATRIX, LIST, GRID, STRUCT, DICT, TUPLE = KINDS = "nfwvmlgsdt"
# Python changes these in place, so two names can share one.
MUTABLE = ARRAY + MATRIX + LIST + GRID + STRUCT + DICT

HEAD = """import dataclasses, math
import numpy as np
import wavefit as wf

@dataclasses.dataclass
class Body:
    n: int
    l: list

    @property
    def size(self):
        return self.n + self.l[0]

    def __add__(self, other):
        return Body((self.n + other.n) % 97, [self.l[1], other.l[2], 1])
"""


class Scope:
    """The names that can be read and assigned at some place, and the statements that can stand there."""

    def __init__(self, names=(), fixed=(), result=None, in_loop=False, in_main=False, in_parallel=False):
        self.names, self.fixed = list(names), list(fixed)
        self.result, self.in_loop, self.in_main, self.in_parallel = result, in_loop, in_main, in_parallel

    def inner(self, **changes):
        return Scope(**vars(self) | changes)

    def of(self, kind, with_fixed=True):
        return [name for name in self.names + self.fixed * with_fixed if name[0] == kind]


class Writer:
    """Every function gets `x`, four integers in memory. `main` also has `rows` of those, and `points` of vectors."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        # Each is a name, the kinds of its parameters, and the kind of its result.
        self.helpers = []
        # Most programs share little, since a change to what is shared may be refused.
        self.sharing = self.random.choice([0, 0.1, 0.3, 0.7])
        self.kinds = [INT, *self.random.sample(KINDS, self.random.randint(1, 5))]

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def fill(self, template, scope, depth):
        """Replaces `<k>` by a value of the kind `k` that is only read, and `<K>` by one that may be kept.

        `<c>` is a condition, and `<3>` an index below 3.
        """

        def filled(hole):
            if hole[1].isdigit():
                return self.index(scope, int(hole[1]), depth)
            return self.value(scope, hole[1].lower(), depth, is_kept=hole[1].isupper())

        return re.sub(r"<(\w)>", filled, template)

    def index(self, scope, length, depth):
        if self.chance(0.5):
            return str(self.random.randrange(-length, length))
        return f"{self.value(scope, INT, depth - 1)} % {length}"

    def value(self, scope, kind, depth=2, is_kept=False):
        may_share = not (is_kept and kind in MUTABLE) or self.chance(self.sharing)
        names = scope.of(kind) if may_share else []
        if names and self.chance(0.85 if depth <= 0 else 0.3):
            return self.pick(*names)
        if depth <= 0:
            return self.fill(self.pick(*LEAVES[kind]), scope, depth - 1)
        helpers = [own for own in self.helpers if own[2] == kind]
        if helpers and self.chance(0.3):
            return self.call(scope, self.pick(*helpers), depth - 1)
        if kind != "c" and self.chance(0.1):
            own = kind.upper() if is_kept else kind
            return self.fill(f"(<{own}> if <c> else <{own}>)", scope, depth - 1)
        if kind == INT and self.chance(0.03) and (targets := scope.of(INT, with_fixed=False)):
            return f"({self.pick(*targets)} := {self.value(scope, INT, depth - 1)} % 97)"
        forms = FORMS[kind] + (SHARED.get(kind, []) if may_share else [])
        forms = forms + (POINTS.get(kind, []) if scope.in_main else [])
        form = self.pick(*[own for own in forms if self.suits(own, kind)] or LEAVES[kind])
        if " for " in form:
            # Python allows no `:=` in the sequence of a comprehension, and a kernel none that reaches out of one.
            scope = scope.inner(names=[], fixed=scope.names + scope.fixed)
        return self.fill(form, scope, depth - 1)

    def suits(self, form, kind):
        return all(own in (*self.kinds, kind) for own in KINDS if f"<{own}>" in form.lower())

    def call(self, scope, helper, depth):
        name, parameters, _ = helper
        arguments = [self.value(scope, kind, depth, is_kept=True) for kind in parameters]
        if name.startswith("method"):
            return f"{arguments[0]}.{name}({', '.join(['x', *arguments[1:]])})"
        return f"{name}({', '.join(['x', *arguments])})"

    def block(self, scope, depth, most=3):
        return [f"    {line}" for _ in range(self.random.randint(1, most)) for line in self.statement(scope, depth)]

    def statement(self, scope, depth):
        choice = self.random.random()
        if depth > 0 and choice < 0.3:
            return self.compound(scope, depth - 1)
        if choice < 0.45:
            return [self.define(scope, self.pick(*self.kinds))]
        if choice < 0.55:
            forms = STORES + POINT_STORES * scope.in_main + REDUCTIONS * 2 * scope.in_parallel
            return [self.fill(self.pick(*forms), scope, 2)]
        if choice < 0.6 and self.helpers:
            return [self.call(scope, self.pick(*self.helpers), 1)]
        if choice < 0.65 and (jumps := self.jumps(scope)):
            return [self.fill("if <c>:", scope, 1), f"    {self.fill(self.pick(*jumps), scope, 1)}"]
        if not scope.names:
            return [self.define(scope, INT)]
        name = self.pick(*scope.names)
        kind, other = name[0], self.pick(*scope.of(name[0], with_fixed=False))
        forms = [f"@ = <{kind.upper()}>" + REDUCED.get(kind, ""), "@, $ = $, @", *CHANGES[kind] * 2]
        form = self.pick(*[own for own in forms if self.suits(own, kind)])
        return self.fill(form.replace("@", name).replace("$", other), scope, 2).split("; ")

    def jumps(self, scope):
        returns = [f"return <{scope.result.upper()}>" + REDUCED.get(scope.result, "")] if scope.result else []
        return returns + ["continue"] * (scope.in_loop or scope.in_parallel) + ["break"] * scope.in_loop

    def define(self, scope, kind):
        line = f"{(name := self.fresh(kind))} = {self.value(scope, kind, is_kept=True)}{REDUCED.get(kind, '')}"
        scope.names.append(name)
        return line

    def compound(self, scope, depth):
        choice, body = self.random.random(), scope.inner(in_loop=True)
        if choice < 0.4:
            lines = [self.fill("if <c>:", scope, 2), *self.block(scope.inner(), depth)]
            if self.chance(0.2):
                lines += [self.fill("elif <c>:", scope, 1), *self.block(scope.inner(), depth)]
            return lines + (["else:", *self.block(scope.inner(), depth)] if self.chance(0.5) else [])
        if choice < 0.45:
            cases = [[f"case {own}:", *self.block(scope.inner(), depth, 2)] for own in ("0", "1 | 3", "_")]
            return [self.fill("match <n> % 5:", scope, 1), *(f"    {line}" for case in cases for line in case)]
        if choice < 0.55 and scope.in_main and not scope.in_loop:
            return self.parallel(scope, depth)
        if choice < 0.65:
            body.fixed.append(counter := self.fresh(INT))
            head = [self.fill(f"{counter} = <n> % 4", scope, 1), f"while {counter} > 0:", f"    {counter} -= 1"]
        else:
            kinds, sequence = self.pick(*[own for own in LOOPS if self.suits(own[1], INT)])
            if any(kind in MUTABLE for kind in kinds) and not self.chance(self.sharing):
                kinds, sequence = LOOPS[0]
            names = list(map(self.fresh, kinds))
            head = [f"for {', '.join(names)} in {self.fill(sequence, scope, 1)}:"]
            body.names += names
        return head + self.block(body, depth) + (["else:", *self.block(scope.inner(), 0)] if self.chance(0.15) else [])

    def parallel(self, scope, depth):
        """Each iteration takes a row for its `x`."""
        index, outer = self.fresh(INT), [name for name in scope.names + scope.fixed if name[0] not in MUTABLE]
        body = self.block(Scope(fixed=[*outer, index], in_parallel=True), depth, 4)
        return [f"for {index} in wf.parallel(len(rows)):", *(re.sub(r"\bx\b", f"rows[{index}]", own) for own in body)]

    def helper(self, is_method):
        parameters = [STRUCT] * is_method + self.random.choices(self.kinds, k=self.random.randint(0, 2))
        name, result = self.fresh("method" if is_method else "helper"), self.pick(INT, *parameters, *self.kinds)
        scope = Scope(map(self.fresh, parameters), result=result)
        head = f"def {name}({', '.join([*scope.names[:is_method], 'x', *scope.names[is_method:]])}):"
        lines = [head, *self.block(scope, 1), f"    {self.fill(self.jumps(scope)[0], scope, 1)}"]
        self.helpers.append((name, parameters, result))
        return lines + [f"Body.{name} = {name}"] * is_method

    def program(self):
        helpers = [self.helper(STRUCT in self.kinds and self.chance(0.4)) for _ in range(self.random.randint(0, 3))]
        scope = Scope(["n0"], in_main=True)
        main = ["def main(x, rows, points, counts, n0):", "    total, peak = 0, 0"]
        main += [f"    {self.define(scope, kind)}" for kind in self.kinds] + self.block(scope, 3, 7)
        results = [RESULTS.get(name[0], "@").replace("@", name) for name in scope.names if self.chance(0.7)]
        main.append(f"    return {', '.join(['total', 'peak', *results])}")
        return "\n\n".join([HEAD, *map("\n".join, (*helpers, main))]) + "\n"


LEAVES = {
    INT: ["x[0]", "x[1]", "x[2]", "x[-1]", "0", "1", "2", "(-3)", "7"],
    FLOAT: ["0.25", "(-1.5)", "(x[2] / 4)"],
    "c": ["(<n> > <n>)", "(<n> % 2 == 0)"],
    VECTOR: ["wf.Vector(<n>, <n>, 2)"],
    ARRAY: ["np.array([<n>, 1, <n>])"],
    MATRIX: ["np.array([[<n>, 1, 2], [0, <n>, 3], [4, 5, <n>]])"],
    LIST: ["[<n>, <n>, 3]"],
    GRID: ["[[<n>, 1, 2], [3, <n>, 4]]"],
    STRUCT: ["Body(<n>, [1, <n>, 2])"],
    DICT: ["{'a': <n>, 'b': 5}"],
    TUPLE: ["(<n>, <f>)"],
}
FORMS = {
    INT: [
        *("(<n> + <n>)", "(<n> - <n>)", "(<n> * <n> % 97)", "(-<n>)", "(~<n>)", "abs(<n>)", "int(<c>)", "x[<4>]"),
        *("(<n> // (<n> % 5 + 1))", "(<n> % (-1 - <n> % 7))", "(<n> // 4)", "(<n> % -8)", "divmod(<n>, 3)[<2>]"),
        *("(<n> & <n>)", "(<n> | <n>)", "(<n> ^ <n>)", "(<n> >> <n> % 4)", "(<n> << <n> % 3)"),
        *("((<n> % 5 - 2) ** (<n> % 4))", "min(<n>, <n>)", "max(<n>, <n>, <n>)", "(<n> or <n>)", "(<n> and <n>)"),
        *("int(<f>)", "round(<f>)", "math.floor(<f>)", "math.gcd(<n>, <n>)", "np.clip(<n>, -5, 20)"),
        *("sum(k * <n> % 7 for k in range(<n> % 4))", "sum([k + <n> for k in (1, 2)], <n>)", "x[1:].sum()"),
        *("(lambda k, j=<n>: k - j)(<n>)", "<w>[<3>]", "<w>.y", "(<w>.dot(<w>) % 97)", "<w>.sum()", "<w>.max()"),
        *("<v>[<3>]", "(<v> @ <v> % 97)", "<v>.sum()", "np.min(<v>)", "<m>[<3>, <3>]", "<m>[<3>][<3>]", "<m>.trace()"),
        *("<l>[<3>]", "sum(<l>)", "max(<l>)", "min(<l>, key=abs)", "<g>[<2>][<3>]", "<s>.n", "<s>.size", "<s>.l[<3>]"),
        *("<d>['a']", "<d>.get('b')", "sum(<d>.values())", "<t>[0]"),
    ],
    FLOAT: [
        *("(<f> + <f>)", "(<f> - <n>)", "(<f> * <n> % 16)", "(<n> / 4)", "(<f> // 0.75)", "(<f> % -1.25)", "abs(<f>)"),
        *("float(<n>)", "max(<f>, <f>)", "(1.0 * 2 ** (int(<n>) % 5 - 2))", "<t>[1]"),
    ],
    "c": [
        *("(<n> < <n>)", "(<n> != <n>)", "(<n> <= <n> < <n>)", "(<f> >= <n>)", "(not <c>)", "(<c> and <c>)"),
        *("(<c> or <c>)", "(<n> in (1, 2, <n>))", "(<n> in <l>)", "(<l> < <l>)", "(<t> == <t>)", "bool(<n>)"),
        *(
            "any(<n> > k for k in range(3))",
            "all([<n> != k for k in (0, 1)])",
            "(<v> > <n>).any()",
            "(<w> < <w>).all()",
        ),
    ],
    VECTOR: [
        *("(<w> + <w>)", "(<w> * <n> % 97)", "(<n> - <w>)", "(-<w>)", "<w>.zxy", "(<w>.cross(<w>) % 97)", "abs(<w>)"),
        *("wf.Vector(<n>, <n>, <n>)", "wf.Vector(<v>)", "wf.select(<w> > 3, <w>, <n>)", "wf.min(<w>, <n>)"),
    ],
    ARRAY: [
        *("(<v> + <v>)", "(<v> * <n> % 97)", "(-<v>)", "(<m> @ <v> % 97)", "np.array(<l>)", "np.array(<v>)"),
        *("(x[1:4] + <n>)", "np.maximum(<v>, <n>)", "np.where(<v> > 2, <v>, <n>)", "np.array(<w>)"),
    ],
    MATRIX: [
        "(<m> - <m>)",
        "(<m> @ <m> % 97)",
        "(np.outer(<v>, <v>) % 97)",
        "np.array([<v>, <v>, <v>])",
        "(<m>.T + 1)",
    ],
    LIST: ["[<n>, <n>, <n>]", "[k + <n> for k in <l>]", "sorted(<l>)", "<l>[::-1]", "(<l>[1:] + [<n>])", "list(<v>)"],
    GRID: ["[<L>, <L>]", "[list(k) for k in <g>]"],
    STRUCT: ["Body(<n>, <L>)", "Body(l=<L>, n=<n>)", "(<s> + <s>)"],
    DICT: ["{'a': <n>, 'b': <n>}", "{**<d>, 'b': <n>}", "dict(<d>)"],
    TUPLE: ["(<n>, <f>)", "max(<t>, <t>)"],
}
# These give what something else holds too.
SHARED = {
    ARRAY: ["<m>[<3>]", "<m>[:, <3>]", "<v>[::-1]", "np.asarray(<v>)"],
    MATRIX: ["<m>.T"],
    LIST: ["<g>[<2>]", "<s>.l"],
    GRID: ["([<l>] * 2)", "<g>[::-1]"],
    STRUCT: ["dataclasses.replace(<s>, n=<n>)"],
}
POINTS = {INT: ["points[<2>, <3>]", "points[<2>].z", "rows[<3>, <4>]"], VECTOR: ["points[<2>]"] * 3}
REDUCED = {INT: " % 97", FLOAT: " % 16"}
CHANGES = {
    INT: ["@ += <n> % 9", "@ -= <n> % 9", "@ ^= <n> % 64", "@ //= 2", "@ = $ = <n> % 97", "@, x[<4>] = <n> % 97, $"],
    FLOAT: ["@ += <f> % 4", "@ -= <n> % 4"],
    VECTOR: ["@ += <w> % 9", "@[<3>] = <n> % 97", "@ %= 5"],
    ARRAY: ["@ += <v> % 9", "@ -= <n> % 9", "@[<3>] = <n> % 97", "@[<3>] += <n> % 9", "@[1:] = <v>[:2] % 97"],
    MATRIX: ["@ += 1", "@[<3>, <3>] = <n> % 97", "@[<3>][<3>] -= <n> % 9", "@[<3>] += <v> % 9", "@[:, <3>] = <v> % 97"],
    LIST: ["@[<3>] = <n> % 97", "@[<3>] += <n> % 9", "@.reverse()", "@[0], @[<3>] = @[1], $[2]", "@[:] = <l>"],
    GRID: ["@[<2>][<3>] = <n> % 97", "@[<2>][<3>] += <n> % 9", "@[<2>] = <L>", "@[<2>].reverse()", "@.reverse()"],
    STRUCT: ["@.n = <n> % 97", "@.n += <n> % 9", "@.l[<3>] -= <n> % 9", "@.l = <L>", "@ += <s>"],
    DICT: ["@['a'] = <n> % 97", "@['b'] += <n> % 9", "@ |= {'a': <n> % 97}"],
    TUPLE: ["@ = $[0], <f> % 16"],
}
STORES = ["x[<4>] = <n> % 97", "x[<4>] += <n> % 9", "x[<4>] ^= <n> % 64", "x[<4>], x[<4>] = x[<4>], <n> % 97"]
STORES += ["x[:2] += <n> % 9", "x[1:4] = x[:3] % 97"]
POINT_STORES = ["points[<2>] = <w> % 97", "points[<2>] += <w> % 9", "points[<2>, <3>] -= <n> % 9", "rows[<3>] += 1"]
REDUCTIONS = ["total += <n>", "total = total - <n>", "peak = max(peak, <n>)", "counts[<4>] += <n> % 9"]
LOOPS = [
    (INT, "range(<n> % 4)"),
    (INT, "range(<n> % 4)"),
    (INT, "range(2)"),
    (INT, "range(5, <n> % 3, -2)"),
    (INT, "wf.static(range(2))"),
    (INT, "x[2:]"),
    (INT, "(<n>, <n>)"),
    (INT, "<l>"),
    (INT, "<v>"),
    (INT, "<w>"),
    (INT + INT, "enumerate(<l>)"),
    (INT + INT, "zip(range(<n> % 4), <l>)"),
    (INT, "reversed(<l>)"),
    (INT + INT, "zip(<v>, <l>)"),
    (INT, "(k + 1 for k in <l>)"),
    (INT, "<s>.l"),
    (LIST, "<g>"),
    (ARRAY, "<m>"),
    (STRUCT, "[<S>, <S>]"),
]
RESULTS = {STRUCT: "@.n, @.l", DICT: "@['a'], @['b']"}
