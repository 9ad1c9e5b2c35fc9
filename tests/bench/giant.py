"""A program of 200 MB, with the tables of a large C++ server that has not been stripped."""

import hashlib
import random
import subprocess
from pathlib import Path

from harness import TARGETS

FUNCTIONS = 500_000
STRIDE = 208
CONSTANT_BYTES = 16_000_000
NAMESPACE = "warehouse"
DRIVER = Path(__file__).with_name("giant.c")


def symbol(number):
    words = [NAMESPACE, f"subsystem{number % 97}", f"PartitionedInventoryIndex{number // 40}", f"reconcile_{number}"]
    return f"_ZN{''.join(f'{len(word)}{word}' for word in words)}ERKSt6vectorISsSaISsEEPSt4pairImmEb"


def assembly():
    # A linker lists symbols in no order of their addresses.
    for number in random.Random(1).sample(range(FUNCTIONS), FUNCTIONS):
        yield f".type {symbol(number)}, @function\n"
    yield (f'.section .note.GNU-stack, ""\n.section .rodata\n.globl giant_count, giant_stride, giant_functions\n'
           f"giant_count: .quad {FUNCTIONS}\ngiant_stride: .quad {STRIDE}\n"
           f".fill {CONSTANT_BYTES // 4}, 4, 0x74786574\n.text\ngiant_functions: \n")
    for number in range(FUNCTIONS):
        name, frame = symbol(number), 8 + 16 * (number % 8)
        # Its prologue, the call and its epilogue take 14 bytes.
        yield (f"{name}:\n.cfi_startproc\nsub ${frame}, %rsp\n.cfi_def_cfa_offset {frame + 8}\ncall giant_step\n"
               f"add ${frame}, %rsp\n.cfi_def_cfa_offset 8\nret\n.skip {STRIDE - 14}, 0xcc\n.cfi_endproc\n"
               f".size {name}, {STRIDE}\n")


def giant():
    """Builds it, unless the build folder has it from this source."""
    key = hashlib.sha1(Path(__file__).read_bytes() + DRIVER.read_bytes()).hexdigest()[:12]
    path = TARGETS / f"giant-{key}/giant"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        functions = path.with_name("functions.o")
        with subprocess.Popen(["as", "-o", functions], stdin=subprocess.PIPE, text=True) as assembler:
            assembler.stdin.writelines(assembly())
        subprocess.run(["gcc", "-O2", "-fno-optimize-sibling-calls", "-fuse-ld=lld", "-Wl,--build-id=sha1", DRIVER,
                        functions, "-o", path], check=True)
        functions.unlink()
    return path
