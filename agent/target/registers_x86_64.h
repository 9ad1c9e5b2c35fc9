/* The x86-64 numbers behind registers.h. */
#pragma once

enum {
	FS_REGISTER_FP = 6,
	FS_REGISTER_SP = 7,
	FS_REGISTER_IP = 16,
	FS_REGISTER_COUNT = 17,
	/* rbx, rbp and r12 to r15: what a call leaves as it was. */
	FS_REGISTERS_PRESERVED = 1 << 3 | 1 << 6 | 0xf << 12,
	FS_PERF_REGISTER_MASK = 0xff01ff,
	FS_CALL_SIZE_MAX = 7,
};
