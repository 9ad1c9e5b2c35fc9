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

bool fs_alert_is_warning(const char *type)
{
	return fs_equal(type, FS_ALERT_NEAR_LIMIT) || fs_equal(type, FS_ALERT_EXCEPTION);
}

int64_t fs_alert_lapse(const struct fs_alert_rules *rules, const Fs__Alert *alert)
{
	bool only_warnings = alert->n_digest || fs_alert_is_warning(alert->type);
	for (size_t i = 0; i < alert->n_digest; i++)
		only_warnings &= fs_alert_is_warning(alert->digest[i]->type);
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

/* The alert may be read long after the default range has passed it by. NULL when memory runs out. */
static const char *new_command(struct fs_arena *arena, const char *words, const Fs__Evidence *evidence,
			       int64_t time)
{
	FS_AUTO(buffer) struct fs_buffer command = { 0 };
	char since[FS_TIME_TEXT_MAX];
	fs_buffer_puts(&command, words);
	put_option(&command, "--service", evidence->workload->service);
	fs_buffer_printf(&command, " --since %.16sZ", fs_format_time(time - FS_HOUR, since));
	return command.failed ? NULL : fs_arena_strdup(arena, fs_buffer_text(&command));
}

struct fs_error *fs_alert_of_exception(struct fs_arena *arena, int64_t now, int64_t thrown, const char *title,
				       Fs__ThrowSignature *signature, Fs__Evidence *evidence, Fs__Alert **ret)
{
	Fs__Alert *alert;
	FS_NEED(FS_MESSAGE_NEW(arena, alert, alert) &&
		(alert->command = new_command(arena, "fleetstack exceptions --limit 0", evidence, thrown)));
	alert->type = FS_ALERT_EXCEPTION;
	alert->time_ns = now;
	alert->title = title;
	alert->exception = signature;
	alert->evidence = evidence;
	*ret = alert;
	return NULL;
}

struct fs_error *fs_alert_of_agent(struct fs_arena *arena, const char *type, int64_t now,
				   const Fs__AgentStatus *status, int64_t last_seen, Fs__Alert **ret)
{
	FS_AUTO(buffer) struct fs_buffer command = { 0 };
	fs_buffer_puts(&command, "fleetstack hosts");
	put_option(&command, "--host", status->host->name);
	char time[FS_TIME_TEXT_MAX];
	fs_format_time(last_seen, time);
	Fs__Alert *alert;
	FS_NEED(!command.failed && FS_MESSAGE_NEW(arena, alert, alert) &&
		FS_MESSAGE_NEW(arena, alert->silence, silence) &&
		FS_MESSAGE_NEW(arena, alert->evidence, evidence) &&
		FS_MESSAGE_NEW(arena, alert->evidence->workload, workload) &&
		(alert->command = fs_arena_strdup(arena, fs_buffer_text(&command))));
	FS_NEED(alert->reason =
			fs_equal(type, FS_ALERT_SILENT)
				? fs_arena_printf(arena,
						  "It was last heard at %.19sZ, and did not say that it "
						  "stops. If the host is gone for good, retire it with "
						  "'fleetstack hosts forget'.",
						  time)
				: fs_arena_printf(arena, "It reports again, for the first time since %.19sZ.",
						  time));
	alert->type = type;
	alert->time_ns = now;
	alert->title = alert->evidence->host = status->host->name;
	alert->silence->host = status->host;
	alert->silence->instance = status->instance;
	alert->silence->last_seen_ns = last_seen;
	alert->silence->services = status->services;
	alert->silence->n_services = status->n_services;
	*ret = alert;
	return NULL;
}

struct fs_error *fs_alert_of_stack(struct fs_arena *arena, int64_t now, int64_t sampled,
				   Fs__Evidence *evidence, Fs__Alert **ret)
{
	FS_AUTO(buffer) struct fs_buffer title = { 0 };
	fs_buffer_printf(&title, "%.0f%% of a thread's stack in use",
			 fs_stack_percent(evidence->stack_used_bytes, evidence->stack_size_bytes));
	for (size_t i = 0; i < evidence->n_frames; i++) {
		struct fs_frame innermost = fs_frame_view(evidence->frames[i]);
		if (fs_frame_is_kernel(&innermost))
			continue;
		fs_buffer_puts(&title, " in ");
		fs_frame_put_label(&title, &innermost);
		break;
	}
	Fs__Alert *alert;
	FS_NEED(!title.failed && FS_MESSAGE_NEW(arena, alert, alert) &&
		(alert->title = fs_arena_strdup(arena, fs_buffer_text(&title))) &&
		(alert->command = new_command(arena, "fleetstack stacks --deepest", evidence, sampled)));
	alert->type = FS_ALERT_NEAR_LIMIT;
	alert->time_ns = now;
	alert->evidence = evidence;
	*ret = alert;
	return NULL;
}
