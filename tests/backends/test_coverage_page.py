import numpy as np
import pytest

from tests.backends.coverage_page import PAGE, page


@pytest.mark.skipif(not hasattr(np, "unstack"), reason="the page lists functions of NumPy 2.1")
def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run python -m tests.backends.coverage_page"
