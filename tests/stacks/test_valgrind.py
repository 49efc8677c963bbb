import pytest
from harness import SHARED, build, succeed


@pytest.mark.parametrize("name", ["through_a_plugin", "in_a_thread"])
def test_memcheck_finds_no_fault_in_sampling(name, tmp_path):
    """Without the synonym, valgrind would put its own malloc in the place of ours."""
    plugin = build("stacks/plugin.c", "-DNAME=guilty", "-O2", *SHARED)
    succeed("valgrind", "--error-exitcode=1", "--soname-synonyms=somalloc=nouserintercepts",
            build("stacks/ordinary.c"), name, plugin, SAMPLE="1K", PROFILE=tmp_path / "p")
    assert any(" 1555554 [" in path.read_text() for path in tmp_path.iterdir())
