#include "aggregator/relay/audit.h"

#include <errno.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/json.h"

static json_t *subject_json(const Fs__Token *token)
{
	if (!token)
		return json_null();
	return FS_JSON_OBJECT({ "id", json_string(token->id) }, { "name", json_string(token->name) },
			      { "role", json_string(token->role) },
			      { "host", fs_json_optional(token->host) });
}

static json_t *entry_json(struct fs_arena *arena, const struct fs_audit_entry *entry)
{
	static const Fs__Order unknown = FS__ORDER__INIT;
	const Fs__Order *order = entry->order ?: &unknown;
	const char *what = entry->what ?: entry->order ? fs_order_what(arena, order) : "";
	const char *target = fs_order_target(arena, order);
	const char *reason = fs_text_clean(arena, entry->reason ?: "", FS_STRING_MAX);
	if (!what || !target || !reason)
		return NULL;
	json_t *pids = entry->pid_count ? json_array() : json_null();
	for (size_t i = 0; i < entry->pid_count; i++)
		pids = fs_json_append(pids, fs_json_count(entry->pids[i]));
	return FS_JSON_OBJECT(
		{ "time", fs_json_time(fs_clock_wall()) }, { "id", fs_json_optional(order->id) },
		{ "user", fs_json_optional(order->user) }, { "token", fs_json_optional(order->token_name) },
		{ "host", fs_json_optional(entry->host) }, { "service", fs_json_optional(order->service) },
		{ "process", fs_json_optional(target) }, { "what", fs_json_optional(what) },
		{ "outcome", json_string(entry->outcome) }, { "reason", fs_json_optional(reason) },
		{ "pids", pids }, { "subject", subject_json(entry->subject) });
}

/* A line that a crash or a full disk has cut short must not spoil the next. */
static struct fs_error *append(struct fs_audit *audit, int fd, const char *json, bool *ret_was_empty)
{
	FS_LOCK(&audit->mutex);
	off_t size = lseek(fd, 0, SEEK_END);
	char last = '\n';
	bool torn = size > 0 && fs_read_at(fd, &last, 1, (uint64_t)size - 1) && last != '\n';
	*ret_was_empty = size == 0;
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	fs_buffer_printf(&line, "%s%s\n", torn ? "\n" : "", json);
	return fs_buffer_check(&line) ?: fs_write_all(fd, line.data, line.size);
}

/* NULL when memory runs out. */
static char *format_entry(const struct fs_audit_entry *entry)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	json_t *object = entry_json(&arena, entry);
	char *json = object ? json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
	json_decref(object);
	return json;
}

static struct fs_error *write_line(struct fs_audit *audit, const char *json, bool durable)
{
	FS_NEED(json);
	FS_AUTO(fd) int fd = openat(audit->dir, FS_AUDIT_FILE, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return fs_error_os(errno, "open it");
	bool is_new = false;
	FS_TRY(append(audit, fd, json, &is_new));
	if ((durable && fdatasync(fd) < 0) || (is_new && fsync(audit->dir) < 0))
		return fs_error_os(errno, "sync it");
	return NULL;
}

static struct fs_error *write_file(struct fs_audit *audit, const char *json, bool durable)
{
	struct fs_error *error = write_line(audit, json, durable);
	if (!error)
		return NULL;
	return fs_error_remedy(fs_error_wrap(error, "write the audit log, " FS_AUDIT_FILE),
			       "make room in the aggregator's data directory, and let it write that file");
}

struct fs_error *fs_audit_write(struct fs_audit *audit, const struct fs_audit_entry *entry, bool durable)
{
	FS_AUTO(free) char *json = format_entry(entry);
	FS_TRY(write_file(audit, json, durable));
	return audit->journal ? fs_journal_write(audit->journal, json) : NULL;
}

void fs_audit_note(struct fs_audit *audit, const struct fs_audit_entry *entry, bool durable)
{
	FS_AUTO(free) char *json = format_entry(entry);
	fs_log_failure(FS_LOG_ERROR, "audit_failed", write_file(audit, json, durable));
	if (json && audit->journal)
		fs_log_failure(FS_LOG_ERROR, "audit_failed", fs_journal_note(audit->journal, json, durable));
}
