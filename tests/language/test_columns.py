"""Inside a model, a column's statistics mean what they do in its own library."""

import numpy as np
import pandas as pd
import pytest

from ppl import VarInfo, model


def statistics(table):
    return [table.x.std(), table.x.var(), np.std(table.x), table.x.var(ddof=0)]


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.to_xarray])
def test_spreads_are_those_outside_the_model(convert):
    table = convert(pd.DataFrame({"x": [1.0, 2.0, 2.0, 7.0]}))
    seen = []

    @model
    def look(table):
        seen.append([*statistics(table), table.std(axis=0)[0], table.x.nunique()])

    VarInfo(look(table))
    assert seen[0] == pytest.approx([*map(float, statistics(table)), float(table.x.std()), 3])
