/* Single-steps real code with the trap flag, and walks the stack and follows its trail at every instruction.
 */
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>

#include "agent/unwind/trail.h"
#include "common/base/map.h"
#include "tests/unit/support.h"

static struct fs_target target;
static struct fs_walk walk;
static const char *stack_top;
static struct fs_buffer visited;
static unsigned steps, broken;
static struct fs_map walks_by_key, keys_by_walk;

/* The stack has the sanitizer's red zones in it. */
__attribute__((no_sanitize_address)) static bool read_stack(const void *low, uint64_t address, void *out,
							    size_t size)
{
	if (address < (uintptr_t)low || address + size > (uintptr_t)stack_top)
		return false;
	for (size_t i = 0; i < size; i++)
		((char *)out)[i] = ((const volatile char *)address)[i];
	return true;
}

static bool always_pairs(struct fs_map *map, uint64_t key, uint64_t value)
{
	uint64_t *known = fs_map_put(map, &key, sizeof key, sizeof *known, NULL);
	*known = *known ?: value;
	return *known == value;
}

/* A trail may give up. Where it does not, it ends where the walk did, and its key stands for those frames
 * alone. */
static bool trail_agrees(const struct fs_walk_input *input)
{
	static uint8_t copy[FS_MIB];
	static struct fs_trail_habits habits;
	uint64_t sp = input->registers.value[FS_REGISTER_SP], frames = 0;
	struct fs_region stack = { sp, copy, FS_MIN((uintptr_t)stack_top - sp, sizeof copy) };
	struct fs_trail trail;
	FS_ARRAY_EACH(step, &walk.steps)
		frames = fs_fold_mix(frames, fs_hash_short(&step->site->frame->hash));
	if (!fs_memory_read(input->memory, sp, copy, stack.size) ||
	    fs_failed(fs_trail_follow(&target, &stack, &input->registers, &habits, &trail)))
		return false;
	return !trail.key ||
	       (walk.end == FS_END_ROOT && trail.root_sp == walk.steps.items[walk.steps.count - 1].sp &&
		always_pairs(&walks_by_key, trail.key, frames) &&
		always_pairs(&keys_by_walk, frames, trail.key));
}

static void on_step(int signal FS_UNUSED, siginfo_t *info FS_UNUSED, void *context)
{
	static const int order[FS_REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
						      REG_RBP, REG_RSP, REG_R8,	 REG_R9,  REG_R10, REG_R11,
						      REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	const greg_t *values = ((ucontext_t *)context)->uc_mcontext.gregs;
	/* As in a sample, nothing below the stack pointer is there. */
	struct fs_memory memory = { .read = read_stack, .context = (void *)values[REG_RSP] };
	struct fs_walk_input input = { &target, &memory, { .known = UINT32_MAX }, .depth_max = 100 };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		input.registers.value[i] = (uint64_t)values[order[i]];
	bool failed = fs_failed(fs_walk(&walk, &input)), has_caller = false;
	FS_ARRAY_EACH(step, &walk.steps)
		has_caller |= fs_equal(step->site->frame->function, "run_stepwise");
	const struct fs_frame *leaf = walk.steps.items[0].site->frame;
	if (failed || !has_caller || walk.end != FS_END_ROOT || !trail_agrees(&input))
		fprintf(stderr, "broken walk %u from %s in %s\n", ++broken, leaf->function, leaf->module);
	char entry[256];
	snprintf(entry, sizeof entry, "|%s!%s|", leaf->module, leaf->function);
	if (!strstr(fs_buffer_text(&visited), entry))
		fs_buffer_puts(&visited, entry);
	steps++;
}

/* Each changes the stack pointer, so each has its own unwind information. */
void trap_on(void);
void trap_off(void);
__asm__(".text\n.type trap_on, @function\ntrap_on: .cfi_startproc\npushfq\n.cfi_adjust_cfa_offset 8\norq "
	"$0x100, (%rsp)\n"
	"popfq\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n.size trap_on, .-trap_on\n"
	".type trap_off, @function\ntrap_off: .cfi_startproc\npushfq\n.cfi_adjust_cfa_offset 8\nandq "
	"$~0x100, (%rsp)\n"
	"popfq\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n.size trap_off, .-trap_off");

__attribute__((noinline)) static void run_stepwise(void (*work)(void))
{
	trap_on();
	work();
	trap_off();
	__asm__ volatile("");
}

static void walk_through(void (*work)(void), const char *const *expected)
{
	static const struct fs_strings no_dirs;
	FS_AUTO(modules) struct fs_modules *modules = NULL;
	assert_ok(fs_modules_new(&no_dirs, &modules));
	assert_ok(fs_target_load(&target, modules, getpid()));
	stack_top = (const char *)environ;
	steps = broken = 0;
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO }, NULL);
	run_stepwise(work);
	for (; *expected; expected++)
		if (!strstr(fs_buffer_text(&visited), *expected))
			fail_msg("%s is not in %s", *expected, fs_buffer_text(&visited));
	assert_true(steps > 20);
	assert_int_equal(broken, 0);
	assert_true(fs_map_count(&walks_by_key) >= 2);
	fs_map_fini(&walks_by_key);
	fs_map_fini(&keys_by_walk);
	fs_buffer_fini(&visited);
	fs_walk_fini(&walk);
	fs_target_fini(&target);
}

static void bind_lazily(void)
{
	getppid();
	__asm__ volatile("");
}

TEST(every_instruction_of_a_lazy_binding_has_a_whole_stack)
{
	walk_through(bind_lazily,
		     (const char *[]){ "!getppid@plt|", "!@plt|", "|ld-linux", "|libc.so.6!getppid|", NULL });
}

static void enter_vdso(void)
{
	/* Not a clock's value: stepped, that read would meet a tick and start over, perhaps for ever. */
	struct timespec resolution;
	timespec_getres(&resolution, TIME_UTC);
}

TEST(every_instruction_of_the_vdso_has_a_whole_stack)
{
	walk_through(enter_vdso, (const char *[]){ "|[vdso]!", NULL });
}

static volatile size_t scratch_size = 100;

__attribute__((noinline, no_sanitize_address, force_align_arg_pointer)) static void realign(void)
{
	_Alignas(64) volatile char aligned[64] = { 0 };
	volatile char *grown = __builtin_alloca(scratch_size);
	grown[0] = aligned[0];
}

TEST(every_instruction_of_a_realigned_frame_has_a_whole_stack)
{
	walk_through(realign, (const char *[]){ "!realign|", NULL });
}

void cfa_in_rax(void);
__asm__(".text\n.type cfa_in_rax, @function\ncfa_in_rax: .cfi_startproc\nmov %rsp, %rax\n"
	".cfi_def_cfa_register %rax\nand $-128, %rsp\ncall helper\nmov %rax, %rsp\n"
	".cfi_def_cfa_register %rsp\nret\n.cfi_endproc\n.size cfa_in_rax, .-cfa_in_rax\n"
	".type helper, @function\nhelper: .cfi_startproc\n.rept 20\nnop\n.endr\nret\n.cfi_endproc\n"
	".size helper, .-helper");

TEST(a_frame_may_keep_its_cfa_in_a_scratch_register_across_a_call)
{
	walk_through(cfa_in_rax, (const char *[]){ "!helper|", NULL });
}

/* The kernel clears the trap flag for a handler. */
static void step_out_of_handler(int signal FS_UNUSED)
{
	trap_on(); // NOLINT(bugprone-signal-handler)
	__asm__ volatile("");
}

static void get_signalled(void)
{
	syscall(SYS_kill, getpid(), SIGUSR1);
	__asm__ volatile("");
}

TEST(every_instruction_of_a_signal_return_has_a_whole_stack)
{
	signal(SIGUSR1, step_out_of_handler);
	walk_through(get_signalled,
		     (const char *[]){ "!step_out_of_handler|", "!<signal handler called>|", NULL });
}

RUN_CASES(CASE(a_frame_may_keep_its_cfa_in_a_scratch_register_across_a_call),
	  CASE(every_instruction_of_a_lazy_binding_has_a_whole_stack),
	  CASE(every_instruction_of_the_vdso_has_a_whole_stack),
	  CASE(every_instruction_of_a_realigned_frame_has_a_whole_stack),
	  CASE(every_instruction_of_a_signal_return_has_a_whole_stack))
