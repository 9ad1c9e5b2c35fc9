#include "aggregator/policy/alerts.h"

#include <ctype.h>

#include "common/base/text.h"
#include "proto/stacks.h"

enum {
	FRAMES_MAX = 8
};

struct fs_error *fs_evidence_new(struct fs_arena *arena, const char *host, const Fs__Workload *workload,
				 const struct fs_stack *stack, size_t first, Fs__Evidence **ret)
{
	Fs__Evidence *evidence;
	FS_NEED(FS_MESSAGE_NEW(arena, evidence, evidence) &&
		FS_ARENA_NEW(arena, evidence->frames, FRAMES_MAX));
	evidence->host = host;
	evidence->workload = (Fs__Workload *)workload;
	for (size_t i = first; i < stack->frame_count && evidence->n_frames < FRAMES_MAX; i++)
		FS_NEED(evidence->frames[evidence->n_frames++] = fs_frame_encode(arena, stack->frames[i]));
	*ret = evidence;
	return NULL;
}

struct fs_error *fs_alert_of_crash(struct fs_arena *arena, const char *type, int64_t now,
				   Fs__Signature *signature, Fs__Evidence *evidence, Fs__Alert **ret)
{
	Fs__Alert *alert;
	FS_NEED(FS_MESSAGE_NEW(arena, alert, alert) &&
		(alert->command = fs_arena_printf(arena, "fleetstack crash %s", signature->id)));
	alert->type = type;
	alert->time_ns = now;
	alert->signature = signature;
	alert->evidence = evidence;
	*ret = alert;
	return NULL;
}

bool fs_stack_is_alarming(const struct fs_alert_rules *rules, double percent, int64_t warned, int64_t now)
{
	return percent > (double)rules->stack_percent && now - warned >= rules->cool_down;
}

int64_t fs_alert_lapse(const struct fs_alert_rules *rules, const Fs__Alert *alert)
{
	bool only_warnings = alert->n_digest || fs_equal(alert->type, FS_ALERT_NEAR_LIMIT);
	for (size_t i = 0; i < alert->n_digest; i++)
		only_warnings &= fs_equal(alert->digest[i]->type, FS_ALERT_NEAR_LIMIT);
	return only_warnings && !alert->closed_ns ? alert->time_ns + rules->cool_down : 0;
}

size_t fs_stack_find_bulk(const struct fs_stack *stack, const uint64_t *repeats, size_t repeat_count)
{
	size_t start = 0;
	double most = (double)stack->frame_count;
	for (size_t i = 0; i < FS_MIN(stack->fold_count, repeat_count); i++) {
		double frames = (double)repeats[i] * stack->folds[i].length;
		start = frames > most ? stack->folds[i].start : start;
		most = FS_MAX(most, frames);
	}
	return start;
}

/* People paste the command into a shell, and a process chooses its own name. */
static void put_option(struct fs_buffer *out, const char *option, const char *value)
{
	bool plain = *value;
	for (const char *at = value; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("._-+:/@", *at);
	fs_buffer_printf(out, " %s %s", option, plain ? "" : "'");
	for (const char *at = value; *at; at++)
		fs_buffer_append(out, *at == '\'' ? "'\\''" : at, *at == '\'' ? strlen("'\\''") : 1);
	fs_buffer_puts(out, plain ? "" : "'");
}

struct fs_error *fs_alert_of_stack(struct fs_arena *arena, int64_t now, int64_t sampled,
				   Fs__Evidence *evidence, Fs__Alert **ret)
{
	FS_AUTO(buffer) struct fs_buffer title = { 0 };
	FS_AUTO(buffer) struct fs_buffer command = { 0 };
	char since[FS_TIME_TEXT_MAX];
	fs_buffer_printf(&title, "%.0f%% of a thread's stack in use",
			 fs_stack_percent(evidence->stack_used_bytes, evidence->stack_size_bytes));
	if (evidence->n_frames) {
		struct fs_frame innermost = fs_frame_view(evidence->frames[0]);
		fs_buffer_puts(&title, " in ");
		fs_frame_put_label(&title, &innermost);
	}
	fs_buffer_puts(&command, "fleetstack stacks --deepest");
	put_option(&command, "--service", evidence->workload->service);
	/* The alert may be read long after the default range has passed it by. */
	fs_buffer_printf(&command, " --since %.16sZ", fs_format_time(sampled - FS_HOUR, since));
	Fs__Alert *alert;
	FS_NEED(!title.failed && !command.failed && FS_MESSAGE_NEW(arena, alert, alert) &&
		(alert->title = fs_arena_strdup(arena, fs_buffer_text(&title))) &&
		(alert->command = fs_arena_strdup(arena, fs_buffer_text(&command))));
	alert->type = FS_ALERT_NEAR_LIMIT;
	alert->time_ns = now;
	alert->evidence = evidence;
	*ret = alert;
	return NULL;
}
