#include "aggregator/alert/digest.h"

#include "aggregator/alert/text.h"
#include "common/base/text.h"
#include "proto/message.h"

/* Slack takes about one message a second. */
#define PART_SPACING FS_SECOND

static Fs__DigestEntry *new_entry(struct fs_arena *arena, const Fs__Alert *alert)
{
	Fs__DigestEntry *entry;
	if (!FS_MESSAGE_NEW(arena, entry, digest_entry))
		return NULL;
	entry->type = alert->type;
	entry->id = fs_alert_subject_id(alert);
	entry->title = fs_alert_title(alert);
	entry->service = fs_alert_service(alert);
	entry->release = fs_alert_release(alert);
	entry->host = fs_alert_host(alert);
	return entry;
}

/* So that a receiver which routes by service can route a digest too. */
static struct fs_error *name_shared_service(struct fs_arena *arena, Fs__Alert *alert)
{
	for (size_t i = 1; i < alert->n_digest; i++)
		if (!fs_equal(alert->digest[i]->service, alert->digest[0]->service))
			return NULL;
	FS_NEED(FS_MESSAGE_NEW(arena, alert->evidence, evidence) &&
		FS_MESSAGE_NEW(arena, alert->evidence->workload, workload));
	alert->evidence->workload->service = alert->digest[0]->service;
	return NULL;
}

static void describe(Fs__Alert *alert, bool of_baseline)
{
	size_t exceptions = 0, agents = 0;
	for (size_t i = 0; i < alert->n_digest; i++) {
		const char *type = alert->digest[i]->type;
		exceptions += fs_equal(type, FS_ALERT_EXCEPTION);
		agents += fs_equal(type, FS_ALERT_SILENT) || fs_equal(type, FS_ALERT_RETURNED);
	}
	if (!of_baseline)
		alert->reason = "These came too fast to be sent one by one.";
	else if (exceptions)
		alert->reason = "These were first seen during a baseline.";
	else
		alert->reason = "These crashes were first seen during a baseline.";
	alert->command = exceptions == alert->n_digest ? "fleetstack exceptions --limit 0 --since 7d"
			 : agents == alert->n_digest   ? "fleetstack hosts"
						       : "fleetstack crashes --limit 0";
}

/* An entry has no room for the reason of its own alert. */
static struct fs_error *pass_on_doubt(struct fs_arena *arena, const struct fs_digest_part *part,
				      Fs__Alert *alert)
{
	for (size_t i = 0; i < part->member_count; i++) {
		const Fs__Alert *member = part->members[i].alert;
		if (!member->evidence || !*member->reason ||
		    !fs_equal(member->reason, member->evidence->doubt))
			continue;
		FS_NEED(alert->reason = fs_arena_printf(arena,
							"%s One in code without names may be a known crash "
							"in a new build: see 'fleetstack symbols missing', "
							"and run 'fleetstack symbols upload FILE'.",
							alert->reason));
		break;
	}
	return NULL;
}

/* The parts lie in one list of `total` members and entries. */
static struct fs_error *compose(struct fs_arena *arena, fs_digest_parts *parts, Fs__DigestEntry **entries,
				size_t total, int64_t now)
{
	uint32_t number = 0;
	FS_ARRAY_EACH(part, parts) {
		bool of_baseline = part->members->outcome == FS_ALERT_HELD_BY_BASELINE;
		Fs__Alert *alert;
		FS_NEED(FS_MESSAGE_NEW(arena, alert, alert));
		alert->type = FS_ALERT_DIGEST;
		alert->time_ns = now;
		alert->digest = entries;
		alert->n_digest = part->member_count;
		describe(alert, of_baseline);
		FS_TRY(pass_on_doubt(arena, part, alert));
		alert->part = ++number;
		alert->parts = (uint32_t)parts->count;
		char which[48] = "";
		if (parts->count > 1)
			snprintf(which, sizeof which, ", part %u of %u", alert->part, alert->parts);
		FS_NEED(alert->title = fs_arena_printf(arena, "%zu %s%s%s", total,
						       of_baseline ? "first sighting" : "more alert",
						       total == 1 ? "" : "s", which));
		FS_TRY(name_shared_service(arena, alert));
		part->alert = alert;
		part->due = number == 1 ? 0 : now + (number - 1) * PART_SPACING;
		entries += part->member_count;
	}
	return NULL;
}

static struct fs_error *put_digest(struct fs_store *store, const char *channel, size_t size_max, int64_t now,
				   const struct fs_pending_alert *members, size_t count)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_digest_parts parts = { 0 };
	Fs__DigestEntry **entries;
	FS_NEED(FS_ARENA_NEW(&arena, entries, count));
	for (size_t i = 0, used = 0; i < count; i++) {
		FS_NEED(entries[i] = new_entry(&arena, members[i].alert));
		size_t size = fs_digest_entry_size(entries[i]);
		if (!parts.count || used + size > size_max) {
			FS_NEED(fs_array_push(&parts, (struct fs_digest_part){ .members = &members[i] }));
			used = 0;
		}
		parts.items[parts.count - 1].member_count++;
		used += size;
	}
	FS_TRY(compose(&arena, &parts, entries, count, now));
	return store->ops->put_digest(store, channel, &parts);
}

struct fs_error *fs_digest_gather(struct fs_store *store, const char *channel, size_t size_max, int64_t now,
				  int64_t *ret_due)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_pending_alerts held = { 0 };
	FS_TRY(store->ops->list_held(store, channel, now, &arena, &held, ret_due));
	for (size_t start = 0, end = 0; start < held.count; start = end) {
		while (end < held.count && held.items[end].outcome == held.items[start].outcome)
			end++;
		FS_TRY(put_digest(store, channel, size_max, now, &held.items[start], end - start));
	}
	return NULL;
}
