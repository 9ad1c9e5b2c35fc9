#include "aggregator/relay/cluster.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define MEMBERS "relay/"
#define ROLL_INTERVAL (2 * FS_SECOND)
#define TICK (250 * FS_MILLISECOND)
#define COLLECT_WAIT FS_SECOND
#define OUTBOX_MAX (256 * FS_MIB)

struct envelope {
	STAILQ_ENTRY(envelope) next;
	struct fs_buffer letter;
	char to[];
};

static void free_envelope(struct envelope *envelope)
{
	fs_buffer_fini(&envelope->letter);
	free(envelope);
}

void fs_mail_nudge(struct fs_relay *relay)
{
	if (!relay->mail)
		return;
	relay->mail->has_news = true;
	pthread_cond_broadcast(&relay->mail->changed);
}

void fs_mail_send(struct fs_relay *relay, const char *to, Fs__Letter *letter)
{
	struct mail *mail = relay->mail;
	struct envelope *envelope =
		mail->bytes < OUTBOX_MAX ? calloc(1, sizeof *envelope + strlen(to) + 1) : NULL;
	if (!envelope)
		return;
	letter->from = mail->name;
	memcpy(envelope->to, to, strlen(to) + 1);
	if (fs_log_failure(FS_LOG_WARNING, "letter_failed",
			   fs_message_compress(&letter->base, &envelope->letter))) {
		free_envelope(envelope);
		return;
	}
	mail->bytes += envelope->letter.size;
	STAILQ_INSERT_TAIL(&mail->outbox, envelope, next);
	fs_mail_nudge(relay);
}

bool fs_mail_has_peer(const struct mail *mail, const char *name)
{
	for (size_t i = 0; i < mail->peers.count; i++)
		if (fs_equal(mail->peers.items[i], name))
			return true;
	return false;
}

struct fs_error *fs_mail_find_peers(struct fs_relay *relay)
{
	struct mail *mail = relay->mail;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries entries = { 0 };
	struct fs_strings peers = { 0 };
	int64_t asked = fs_clock_boot();
	FS_TRY(relay->store->ops->peers->list_shared(relay->store, MEMBERS, false, &arena, &entries));
	FS_ARRAY_EACH(entry, &entries)
		FS_TRY(fs_equal(entry->member, mail->name) ? NULL
							   : fs_strings_add(&peers, &arena, entry->member));
	FS_LOCK(&relay->mutex);
	if (asked < mail->peers_asked)
		return NULL;
	struct fs_arena former = mail->peer_names;
	mail->peer_names = arena;
	arena = former;
	mail->peers = peers;
	mail->peers_asked = asked;
	return NULL;
}

/* Again and again, as the store forgets a member that was away for long. */
static struct fs_error *call_roll(struct fs_relay *relay)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *name = fs_arena_printf(&arena, MEMBERS "%s", relay->mail->name);
	FS_NEED(name);
	FS_TRY(relay->store->ops->peers->share(relay->store, name, fs_bytes("", 0), FS_SHARE_WHILE_ALIVE));
	return fs_mail_find_peers(relay);
}

/* NULL if there is none by `deadline`, or when the relay stops. */
static struct envelope *await_envelope(struct fs_relay *relay, int64_t deadline)
{
	struct mail *mail = relay->mail;
	FS_LOCK(&relay->mutex);
	for (int64_t now; !relay->stopping && (now = fs_clock_boot()) < deadline;) {
		if (STAILQ_EMPTY(&mail->outbox)) {
			fs_homes_keep_up(relay, now);
			fs_branches_keep_up(relay);
			fs_questions_expire(relay, now);
			mail->has_news = false;
		}
		struct envelope *envelope = STAILQ_FIRST(&mail->outbox);
		if (envelope) {
			STAILQ_REMOVE_HEAD(&mail->outbox, next);
			mail->bytes -= envelope->letter.size;
			return envelope;
		}
		int64_t until = fs_map_count(&relay->sessions) ? FS_MIN(now + TICK, deadline) : deadline;
		while (!mail->has_news && fs_wait_until(&mail->changed, &relay->mutex, until))
			continue;
	}
	return NULL;
}

/* Waits for `duration`, unless the relay stops. */
static bool goes_on(struct fs_relay *relay, int64_t duration)
{
	int64_t until = fs_clock_boot() + duration;
	FS_LOCK(&relay->mutex);
	while (duration && !relay->stopping && fs_wait_until(&relay->mail->changed, &relay->mutex, until))
		continue;
	return !relay->stopping;
}

static void *send_all(void *context)
{
	struct fs_relay *relay = context;
	while (goes_on(relay, 0)) {
		int64_t next_roll = fs_clock_boot() + ROLL_INTERVAL;
		for (struct envelope *envelope; (envelope = await_envelope(relay, next_roll));) {
			FS_AUTO(error)
			struct fs_error *error = relay->store->ops->peers->post(
				relay->store, envelope->to,
				fs_bytes(envelope->letter.data, envelope->letter.size));
			if (error && error->code != FS_GONE)
				fs_log_failure(FS_LOG_WARNING, "letter_failed", fs_take(error));
			free_envelope(envelope);
		}
		if (goes_on(relay, 0))
			fs_log_failure(FS_LOG_WARNING, "peers_unknown", call_roll(relay));
	}
	return NULL;
}

static struct fs_error *read_letter(struct fs_relay *relay, ProtobufCBinaryData data)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Letter *letter = NULL;
	FS_TRY(fs_message_decompress(&arena, &fs__letter__descriptor, data.data, data.len, &letter));
	FS_LOCK(&relay->mutex);
	if (relay->stopping)
		return NULL;
	if (letter->enquiry || letter->post)
		return fs_question_answer(relay, &arena, letter);
	if (letter->roster || letter->post_outcome)
		return fs_question_take_answer(relay, letter);
	if (letter->call || letter->ended_session.len)
		return fs_branch_obey(relay, letter);
	if (letter->revoked_token)
		fs_relay_dismiss_here(relay, letter->revoked_token);
	return letter->report ? fs_home_take_report(relay, letter->from, letter->report) : NULL;
}

static void *receive_all(void *context)
{
	struct fs_relay *relay = context;
	for (bool failed = false; goes_on(relay, failed ? TICK : 0);) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		FS_AUTO(array) fs_letters letters = { 0 };
		failed = fs_log_failure(FS_LOG_WARNING, "letters_unread",
					relay->store->ops->peers->collect(relay->store,
									  fs_clock_boot() + COLLECT_WAIT,
									  &arena, &letters));
		FS_ARRAY_EACH(letter, &letters)
			fs_log_failure(FS_LOG_WARNING, "letter_refused", read_letter(relay, *letter));
	}
	return NULL;
}

struct fs_error *fs_mail_open(struct fs_relay *relay)
{
	const struct fs_peer_ops *peers = relay->store->ops->peers;
	if (!peers)
		return NULL;
	FS_NEED(relay->mail = calloc(1, sizeof *relay->mail));
	relay->mail->name = peers->own_name(relay->store);
	relay->ticket_mark = fs_ticket_mark(relay->mail->name);
	STAILQ_INIT(&relay->mail->outbox);
	pthread_cond_init(&relay->mail->changed, NULL);
	return call_roll(relay);
}

struct fs_error *fs_mail_start(struct fs_relay *relay)
{
	void *(*const jobs[])(void *) = { send_all, receive_all };
	for (struct mail *mail = relay->mail; mail && mail->thread_count < FS_COUNT(jobs);
	     mail->thread_count++) {
		int result = pthread_create(&mail->threads[mail->thread_count], NULL,
					    jobs[mail->thread_count], relay);
		if (result)
			return fs_error_os(result, "start a thread for the other aggregators");
	}
	return NULL;
}

void fs_mail_stop(struct fs_relay *relay)
{
	struct mail *mail = relay->mail;
	if (!mail)
		return;
	FS_AUTO(buffer) struct fs_buffer empty = { 0 };
	fs_error_free(fs_message_compress(&((Fs__Letter)FS__LETTER__INIT).base, &empty)
			      ?: relay->store->ops->peers->post(relay->store, mail->name,
								fs_bytes(empty.data, empty.size)));
	while (mail->thread_count)
		pthread_join(mail->threads[--mail->thread_count], NULL);
}

void fs_mail_close(struct fs_relay *relay)
{
	struct mail *mail = relay->mail;
	if (!mail)
		return;
	for (struct envelope *envelope; (envelope = STAILQ_FIRST(&mail->outbox)); free_envelope(envelope))
		STAILQ_REMOVE_HEAD(&mail->outbox, next);
	fs_questions_expire(relay, FS_NEVER);
	fs_arena_fini(&mail->peer_names);
	free(mail);
}
