#include "aggregator/alert/text.h"

#include "aggregator/policy/alerts.h"
#include "common/base/text.h"
#include "proto/stacks.h"

/* In bytes. */
enum {
	NAME_SHOWN = 64,
	ENTRY_TITLE_SHOWN = 100,
	FRAME_SHOWN = 160,
	SENTENCE_SHOWN = 400,
	ESCAPED_MAX = sizeof "&amp;" - 1,
};

static void put_clipped(struct fs_buffer *out, const char *before, const char *text, size_t max)
{
	if (!*text)
		return;
	fs_buffer_puts(out, before);
	size_t end = out->size + max;
	fs_text_escape(out, text);
	if (out->failed || out->size <= end)
		return;
	while ((out->data[end] & 0xc0) == 0x80)
		end--;
	fs_buffer_truncate(out, end);
	fs_buffer_puts(out, "…");
}

static const char *headline(const char *type)
{
	static const char *const headlines[][2] = {
		{ FS_ALERT_NEW, "New crash" },		 { FS_ALERT_REGRESSED, "Regressed crash" },
		{ FS_ALERT_SPIKING, "Spiking crash" },	 { FS_ALERT_NEAR_LIMIT, "Near a stack overflow" },
		{ FS_ALERT_DIGEST, "Digest" },		 { FS_ALERT_TEST, "Test" },
		{ FS_ALERT_EXCEPTION, "New exception" }, { FS_ALERT_SILENT, "Silent agent" },
		{ FS_ALERT_RETURNED, "Agent is back" },
	};
	for (size_t i = 0; i < FS_COUNT(headlines); i++)
		if (fs_equal(type, headlines[i][0]))
			return headlines[i][1];
	return "Alert";
}

void fs_alert_put_summary(struct fs_buffer *out, const Fs__Alert *alert)
{
	fs_buffer_puts(out, headline(alert->type));
	put_clipped(out, " in ", fs_alert_service(alert), NAME_SHOWN);
	put_clipped(out, ": ", fs_alert_title(alert), SENTENCE_SHOWN);
}

static void put_frame(struct fs_buffer *out, const Fs__Frame *message)
{
	struct fs_frame frame = fs_frame_view(message);
	FS_AUTO(buffer) struct fs_buffer label = { 0 };
	fs_frame_put_label(&label, &frame);
	out->failed |= label.failed;
	put_clipped(out, "\n  ", fs_buffer_text(&label), FRAME_SHOWN);
	if (*frame.file) {
		put_clipped(out, " at ", fs_path_name(frame.file), NAME_SHOWN);
		fs_buffer_printf(out, ":%u", frame.line);
	} else if (fs_frame_is_named(&frame)) {
		put_clipped(out, " in ", frame.module, NAME_SHOWN);
	}
}

static void put_entry(struct fs_buffer *out, const Fs__DigestEntry *entry)
{
	const char *dot = strchr(entry->type, '.');
	bool is_exception = fs_equal(entry->type, FS_ALERT_EXCEPTION);
	put_clipped(out, "\n", is_exception ? "exception" : dot ? dot + 1 : entry->type, NAME_SHOWN);
	put_clipped(out, " ", entry->id, NAME_SHOWN);
	put_clipped(out, " in ", entry->service, NAME_SHOWN);
	put_clipped(out, "@", entry->release, NAME_SHOWN);
	put_clipped(out, ": ", entry->title, ENTRY_TITLE_SHOWN);
}

void fs_alert_put_details(struct fs_buffer *out, const Fs__Alert *alert)
{
	const Fs__Evidence *evidence = alert->evidence;
	put_clipped(out, "Run: ", *alert->command ? alert->command : "fleetstack crashes", 2 * FS_KIB);
	if (evidence && *evidence->host && !alert->silence) {
		put_clipped(out, "\nService ", fs_alert_service(alert), NAME_SHOWN);
		put_clipped(out, ", release ", *fs_alert_release(alert) ? fs_alert_release(alert) : "unknown",
			    NAME_SHOWN);
		put_clipped(out, ", host ", evidence->host, NAME_SHOWN);
	}
	put_clipped(out, "\n", alert->reason, SENTENCE_SHOWN);
	put_clipped(out, "\nMessage: ", evidence ? evidence->message : "", SENTENCE_SHOWN);
	for (size_t i = 0; evidence && i < evidence->n_frames; i++)
		put_frame(out, evidence->frames[i]);
	for (size_t i = 0; i < alert->n_digest; i++)
		put_entry(out, alert->digest[i]);
}

size_t fs_digest_entry_size(const Fs__DigestEntry *entry)
{
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	put_entry(&line, entry);
	size_t size = 0;
	for (const char *at = fs_buffer_text(&line); *at; at++)
		size += strchr("&<>\"\\\n", *at) ? ESCAPED_MAX : 1;
	return size;
}
