#include "agent/runtime/dotnet/events/rethrows.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define DISPATCHER "System.Runtime.EH."
#define RETHROWER "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw"
#define MEMORY (10 * FS_MINUTE)

enum {
	TYPES_MAX = 1024
};

struct original {
	uint64_t messages; /* as in struct fs_throw_kind */
	int64_t time;
};

static void remember(struct fs_rethrows *rethrows, const struct fs_throw_kind *kind, int64_t now)
{
	if (fs_map_count(&rethrows->originals) > TYPES_MAX)
		fs_map_remove(&rethrows->originals, fs_map_first(&rethrows->originals));
	struct original *original =
		fs_map_put(&rethrows->originals, kind->type, strlen(kind->type) + 1, sizeof *original, NULL);
	if (original)
		*original = (struct original){
			kind->messages | (now - original->time < MEMORY ? original->messages : 0), now
		};
}

static bool is_echo(const struct fs_rethrows *rethrows, const struct fs_throw_kind *kind, int64_t now)
{
	const struct original *original =
		fs_map_get(&rethrows->originals, kind->type, strlen(kind->type) + 1);
	return original && now - original->time < MEMORY && (original->messages & kind->messages);
}

/*
 * The position of the frame that threw. .NET 10 sends the event from managed code of its own. That frame's
 * address may be of a fault in its first instruction, and is never past its end: so one more serves as a
 * return address.
 */
static size_t find_thrower(const struct fs_throw_kind *kind, const struct fs_listener_hooks *hooks,
			   void *process, bool *ret_rethrows)
{
	for (size_t at = 0;; at++) {
		const char *name = hooks->name_function(hooks->context, process, kind->addresses[at] + 1);
		*ret_rethrows = fs_starts_with(name, RETHROWER);
		if (!fs_starts_with(name, DISPATCHER) || at + 1 == kind->depth)
			return at;
	}
}

/* The real throws go first: the stream is in order only within a thread. */
void fs_rethrows_sift(struct fs_rethrows *rethrows, const struct fs_buffer *summary, int64_t now,
		      const struct fs_listener_hooks *hooks, void *process)
{
	for (int wants_rethrows = false; wants_rethrows <= true; wants_rethrows++) {
		struct fs_reader reader = { .data = summary->data, .size = summary->size };
		for (struct fs_throw_kind kind; fs_summary_next(&reader, &kind);) {
			bool is_rethrow = false;
			size_t first = find_thrower(&kind, hooks, process, &is_rethrow);
			if (!kind.count || is_rethrow != wants_rethrows ||
			    (is_rethrow && is_echo(rethrows, &kind, now)))
				continue;
			if (!is_rethrow)
				remember(rethrows, &kind, now);
			kind.addresses[first]++;
			struct fs_heard heard = { kind.type,
						  kind.message,
						  kind.addresses + first,
						  kind.depth - first,
						  kind.is_cut ? FS_END_DEPTH : FS_END_ROOT,
						  kind.count };
			hooks->on_throws(hooks->context, process, &heard);
		}
	}
}

void fs_rethrows_fini(struct fs_rethrows *rethrows)
{
	fs_map_fini(&rethrows->originals);
}
