/*
 * The runtime prints its report and then exits with 2, or with GOTRACEBACK=crash aborts. Either way the
 * guilty stack is still there, so no breakpoint is needed, and a panic that is recovered costs nothing.
 */
#include <signal.h>

#include "agent/runtime/go/internal.h"
#include "agent/runtime/go/messages.h"
#include "agent/runtime/native/native.h"
#include "common/base/text.h"

enum {
	WORD = sizeof(uint64_t),
	/* From the call that ends the process to the function that decided it. */
	EXIT_DEPTH_MAX = 8,
	CAUSE_DEPTH_MAX = 64,
	BLOCKED_FRAMES_MAX = 4096,
};

/* A way up one stack, outside any walk. */
struct climb {
	const struct go *go;
	const struct fs_memory *memory;
	uint64_t address, sp; /* the address is inside an instruction */
	const struct fs_go_place *place;
};

/* False at the end. It uses the number of the last walk, whose sites must stay. */
static bool climb_on(struct climb *climb)
{
	const struct fs_go_place *left = climb->place;
	if (left && (left->role == FS_GO_ROOT || !left->has_size || left->size < 0 ||
		     left->stance.footing != FS_GO_AT_HOME))
		return false;
	if (left) {
		climb->sp += (uint64_t)left->size + WORD;
		climb->address = fs_memory_word(climb->memory, climb->sp - WORD, WORD) - 1;
	}
	struct fs_go_program *program = climb->go->program;
	return (climb->place =
			fs_go_place_get(program, climb->address - climb->go->bias, program->last_walk));
}

/* The outermost frame in the handler returns to the trampoline, whose own frame is the kernel's. */
static bool handles_quit(struct climb *climb)
{
	struct fs_go_signal signal;
	for (size_t i = 0; i < EXIT_DEPTH_MAX && climb_on(climb); i++)
		if (climb->place->role == FS_GO_ENTERS_FROM_C)
			return fs_go_read_signal(climb->memory,
						 climb->sp + (uint64_t)climb->place->size + WORD, &signal) &&
			       signal.number == SIGQUIT;
	return false;
}

/* os.Exit passes none of these functions. SIGQUIT does, but it is somebody's request. */
static int judge(void *state, const struct fs_exit_scene *scene, int status FS_UNUSED,
		 const struct fs_pass *passes FS_UNUSED, size_t pass_count FS_UNUSED)
{
	const uint64_t *values = scene->registers->value;
	struct climb climb = { state, scene->memory, values[FS_REGISTER_IP] - 1, values[FS_REGISTER_SP],
			       NULL };
	for (size_t i = 0; i < EXIT_DEPTH_MAX && climb_on(&climb); i++) {
		if (climb.place->role == FS_GO_HANDLES_SIGNAL)
			return handles_quit(&climb) ? FS_EXIT_ORDINARY : FS_EXIT_DIES_HERE;
		if (climb.place->role == FS_GO_ENDS || climb.place->role == FS_GO_DIES_OF_PANIC)
			return FS_EXIT_DIES_HERE;
	}
	return FS_EXIT_ORDINARY;
}

const struct fs_exit_ops fs_go_exits = { .is_program = fs_go_is_program, .judge = judge };

/* One death, as far as its stack has been searched. */
struct inquest {
	struct go *go;
	const struct fs_death *death;
	struct fs_go_process process;
	struct fs_findings *findings;
	const struct fs_step *step, *end;
};

/* FS_GO_ORDINARY beyond the end, and for other code. */
static enum fs_go_role role_at(const struct inquest *inquest, const struct fs_step *step)
{
	const struct fs_go_place *place = step < inquest->end ? fs_go_place_of(step->site) : NULL;
	return place ? place->role : FS_GO_ORDINARY;
}

static const struct fs_step *caller_of(const struct inquest *inquest, const struct fs_step *step)
{
	do
		step++;
	while (step < inquest->end && (step->site->frame->flags & FS_FRAME_INLINED));
	return step;
}

/* It gets the kind that it would have had without Go's handler. */
static const char *explain_signal(struct inquest *inquest, const struct fs_go_signal *signal)
{
	struct fs_findings *findings = inquest->findings;
	bool was_sent = signal->code == SI_USER || signal->code == SI_QUEUE;
	findings->handled =
		(struct fs_handled_signal){ .number = signal->number,
					    .was_sent = was_sent,
					    .sender = signal->sender,
					    .has_fault_address =
						    signal->code > 0 && signal->code != SI_KERNEL &&
						    (signal->number == SIGSEGV || signal->number == SIGBUS),
					    .fault_address = signal->address };
	struct fs_death unhandled = *inquest->death;
	unhandled.signal = signal->number;
	unhandled.has_fault_address = findings->handled.has_fault_address;
	unhandled.fault_address = signal->address;
	unhandled.registers = signal->registers.known && !was_sent ? &signal->registers : NULL;
	return fs_native_runtime.classify(NULL, &unhandled) ?: FS_FATAL_ERROR;
}

/* Before it aborts for a signal, the runtime sends SIGQUIT round to have each thread print its stack. */
static const char *explain_handler(struct inquest *inquest)
{
	struct fs_go_signal signal;
	const struct fs_step *step = inquest->step;
	while (step < inquest->end && !(step->site->frame->flags & FS_FRAME_SIGNAL))
		step++;
	if (step == inquest->end || !fs_go_read_signal(inquest->process.memory, step->sp, &signal))
		return NULL;
	if (signal.number != SIGQUIT) {
		inquest->findings->guilt = FS_CULPRIT;
		return explain_signal(inquest, &signal);
	}
	/* If no thread has a better reason, the first one came from outside. */
	inquest->findings->guilt = FS_BYSTANDER;
	inquest->findings->handled = (struct fs_handled_signal){ .number = SIGQUIT, .was_sent = true };
	return "abort";
}

/* No thread has a goroutine then. That of `main` stands for them all. */
static void trace_deadlock(struct inquest *inquest)
{
	struct go *go = inquest->go;
	const struct fs_memory *memory = inquest->process.memory;
	uint64_t g = fs_go_first_goroutine(memory, &go->program->landmarks, go->bias);
	struct climb climb = { go, memory, fs_memory_word(memory, g + FS_GO_G_PC, WORD) - 1,
			       fs_memory_word(memory, g + FS_GO_G_SP, WORD), NULL };
	bool is_whole = false;
	go->blocked.count = 0;
	while (go->blocked.count < BLOCKED_FRAMES_MAX && climb_on(&climb)) {
		const struct fs_go_place *place = climb.place;
		for (size_t i = 0; i <= place->inlined_count; i++)
			if (!fs_array_push(&go->blocked, (struct fs_step){ .site = i < place->inlined_count
											   ? place->inlined[i]
											   : &place->site,
									   .address = climb.address + 1 }))
				return;
		is_whole = place->role == FS_GO_ROOT;
	}
	go->deadlock = (struct fs_exception){
		"deadlock", fs_buffer_text(&go->message), 0, go->blocked.items, go->blocked.count, !is_whole
	};
	inquest->findings->exceptions = &go->deadlock;
	inquest->findings->exception_count = go->blocked.count ? 1 : 0;
}

static const char *explain_throw(struct inquest *inquest)
{
	static const char *const exhaustion[] = { "*out of memory*", "*cannot allocate memory", NULL };
	struct go *go = inquest->go;
	const struct fs_step *caller = caller_of(inquest, inquest->step);
	fs_go_put_thrown(&inquest->process, inquest->step->sp,
			 (size_t)fs_go_place_of(inquest->step->site)->size, &go->message);
	const char *message = fs_buffer_text(&go->message);
	if (role_at(inquest, caller) == FS_GO_GROWS_STACK && fs_equal(message, "stack overflow"))
		return FS_STACK_OVERFLOW;
	/* A fault that is no nil dereference, or up to Go 1.20 one in C. */
	struct fs_go_signal signal;
	const uint64_t *head = go->route.head;
	if (role_at(inquest, caller) == FS_GO_SIGPANIC && caller + 1 < inquest->end &&
	    (fs_go_find_fault(inquest->process.memory, head[FS_GO_G0], caller[1].address, &signal) ||
	     fs_go_find_fault(inquest->process.memory, head[FS_GO_CURG], caller[1].address, &signal)))
		return explain_signal(inquest, &signal);
	if (fs_starts_with(message, "all goroutines are asleep"))
		trace_deadlock(inquest);
	return fs_matches_any(exhaustion, message) ? FS_OUT_OF_MEMORY : FS_FATAL_ERROR;
}

/* The walk is the last one, so the route has its thread's goroutines. */
const char *fs_go_classify(void *state, const struct fs_death *death)
{
	struct go *go = state;
	if (!death->walk)
		return NULL;
	struct fs_findings unwanted = { 0 };
	const struct fs_step *steps = death->walk->steps.items;
	struct inquest inquest = { go,
				   death,
				   { &go->program->binary, go->bias, &go->space->memory },
				   death->findings ?: &unwanted,
				   steps,
				   steps + FS_MIN(death->walk->steps.count, CAUSE_DEPTH_MAX) };
	const char *kind = NULL;
	fs_buffer_truncate(&go->message, 0);
	for (; !kind && inquest.step < inquest.end; inquest.step++) {
		enum fs_go_role role = role_at(&inquest, inquest.step);
		if (role == FS_GO_DIES_OF_PANIC)
			fs_go_put_panic(&inquest.process, go->route.head[FS_GO_CURG], &go->message);
		kind = role == FS_GO_DIES_OF_PANIC    ? FS_PANIC
		       : role == FS_GO_THROWS	      ? explain_throw(&inquest)
		       : role == FS_GO_HANDLES_SIGNAL ? explain_handler(&inquest)
						      : NULL;
	}
	if (go->message.size)
		inquest.findings->message = fs_buffer_text(&go->message);
	return kind;
}

/* cgo's stubs in C have a hash of the sources in their names. One that faults has its callee inlined. */
void fs_go_mark_machinery(void *state, struct fs_walk *walk)
{
	struct go *go = state;
	FS_ARRAY_EACH(step, &walk->steps) {
		const struct fs_site *site = step->site;
		struct {
			struct fs_site site;
			struct fs_frame frame;
		} * copy;
		if (step->is_interrupted || !fs_site_is_native(site) ||
		    !fs_starts_with(site->frame->function, "_cgo_") || !FS_ARENA_NEW(&go->arena, copy, 1))
			continue;
		copy->frame = *site->frame;
		copy->frame.flags |= FS_FRAME_MACHINERY;
		copy->site = *site;
		copy->site.frame = &copy->frame;
		step->site = fs_failed(fs_frame_seal(&copy->frame)) ? site : &copy->site;
	}
}
