/* The runtime ends the process with abort(), on the guilty thread, above the frames that are to blame. */
#include <signal.h>

#include "agent/runtime/dotnet/internal.h"
#include "common/base/text.h"

#define FAIL_FAST "System.Environment.FailFast"
#define PAGE (4 * FS_KIB)
/* How far from its stack pointer the runtime handles a fault, unless the stack is full. */
#define HANDLER_DISTANCE_MAX (1 * FS_KIB)

enum {
	FRAME_WORDS_MAX = 1024
};

static bool is_runtime(const struct dotnet *process, const struct fs_site *site)
{
	return site->module && site->module == process->runtime;
}

static bool is_fail_fast(const struct dotnet *process, const struct fs_site *site)
{
	for (size_t i = 0; is_runtime(process, site) && i < FS_FAIL_FASTS_MAX; i++)
		if (site->function_start && site->function_start == process->file.fail_fasts[i])
			return true;
	return fs_equal(site->frame->function, FAIL_FAST);
}

/* The site belongs to all processes that map the file, so the flag goes on a copy. */
static const struct fs_site *marked(struct dotnet *process, const struct fs_site *site)
{
	struct fs_site *copy = fs_arena_copy(&process->arena, site, sizeof *site);
	struct fs_frame *frame = fs_frame_dup(&process->arena, site->frame);
	if (!copy || !frame)
		return site;
	if (is_fail_fast(process, site))
		*frame = (struct fs_frame){
			.function = FAIL_FAST, .module = frame->module, .runtime = frame->runtime, .file = ""
		};
	frame->flags |= FS_FRAME_MACHINERY;
	copy->frame = frame;
	return fs_failed(fs_frame_seal(frame)) ? site : copy;
}

void fs_dotnet_mark_machinery(void *state, struct fs_walk *walk)
{
	struct dotnet *process = state;
	FS_AUTO(map) struct fs_map copies = { 0 };
	FS_ARRAY_EACH(step, &walk->steps) {
		const struct fs_site **copy =
			is_runtime(process, step->site)
				? fs_map_put(&copies, &step->site, sizeof(void *), sizeof(void *), NULL)
				: NULL;
		if (copy)
			step->site = *copy = *copy ?: marked(process, step->site);
	}
}

/* Whether the runtime is handling a fault, further than `distance` from that one's stack pointer. */
static bool handles_fault(const struct dotnet *process, const struct fs_walk *walk, uint64_t distance)
{
	const struct fs_step *steps = walk->steps.items;
	for (size_t i = 1; i < walk->steps.count; i++)
		if (steps[i].is_interrupted && is_runtime(process, steps[i - 1].site) &&
		    steps[i].sp - steps[i - 1].sp > distance)
			return true;
	return false;
}

/* As the runtime itself judges: by the address of the fault, and then by moving to a spare stack. */
static bool has_overflowed(const struct dotnet *process, const struct fs_death *death)
{
	uint64_t sp = death->registers->value[FS_REGISTER_SP];
	if (death->signal == SIGSEGV && death->has_fault_address &&
	    death->fault_address - (sp - PAGE) < 2 * PAGE)
		return true;
	return handles_fault(process, death->walk, HANDLER_DISTANCE_MAX);
}

/* The first process of a PID namespace survives its own SIGABRT, and abort() then faults on purpose. */
static bool was_aborted_by_runtime(const struct dotnet *process, const struct fs_death *death)
{
	static const char *const libraries[] = { "libc.so*",	  "libc-*.so",	  "ld-musl-*", "libpthread*",
						 "libstdc++.so*", "libgcc_s.so*", NULL };
	const struct fs_step *steps = death->walk->steps.items;
	size_t count = 0;
	while (count < death->walk->steps.count &&
	       fs_matches_any(libraries, steps[count].site->frame->module))
		count++;
	return count && count < death->walk->steps.count && is_runtime(process, steps[count].site) &&
	       !(death->has_fault_address && death->registers->value[FS_REGISTER_IP] == steps[0].address);
}

static uint64_t only_string(const struct fs_memory *memory, uint64_t start, uint64_t end)
{
	uint64_t found = 0;
	for (uint64_t at = start; at < end && at - start < FRAME_WORDS_MAX * sizeof at; at += sizeof at) {
		uint64_t word = fs_memory_word(memory, at, sizeof word);
		if (word == found || !fs_object_is_string(memory, word))
			continue;
		if (found)
			return 0;
		found = word;
	}
	return found;
}

/* Its frame keeps the message alive. If that holds another string too, neither is taken for it. */
static const char *fail_fast_message(struct dotnet *process, const struct fs_step *step)
{
	const struct fs_memory *memory = &process->space->memory;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_object_put_string(memory, only_string(memory, step[0].sp, step[1].sp), &text);
	return fs_arena_strdup(&process->arena, fs_buffer_text(&text));
}

static const struct fs_step *find_fail_fast(const struct dotnet *process, const struct fs_walk *walk)
{
	for (size_t i = 0; i + 1 < FS_MIN(walk->steps.count, FS_CYCLE_MAX); i++)
		if (is_fail_fast(process, walk->steps.items[i].site))
			return &walk->steps.items[i];
	return NULL;
}

static const char *explain_abort(struct dotnet *process, const struct fs_death *death)
{
	fs_dotnet_read_exceptions(process, fs_dotnet_current_exception(process, death->inner_tid));
	const struct fs_exception *exception = process->exceptions.count ? process->exceptions.items : NULL;
	const struct fs_step *fail_fast = find_fail_fast(process, death->walk);
	/* With this one the runtime marks a fatal error that was no exception. */
	if (exception && !fs_equal(exception->type, "System.ExecutionEngineException"))
		*death->findings = (struct fs_findings){ .exceptions = exception,
							 .exception_count = process->exceptions.count };
	if (fail_fast)
		death->findings->message = fail_fast_message(process, fail_fast);
	if (fail_fast || death->findings->exception_count)
		return fail_fast ? "abort" : FS_UNHANDLED_EXCEPTION;
	return handles_fault(process, death->walk, 0) ? "segfault" : "abort";
}

const char *fs_dotnet_classify(void *state, const struct fs_death *death)
{
	struct dotnet *process = state;
	if (!process->runtime || !death->walk)
		return NULL;
	if (has_overflowed(process, death))
		return FS_STACK_OVERFLOW;
	/* Without a signal, it was caught as it threw. */
	return death->findings && (!death->signal || was_aborted_by_runtime(process, death))
		       ? explain_abort(process, death)
		       : NULL;
}
