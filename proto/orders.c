#include "proto/orders.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define ORDER_MAX (16 * FS_KIB)
#define LOG_IN "log in there, and run the command without --host or --service"

enum {
	PROCESSES_NAMED_MAX = 16
};

struct fs_error *fs_secret_decode(ProtobufCBinaryData bytes, struct fs_secret *ret)
{
	if (bytes.len != sizeof ret->bytes)
		return fs_error_new(FS_MALFORMED, "a session, key or ticket has %zu bytes", bytes.len);
	memcpy(ret->bytes, bytes.data, sizeof ret->bytes);
	return NULL;
}

static struct fs_error *refuse(const char *what, const char *remedy)
{
	return fs_error_remedy(fs_error_new(FS_DENIED, "an agent %s for a remote caller", what), remedy);
}

static struct fs_error *check_powers(const Fs__InspectRequest *request)
{
	const Fs__InspectTarget *target = request->target;
	if (target && target->n_command)
		return refuse("runs no command", LOG_IN);
	if ((target && target->core_file.len) || *request->executable || request->roster.len)
		return refuse("opens no file", LOG_IN);
	if (request->n_debug_dirs)
		return refuse("uses only its own debug directories", "give the agent --debug-dir");
	if (request->catch_ && request->catch_->hold)
		return refuse("leaves no process stopped", "use --save-core; or " LOG_IN);
	if (request->catch_ && request->catch_->save_core.len && request->catch_->count > FS_REMOTE_CORES_MAX)
		return fs_error_new(FS_DENIED, "an agent keeps only %d cores; fix: lower --count",
				    FS_REMOTE_CORES_MAX);
	return NULL;
}

static bool pauses_whole(const Fs__InspectRequest *request)
{
	return request->heap || (request->threads && (request->threads->objects || request->threads->awaits));
}

struct fs_error *fs_order_check(const Fs__Order *order)
{
	if (!order || protobuf_c_message_get_packed_size(&order->base) > ORDER_MAX)
		return fs_error_new(FS_MALFORMED, "the order is absent or has over %zu bytes", ORDER_MAX);
	const Fs__InspectRequest *request = order->inspect;
	if (!request)
		return NULL;
	if (!!request->sample + !!request->threads + !!request->catch_ + !!request->heap +
		    !!request->checkup !=
	    1)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED,
				     "the order is not one of sample, threads, catch, heap and doctor"),
			"upgrade the aggregator and the agents");
	FS_TRY(check_powers(request));
	const Fs__InspectTarget *target = request->target;
	int targets = !!*order->service + (target ? !!target->pid + !!*target->name : 0);
	if (targets != 1 ||
	    (*order->service && (request->sample || request->checkup || pauses_whole(request))))
		return fs_error_new(
			FS_MALFORMED,
			"the order needs one PID or name; or, unless it samples or reads a heap, a service");
	return NULL;
}

bool fs_order_is_standing(const Fs__Order *order)
{
	return *order->service && order->inspect && order->inspect->catch_;
}

struct fs_error *fs_order_require_one(const Fs__Order *order, const char *host,
				      Fs__WatchedProcess *const *processes, size_t count)
{
	const Fs__InspectTarget *target = order->inspect->target;
	if (count == 1)
		return NULL;
	if (!count && target->pid)
		return fs_error_new(FS_DENIED,
				    "process %u is not watched by an agent on %s that allows inspection; "
				    "fix: see 'fleetstack ps --host %s'",
				    target->pid, host, host);
	if (!count)
		return fs_error_new(FS_DENIED,
				    "no process named '%s' is watched by an agent on %s that allows "
				    "inspection; fix: see 'fleetstack ps --host %s'",
				    target->name, host, host);
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	for (size_t i = 0; i < FS_MIN(count, PROCESSES_NAMED_MAX); i++)
		fs_buffer_printf(&list, "%s%u (%.20s)", i ? ", " : "", processes[i]->pid,
				 processes[i]->program);
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%.100s' fits %zu processes on %s: %s%s", target->name,
					    count, host, fs_buffer_text(&list),
					    count > PROCESSES_NAMED_MAX ? ", ..." : ""),
			       "give one of the PIDs");
}

static void put_catch(struct fs_buffer *out, const Fs__CatchRequest *request)
{
	char timeout[FS_TIME_TEXT_MAX];
	fs_buffer_puts(out, "catch");
	for (size_t i = 0; i < request->n_on; i++)
		fs_buffer_printf(out, " --on %s", request->on[i]);
	fs_buffer_printf(out, " --count %u", request->count);
	if (request->timeout_ns > 0)
		fs_buffer_printf(out, " --timeout %s", fs_format_duration(request->timeout_ns, timeout));
	fs_buffer_puts(out, request->save_core.len ? " --save-core" : "");
	fs_buffer_puts(out, request->hold ? " --hold" : "");
}

static void put_heap(struct fs_buffer *out, const Fs__HeapRequest *request)
{
	char duration[FS_TIME_TEXT_MAX];
	fs_buffer_printf(out, "heap %.40s", request->question);
	if (request->address)
		fs_buffer_printf(out, " 0x%" PRIx64, request->address);
	if (request->watch_ns > 0)
		fs_buffer_printf(out, " --watch %s", fs_format_duration(request->watch_ns, duration));
	if (request->max_pause_ns > 0)
		fs_buffer_printf(out, " --max-pause %s", fs_format_duration(request->max_pause_ns, duration));
}

const char *fs_order_what(struct fs_arena *arena, const Fs__Order *order)
{
	const Fs__InspectRequest *request = order->inspect;
	if (!request)
		return "ps";
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (request->sample)
		fs_buffer_printf(&text, "sample -s %u -i %" PRId64 "%s", request->sample->snapshots,
				 request->sample->interval_ns / FS_MILLISECOND,
				 request->sample->follow ? " --follow" : "");
	else if (request->threads)
		fs_buffer_printf(&text, "threads%s%s%s", request->threads->locals ? " --locals" : "",
				 request->threads->objects ? " --objects" : "",
				 request->threads->awaits ? " --async" : "");
	else if (request->heap)
		put_heap(&text, request->heap);
	else if (request->checkup)
		fs_buffer_puts(&text, "doctor");
	else if (request->catch_)
		put_catch(&text, request->catch_);
	const Fs__InspectTarget *target = request->target;
	fs_buffer_puts(&text, target && target->core_file.len ? " --core" : "");
	fs_buffer_puts(&text, target && target->n_command ? " -- COMMAND" : "");
	return text.failed ? NULL : fs_text_clean(arena, fs_buffer_text(&text), FS_STRING_MAX);
}

const char *fs_order_target(struct fs_arena *arena, const Fs__Order *order)
{
	const Fs__InspectTarget *target = order->inspect ? order->inspect->target : NULL;
	if (!target)
		return "";
	return target->pid ? fs_arena_printf(arena, "%u", target->pid) : target->name;
}
