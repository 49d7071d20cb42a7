"""A Linux script: `drop_root.py UID GID PROGRAM...` runs a program as that user, able to enter root's folders.

It keeps one capability and drops the rest. See capabilities(7).
"""

import ctypes
import os
import sys

_PR_SET_SECUREBITS = 28
_PR_SET_NO_NEW_PRIVS = 38
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_SECBIT_NO_SETUID_FIXUP = 4
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1
_CAP_DAC_READ_SEARCH = 2


def _become(uid: int, gid: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def prctl(option: int, first: int, second: int = 0) -> None:
        check(libc.prctl(option, *(ctypes.c_ulong(value) for value in (first, second, 0, 0))))

    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    # Effective, permitted and inheritable: their low words, then their high words.
    sets = (ctypes.c_uint32 * 6)()
    check(libc.capget(header, sets))
    # CAP_DAC_READ_SEARCH is enough, but Docker gives root only the wider CAP_DAC_OVERRIDE.
    capability = _CAP_DAC_READ_SEARCH if sets[1] >> _CAP_DAC_READ_SEARCH & 1 else _CAP_DAC_OVERRIDE

    # Otherwise setuid() would clear the capability, and access() would ignore it.
    prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    check(libc.capset(header, (ctypes.c_uint32 * 6)(*[1 << capability] * 3)))
    prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


if __name__ == "__main__":
    _become(int(sys.argv[1]), int(sys.argv[2]))
    os.execv(sys.argv[3], sys.argv[3:])
