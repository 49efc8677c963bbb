"""The Debian packages, the tarball and the Dockerfiles, installed in trees that are thrown away."""

import os
import re
import subprocess

import pytest
from harness import ROOT, VERSION

pytestmark = pytest.mark.package

FOLDER = "build/package"
LIBRARY, DEV, TOOLS = (f"{FOLDER}/{name}_*.deb"
                       for name in ("libsgipool1", "libsgipool-dev", "sgipool-tools"))
TARBALL = f"{FOLDER}/libsgipool-{VERSION}-linux-*.tar.gz"
STAGED = f"{FOLDER}/staged.tar"
TREES = {"bullseye": "build test", "sid": "build test aarch64"}
UPGRADES = {"library": LIBRARY, "all": f"{DEV} {LIBRARY} {TOOLS}"}
COMMIT_OF_0_2_0 = "e39c728"

PRELOADS = f"""LD_PRELOAD=libsgipool.so SGIPOOL_STATS=1 cat /proc/self/maps >/tmp/said 2>&1
    grep 'sgipool: statistics' /tmp/said
    grep -F libsgipool.so.{VERSION} /tmp/said"""
INSPECTS = """LD_PRELOAD=libsgipool.so perl -e '
    my $tool = fork or exec "sgipool-inspect", "--wait", "60s", getppid;
    until (waitpid $tool, 1) { my @strings = map { "x" x $_ } 1 .. 1000 }' |
    grep 'sgipool: statistics for perl'"""
IS_INTACT = """test -z "$(dpkg --audit)"; dpkg -s application | grep 'ok installed'"""

# install_package NAME VERSION DEPENDS, with the files in /tmp/VERSION.
INSTALL_PACKAGE = r"""
    install_package() {
        mkdir -p /tmp/$2/DEBIAN
        printf 'Package: %s\nVersion: %s\nArchitecture: %s\nDepends: %s\n' \
            $1 $2 $(dpkg --print-architecture) "$3" >/tmp/$2/DEBIAN/control
        dpkg-deb --build /tmp/$2 && dpkg -i /tmp/$2.deb
    }
"""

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
    install_package libsgipool 0.1.0 libc6
"""


def shell(script, *before):
    done = subprocess.run([*before, "sh", "-ec", script], cwd=ROOT, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


def as_root_in(suite, script, jobs=None):
    sudo = ["sudo", "--preserve-env=TREES,MIRROR"] if os.geteuid() else []
    return shell(script, *sudo, "scripts/in-debian", suite, jobs or TREES[suite])


@pytest.fixture(scope="module", autouse=True)
def packages():
    shell(f"rm -rf {FOLDER}; make -s deb dist BUILD={FOLDER}")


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
        {INSPECTS}
        dpkg --purge libsgipool1 libsgipool-dev sgipool-tools
        find /usr /etc -name '*sgipool*' -not -path "$PWD*" >&3""")
    assert left == ""


@pytest.fixture(scope="module")
def released():
    """The packages of 0.2.0, built from its commit."""
    folder = f"{FOLDER}/0.2.0"
    shell(f"mkdir -p {folder}/source; git archive {COMMIT_OF_0_2_0} | tar -x -C {folder}/source")
    shell(f"cd {folder}/source; packaging/build-deb 0.2.0 ..",
          "scripts/in-debian", "bullseye", "build deb")
    return folder


@pytest.mark.parametrize("new", UPGRADES.values(), ids=UPGRADES)
def test_a_program_that_needs_0_1_0_keeps_it(new):
    as_root_in("bullseye", f"""{INSTALL_PACKAGE}{INSTALL_0_1_0}
        install_package application 1.0 'libsgipool (>= 0.1.0)'
        dpkg -i {new}
        {PRELOADS}
        {IS_INTACT}
        test "$(readlink /$lib/libsgipool.so.0)" = libsgipool.so.0.1.0""")


@pytest.mark.parametrize("new", UPGRADES.values(), ids=UPGRADES)
def test_a_program_built_with_0_2_0_still_runs(released, new):
    as_root_in("bullseye", f"""{INSTALL_PACKAGE}
        dpkg -i {released}/*.deb
        mkdir -p /tmp/1.0/usr/bin
        cc -O2 -D_GNU_SOURCE -Itests tests/platforms/inlined.c -pthread -lsgipool \\
            -o /tmp/1.0/usr/bin/application
        nm -D /tmp/1.0/usr/bin/application | grep 'U sgipool_thread_cache_layout3'
        install_package application 1.0 'libsgipool0 (>= 0.2.0), libsgipool'
        if dpkg -i {LIBRARY}; then exit 1; fi # the old headers would meet the new library
        {"" if DEV in new else "dpkg -r libsgipool-dev"}
        dpkg -i {new}
        {IS_INTACT}
        application trades_blocks
        LD_PRELOAD=libsgipool.so application trades_blocks
        {PRELOADS}
        dpkg --purge application sgipool-tools libsgipool0
        {PRELOADS}""")


def test_the_tarball_needs_only_glibc_2_28(tmp_path):
    shell(f"tar -xf {TARBALL} -C {tmp_path}")
    binaries = [path for path in tmp_path.rglob("*")
                if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert {"libsgipool.so", "sgipool-inspect", "sgipool-measure"} <= {p.name for p in binaries}
    for path in binaries:
        needs = shell(f"objdump -p {path}")
        assert set(re.findall(r"NEEDED +([a-z]+)", needs)) <= {"libc", "libdl", "libpthread", "ld"}
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28, path.name


@pytest.mark.parametrize("suite", TREES)
def test_the_tarball_works_where_it_is_unpacked(suite):
    as_root_in(suite, f"""
        mkdir /srv/elsewhere
        tar -xf {TARBALL} -C /srv/elsewhere --strip-components=1
        export PATH=/srv/elsewhere/bin:$PATH PKG_CONFIG_PATH=/srv/elsewhere/lib/pkgconfig
        sgipool-compare --rounds=1 -- ls 2>&1 | grep sgipool
        export LD_LIBRARY_PATH=/srv/elsewhere/lib
        {PRELOADS}
        {INSPECTS}
        cc -D_GNU_SOURCE -Itests tests/platforms/inlined.c -pthread \\
            $(pkg-config --cflags --libs sgipool) -o /tmp/inlined
        /tmp/inlined trades_blocks""")


def stages(dockerfile):
    """Each stage's instructions, as shell commands. Folders that are copied wait in STAGED."""
    found = []
    for instruction, rest in re.findall(r"^(\w+) (.*)", dockerfile.read_text(), re.M):
        if instruction == "FROM":
            found.append([])
        elif (instruction, rest) == ("COPY", ". /src"):
            found[-1].append("mkdir /src; tar -c --anchored -X .dockerignore * | tar -x -C /src")
        elif instruction == "COPY":
            source, target = re.fullmatch(r"--from=build (\S+) (\S+)", rest).groups()
            found[0].append(f"tar -C {source} -cf {STAGED} .")
            found[-1].append(f"tar -C {target} -xf {STAGED}")
        else:
            found[-1].append({"RUN": "", "ENV": "export "}[instruction] + rest)
    return found


def test_the_commands_of_debians_dockerfile():
    (installing, *building), copying = stages(ROOT / "packaging/Dockerfile.debian")
    # The tree has no apt, but it has those packages and no others.
    packages = installing.split("--no-install-recommends")[1].split()
    assert packages == shell("scripts/install-packages --list build").split()
    as_root_in("bookworm", "\n".join(building), "build")
    said = as_root_in("bookworm", "\n".join([*copying, "SGIPOOL_STATS=1 ls"]), "build")
    assert "sgipool: statistics for ls" in said


def test_the_commands_of_alpines_dockerfile():
    """Debian's musl and BusyBox stand in for Alpine's, and our own tool for one of its programs."""
    (_, *building), copying = stages(ROOT / "packaging/Dockerfile.alpine")
    as_on_alpine = """mkdir /busybox; busybox --install -s /busybox; rm /busybox/ar /busybox/tar
        export PATH=/busybox:$PATH CC=musl-gcc"""
    jobs = "build musl busybox"
    as_root_in("bookworm", "\n".join([as_on_alpine, *building]), jobs)
    asking = "SGIPOOL_STATS=1 /usr/local/bin/sgipool-inspect --version"
    said = as_root_in("bookworm", "\n".join([*copying, asking]), jobs)
    assert "sgipool: statistics for sgipool-inspect" in said
