#include "agent/crash/verdict.h"

#include <signal.h>
#include <stdio.h>

#include "agent/crash/signal_frame.h"
#include "common/base/map.h"

enum {
	LIKENESS_PLACES_MAX = 256
};

static bool follows_signal_frame(const struct fs_walk *walk, size_t position)
{
	return position && (walk->steps.items[position - 1].site->frame->flags & FS_FRAME_SIGNAL);
}

/* The tracer saw a fault go to a handler. It is the cause if the stack still holds the very frame that
 * faulted. */
static bool find_seen_fault(const struct fs_remains *remains, const struct fs_walk *walk,
			    struct fs_verdict *verdict)
{
	const struct fs_capture_fault *fault = &remains->process.last_fault;
	struct fs_registers registers = fs_registers_from_ptrace(&fault->registers);
	for (size_t i = 0; fault->signal.number && i < walk->steps.count; i++) {
		const struct fs_step *step = &walk->steps.items[i];
		if (step->is_interrupted && step->address == registers.value[FS_REGISTER_IP] &&
		    step->sp == registers.value[FS_REGISTER_SP]) {
			verdict->cause = *fault;
			verdict->in_fault_handler = follows_signal_frame(walk, i);
			return true;
		}
	}
	return false;
}

/* The core handler saw nothing, and has only what is left on the stack. */
static bool find_unseen_fault(const struct fs_remains *remains, const struct fs_walk *walk,
			      struct fs_verdict *verdict)
{
	const struct fs_step *steps = walk->steps.items;
	/* A handler that returns, having raised the signal again, leaves the thread where it faulted. */
	if (remains->process.signal.number == SIGSEGV &&
	    !fs_target_find(&remains->target, steps[0].address) && remains->mappings.count) {
		verdict->cause.signal.has_fault_address = true;
		verdict->cause.signal.fault_address = steps[0].address;
		return true;
	}
	struct fs_memory memory = fs_remains_memory(remains);
	bool is_32_bit = fs_registers_from_ptrace(&verdict->cause.registers).is_32_bit;
	for (size_t i = 1; i < walk->steps.count; i++)
		if (follows_signal_frame(walk, i))
			return verdict->in_fault_handler = fs_signal_frame_fault(
				       &memory, &remains->process, is_32_bit, steps[i - 1].sp,
				       steps[i].address, &verdict->cause);
	return false;
}

/* A handler that probes memory, as the JVM's does, has faults of its own, and the tracer keeps the last. */
static bool find_outer_fault(const struct fs_remains *remains, const struct fs_walk *walk,
			     struct fs_verdict *verdict)
{
	const struct fs_capture_fault *last = &remains->process.last_fault;
	uint64_t sp = fs_registers_from_ptrace(&last->registers).value[FS_REGISTER_SP];
	for (size_t i = 1; last->signal.number && i < walk->steps.count; i++)
		if (follows_signal_frame(walk, i))
			return sp < walk->steps.items[i - 1].sp && find_unseen_fault(remains, walk, verdict);
	return false;
}

/* A program may die of a signal that only passes on a fault: its handler raises it again, aborts, or cannot
 * run. */
static struct fs_error *find_cause(struct fs_remains *remains, struct fs_walk *walk,
				   struct fs_verdict *verdict)
{
	const struct fs_capture_process *process = &remains->process;
	const struct fs_capture_thread *offender = &remains->threads.items[0];
	FS_TRY(fs_remains_walk(remains, offender, &process->signal, walk));
	if (process->sent_from_outside || process->out_of_memory || process->signal.has_fault_address)
		return NULL;
	bool found = process->by_core_handler ? find_unseen_fault(remains, walk, verdict)
					      : find_seen_fault(remains, walk, verdict) ||
							find_outer_fault(remains, walk, verdict);
	/* Knowing the fault's address, the walker may get past a call through a bad pointer. */
	return found && walk->end != FS_END_ROOT
		       ? fs_remains_walk(remains, offender, &verdict->cause.signal, walk)
		       : NULL;
}

/* They outrank what native code said: a runtime may carry its exceptions in those of C++. */
static void take_findings(const struct fs_findings *findings, struct fs_last_words *words)
{
	if (findings->message)
		snprintf(words->message, sizeof words->message, "%s", findings->message);
	if (!findings->exception_count)
		return;
	snprintf(words->exception_type, sizeof words->exception_type, "%s", findings->exceptions->type);
	snprintf(words->exception_message, sizeof words->exception_message, "%s",
		 findings->exceptions->message);
}

/* Of the first thread. */
static struct fs_error *classify(struct fs_remains *remains, struct fs_walk *walk, struct fs_verdict *ret)
{
	const struct fs_capture_thread *first = &remains->threads.items[0];
	*ret = (struct fs_verdict){ .cause = { remains->process.signal, first->registers },
				    .has_offender = first->crashed && first->has_registers };
	if (ret->has_offender)
		FS_TRY(find_cause(remains, walk, ret));
	struct fs_registers registers = fs_registers_from_ptrace(&ret->cause.registers);
	bool is_blamed = ret->has_offender && !remains->process.sent_from_outside;
	struct fs_death death = {
		.signal = ret->cause.signal.number,
		.exit = remains->process.exit,
		.has_fault_address = ret->cause.signal.has_fault_address,
		.fault_address = ret->cause.signal.fault_address,
		.registers = is_blamed ? &registers : NULL,
		.walk = is_blamed ? walk : NULL,
		.last_words = &remains->process.last_words,
		.mappings = remains->mappings.items,
		.mapping_count = remains->mappings.count,
		.inner_tid = remains->process.inner_tid,
		.findings = &ret->findings,
	};
	ret->kind = remains->process.out_of_memory ? FS_OOM_KILL
						   : fs_runtimes_classify(&remains->runtimes, &death);
	return NULL;
}

static void swap_offender(struct fs_remains *remains, size_t position)
{
	struct fs_capture_thread *threads = remains->threads.items, other = threads[position];
	threads[position] = threads[0];
	threads[position].crashed = false;
	threads[0] = other;
	threads[0].crashed = true;
}

static struct fs_error *find_culprit(struct fs_remains *remains, struct fs_walk *walk, struct fs_verdict *ret)
{
	for (size_t i = 1; i < remains->threads.count; i++) {
		swap_offender(remains, i);
		FS_TRY(classify(remains, walk, ret));
		if (ret->findings.guilt == FS_CULPRIT)
			return NULL;
		swap_offender(remains, i);
	}
	return classify(remains, walk, ret);
}

static void take_handled_signal(struct fs_capture_process *process, struct fs_verdict *verdict)
{
	const struct fs_handled_signal *handled = &verdict->findings.handled;
	if (!handled->number)
		return;
	verdict->cause.signal =
		(struct fs_capture_signal){ .number = handled->number,
					    .has_fault_address = handled->has_fault_address,
					    .fault_address =
						    handled->has_fault_address ? handled->fault_address : 0 };
	if (!handled->was_sent || handled->sender == process->pid ||
	    (handled->sender && handled->sender == process->inner_tid))
		return;
	process->sent_from_outside = true;
	process->signal = verdict->cause.signal;
	process->exit.status = 0;
}

struct fs_error *fs_verdict_reach(struct fs_remains *remains, struct fs_walk *walk, struct fs_verdict *ret)
{
	FS_TRY(classify(remains, walk, ret));
	if (ret->findings.guilt == FS_BYSTANDER)
		FS_TRY(find_culprit(remains, walk, ret));
	take_handled_signal(&remains->process, ret);
	take_findings(&ret->findings, &remains->process.last_words);
	return NULL;
}

static void put_place(struct fs_buffer *preimage, const struct fs_target *target, const struct fs_step *step)
{
	const struct fs_module *module = step->site->module;
	const struct fs_mapping *mapping =
		fs_target_find(target, step->address) ?: fs_target_find(target, step->address - 1);
	if (!module || !module->elf || !mapping) {
		fs_buffer_append(preimage, &step->site->frame->hash, sizeof(struct fs_hash));
		return;
	}
	fs_hash_put_text(preimage, module->name);
	fs_hash_put_field(preimage, module->elf->build_id, module->elf->build_id_size);
	if (!module->elf->build_id_size && *module->name != '[')
		fs_hash_put_field(preimage, &module->elf->status.st_mtim, sizeof(struct timespec));
	fs_buffer_put_varint(preimage, step->address - mapping->bias);
}

static void put_exceptions(struct fs_buffer *preimage, const struct fs_findings *findings)
{
	for (size_t i = 0; i < findings->exception_count; i++) {
		const struct fs_exception *exception = &findings->exceptions[i];
		fs_hash_put_text(preimage, exception->type);
		for (size_t j = 0; j < FS_MIN(exception->trace_count, LIKENESS_PLACES_MAX); j++)
			fs_buffer_append(preimage, &exception->trace[j].site->frame->hash,
					 sizeof(struct fs_hash));
	}
}

void fs_verdict_put_likeness(struct fs_buffer *preimage, const struct fs_remains *remains,
			     const struct fs_walk *walk, const struct fs_verdict *verdict)
{
	const struct fs_capture_process *process = &remains->process;
	fs_hash_put_text(preimage, verdict->kind);
	fs_hash_put_text(preimage, process->executable);
	fs_hash_put_text(preimage, process->last_words.exception_type);
	fs_buffer_put_varint(preimage, (uint64_t)process->signal.number);
	fs_buffer_put_varint(preimage, (uint64_t)process->exit.status);
	fs_buffer_put_varint(preimage, process->sent_from_outside);
	fs_buffer_put_varint(preimage, verdict->in_fault_handler);
	if (!verdict->has_offender || process->sent_from_outside || process->out_of_memory)
		return;
	put_exceptions(preimage, &verdict->findings);
	FS_AUTO(map) struct fs_map seen = { 0 };
	for (size_t i = 0; i < walk->steps.count && fs_map_count(&seen) < LIKENESS_PLACES_MAX; i++) {
		bool added = false;
		preimage->failed |=
			!fs_map_put(&seen, &walk->steps.items[i].address, sizeof(uint64_t), 0, &added);
		if (added)
			put_place(preimage, &remains->target, &walk->steps.items[i]);
	}
}
