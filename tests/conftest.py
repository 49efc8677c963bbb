import pytest

pytest.register_assert_rewrite("harness")


def pytest_unconfigure(config):
    """End with one line that any CI system can read."""
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors = (len(stats.get(kind, [])) for kind in ("passed", "failed", "error"))
    print(f"{passed} passed, {failed + errors} failed")
