#include "aggregator/query/query.h"
#include "common/base/text.h"
#include "proto/stacks.h"

struct function {
	struct fs_frame frame;
	uint64_t self_samples, self_ns, total_samples, total_ns;
	const struct fs_sampled_stack *last_stack; /* so that a recursion counts once */
	struct fs_host_set hosts;
};

typedef FS_ARRAY(struct function *) function_list;

/* Spread over the kernel's functions, a system call's time would hide the one that made it. */
static size_t find_self(const struct fs_query *query, const struct fs_stack *stack)
{
	size_t at = 0;
	while (!query->filter.terms->kernel && at + 1 < stack->frame_count &&
	       fs_frame_is_kernel(stack->frames[at]))
		at++;
	return at;
}

struct tally {
	struct fs_map functions; /* by the hash of their frame, were it without a file */
	struct fs_map by_frame;	 /* to a pointer into the former */
};

static void fs_cleanup_tally(struct tally *tally)
{
	fs_map_fini(&tally->functions);
	fs_map_fini(&tally->by_frame);
}

/* A function has one row for all its lines, inlined or not. The row keeps a file on which they agree. */
static struct fs_error *find_function(struct tally *tally, const struct fs_frame *frame,
				      struct function **ret)
{
	struct function **known =
		fs_map_put(&tally->by_frame, &frame->hash, sizeof frame->hash, sizeof(void *), NULL);
	FS_NEED(known);
	if (!*known) {
		struct fs_frame bare = *frame;
		bool added = false;
		bare.file = "";
		bare.line = bare.flags = 0;
		FS_TRY(fs_frame_seal(&bare));
		FS_NEED(*known = fs_map_put(&tally->functions, &bare.hash, sizeof bare.hash, sizeof **known,
					    &added));
		struct fs_frame *shown = &(*known)->frame;
		if (added) {
			*shown = bare;
			shown->file = frame->file;
			shown->flags = frame->flags & (FS_FRAME_MACHINERY | FS_FRAME_SIGNAL);
		}
		shown->file = fs_equal(shown->file, frame->file) ? shown->file : "";
	}
	*ret = *known;
	return NULL;
}

static struct fs_error *add_stack(const struct fs_query *query, const struct fs_merged_profile *profile,
				  const struct fs_sampled_stack *sampled, struct tally *tally)
{
	size_t self = find_self(query, &sampled->stack);
	for (size_t i = 0; i < sampled->stack.frame_count; i++) {
		struct function *function = NULL;
		FS_TRY(find_function(tally, sampled->stack.frames[i], &function));
		if (function->last_stack == sampled)
			continue;
		function->last_stack = sampled;
		function->self_samples += i == self ? sampled->samples : 0;
		function->self_ns += i == self ? sampled->cpu_ns : 0;
		function->total_samples += sampled->samples;
		function->total_ns += sampled->cpu_ns;
		FS_TRY(fs_host_set_add(&function->hosts, query->arena, profile, sampled));
	}
	return NULL;
}

static int compare_functions(const void *a, const void *b)
{
	const struct function *left = *(struct function *const *)a, *right = *(struct function *const *)b;
	int order = FS_COMPARE(right->self_ns, left->self_ns);
	order = order ?: FS_COMPARE(right->total_ns, left->total_ns);
	order = order ?: strcmp(left->frame.function, right->frame.function);
	return order ?: memcmp(&left->frame.hash, &right->frame.hash, sizeof(struct fs_hash));
}

static struct fs_error *encode(struct fs_arena *arena, const struct function *function, Fs__Function **ret)
{
	Fs__Function *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, function) &&
		(message->frame = fs_frame_encode(arena, &function->frame)));
	message->self_samples = function->self_samples;
	message->self_ns = function->self_ns;
	message->total_samples = function->total_samples;
	message->total_ns = function->total_ns;
	message->hosts = function->hosts.count;
	*ret = message;
	return NULL;
}

struct fs_error *fs_query_top(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__TopReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(fs_query_profile(&query, false, &profile, &reply->coverage));

	FS_AUTO(tally) struct tally tally = { 0 };
	FS_AUTO(array) function_list ranked = { 0 };
	FS_ARRAY_EACH(sampled, &profile.stacks)
		FS_TRY(add_stack(&query, &profile, sampled, &tally));
	FS_MAP_EACH(struct function, function, &tally.functions)
		FS_NEED(fs_array_push(&ranked, function));
	fs_array_sort(&ranked, compare_functions);

	reply->scope = query.scope;
	ranked.count = fs_query_limit(&query, ranked.count);
	FS_NEED(FS_ARENA_NEW(query.arena, reply->functions, ranked.count));
	FS_ARRAY_EACH(function, &ranked)
		FS_TRY(encode(query.arena, *function, &reply->functions[reply->n_functions++]));
	return NULL;
}
