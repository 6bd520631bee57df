"""Small specs and results for the planner's tests."""

import json

import numpy as np
import pandas as pd


def spec(parameters, top="", rest="[objectives.y]"):
    sections = "\n".join(f"[parameters.{name}]\n" + keys.replace("; ", "\n") for name, keys in parameters.items())
    return f'name = "test"\n{top}\n{sections}\n{rest}\n'


UNIT = 'type = "number"; range = [0, 1]'
PLANE = {"a": UNIT, "b": UNIT}


def mixture(components, keys):
    return f'type = "composition"; components = {json.dumps(components)}; {keys}'


def plane(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=["a", "b"])


def bowl(table):
    return -((table.a - 0.3) ** 2) - (table.b - 0.7) ** 2


def account(campaign):
    return campaign._workspace.record.batches[-1].account
