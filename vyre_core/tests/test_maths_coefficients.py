"""The generated constants, against the script that derives them."""

import runpy
from pathlib import Path

from vyre_core.maths import coefficients

SCRIPT = Path(__file__).parents[2] / "scripts" / "derive_coefficients.py"


def test_the_coefficients_are_what_the_script_derives():
    derived = runpy.run_path(str(SCRIPT))["module"]()
    assert Path(coefficients.__file__).read_text() == derived
