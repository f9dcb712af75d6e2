"""Spare cores that help with a large gradient.

Machine code cuts a long loop into a fixed number of chunks, posts it in a free slot of one table,
and works through the chunks. A helper takes whichever it finds waiting. Each chunk has results of
its own, so who computes it makes no difference, and nor does whether there are helpers at all.
"""

import ctypes
import sys
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ppl.compiler.ir import Module
from ppl.compiler.machine import MachineCode

#: A loop is shared if it has this many instructions, which take about 40 microseconds.
LEAST_SHARED_WORK = 200_000

_SLOTS = 16
# A helper that has found nothing in this many rounds, about 10 ms, rests for these seconds.
_IDLE_ROUNDS, _REST_SECONDS = 20_000, 0.1

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_SHARED = f"""
; Chunks not yet taken, chunks not yet finished, whether it is in use, the function, its captures.
%slot = type {{ i64, i64, i64, ptr, ptr, [11 x i64] }}
@tilde_slots = external global [{_SLOTS} x %slot]
declare i32 @{_YIELD}()

define internal i1 @take(ptr %slot) {{
  %waiting = load atomic i64, ptr %slot monotonic, align 8
  %any = icmp sgt i64 %waiting, 0
  br i1 %any, label %claim, label %none
claim:
  %number = atomicrmw sub ptr %slot, i64 1 acquire
  %won = icmp sgt i64 %number, 0
  br i1 %won, label %run, label %none
run:
  %function.at = getelementptr %slot, ptr %slot, i32 0, i32 3
  %captures.at = getelementptr %slot, ptr %slot, i32 0, i32 4
  %function = load ptr, ptr %function.at
  %captures = load ptr, ptr %captures.at
  %chunk = sub i64 %number, 1
  call void %function(ptr %captures, i64 %chunk)
  %unfinished = getelementptr %slot, ptr %slot, i32 0, i32 1
  atomicrmw sub ptr %unfinished, i64 1 release
  ret i1 true
none:
  ret i1 false
}}
"""
_POST = f"""
define void @main(ptr %function, ptr %captures, i64 %chunks) {{
entry:
  %private = alloca %slot
  br label %search
search:
  %index = phi i64 [0, %entry], [%next, %busy]
  %tried = getelementptr %slot, ptr @tilde_slots, i64 %index
  %tried.use = getelementptr %slot, ptr %tried, i32 0, i32 2
  %was = atomicrmw xchg ptr %tried.use, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %post, label %busy
busy:
  %next = add i64 %index, 1
  %more = icmp slt i64 %next, {_SLOTS}
  br i1 %more, label %search, label %post
post:
  %slot = phi ptr [%tried, %search], [%private, %busy]
  %unfinished = getelementptr %slot, ptr %slot, i32 0, i32 1
  %use = getelementptr %slot, ptr %slot, i32 0, i32 2
  %function.at = getelementptr %slot, ptr %slot, i32 0, i32 3
  %captures.at = getelementptr %slot, ptr %slot, i32 0, i32 4
  store ptr %function, ptr %function.at
  store ptr %captures, ptr %captures.at
  store atomic i64 %chunks, ptr %unfinished monotonic, align 8
  store atomic i64 %chunks, ptr %slot release, align 8
  br label %work
work:
  %took = call i1 @take(ptr %slot)
  br i1 %took, label %work, label %wait
wait:
  %left = load atomic i64, ptr %unfinished acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %pause
pause:
  call i32 @{_YIELD}()
  br label %wait
done:
  store atomic i64 0, ptr %use release, align 8
  ret void
}}
"""
_HELP = f"""
define void @main(ptr %stop) {{
entry:
  br label %look
look:
  %idle = phi i64 [0, %entry], [0, %look], [%longer, %empty], [%longer, %pause]
  %index = phi i64 [0, %entry], [%index, %look], [%next, %empty], [0, %pause]
  %slot = getelementptr %slot, ptr @tilde_slots, i64 %index
  %took = call i1 @take(ptr %slot)
  br i1 %took, label %look, label %empty
empty:
  %longer = add i64 %idle, 1
  %next = add i64 %index, 1
  %more = icmp slt i64 %next, {_SLOTS}
  br i1 %more, label %look, label %pause
pause:
  call i32 @{_YIELD}()
  %stopped = load atomic i64, ptr %stop monotonic, align 8
  %wanted = icmp eq i64 %stopped, 0
  %patient = icmp slt i64 %longer, {_IDLE_ROUNDS * _SLOTS}
  %again = and i1 %wanted, %patient
  br i1 %again, label %look, label %done
done:
  ret void
}}
"""
_table = array("q", bytes(128 * _SLOTS))
_kept: list[MachineCode] = []  # Two threads may both compile, and each goes on with its own.


@cache
def _address(text: str) -> int:
    code = MachineCode(Module(_SHARED + text, {"tilde_slots": _table.buffer_info()[0]}, array("d")))
    _kept.append(code)
    return code.address


def post_address() -> int:
    """Return the address of `post(function, captures, chunks)`, which runs every chunk."""
    return _address(_POST)


@contextmanager
def helpers(count: int) -> Iterator[None]:
    """Have this many threads help with any shared loop, while the block runs."""
    stop, stopped = ctypes.c_int64(0), threading.Lock()

    def help_out() -> None:
        serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_address(_HELP))
        while not stop.value:
            serve(ctypes.addressof(stop))
            if stopped.acquire(timeout=_REST_SECONDS):
                stopped.release()

    with stopped:
        try:
            for _ in range(count if _kept else 0):
                threading.Thread(target=help_out, name="helper", daemon=True).start()
            yield
        finally:
            stop.value = 1
