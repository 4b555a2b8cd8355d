"""A calculator tool: reads {"expression": "14 * 23"} on standard input and prints the value."""

import ast
import json
import operator
import sys
from collections.abc import Callable
from fractions import Fraction

OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def evaluate(node: ast.expr) -> Fraction:
    """Walks the tree instead of calling eval, since the expression is a model's."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return Fraction(str(number))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -evaluate(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](evaluate(left), evaluate(right))
    raise ValueError("use only numbers and + - * / ( )")


def main() -> None:
    expression = json.load(sys.stdin).get("expression")
    try:
        value = evaluate(ast.parse(str(expression).strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        sys.exit("give `expression`, with only numbers and + - * / ( )")
    except ZeroDivisionError:
        sys.exit("division by zero")
    print(value.numerator if value.denominator == 1 else float(value), end="")


if __name__ == "__main__":
    main()
