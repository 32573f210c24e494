"""Cuts the benchmark off from the network, so that no peer can call home even if it ignores its telemetry setting."""

import os
import shutil
import subprocess
import sys

import psutil


def isolate() -> bool:
    """Starts this command again in a namespace with only loopback. Returns False where the system allows none."""
    if not any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
        return True
    unshare, ip = shutil.which("unshare"), shutil.which("ip", path=f"{os.defpath}:/usr/sbin:/sbin")
    if unshare and ip:
        inside = [unshare, "--map-root-user", "--net", "sh", "-c", f'{ip} link set lo up && exec "$@"', "sh"]
        if subprocess.run([*inside, "true"], capture_output=True).returncode == 0:
            os.execv(unshare, [*inside, sys.executable, *sys.orig_argv[1:]])
    return False
