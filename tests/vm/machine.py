"""A throw-away virtual machine with no network, in which tests may make cgroups and change the
kernel's settings. Files are copied in under their own paths."""

import io
import os
import re
import select
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness import BUILD, MIB, ROOT, TESTS

KERNEL = ROOT / os.environ.get("VM_KERNEL", BUILD / "vm/vmlinuz")
BOOT_SECONDS = 300
DISK_SIZE = 512 * MIB


def with_libraries(path):
    listing = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    return {str(path), *re.findall(r"(/\S+) \(0x", listing)}


class Machine:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sgipool-vm-"))
        self.mailbox = self.folder / "mailbox"
        self.make_initrd()
        self.boot()

    def make_initrd(self):
        root = self.folder / "root"
        for name in ("bin", "dev", "job", "proc", "scratch", "sys", "tmp"):
            (root / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", root / "bin")
        (root / "bin/sh").symlink_to("busybox")
        shutil.copy(TESTS / "vm/init", root)
        subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=root,
                       check=True)

    def boot(self):
        self.copied = set()
        disks = ["-device", "nvme,serial=0"]
        for name in ("disk", "mailbox"):
            with open(self.folder / name, "wb") as image:
                image.truncate(DISK_SIZE)
            disks += ["-drive", f"file={name},id={name},if=none,format=raw,cache=unsafe",
                      "-device", f"nvme-ns,drive={name}"]
        self.qemu = subprocess.Popen(
            ["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none",
             "-accel", "tcg", "-smp", "2", "-m", "3G", "-serial", "stdio", *disks,
             "-kernel", KERNEL, "-initrd", "initrd",
             "-append", "console=ttyS0 loglevel=0 panic=-1 mitigations=off"],
            cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        )
        self.answer(BOOT_SECONDS)

    def halt(self):
        self.qemu.kill()
        self.qemu.communicate()

    def close(self):
        self.halt()
        shutil.rmtree(self.folder)

    def answer(self, seconds):
        console = b""
        while not (found := re.search(rb"machine: (\w+)\r?\n", console)):
            ready = select.select([self.qemu.stdout], [], [], seconds)[0]
            if not ready or not (more := self.qemu.stdout.read(4096)):
                self.halt()
                raise TimeoutError(f"the machine hung or ended; it said: {console!r}")
            console += more
        return found[1]

    def send(self, texts, files):
        needed = set().union(*(with_libraries(path) for path in set(map(str, files)) - self.copied))
        with open(self.mailbox, "r+b") as image, tarfile.open(
            fileobj=image, mode="w", dereference=True, format=tarfile.GNU_FORMAT
        ) as archive:
            for path in needed - self.copied:
                archive.add(path, os.path.normpath(path))
            for name, text in texts.items():
                member = tarfile.TarInfo(f"job/{name}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        self.copied |= needed

    def run(self, script, files=(), stdin="", timeout=300):
        """Runs a shell script as root. After a hang, the next one gets a fresh machine."""
        if self.qemu.poll() is not None:
            self.boot()
        self.send({"script": script, "stdin": stdin}, files)
        self.qemu.stdin.write(b"\n")
        status = int(self.answer(timeout))
        with tarfile.open(self.mailbox, "r:") as archive:
            out, err = (archive.extractfile(name).read().decode(errors="replace")
                        for name in ("stdout", "stderr"))
        status = 128 - status if status > 128 else status  # as the shell encodes a signal
        return subprocess.CompletedProcess(script, status, out, err)
