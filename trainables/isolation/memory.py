"""Memory settings that make a template's calls faster. They apply on Linux with glibc only."""

import ctypes
import mmap
import sys
from pathlib import Path

import psutil

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MADV_HUGEPAGE, MADV_COLLAPSE = 14, 25
HUGE_PAGE_BYTES = 2 << 20
BLOCK_BYTES, BLOCK_COUNT = 30 << 20, 12  # below both thresholds of `configure_heap`

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p
_IS_SUPPORTED = sys.platform == "linux" and hasattr(_libc, "mallopt")


def configure_heap() -> None:
    """Keep freed tensors in the heap, and reserve huge pages for the calls' allocations."""
    if not _IS_SUPPORTED:
        return
    _libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
    _libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
    # glibc's own tunable for this is read only at start-up. Untouched pages use no memory.
    blocks = list(filter(None, (_libc.malloc(BLOCK_BYTES) for _ in range(BLOCK_COUNT))))
    for block in blocks:
        _advise_range(block - block % mmap.PAGESIZE, block + BLOCK_BYTES, MADV_HUGEPAGE)
        _libc.free(ctypes.c_void_p(block))


def collapse_pages() -> None:
    """Move this process into huge pages, which halves the time of a fork and of its exit.

    That copies the pages shared with the driver, so it is skipped if memory is short.
    """
    if (
        not _IS_SUPPORTED
        or 8 * psutil.Process().memory_info().rss > psutil.virtual_memory().available
    ):
        return
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, inode, *name = line.split()
        start, end = (int(address, 16) for address in addresses.split(b"-"))
        is_anonymous = inode == b"0" and name in ([], [b"[heap]"])
        if is_anonymous and permissions == b"rw-p" and end - start >= HUGE_PAGE_BYTES:
            _advise_range(start, end, MADV_COLLAPSE)


def _advise_range(start: int, end: int, advice: int) -> None:
    """The result is ignored: an older kernel rejects the advice, which only costs speed."""
    _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
