"""Editing a symbol table must not weaken or break the code beside it."""

import re
import signal

import pytest
from harness import LIBRARY, ROOT, SHARED, build, run, succeed

LAYOUTS = {"tables on their own pages": ("-DPADDED",), "tables beside code": ()}


def edit(scenario, *flags):
    sources = [ROOT / "src/base/object.c", ROOT / "src/base/syscall.c"]
    editor = build("platforms/editor.c", f"-I{ROOT}/src", *sources)
    return run(editor, scenario,
               build("platforms/edited.c", *SHARED, "-Wl,-z,noseparate-code", *flags), preload=None)


def protections(done):
    return re.findall(r"^\S+ ([-r][-w][-x])p ", done.stdout, re.M)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_pages_get_their_protection_back(layout):
    done = edit("freely", *LAYOUTS[layout])
    assert done.returncode == 0, done.stdout
    assert protections(done)[0] == "r-x" and "rwx" not in protections(done)


@pytest.mark.native
@pytest.mark.parametrize("layout, outcome, first_page", [
    ("tables on their own pages", "edited", "r--"), ("tables beside code", "left alone", "r-x"),
])
def test_where_writable_code_is_denied(layout, outcome, first_page):
    done = edit("when_denied", *LAYOUTS[layout])
    if done.returncode == 77:
        pytest.skip("this kernel cannot deny it")
    assert done.returncode == 0 and done.stdout.startswith(outcome)
    assert protections(done)[0] == first_page


@pytest.mark.aarch64
def test_code_on_an_edited_page_stays_guarded():
    done = edit("then_call_the_middle_of_a_function", "-mbranch-protection=bti")
    assert (done.returncode, done.stdout) == (-signal.SIGILL, "edited\n")


@pytest.mark.aarch64
@pytest.mark.parametrize("function, preload", [
    ("getpid", None), ("getpid", LIBRARY), ("sgipool_set_oom_handler", LIBRARY),
], ids=["libc alone", "libc", "ours"])
def test_branch_protection_stays_on(function, preload):
    done = run(build("platforms/branches.c"), "call_the_middle_of_a_function", function,
               preload=preload)
    assert done.returncode == -signal.SIGILL


@pytest.mark.aarch64
def test_start_up_never_asks_for_writable_code():
    calls = succeed(build("lifecycle/host.c"), "free_found_through_libcs_handle", "libc.so.6",
                    env={"QEMU_STRACE": "1"}).stderr
    asked = re.findall(r"mprotect\(.*", calls)
    assert any("PROT_WRITE" in call for call in asked)
    assert [call for call in asked if "PROT_WRITE" in call and "PROT_EXEC" in call] == []
