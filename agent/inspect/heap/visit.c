#include "agent/inspect/heap/visit.h"

#include <errno.h>
#include <sys/uio.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/inspect/heap/spare_memory.h"
#include "agent/inspect/threads_listing.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/stream.h"

#define BULK_SIZE (4 * FS_KIB)
/* To stop a thread, copy it and let it go. */
#define TIME_PER_THREAD (FS_MILLISECOND / 5)
#define RETRY_TIME_MAX (20 * FS_SECOND)
#define RETRY_REST_MIN FS_MILLISECOND

enum {
	TRIES_MAX = 200,
	/* Between tries, in multiples of the pause that was in vain. */
	RETRY_REST = 4,
	TYPE_NAME_MAX = 1024,
};

static void lay_stacks_over(const struct fs_remains *remains, uint64_t address, uint8_t *out, size_t size)
{
	size_t count = fs_array_count_up_to(&remains->memory, address + size - 1);
	while (count--) {
		const struct fs_region *copy = &remains->memory.items[count];
		uint64_t start = FS_MAX(address, copy->address),
			 end = FS_MIN(address + size, copy->address + copy->size);
		if (end <= start)
			break;
		fs_region_read(copy, start, out + (start - address), end - start);
	}
}

static bool read_live(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_heap_visit *visit = context;
	const struct fs_remains *remains = &visit->snapshot->remains;
	struct iovec here = { out, size },
		     there = { (void *)(uintptr_t)address, size }; /* NOLINT(performance-no-int-to-ptr) */
	/* The faster call goes by PID, so what it gives counts only if the process outlives the pause. */
	bool is_read = (visit->bulk_reader && size >= BULK_SIZE &&
			process_vm_readv(visit->bulk_reader, &here, 1, &there, 1, 0) == (ssize_t)size) ||
		       fs_read_at(visit->memory, out, size, address);
	if (!visit->view.thread_count || visit->view.deadline != FS_NEVER || !size)
		return is_read;
	struct fs_memory copies = fs_remains_memory(remains);
	if (!is_read)
		return fs_memory_read(&copies, address, out, size);
	lay_stacks_over(remains, address, out, size);
	return true;
}

bool fs_heap_visit_has_variables(const struct fs_remains *remains)
{
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++) {
		const struct fs_runtime_ops *runtime = remains->runtimes.found[i];
		if (runtime && runtime->heap && runtime->heap->read_variables)
			return true;
	}
	return false;
}

struct fs_error *fs_heap_visit_open(struct fs_heap_visit *visit, bool native)
{
	const Fs__InspectRequest *request = visit->inspection->request;
	struct fs_remains *remains = &visit->snapshot->remains;
	visit->view = (struct fs_heap_subject){ .target = &remains->target,
						.space = &remains->space,
						.memory = fs_remains_memory(remains),
						.proc = -1,
						.debug_dirs = request->debug_dirs,
						.debug_dir_count = request->n_debug_dirs,
						.deadline = FS_NEVER };
	if (visit->subject) {
		FS_TRY(fs_subject_open_memory(visit->subject, &visit->memory, NULL));
		FS_TRY(fs_snapshot_load(visit->snapshot, visit->subject, visit->inspection->modules));
		visit->view.space = &visit->snapshot->live.space;
		visit->view.memory = (struct fs_memory){ .read = read_live, .context = visit };
		visit->view.proc = visit->subject->proc;
	}
	visit->view.space->claim(visit->view.space->context);
	for (size_t i = 0; i < FS_RUNTIMES_MAX && (native || !visit->ops); i++) {
		const struct fs_runtime_ops *runtime = remains->runtimes.found[i];
		if (!runtime || !runtime->heap)
			continue;
		visit->position = i;
		visit->runtime = runtime->name;
		visit->ops = runtime->heap;
	}
	if (!visit->ops)
		return fs_error_new(FS_UNSUPPORTED, "no heap of this process can be read");
	visit->max_pause =
		visit->max_pause > 0 ? FS_MIN(visit->max_pause, FS_PAUSE_MAX) : FS_HEAP_PAUSE_DEFAULT;
	visit->heap.allowance.limit = fs_spare_memory();
	visit->view.state = remains->runtimes.states[visit->position];
	return visit->ops->open(&visit->view, &visit->heap, &visit->reader);
}

void fs_heap_visit_close(struct fs_heap_visit *visit)
{
	if (visit->reader)
		visit->ops->close(fs_take(visit->reader));
	if (visit->memory > 0)
		fs_cleanup_fd(&visit->memory);
	fs_array_fini(&visit->threads);
	fs_heap_fini(&visit->heap);
}

static struct fs_error *list_threads(struct fs_heap_visit *visit)
{
	const struct fs_snapshot *snapshot = visit->snapshot;
	const struct fs_remains *remains = &snapshot->remains;
	visit->threads.count = 0;
	for (size_t i = 0; i < remains->threads.count; i++) {
		const struct fs_capture_thread *captured = &remains->threads.items[i];
		struct fs_heap_thread thread = { .tid = captured->tid, .inner_tid = captured->tid };
		if (visit->subject)
			thread.inner_tid = snapshot->threads.items[i].inner_tid ?: thread.tid;
		else
			thread.inner_tid = fs_inner_tid_in_core(remains, captured);
		if (captured->has_registers && !captured->never_stopped) {
			struct fs_span spans[FS_STACK_SPANS];
			fs_stack_spans(&remains->mappings, &captured->registers,
				       captured->tid == remains->process.pid, -1, spans);
			const struct fs_span *span = &spans[FS_STACK_SPANS - 1];
			thread.registers = &captured->registers;
			thread.sp = span->start;
			thread.stack_end = span->end;
		}
		FS_NEED(fs_array_push(&visit->threads, thread));
	}
	visit->view.threads = visit->threads.items;
	visit->view.thread_count = visit->threads.count;
	return NULL;
}

static struct fs_error *require_same_program(const struct fs_heap_visit *visit)
{
	if (!visit->subject || fs_probe_memory_is_live(visit->memory))
		return NULL;
	if (fs_subject_has_ended(visit->subject))
		return fs_subject_ended(visit->subject);
	return fs_error_remedy(fs_error_new(FS_GONE, "process %d is ending, or runs another program now",
					    visit->subject->pid),
			       "try again");
}

static struct fs_error *read_still(struct fs_heap_visit *visit)
{
	struct fs_snapshot *snapshot = visit->snapshot;
	FS_TRY(require_same_program(visit));
	fs_heap_clear(&visit->heap);
	if (visit->ops->check_moment)
		FS_TRY(visit->ops->check_moment(visit->reader));
	if (visit->subject) {
		snapshot->all_registers = true;
		snapshot->stack_max =
			visit->keeps_stacks || visit->heap.depth == FS_HEAP_GRAPH ? 0 : BULK_SIZE;
		FS_TRY(fs_snapshot_take(snapshot, visit->subject, visit->inspection->modules));
		FS_TRY(require_same_program(visit));
	}
	visit->view.state = snapshot->remains.runtimes.states[visit->position];
	FS_TRY(list_threads(visit));
	if (visit->before_reading)
		FS_TRY(visit->before_reading(visit));
	FS_TRY(visit->ops->read(visit->reader));
	if (visit->heap.is_full)
		return fs_allowance_spent(&visit->heap.allowance);
	return visit->after_reading ? visit->after_reading(visit) : NULL;
}

static struct fs_error *too_long(const struct fs_heap_visit *visit)
{
	char limit[FS_TIME_TEXT_MAX];
	return fs_error_remedy(
		fs_error_new(FS_LIMIT, "the pause reached its limit of %s, so the process was resumed unread",
			     fs_format_duration(visit->max_pause, limit)),
		"raise --max-pause, or read a core of it");
}

static struct fs_error *ask(struct fs_heap_visit *visit, enum fs_service_verb verb)
{
	struct fs_service_request request = { .verb = verb, .lease = visit->max_pause };
	struct fs_service_answer answer = { 0 };
	FS_AUTO(error) struct fs_error *error = fs_subject_ask(visit->subject, &request, &answer, NULL);
	return answer.error == ETIMEDOUT ? too_long(visit) : fs_take(error);
}

static struct fs_error *read_in_pause(struct fs_heap_visit *visit, int64_t *ret_pause)
{
	FS_TRY(fs_subject_connect(visit->subject));
	int64_t start = fs_clock_boot();
	FS_TRY(ask(visit, FS_SERVICE_PAUSE));
	visit->view.deadline = start + visit->max_pause;
	FS_AUTO(error) struct fs_error *error = read_still(visit);
	bool is_late = fs_clock_boot() >= visit->view.deadline;
	FS_AUTO(error) struct fs_error *lapse = ask(visit, FS_SERVICE_RESUME);
	visit->view.deadline = FS_NEVER;
	*ret_pause = FS_MIN(fs_clock_boot() - start, visit->max_pause);
	visit->longest_pause = FS_MAX(visit->longest_pause, *ret_pause);
	visit->pauses++;
	if (lapse)
		return fs_take(lapse);
	return error && is_late ? too_long(visit) : fs_take(error);
}

static struct fs_error *rehearse(struct fs_heap_visit *visit)
{
	char needed[FS_TIME_TEXT_MAX], limit[FS_TIME_TEXT_MAX];
	struct fs_proc_stat stat = { 0 };
	int64_t duration = 0;
	fs_heap_clear(&visit->heap);
	FS_TRY(visit->ops->rehearse(visit->reader, &duration));
	if (visit->before_pause)
		FS_TRY(visit->before_pause(visit));
	if (!visit->subject)
		return NULL;
	fs_error_free(fs_proc_stat_at(visit->subject->proc, "stat", &stat));
	visit->snapshot->is_paused = !stat.stopped;
	duration += stat.threads * TIME_PER_THREAD;
	if (duration <= visit->max_pause)
		return fs_heap_prepare(&visit->heap) ? NULL : fs_allowance_spent(&visit->heap.allowance);
	duration += FS_MILLISECOND - duration % FS_MILLISECOND;
	return fs_error_remedy(
		fs_error_new(
			FS_LIMIT,
			"this would pause the process for about %s, and the limit is %s; it was not paused",
			fs_format_duration(duration, needed), fs_format_duration(visit->max_pause, limit)),
		"raise --max-pause, or read a core of it");
}

static struct fs_error *read_live_heap(struct fs_heap_visit *visit)
{
	int64_t give_up = fs_clock_boot() + RETRY_TIME_MAX;
	for (unsigned tries = 1;; tries++) {
		int64_t pause = 0;
		visit->view.may_retry =
			visit->snapshot->is_paused /* one that was stopped before stays as it is */ &&
			tries < TRIES_MAX && fs_clock_boot() < give_up;
		visit->view.thread_count = 0;
		FS_AUTO(error) struct fs_error *error = read_in_pause(visit, &pause);
		if (!error || error->code != FS_UNAVAILABLE || !visit->view.may_retry)
			return fs_take(error);
		/* At random, so that the tries keep step with no cycle of the process's. */
		int64_t longest = 2 * FS_MAX(RETRY_REST * pause, tries * RETRY_REST_MIN);
		if (!fs_inspection_wait(visit->inspection, fs_clock_boot() + fs_backoff(1, longest, longest)))
			return fs_error_wrap(fs_take(error), "interrupted");
	}
}

struct fs_error *fs_heap_visit_read(struct fs_heap_visit *visit)
{
	visit->view.thread_count = 0;
	visit->view.may_retry = false;
	FS_TRY(require_same_program(visit));
	visit->bulk_reader = visit->subject ? fs_proc_live_thread(visit->subject->pid) : 0;
	FS_AUTO(error) struct fs_error *error = rehearse(visit);
	if (!error)
		error = visit->subject ? read_live_heap(visit) : read_still(visit);
	visit->bulk_reader = 0;
	if (visit->subject)
		fs_subject_disconnect(visit->subject);
	return error ? require_same_program(visit) ?: fs_take(error) : NULL;
}

struct fs_error *fs_heap_visit_type(struct fs_heap_visit *visit, uint32_t type, const char **ret)
{
	if (!visit->heap.types.items[type].name)
		FS_TRY(visit->ops->name_type(visit->reader, type));
	*ret = visit->heap.types.items[type].name;
	FS_NEED(fs_text_is_clean(*ret, TYPE_NAME_MAX) ||
		(*ret = fs_text_clean(visit->inspection->arena, *ret, TYPE_NAME_MAX)));
	return NULL;
}

struct fs_error *fs_heap_visit_object(struct fs_heap_visit *visit, uint32_t object, Fs__HeapObject **ret)
{
	const struct fs_heap_object *record = &visit->heap.objects.items[object];
	const struct fs_heap_area *area = fs_heap_area_of(&visit->heap, object);
	FS_NEED(FS_MESSAGE_NEW(visit->inspection->arena, *ret, heap_object));
	(*ret)->address = record->address;
	(*ret)->bytes = fs_heap_size(&visit->heap, object);
	(*ret)->area = area->name;
	(*ret)->mark = area->compacts ? record->mark + 1U : 0;
	(*ret)->arrangement = area->arrangement;
	return fs_heap_visit_type(visit, record->type, &(*ret)->type);
}
