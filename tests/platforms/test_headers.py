"""What optimising compilers make of the code that the headers inline."""

import pytest
from harness import BUILD, LINKED, build, succeed

WAYS = {"linked": LINKED, "static": (BUILD / "libsgipool.a",)}


@pytest.mark.parametrize("way", WAYS)
def test_a_fiber_may_change_threads(way):
    program = build("platforms/fiber.c", "-O2", *WAYS[way])
    succeed(program, "uses_the_lists_of_its_new_thread", preload=None)


@pytest.mark.native
@pytest.mark.parametrize("level", ["-O2", "-O3", "-Os"])
def test_freeing_a_destroyed_object_draws_no_warning(level):
    program = build("platforms/destroyed.cpp", level, "-Wall", "-Wextra", "-Werror", *LINKED)
    succeed(program, preload=None)
