#include "aggregator/relay/cluster.h"
#include "common/base/text.h"

#define CALL_INTERVAL FS_SECOND
/* Shorter than a branch waits for us, so that a call never begins again one that has lapsed. */
#define BRANCH_PATIENCE (10 * FS_SECOND)
#define BRANCH_LOST                                                                                          \
	"the aggregator that the agent was connected to has gone, or does not answer; fix: try again"

/* What the home knows of one. */
struct branch {
	LIST_ENTRY(branch) next;
	const char *peer;
	FS_ARRAY(struct job *) jobs;	    /* by the branch's numbers; NULL once ended */
	FS_ARRAY(Fs__BranchMember *) first; /* until it has answered */
	bool has_answered, knows_of_cancel, is_lost;
	uint64_t received;
	int64_t heard, next_call;
};

static struct branch *find_branch(const struct session *session, const char *peer)
{
	struct branch *branch = LIST_FIRST(&session->branches);
	while (branch && !fs_equal(branch->peer, peer))
		branch = LIST_NEXT(branch, next);
	return branch;
}

static struct branch *add_branch(struct fs_relay *relay, struct session *session, const char *peer)
{
	struct branch *branch;
	if (!FS_ARENA_NEW(&session->arena, branch, 1) ||
	    !(branch->peer = fs_arena_strdup(&session->arena, peer)))
		return NULL;
	branch->heard = fs_clock_boot();
	LIST_INSERT_HEAD(&session->branches, branch, next);
	fs_mail_nudge(relay);
	return branch;
}

/* Its job gets a stand-in for the agent, which lasts as long as the session. False when memory runs out. */
static bool add_job(struct fs_relay *relay, struct session *session, struct branch *branch,
		    const Fs__Host *host, const char *instance, bool expected)
{
	struct fs_arena *arena = &session->arena;
	struct agent *agent;
	if (!FS_ARENA_NEW(arena, agent, 1) || !fs_array_reserve(&branch->jobs, branch->jobs.count + 1))
		return false;
	*agent = (struct agent){ .host = FS__HOST__INIT, .peer = branch->peer };
	if (!(agent->host.name = fs_arena_strdup(arena, host->name)) ||
	    !(agent->host.machine_id = fs_arena_strdup(arena, host->machine_id)) ||
	    !(agent->instance = fs_arena_strdup(arena, instance)))
		return false;
	fs_session_join(relay, session, &(struct chosen){ .agent = agent, .expected = expected });
	branch->jobs.items[branch->jobs.count++] = LIST_FIRST(&agent->jobs);
	return true;
}

void fs_home_join(struct fs_relay *relay, struct session *session, const struct chosen *chosen)
{
	const struct agent *agent = chosen->agent;
	struct branch *branch = find_branch(session, agent->peer) ?: add_branch(relay, session, agent->peer);
	const void *key = fs_arena_copy(&session->arena, &agent->key, sizeof agent->key);
	Fs__BranchMember *member;
	if (!branch || !key || !FS_MESSAGE_NEW(&session->arena, member, branch_member)) {
		session->broken = true;
		return;
	}
	member->key = fs_bytes(key, sizeof agent->key);
	member->silent = chosen->silent;
	session->broken |=
		!add_job(relay, session, branch, &agent->host, agent->instance, chosen->expected) ||
		!fs_array_push(&branch->first, member);
}

/* False if it must wait for the follower to catch up. */
static bool take_piece(struct fs_relay *relay, struct session *session, struct branch *branch,
		       const Fs__Piece *piece)
{
	const Fs__Joined *joined = piece->joined;
	if (joined && joined->host && piece->agent == branch->jobs.count)
		session->broken |= !add_job(relay, session, branch, joined->host, joined->instance, false);
	struct job *job = piece->agent < branch->jobs.count ? branch->jobs.items[piece->agent] : NULL;
	if (!job)
		return true;
	session->broken |= fs_failed(fs_job_note_pids(job, piece->pids, piece->n_pids));
	if (piece->data.len && !fs_job_add_data(relay, job, piece->data))
		return false;
	if (piece->end) {
		branch->jobs.items[piece->agent] = NULL;
		fs_job_end(relay, job, piece->end->code, piece->end->message);
	}
	return true;
}

struct fs_error *fs_home_take_report(struct fs_relay *relay, const char *from, const Fs__BranchReport *report)
{
	struct fs_secret secret;
	FS_TRY(fs_secret_decode(report->session, &secret));
	struct session *session = fs_map_get(&relay->sessions, &secret, sizeof secret);
	struct branch *branch = session ? find_branch(session, from) : NULL;
	if (!branch || branch->is_lost || report->first > branch->received)
		return NULL;
	branch->has_answered = true;
	branch->heard = fs_clock_boot();
	fs_array_fini(&branch->first);
	for (uint64_t i = branch->received - report->first;
	     i < report->n_pieces && take_piece(relay, session, branch, report->pieces[i]); i++) {
		branch->received++;
		branch->next_call = 0;
		fs_mail_nudge(relay);
	}
	return NULL;
}

static void call(struct fs_relay *relay, struct session *session, struct branch *branch, int64_t now)
{
	Fs__Letter letter = FS__LETTER__INIT;
	Fs__BranchCall call = FS__BRANCH_CALL__INIT;
	Fs__FollowRequest follow = FS__FOLLOW_REQUEST__INIT;
	Fs__StartRequest start = FS__START_REQUEST__INIT;
	follow.session = fs_bytes(&session->secret, sizeof session->secret);
	follow.received = branch->received;
	follow.cancel = branch->knows_of_cancel = session->cancelled;
	start.order = session->order;
	start.host = session->host;
	call.follow = &follow;
	call.start = branch->has_answered ? NULL : &start;
	call.members = branch->first.items;
	call.n_members = branch->first.count;
	letter.call = &call;
	fs_mail_send(relay, branch->peer, &letter);
	branch->next_call = now + CALL_INTERVAL;
}

static void close_branch(struct fs_relay *relay, struct session *session, struct branch *branch)
{
	Fs__Letter letter = FS__LETTER__INIT;
	letter.ended_session = fs_bytes(&session->secret, sizeof session->secret);
	if (!branch->is_lost)
		fs_mail_send(relay, branch->peer, &letter);
	branch->is_lost = true;
	fs_array_fini(&branch->jobs);
	fs_array_fini(&branch->first);
}

/* Only once nothing of it can be under way may a standing order go to that peer again. */
static void keep_up(struct fs_relay *relay, struct session *session, struct branch *branch, int64_t now)
{
	const struct mail *mail = relay->mail;
	bool has_gone = mail->peers_asked > branch->heard && !fs_mail_has_peer(mail, branch->peer);
	if (branch->is_lost) {
		if (now > branch->heard + 3 * BRANCH_PATIENCE)
			LIST_REMOVE(branch, next);
	} else if (has_gone || now > branch->heard + BRANCH_PATIENCE) {
		FS_ARRAY_EACH(job, &branch->jobs)
			if (*job)
				fs_job_end(relay, *job, FS__STATUS__UNAVAILABLE, BRANCH_LOST);
		close_branch(relay, session, branch);
	} else if (now >= branch->next_call || session->cancelled != branch->knows_of_cancel) {
		call(relay, session, branch, now);
	}
}

void fs_homes_keep_up(struct fs_relay *relay, int64_t now)
{
	const struct fs_strings *peers = &relay->mail->peers;
	FS_MAP_EACH(struct session, session, &relay->sessions) {
		bool takes_newcomers =
			!session->home && fs_order_is_standing(session->order) && !session->cancelled;
		for (size_t i = 0; takes_newcomers && i < peers->count; i++)
			session->broken |= !find_branch(session, peers->items[i]) &&
					   !add_branch(relay, session, peers->items[i]);
		for (struct branch *branch = LIST_FIRST(&session->branches), *next; branch; branch = next) {
			next = LIST_NEXT(branch, next);
			keep_up(relay, session, branch, now);
		}
	}
}

void fs_home_dissolve(struct fs_relay *relay, struct session *session)
{
	for (struct branch *branch = LIST_FIRST(&session->branches); branch; branch = LIST_NEXT(branch, next))
		close_branch(relay, session, branch);
}
