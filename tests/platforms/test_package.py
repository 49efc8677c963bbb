"""The packages of make deb, installed in trees that are thrown away."""

import os
import re
import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.package

FOLDER = "build/package"
LIBRARY, DEV, TOOLS = (f"{FOLDER}/{name}_*.deb"
                       for name in ("libsgipool0", "libsgipool-dev", "sgipool-tools"))
TREES = {"bullseye": "build test", "sid": "build test aarch64"}
PRELOADS = "LD_PRELOAD=libsgipool.so SGIPOOL_STATS=1 ls 2>&1 | grep 'sgipool: statistics'"

# An empty stand-in with the paths of the single package of 0.1.0.
INSTALL_0_1_0 = r"""
    lib=usr/lib/$(cc -print-multiarch)
    for file in usr/bin/sgipool-compare usr/libexec/sgipool-measure usr/include/sgipool.h \
        usr/include/sgipool.hpp usr/include/sgipool_list.h usr/share/man/man7/sgipool.7.gz \
        usr/share/man/man1/sgipool-compare.1.gz usr/share/doc/libsgipool/README.md \
        $lib/libsgipool.a $lib/libsgipool.so.0.1.0 $lib/pkgconfig/sgipool.pc; do
        install -D /dev/null /tmp/0.1.0/$file
    done
    ln -s libsgipool.so.0.1.0 /tmp/0.1.0/$lib/libsgipool.so.0
    ln -s libsgipool.so.0 /tmp/0.1.0/$lib/libsgipool.so
    install_package() {
        mkdir -p /tmp/$2/DEBIAN
        printf 'Package: %s\nVersion: %s\nArchitecture: %s\nDepends: %s\n' \
            $1 $2 $(dpkg --print-architecture) "$3" >/tmp/$2/DEBIAN/control
        dpkg-deb --build /tmp/$2 && dpkg -i /tmp/$2.deb
    }
    install_package libsgipool 0.1.0 libc6
    install_package application 1.0 'libsgipool (>= 0.1.0)'
"""


def shell(script, *before):
    done = subprocess.run([*before, "sh", "-ec", script], cwd=ROOT, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


def as_root_in(suite, script):
    sudo = ["sudo", "--preserve-env=TREES,MIRROR"] if os.geteuid() else []
    return shell(script, *sudo, "scripts/in-debian", suite, TREES[suite])


@pytest.fixture(scope="module", autouse=True)
def packages():
    shell(f"rm -rf {FOLDER}; make -s deb BUILD={FOLDER}")


def test_lintian_finds_only_what_the_owner_must_choose():
    found = re.findall(r"^[EW]: \S+ (\S+)", shell(f"lintian --fail-on none {FOLDER}/*.deb"), re.M)
    assert set(found) - {"bogus-mail-host"} == {"no-copyright-file"}


def test_glibc_2_28_is_enough():
    for package in (LIBRARY, TOOLS):
        needed = re.findall(r"libc6 \(>= 2\.(\d+)", shell(f"dpkg-deb -f {package} Depends"))
        assert needed and max(map(int, needed)) <= 28


@pytest.mark.parametrize("suite", TREES)
def test_the_library_alone_can_be_preloaded(suite):
    as_root_in(suite, f"dpkg -i {LIBRARY}; {PRELOADS}")


@pytest.mark.parametrize("suite", TREES)
def test_the_three_work_together_and_leave_nothing(suite):
    left = as_root_in(suite, f"""
        exec 3>&1 >/dev/null
        dpkg -i {LIBRARY} {DEV} {TOOLS}
        for link in '' -Wl,-Bstatic; do
            cc -D_GNU_SOURCE -Itests tests/api/sized.c $link -lsgipool -Wl,-Bdynamic \\
                $(pkg-config --static --libs sgipool) -o /tmp/sized
            /tmp/sized sixteen_lists_in_steps_of_8
        done
        sgipool-compare --rounds=1 -- ls 2>&1 | grep sgipool
        dpkg --purge libsgipool0 libsgipool-dev sgipool-tools
        find /usr /etc -name '*sgipool*' -not -path "$PWD*" >&3""")
    assert left == ""


@pytest.mark.parametrize("new", [LIBRARY, f"{DEV} {LIBRARY} {TOOLS}"], ids=["library", "all"])
def test_0_1_0_is_replaced(new):
    as_root_in("bullseye", f"""{INSTALL_0_1_0}
        dpkg -i {new}
        {PRELOADS}
        test -z "$(dpkg --audit)"
        dpkg -s application | grep 'ok installed'
        test ! -e /$lib/libsgipool.so.0.1.0""")
