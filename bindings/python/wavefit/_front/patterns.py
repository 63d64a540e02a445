"""Rewrites `match` as `if`, where its patterns are constants, alternatives, sequences and names."""

import ast


class _Unsupported(Exception):
    pass


class MatchAsIf(ast.NodeTransformer):
    """A `match` with another pattern stays, and is reported if the kernel reaches it."""

    def visit_Match(self, node: ast.Match) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        name = f"the subject on line {node.lineno}"
        chain: list[ast.stmt] = []
        try:
            for case in reversed(node.cases):
                tests = [_test(case.pattern, ast.Name(name, ast.Load())), *filter(None, [case.guard])]
                chain = [_placed(ast.If(ast.BoolOp(ast.And(), tests), case.body, chain), case.pattern)]
        except _Unsupported:
            return node
        return [_placed(ast.Assign([ast.Name(name, ast.Store())], node.subject), node.subject), *chain]


def _placed(statement: ast.stmt, at: ast.AST) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, at))


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Eq()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchOr):
        return ast.BoolOp(ast.Or(), [_test(own, subject) for own in pattern.patterns])
    if isinstance(pattern, ast.MatchSequence):
        length = ast.Call(ast.Attribute(subject, "__len__", ast.Load()), [], [])
        items = (ast.Subscript(subject, ast.Constant(place), ast.Load()) for place in range(len(pattern.patterns)))
        fits = ast.Compare(length, [ast.Eq()], [ast.Constant(len(pattern.patterns))])
        return ast.BoolOp(ast.And(), [fits, *map(_test, pattern.patterns, items)])
    if isinstance(pattern, ast.MatchAs):
        test = _test(pattern.pattern, subject) if pattern.pattern else ast.Constant(True)
        if pattern.name is None:
            return test
        # A tuple of one is true, whatever it holds.
        binding = ast.Tuple([ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)], ast.Load())
        return ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), binding)), test])
    raise _Unsupported
