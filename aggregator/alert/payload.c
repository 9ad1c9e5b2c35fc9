#include "aggregator/alert/payload.h"

#include "aggregator/alert/text.h"
#include "aggregator/policy/alerts.h"
#include "proto/stacks.h"

static json_t *evidence_json(const Fs__Alert *alert)
{
	const Fs__Evidence *evidence = alert->evidence;
	json_t *frames = json_array();
	for (size_t i = 0; i < evidence->n_frames; i++) {
		struct fs_frame frame = fs_frame_view(evidence->frames[i]);
		frames = fs_json_append(frames, fs_json_frame(&frame));
	}
	return FS_JSON_OBJECT(
		{ "service", json_string(fs_alert_service(alert)) },
		{ "release", json_string(fs_alert_release(alert)) }, { "host", json_string(evidence->host) },
		{ "frames", frames }, { "message", fs_json_optional(evidence->message) },
		{ "reason", fs_json_optional(alert->reason) }, { "command", json_string(alert->command) });
}

static json_t *near_limit_json(const Fs__Alert *alert)
{
	uint64_t used = alert->evidence->stack_used_bytes, size = alert->evidence->stack_size_bytes;
	json_t *use = FS_JSON_OBJECT({ "stack_used_percent", json_real(fs_stack_percent(used, size)) },
				     { "stack_used_bytes", fs_json_count(used) },
				     { "stack_size_bytes", fs_json_count(size) });
	return fs_json_merge(evidence_json(alert), use);
}

static json_t *exception_json(const Fs__Alert *alert)
{
	json_t *identity = FS_JSON_OBJECT({ "id", json_string(alert->exception->id) },
					  { "title", json_string(alert->title) },
					  { "type", json_string(alert->exception->type) });
	return fs_json_merge(identity, evidence_json(alert));
}

static json_t *silence_json(const Fs__Alert *alert)
{
	const Fs__Silence *silence = alert->silence;
	return FS_JSON_OBJECT({ "host", json_string(silence->host->name) },
			      { "machine_id", json_string(silence->host->machine_id) },
			      { "instance", json_string(silence->instance) },
			      { "services", fs_json_strings(silence->services, silence->n_services) },
			      { "last_seen", fs_json_time(silence->last_seen_ns) },
			      { "reason", json_string(alert->reason) },
			      { "command", json_string(alert->command) });
}

static json_t *digest_json(const Fs__Alert *alert)
{
	json_t *entries = json_array();
	for (size_t i = 0; i < alert->n_digest; i++) {
		const Fs__DigestEntry *entry = alert->digest[i];
		json_t *item = FS_JSON_OBJECT(
			{ "type", json_string(entry->type) }, { "id", fs_json_optional(entry->id) },
			{ "title", json_string(entry->title) }, { "service", json_string(entry->service) },
			{ "release", json_string(entry->release) }, { "host", json_string(entry->host) });
		entries = fs_json_append(entries, item);
	}
	return FS_JSON_OBJECT({ "reason", json_string(alert->reason) },
			      { "part", fs_json_count(alert->part) },
			      { "parts", fs_json_count(alert->parts) },
			      { "command", json_string(alert->command) }, { "alerts", entries });
}

static json_t *data_json(const Fs__Alert *alert)
{
	if (alert->signature)
		return fs_json_signature(alert->signature);
	if (alert->n_digest)
		return digest_json(alert);
	if (alert->silence)
		return silence_json(alert);
	if (alert->evidence && alert->exception)
		return exception_json(alert);
	if (alert->evidence)
		return near_limit_json(alert);
	return FS_JSON_OBJECT({ "reason", json_string(alert->reason) },
			      { "command", json_string(alert->command) });
}

json_t *fs_alert_payload(const Fs__Alert *alert)
{
	FS_AUTO(buffer) struct fs_buffer summary = { 0 };
	fs_alert_put_summary(&summary, alert);
	return FS_JSON_OBJECT(
		{ "type", json_string(alert->type) }, { "timestamp", fs_json_time(alert->time_ns) },
		{ "data", data_json(alert) },
		{ "summary", summary.failed ? NULL : json_string(fs_buffer_text(&summary)) },
		{ "details", alert->signature && alert->evidence ? evidence_json(alert) : json_null() });
}
