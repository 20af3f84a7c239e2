"""Mistakes that the built-in templates could make on a path that no other test renders."""

from jinja2 import Environment, nodes

from monitor.report.templating import BUILT_IN


def has_outer_space(node, end):
    if isinstance(node, nodes.CondExpr):
        return any(has_outer_space(branch, end) for branch in (node.expr1, node.expr2))
    if isinstance(node, nodes.Concat):
        return has_outer_space(node.nodes[end], end)
    return isinstance(node, nodes.Const) and str(node.value)[end:][:1] == " "


def lost_spaces(text):
    """The lines with an expression that begins or ends with a space, which rendering trims."""
    return [
        part.lineno
        for output in Environment().parse(text).find_all(nodes.Output)
        for part in output.nodes
        if has_outer_space(part, 0) or has_outer_space(part, -1)
    ]


def test_no_space_between_words_is_lost_to_trimming():
    assert lost_spaces('a{{ " b" if c }}\n{{ d ~ ", " }}\n{{ "e f" }}') == [1, 2]
    found = {path.name: lost_spaces(path.read_text()) for path in BUILT_IN.glob("*.j2")}
    assert {name: lines for name, lines in found.items() if lines} == {}
