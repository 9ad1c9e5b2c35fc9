/* The x86-64 numbers behind registers.h. */
#pragma once

enum {
	FS_REGISTER_FP = 6,
	FS_REGISTER_SP = 7,
	FS_REGISTER_IP = 16,
	FS_REGISTER_COUNT = 17,
	FS_PERF_REGISTER_MASK = 0xff01ff,
	FS_CALL_SIZE_MAX = 7,
	FS_VECTOR_SIZE = 16,
};
