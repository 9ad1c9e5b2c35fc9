#include "aggregator/relay/cluster.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "proto/rpc/wire.h"

#define ASK_AGAIN (500 * FS_MILLISECOND)
#define POST_PATIENCE (5 * FS_SECOND)

void fs_question_drop(struct fs_relay *relay, struct question *question)
{
	if (!question)
		return;
	FS_MAP_EACH(struct answer, answer, &question->answers)
		fs_arena_fini(&answer->arena);
	fs_map_fini(&question->answers);
	fs_map_remove(&relay->mail->questions, question);
}

void fs_questions_expire(struct fs_relay *relay, int64_t now)
{
	FS_MAP_EACH(struct question, question, &relay->mail->questions)
		if (now > question->expires)
			fs_question_drop(relay, question);
}

static struct fs_error *find_question(struct mail *mail, const struct fs_rpc_context *context,
				      struct question **ret)
{
	bool is_new = false;
	FS_NEED(*ret = fs_map_put(&mail->questions, &context->waiter, sizeof context->waiter, sizeof **ret,
				  &is_new));
	if (is_new)
		**ret = (struct question){ context->waiter, ++mail->question_count,
					   .expires = context->deadline };
	return NULL;
}

static struct fs_error *ask(struct fs_relay *relay, struct question *question, const char *peer,
			    Fs__Letter *letter)
{
	struct answer *answer = fs_map_put(&question->answers, peer, strlen(peer), sizeof *answer, NULL);
	FS_NEED(answer);
	letter->question = question->number;
	if (!answer->is_awaited)
		fs_mail_send(relay, peer, letter);
	answer->is_awaited = true;
	return NULL;
}

struct fs_error *fs_enquire(struct fs_relay *relay, const struct fs_rpc_context *context,
			    const Fs__StartRequest *request, struct question **ret)
{
	struct mail *mail = relay->mail;
	FS_TRY(find_question(mail, context, ret));
	if ((*ret)->asked && fs_clock_boot() < (*ret)->asked + ASK_AGAIN)
		return NULL;
	(*ret)->asked = fs_clock_boot();
	Fs__Letter letter = FS__LETTER__INIT;
	letter.enquiry = (Fs__StartRequest *)request;
	for (size_t i = 0; i < mail->peers.count; i++)
		FS_TRY(ask(relay, *ret, mail->peers.items[i], &letter));
	return NULL;
}

bool fs_question_is_open(const struct question *question)
{
	for (const struct answer *answer = question ? fs_map_first(&question->answers) : NULL; answer;
	     answer = fs_map_next(answer))
		if (!answer->letter)
			return true;
	return false;
}

uint32_t fs_ticket_mark(const char *name)
{
	struct fs_hash hash = fs_hash_bytes(name, strlen(name));
	return (uint32_t)fs_hash_short(&hash) | 1;
}

/* FS_GONE: no peer that is known has that mark. */
static struct fs_error *forward(struct fs_rpc_context *context, uint32_t mark, const Fs__PostRequest *request,
				Fs__PostReply *reply)
{
	struct fs_relay *relay = context->state;
	struct mail *mail = relay->mail;
	struct question *question = NULL;
	Fs__ForwardedPost post = FS__FORWARDED_POST__INIT;
	Fs__Letter letter = FS__LETTER__INIT;
	post.request = (Fs__PostRequest *)request;
	post.only_host = context->only_host ?: "";
	letter.post = &post;
	FS_LOCK(&relay->mutex);
	FS_TRY(find_question(mail, context, &question));
	for (size_t i = 0; i < mail->peers.count && !fs_map_count(&question->answers); i++)
		FS_TRY(fs_ticket_mark(mail->peers.items[i]) == mark
			       ? ask(relay, question, mail->peers.items[i], &letter)
			       : NULL);
	const struct answer *answer = fs_map_first(&question->answers);
	const Fs__PostOutcome *outcome = answer && answer->letter ? answer->letter->post_outcome : NULL;
	if (answer && !outcome && !context->caller_gone &&
	    fs_clock_boot() < context->received_boot + POST_PATIENCE)
		return fs_relay_park(relay, context);
	struct fs_error *error = NULL;
	if (!answer)
		error = fs_error_new(FS_GONE, NO_SUCH_TICKET);
	else if (!outcome)
		error = fs_error_new(FS_UNAVAILABLE,
				     "the aggregator that has the inspection does not answer");
	else if (outcome->failure)
		error = fs_error_new(fs_code_of_status(outcome->failure->code), "%s",
				     outcome->failure->message);
	reply->full = outcome && outcome->reply && outcome->reply->full;
	fs_question_drop(relay, question);
	return error;
}

struct fs_error *fs_forward_post(struct fs_rpc_context *context, uint32_t mark,
				 const Fs__PostRequest *request, Fs__PostReply *reply)
{
	if (request->data.len > FS_PIECE_MAX || request->n_pids > FS_JOB_PIDS_MAX)
		return fs_error_new(FS_MALFORMED, "the post is too large");
	FS_TRY(context->resumed ? NULL : fs_mail_find_peers(context->state));
	return forward(context, mark, request, reply);
}

static struct fs_error *list_agents(struct fs_relay *relay, struct fs_arena *arena,
				    const Fs__StartRequest *request, Fs__Roster *out)
{
	FS_NEED(FS_ARENA_NEW(arena, out->agents, fs_map_count(&relay->agents)));
	FS_MAP_EACH(struct agent, agent, &relay->agents) {
		Fs__RosterEntry *entry;
		if (!request->order || !fs_census_is_asked_for(request, &agent->host))
			continue;
		FS_NEED(out->agents[out->n_agents++] = FS_MESSAGE_NEW(arena, entry, roster_entry));
		entry->key = fs_bytes(&agent->key, sizeof agent->key);
		entry->host = &agent->host;
		entry->instance = agent->instance;
		entry->polled_ns = agent->polled;
		entry->lost_ns = agent->lost;
	}
	return NULL;
}

struct fs_error *fs_question_answer(struct fs_relay *relay, struct fs_arena *arena, const Fs__Letter *letter)
{
	Fs__Letter answer = FS__LETTER__INIT;
	Fs__Roster roster = FS__ROSTER__INIT;
	Fs__PostOutcome outcome = FS__POST_OUTCOME__INIT;
	Fs__PostReply reply = FS__POST_REPLY__INIT;
	Fs__InspectEnd failure = FS__INSPECT_END__INIT;
	char text[FS_ERROR_TEXT_MAX];
	answer.question = letter->question;
	if (letter->enquiry) {
		FS_TRY(list_agents(relay, arena, letter->enquiry, &roster));
		answer.roster = &roster;
	} else if (letter->post->request) {
		struct fs_rpc_context caller = { .only_host = *letter->post->only_host
								      ? letter->post->only_host
								      : NULL };
		FS_AUTO(error)
		struct fs_error *error = fs_agents_take_post(relay, &caller, letter->post->request, &reply);
		failure.code = error ? fs_status_of_code(error->code) : 0;
		failure.message = error ? fs_error_format(error, text) : "";
		outcome.reply = &reply;
		outcome.failure = error ? &failure : NULL;
		answer.post_outcome = &outcome;
	}
	fs_mail_send(relay, letter->from, &answer);
	return NULL;
}

static struct fs_error *copy_answer(const Fs__Letter *letter, struct answer *out)
{
	FS_TRY(fs_message_dup(&out->arena, &letter->base, &out->letter));
	const Fs__Roster *roster = out->letter->roster;
	FS_NEED(!roster || FS_ARENA_NEW(&out->arena, out->agents, roster->n_agents));
	for (size_t i = 0; roster && i < roster->n_agents; i++) {
		const Fs__RosterEntry *entry = roster->agents[i];
		FS_TRY(fs_host_validate(entry->host));
		out->agents[i] = (struct agent){ .host = *entry->host,
						 .instance = entry->instance,
						 .peer = out->letter->from,
						 .polled = entry->polled_ns,
						 .lost = entry->lost_ns };
		FS_TRY(fs_secret_decode(entry->key, &out->agents[i].key));
	}
	return NULL;
}

struct fs_error *fs_question_take_answer(struct fs_relay *relay, const Fs__Letter *letter)
{
	FS_MAP_EACH(struct question, question, &relay->mail->questions) {
		struct answer *answer = fs_map_get(&question->answers, letter->from, strlen(letter->from));
		if (question->number != letter->question || !answer)
			continue;
		struct answer fresh = { 0 };
		struct fs_error *error = copy_answer(letter, &fresh);
		fs_arena_fini(error ? &fresh.arena : &answer->arena);
		*answer = error ? *answer : fresh;
		fs_rpc_wake(question->waiter);
		return error;
	}
	return NULL;
}
