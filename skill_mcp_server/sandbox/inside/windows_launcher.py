"""Takes the arguments SERVER_PID MEMORY_BYTES PROCESSES WAITS_FOR_ALL COMMAND...

Runs the command in a job object, which Windows empties when this process ends. That happens when the command exits,
when the server stops it, and when the server dies.
"""

import ctypes
import os
import subprocess
import sys
import threading
from ctypes import wintypes

from .leftovers import deal_with_leftovers

assert sys.platform == "win32"

CANNOT_START = 127

# The numbers and layouts are those of winnt.h.
_PROCESS_IDS = 3
_EXTENDED_LIMITS = 9
_LIMIT_PROCESSES, _LIMIT_MEMORY, _KILL_ON_CLOSE = 0x8, 0x100, 0x2000
_SYNCHRONIZE = 0x100000
_FOREVER = 0xFFFFFFFF

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_kernel.GetCurrentProcess.restype = wintypes.HANDLE
_kernel.OpenProcess.restype = wintypes.HANDLE


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", wintypes.LARGE_INTEGER * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling", wintypes.DWORD * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (
        ("basic", _BasicLimits),
        ("io_counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("other_memory_figures", ctypes.c_size_t * 3),
    )


class _ProcessIds(ctypes.Structure):
    _fields_ = (("in_job", wintypes.DWORD), ("in_list", wintypes.DWORD), ("ids", ctypes.c_size_t * 1024))


def main() -> None:
    server, memory, processes, waits_for_all = map(int, sys.argv[1:5])
    command = sys.argv[5:]
    try:
        job = _enter_job(memory=memory, processes=processes)
        threading.Thread(target=_exit_with, args=(server,), daemon=True).start()
        child = subprocess.Popen(_command_line(command), stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr)
    except OSError as error:
        sys.stderr.buffer.write(f"{command[0]} could not be started: {error}\n".encode(errors="replace"))
        sys.exit(CANNOT_START)
    exit_code = child.wait()
    deal_with_leftovers(lambda: _has_others(job), waits_for_all=bool(waits_for_all))
    _kernel.ExitProcess(wintypes.UINT(exit_code))  # Python's own exit cannot give a crash's 32-bit code.


def _enter_job(*, memory: int, processes: int) -> wintypes.HANDLE:
    """Every process that this one starts is in the job from its first moment."""
    job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    basic = _BasicLimits(flags=_LIMIT_PROCESSES | _LIMIT_MEMORY | _KILL_ON_CLOSE, processes=processes)
    limits = _Limits(basic=basic, process_memory=memory)
    if not _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits)):
        raise ctypes.WinError(ctypes.get_last_error())
    if not _kernel.AssignProcessToJobObject(job, wintypes.HANDLE(_kernel.GetCurrentProcess())):
        raise ctypes.WinError(ctypes.get_last_error())
    return job


def _has_others(job: wintypes.HANDLE) -> bool:
    """Says whether the job holds a process besides this one."""
    ids = _ProcessIds()
    _kernel.QueryInformationJobObject(job, _PROCESS_IDS, ctypes.byref(ids), ctypes.sizeof(ids), None)
    return bool(ids.in_job > 1)


def _exit_with(server: int) -> None:
    handle = wintypes.HANDLE(_kernel.OpenProcess(_SYNCHRONIZE, False, server))
    _kernel.WaitForSingleObject(handle, wintypes.DWORD(_FOREVER))
    os._exit(1)


def _command_line(command: list[str]) -> str:
    """Git's bash splits its command line by rules of its own, and expands `*`, `~` and braces outside quotes."""
    program, *arguments = command
    if os.path.basename(program).lower() not in ("bash.exe", "sh.exe", "zsh.exe"):
        return subprocess.list2cmdline(command)
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in arguments)
    return " ".join(f'"{word}"' for word in (program, *escaped))
