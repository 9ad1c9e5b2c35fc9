/*
 * A JIT compiler in small: `jitter MAP WORK` generates outer, middle and inner, which call one another in
 * turn. MAP is `write` to write /tmp/perf-PID.map, or `print` for those lines on standard output. WORK is
 * `spin`, `crash`, or `hide` for an inner that never shows where its caller is.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	SLOT = 64
};

#define CODE(bytes)                                                                                          \
	{                                                                                                    \
		bytes, sizeof(bytes) - 1                                                                     \
	}

struct code {
	const char *bytes;
	size_t size;
};

/* push rbp; mov rbp, rsp; push rbx; push rbx; call middle; pop rbx; pop rbx; pop rbp; ret */
static const struct code outer = CODE("\x55\x48\x89\xe5\x53\x53\xe8\x35\0\0\0\x5b\x5b\x5d\xc3");
/* It uses rbp for a number: push rbp; sub rsp, 16; mov ebp, 7; call inner; add rsp, 16; pop rbp; ret */
static const struct code middle =
	CODE("\x55\x48\x83\xec\x10\xbd\x07\0\0\0\xe8\x31\0\0\0\x48\x83\xc4\x10\x5d\xc3");
/* mov ecx, 3; again: dec ecx; jnz again; ret */
static const struct code spin = CODE("\xb9\x03\0\0\0\xff\xc9\x75\xfc\xc3");
/* xor eax, eax; mov [rax], eax; ret */
static const struct code crash = CODE("\x31\xc0\x89\x00\xc3");
/* again: lea rax, [again]; jmp rax */
static const struct code hide = CODE("\x48\x8d\x05\xf9\xff\xff\xff\xff\xe0");

static void emit(FILE *map, uint8_t *at, const struct code *code, const char *name)
{
	memcpy(at, code->bytes, code->size);
	fprintf(map, "%lx %zx %s\n", (unsigned long)at, code->size, name);
}

__attribute__((noinline, used)) static void run_generated(void (*code)(void))
{
	for (;;)
		code();
}

int main(int count, char **words)
{
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = count != 3 ? NULL : strcmp(words[1], "write") == 0 ? fopen(path, "w") : stdout;
	uint8_t *area =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!map || area == MAP_FAILED)
		return 2;
	emit(map, area, &outer, "jit outer");
	emit(map, area + SLOT, &middle, "jit middle");
	emit(map, area + SLOT + SLOT,
	     *words[2] == 's'	? &spin
	     : *words[2] == 'c' ? &crash
				: &hide,
	     "jit inner");
	puts("ready");
	fflush(NULL);
	void (*code)(void);
	memcpy(&code, &area, sizeof code);
	run_generated(code);
}
