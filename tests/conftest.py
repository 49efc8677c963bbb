import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # pytest 6 has no option for this
pytest.register_assert_rewrite("harness")


def pytest_collection_modifyitems(config, items):
    from harness import IS_MUSL, LEFT_OUT
    unwanted = LEFT_OUT if IS_MUSL else ["test_musl.py"]
    dropped = [item for item in items if any(part in item.nodeid for part in unwanted)]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def pytest_unconfigure(config):
    """End with one line that any CI system can read."""
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors = (len(stats.get(kind, [])) for kind in ("passed", "failed", "error"))
    print(f"{passed} passed, {failed + errors} failed")
