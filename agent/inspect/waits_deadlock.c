/* Cycles of threads that wait for each other. */
#include <poll.h>

#include "agent/capture/probe.h"
#include "agent/inspect/waits_parts.h"
#include "common/base/clock.h"

/* For threads that the snapshot woke to get back to sleep. */
#define SETTLING_MAX (5 * FS_SECOND)

enum {
	NAMED_MAX = 16,
	DEADLOCKS_MAX = 16,
	TIMEOUT_ARGUMENT = 3,
};

enum sleep {
	ASLEEP,
	AWAKE,
	MOVED_ON,
};

static enum sleep check_thread(const struct fs_waits *waits, const struct fs_waiter *waiter, uint64_t *turns)
{
	struct fs_thread_clock clock;
	struct fs_thread_rest rest;
	if (!fs_probe_clock(waits->proc, waiter->thread->tid, &clock))
		return MOVED_ON;
	*turns += clock.turns;
	if (!fs_probe_rest(waits->proc, waiter->thread->tid, &rest) || rest.call.number < 0 ||
	    !fs_probe_has_rested(waits->proc, waiter->thread->tid, &clock))
		return AWAKE;
	return rest.call.arguments[0] == waiter->call.arguments[0] ? ASLEEP : MOVED_ON;
}

static enum sleep check_threads(const struct fs_waits *waits, const struct fs_waiter *first, uint64_t *turns)
{
	enum sleep worst = ASLEEP;
	const struct fs_waiter *waiter = first;
	do {
		enum sleep sleep = check_thread(waits, waiter, turns);
		worst = FS_MAX(worst, sleep);
	} while ((waiter = waiter->owner) != first);
	return worst;
}

static bool owners_remain(struct fs_waits *waits, const struct fs_waiter *first)
{
	const struct fs_waiter *waiter = first;
	do {
		struct fs_waiter again = *waiter;
		struct fs_wait wait = { .waits = waits, .waiter = &again, .arguments = again.call.arguments };
		fs_wait_futex(&wait);
		fs_buffer_fini(&wait.text);
		if (again.owner != waiter->owner)
			return false;
	} while ((waiter = waiter->owner) != first);
	return true;
}

/*
 * The locks of a live process were read one by one, while they may have changed hands. The cycle is real if
 * all its threads sleep through a second reading.
 */
static bool is_real(struct fs_waits *waits, const struct fs_waiter *first, int64_t deadline)
{
	while (waits->proc >= 0) {
		uint64_t before = 0, after = 0;
		enum sleep sleep = check_threads(waits, first, &before);
		if (sleep == MOVED_ON || !owners_remain(waits, first))
			return false;
		if (sleep == ASLEEP && check_threads(waits, first, &after) == ASLEEP && before == after)
			break;
		if (fs_clock_boot() > deadline)
			return false;
		poll(NULL, 0, 1);
	}
	return true;
}

static struct fs_error *add_note(struct fs_waits *waits, const struct fs_waiter *first, fs_notes *notes)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const struct fs_waiter *waiter = first;
	size_t count = 0;
	bool has_timeout = false;
	do {
		has_timeout |= waiter->call.arguments[TIMEOUT_ARGUMENT] != 0;
		if (count++ >= NAMED_MAX)
			continue;
		fs_buffer_printf(&text, "%sthread %d waits for ", text.size ? "; " : "", waiter->thread->tid);
		if (waiter->owner == waiter)
			fs_buffer_puts(&text, "itself");
		else
			fs_buffer_printf(&text, "thread %d", waiter->owner->thread->tid);
		fs_buffer_printf(&text, " (%s)", waiter->wait->object);
	} while ((waiter = waiter->owner) != first);
	if (count > NAMED_MAX)
		fs_buffer_printf(&text, "; and so on through %zu threads", count);
	const char *note =
		fs_arena_printf(waits->arena, "There is a deadlock%s: %s.",
				has_timeout ? ", until a timeout ends it" : "", fs_buffer_text(&text));
	FS_NEED(!text.failed && note && fs_array_push(notes, note));
	return NULL;
}

struct fs_error *fs_find_deadlocks(struct fs_waits *waits, fs_notes *notes)
{
	/* For each thread, the one from which it was first reached. */
	FS_AUTO(free) size_t *reached = calloc(waits->count + 1, sizeof *reached);
	FS_NEED(reached);
	int64_t deadline = fs_clock_boot() + SETTLING_MAX;
	size_t found = 0;
	for (size_t start = 1; start <= waits->count; start++) {
		struct fs_waiter *waiter = &waits->waiters[start - 1];
		for (; waiter && !reached[waiter - waits->waiters]; waiter = waiter->owner)
			reached[waiter - waits->waiters] = start;
		if (!waiter || reached[waiter - waits->waiters] != start)
			continue;
		if (!is_real(waits, waiter,
			     deadline)) /* what was read does not hold together, so none of it is said */
			while (waiter)
				waiter = fs_take(waiter->owner);
		else if (found++ < DEADLOCKS_MAX)
			FS_TRY(add_note(waits, waiter, notes));
	}
	const char *more = found > DEADLOCKS_MAX
				   ? fs_arena_printf(waits->arena, "There are %zu more deadlocks.",
						     found - DEADLOCKS_MAX)
				   : "";
	FS_NEED(more && (!*more || fs_array_push(notes, more)));
	return NULL;
}
