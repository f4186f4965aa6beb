"""What a command's first import of the libraries leaves behind."""

import subprocess
import sys

PROGRAM = """
import gc, warnings
from superred_claims.sps._cli.loading import load_libraries
warnings.filterwarnings("error", "the user's own")
load_libraries()
assert gc.isenabled()
warnings.warn("numpy.ndarray size changed", RuntimeWarning)
warnings.warn("still shown")
warnings.warn("the user's own")
"""


def test_collection_and_the_users_filters_stay_and_numpys_harmless_warning_is_not_shown():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False).stderr
    assert "UserWarning: still shown" in said
    assert "size changed" not in said
    assert "Traceback" in said
    assert said.endswith("UserWarning: the user's own\n")
