"""daemon.py SOCKET [MIB]: a server whose worker detaches itself, and holds what it is told to.

With MIB this is the client. The worker adds its pid to SOCKET.pids, and holds $EXTRA MiB more. A
request costs it $WORK seconds of CPU. With $SHARES, it leaves a child that shares what it holds.
"""

import mmap
import os
import signal
import socket
import sys
import time

path = sys.argv[1]
end = socket.socket(socket.AF_UNIX)
if len(sys.argv) > 2:
    end.connect(path)
    end.send(sys.argv[2].encode())
    sys.exit(end.recv(2) != b"ok")

if os.fork():
    sys.exit()
os.setsid()
if "STUBBORN" in os.environ:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open(f"{path}.pids", "a") as pids:
    print(os.getpid(), file=pids)
if os.path.exists(path):
    os.unlink(path)
end.bind(path)
end.listen()
while True:
    client, _ = end.accept()
    mib = int(client.recv(16)) + int(os.environ.get("EXTRA", 0))
    held = mmap.mmap(-1, mib << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    done = time.process_time() + float(os.environ.get("WORK", 0))
    while time.process_time() < done:
        pass
    if "SHARES" in os.environ and not os.fork():
        signal.pause()
    client.send(b"ok")
    client.close()
