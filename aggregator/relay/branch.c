#include "aggregator/relay/cluster.h"
#include "common/base/log.h"
#include "common/base/text.h"

static bool is_in(const struct agent *agent, const struct session *session)
{
	const struct job *job = LIST_FIRST(&agent->jobs);
	while (job && job->session != session)
		job = LIST_NEXT(job, of_agent);
	return job;
}

static struct fs_error *join_members(struct fs_relay *relay, struct session *session,
				     const Fs__BranchCall *call)
{
	for (size_t i = 0; i < call->n_members; i++) {
		struct fs_secret key;
		FS_TRY(fs_secret_decode(call->members[i]->key, &key));
		struct agent *agent = fs_map_get(&relay->agents, &key, sizeof key);
		if (agent && !agent->lost)
			fs_session_join(relay, session,
					&(struct chosen){ agent, .silent = call->members[i]->silent });
		else
			fs_session_skip(relay, session, AGENT_HUNG_UP);
	}
	if (!fs_order_is_standing(session->order))
		return NULL;
	FS_MAP_EACH(struct agent, agent, &relay->agents)
		if (!agent->lost && fs_census_host_fits(session->host, agent->host.name) &&
		    !is_in(agent, session))
			fs_session_join(relay, session, &(struct chosen){ .agent = agent });
	return NULL;
}

static struct fs_error *begin(struct fs_relay *relay, const Fs__Letter *letter,
			      const struct fs_secret *secret, struct session **ret)
{
	const Fs__StartRequest *start = letter->call->start;
	FS_TRY(fs_order_check(start->order));
	FS_TRY(fs_session_new(relay, start->order, start->host, secret, ret));
	struct session *session = *ret;
	session->concluded = true; /* the home keeps the audit log */
	session->home = fs_arena_strdup(&session->arena, letter->from) ?: "";
	struct fs_error *error = join_members(relay, session, letter->call);
	if (error)
		fs_session_remove(relay, session, NULL);
	return error;
}

static struct fs_error *report(struct fs_relay *relay, struct session *session)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__FollowReply news = FS__FOLLOW_REPLY__INIT;
	Fs__BranchReport report = FS__BRANCH_REPORT__INIT;
	Fs__Letter letter = FS__LETTER__INIT;
	FS_TRY(fs_session_read(&arena, session, &news));
	report.session = fs_bytes(&session->secret, sizeof session->secret);
	report.first = session->delivered;
	report.pieces = news.pieces;
	report.n_pieces = news.n_pieces;
	letter.report = &report;
	fs_mail_send(relay, session->home, &letter);
	session->home_waits = !news.n_pieces;
	return NULL;
}

struct fs_error *fs_branch_obey(struct fs_relay *relay, const Fs__Letter *letter)
{
	const Fs__FollowRequest *follow = letter->call ? letter->call->follow : NULL;
	struct fs_secret secret;
	FS_TRY(fs_secret_decode(follow ? follow->session : letter->ended_session, &secret));
	struct session *session = fs_map_get(&relay->sessions, &secret, sizeof secret);
	if (!session && follow && letter->call->start)
		FS_TRY(begin(relay, letter, &secret, &session));
	if (!session || !session->home)
		return NULL;
	if (!follow || session->broken) {
		fs_session_remove(relay, session, NULL);
		return NULL;
	}
	session->follow_ends = fs_clock_boot();
	return fs_session_heed(relay, session, follow) ?: report(relay, session);
}

void fs_branches_keep_up(struct fs_relay *relay)
{
	const struct mail *mail = relay->mail;
	FS_MAP_EACH(struct session, session, &relay->sessions) {
		if (session->home && mail->peers_asked > session->follow_ends &&
		    !fs_mail_has_peer(mail, session->home))
			fs_session_remove(relay, session, NULL);
		else if (session->home_waits && !session->broken && !STAILQ_EMPTY(&session->pieces))
			fs_log_failure(FS_LOG_WARNING, "letter_failed", report(relay, session));
	}
}
