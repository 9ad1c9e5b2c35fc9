#include "aggregator/policy/standing.h"

#include <inttypes.h>
#include <stdio.h>

#include "aggregator/policy/alerts.h"
#include "common/base/text.h"

/* What a window is compared with: long enough to span the daily swing of traffic. */
#define USUAL_SPAN FS_DAY

enum {
	HEAVY_LOOP = 1000, /* deaths in a usual window */
	TICKS = 60,	   /* in a window */
};

static const char *state_of(const struct fs_standing *standing, int64_t now)
{
	if (standing->muted_until > now)
		return "muted";
	if (standing->regressed)
		return "regressed";
	if (standing->resolved)
		return "resolved";
	return now - standing->first_seen < FS_NEW_FOR ? "new" : "ongoing";
}

void fs_standing_describe(const struct fs_standing *standing, int64_t now, Fs__Signature *signature)
{
	bool muted = standing->muted_until > now;
	signature->state = state_of(standing, now);
	signature->first_seen_ns = standing->first_seen;
	signature->muted_until_ns = muted && standing->muted_until != FS_NEVER ? standing->muted_until : 0;
	signature->spiked_ns = standing->spiked;
	signature->regressed_ns = muted ? 0 : standing->regressed;
}

bool fs_standing_apply(struct fs_standing *standing, const Fs__Event *event)
{
	if (fs_equal(event->action, "resolved")) {
		/* Whoever says that it is fixed wants to hear if it is not. */
		standing->muted_until = standing->regressed = 0;
		standing->resolved = event->time_ns;
		return true;
	}
	if (fs_equal(event->action, "muted")) {
		standing->muted_until = event->until_ns ?: FS_NEVER;
		return true;
	}
	if (fs_equal(event->action, "unmuted"))
		standing->muted_until = 0;
	return false;
}

void fs_standing_merge(struct fs_standing *survivor, const struct fs_standing *other)
{
	*survivor = (struct fs_standing){
		.first_seen = FS_MIN(survivor->first_seen, other->first_seen),
		.announced = FS_MAX(survivor->announced, other->announced),
		.resolved = survivor->resolved && other->resolved
				    ? FS_MAX(survivor->resolved, other->resolved)
				    : 0,
		.regressed = FS_MAX(survivor->regressed, other->regressed),
		.muted_until = FS_MAX(survivor->muted_until, other->muted_until),
		.spiked = FS_MAX(survivor->spiked, other->spiked),
	};
}

/* The alert that announced it stands for the regression, so that nobody is told twice. */
bool fs_standing_share_fix(struct fs_standing *open, int64_t resolved, Fs__Event *event)
{
	if (open->regressed || (event->workload && open->announced <= resolved))
		return false;
	open->resolved = resolved;
	open->regressed = event->workload ? open->announced : 0;
	event->action = event->workload ? "regressed" : "resolved";
	event->text = event->workload ? "Symbols show that it came back after it was resolved."
				      : "Symbols show that it is a crash that was resolved.";
	return true;
}

/* What was already running when the fix was made is expected to go on crashing. */
static bool is_after_fix(const struct fs_standing *standing, const struct fs_sighting *sighting)
{
	int64_t born = *sighting->workload->release ? sighting->release_reported : sighting->process_start;
	return standing->resolved && born > standing->resolved;
}

static void tell_of_regression(const struct fs_standing *standing, const struct fs_sighting *sighting,
			       struct fs_verdict *verdict)
{
	char resolved[FS_TIME_TEXT_MAX];
	fs_format_time(standing->resolved, resolved);
	if (*sighting->workload->release)
		snprintf(verdict->reason, sizeof verdict->reason,
			 "Resolved at %s, and back in the later release %s.", resolved,
			 sighting->workload->release);
	else
		snprintf(verdict->reason, sizeof verdict->reason,
			 "Resolved at %s, and back in a process that started after that.", resolved);
	verdict->alert = FS_ALERT_REGRESSED;
}

/* Time before the crash existed, or while it was fixed, would make any rate look unusual. */
static struct fs_error *measure_usual(struct fs_standing *standing, const struct fs_sighting *sighting,
				      int64_t until)
{
	int64_t since = FS_MAX(standing->first_seen, standing->regressed), count = 0;
	since = FS_MAX(since, until - USUAL_SPAN);
	FS_TRY(sighting->count(sighting->context, since, until, &count));
	standing->usual_per_day =
		(int64_t)((double)count * FS_DAY / (double)FS_MAX(until - since, FS_SECOND));
	standing->usual_measured = sighting->now;
	return NULL;
}

static double usual_in(const struct fs_standing *standing, int64_t window)
{
	return (double)standing->usual_per_day * (double)window / FS_DAY;
}

/* To count a heavy crash loop for each of its reports would take time in the square of its rate. */
static bool is_worth_counting(const struct fs_standing *standing, const struct fs_sighting *sighting,
			      int64_t window)
{
	double usual = usual_in(standing, window);
	int64_t tick = window / TICKS;
	return usual < HEAVY_LOOP || (double)sighting->deaths >= usual / TICKS ||
	       sighting->last_seen / tick != sighting->last_seen_before / tick;
}

static struct fs_error *judge_spike(struct fs_standing *standing, const struct fs_alert_rules *rules,
				    const struct fs_sighting *sighting, struct fs_verdict *verdict)
{
	int64_t now = sighting->now, window = rules->spike_window, recent = 0;
	/* It takes one window to compare with, and people have only just been told. */
	bool too_young = now - FS_MAX(standing->announced, standing->first_seen) < 2 * window;
	if (!rules->spike_count || too_young || now - standing->spiked < rules->cool_down ||
	    !is_worth_counting(standing, sighting, window))
		return NULL;
	FS_TRY(sighting->count(sighting->context, now - window, FS_NEVER, &recent));
	if ((uint64_t)recent < rules->spike_count)
		return NULL;
	if (now - standing->usual_measured >= window)
		FS_TRY(measure_usual(standing, sighting, now - window));
	double usual = usual_in(standing, window);
	if ((double)recent < usual * (double)rules->spike_factor)
		return NULL;
	char length[FS_TIME_TEXT_MAX];
	snprintf(verdict->reason, sizeof verdict->reason, "%" PRId64 " deaths in %s, where %.1f are usual.",
		 recent, fs_format_duration(window, length), usual);
	verdict->alert = FS_ALERT_SPIKING;
	verdict->action = "spiked";
	standing->spiked = now;
	return NULL;
}

struct fs_error *fs_standing_judge(struct fs_standing *standing, const struct fs_alert_rules *rules,
				   const struct fs_sighting *sighting, struct fs_verdict *ret)
{
	*ret = (struct fs_verdict){ 0 };
	bool muted = standing->muted_until > sighting->now;
	if (sighting->is_first) {
		ret->alert = FS_ALERT_NEW;
		standing->announced = sighting->now;
	} else if (standing->resolved && !standing->regressed) {
		if (!is_after_fix(standing, sighting))
			return NULL;
		tell_of_regression(standing, sighting, ret);
		ret->action = "regressed";
		standing->usual_measured = 0;
		standing->regressed = standing->announced = sighting->now;
	} else if (!muted) {
		FS_TRY(judge_spike(standing, rules, sighting, ret));
	}
	if (!ret->alert && sighting->is_first_in_service) {
		ret->alert = FS_ALERT_NEW;
		ret->audience = FS_TO_UNTOLD;
		snprintf(ret->reason, sizeof ret->reason,
			 "It is known from another service, and new in this one.");
	} else if (!ret->alert && is_after_fix(standing, sighting)) {
		/* It may have come back in another service, or during a mute. */
		tell_of_regression(standing, sighting, ret);
		ret->audience = FS_TO_OUTDATED;
	}
	ret->alert = muted ? NULL : ret->alert;
	return NULL;
}
