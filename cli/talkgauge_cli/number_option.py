"""A number on the command line."""

import math
from typing import Any

import click


class Number(click.FloatRange):
    """Like click's range, which lets `nan` and `inf` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number
