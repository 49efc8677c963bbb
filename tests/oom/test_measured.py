import re

import pytest
from harness import build, scenarios, succeed

SOURCE = "oom/measured.c"


@pytest.mark.parametrize("name", scenarios(SOURCE))
def test_what_the_limit_counts(name):
    succeed(build(SOURCE), name, LIMIT="64M", OOM_HANDLER="off", SAMPLE="off")


def test_the_report_names_the_limit_and_untouched_blocks():
    done = succeed(build(SOURCE), "untouched_blocks_do_not_hide_memory_outside_malloc", LIMIT="64M")
    assert "  limit    64.0 MiB (67108864 bytes) for this process" in done.stderr
    granted = re.search(r"  granted  (\S+) MiB that is not resident", done.stderr)[1]
    assert float(granted) == pytest.approx(20, abs=1)
