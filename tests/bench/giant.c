/* The driver of the program that giant.py makes. It runs until it is killed. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <unwind.h>

#include "../targets/target.h"

enum {
	DEPTH = 20,
	PATH_BITS = 12
};

/* Each function calls giant_step with its two arguments. */
extern const char giant_functions[];
extern const uint64_t giant_count, giant_stride;
void giant_step(uint64_t path, unsigned depth);

/* A large program has a crash handler of its own, and a profiler then has more to rule out. */
void *const giant_imports[] = { (void *)sigaltstack, (void *)_Unwind_Backtrace };

void giant_step(uint64_t path, unsigned depth)
{
	if (depth == DEPTH) {
		SPIN(30000);
		return;
	}
	uint64_t pick = ((path * DEPTH + depth) * UINT64_C(0x9e3779b97f4a7c15) >> 32) % giant_count;
	((void (*)(uint64_t, unsigned))(giant_functions + pick * giant_stride))(path, depth + 1);
}

int main(void)
{
	/* A few paths are hot, and the rest are a long tail. */
	for (;;)
		giant_step((uint64_t)random() % (2U << random() % PATH_BITS), 0);
}
