import re
from xml.etree import ElementTree

import pytest
from harness import MIB, build, succeed

SOURCE = "contract/figures.c"


def size(element, name, kind):
    return int(element.find(f"{name}[@type='{kind}']").get("size"))


def test_figures_found_through_libcs_handle_are_ours():
    succeed(build(SOURCE), "libcs_handle_gives_our_functions")


@pytest.mark.no_limit
def test_mallinfo_after_freeing():
    succeed(build(SOURCE), "freed_blocks_are_not_in_use")


@pytest.mark.no_limit
def test_malloc_info_has_the_pool_as_a_heap_and_in_its_sums():
    output = succeed(build(SOURCE), "xml_before_and_after_freeing").stdout
    documents = re.findall("<malloc.*?</malloc>", output, re.S)
    assert len(documents) == 2
    for text, live in zip(documents, (8 * MIB, 4 * MIB)):
        whole = ElementTree.fromstring(text)
        heaps = whole.findall("heap")
        assert [heap.get("nr") for heap in heaps] == ["0", "1", "2"]
        assert size(whole, "system", "current") == sum(size(heap, "system", "current")
                                                       for heap in heaps)
        assert size(whole, "total", "mmap") < MIB
        for part in (whole, heaps[-1]):
            in_use = size(part, "system", "current") - size(part, "total", "rest")
            assert in_use == pytest.approx(live, abs=MIB / 8)
