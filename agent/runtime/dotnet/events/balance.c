#include "agent/runtime/dotnet/events/balance.h"

static uint64_t excess(uint64_t more, uint64_t less)
{
	return more > less ? more - less : 0;
}

static void note_gap(struct fs_balance *balance)
{
	balance->doubtful = excess(balance->thrown, balance->heard + balance->missed + balance->silent);
}

/* Later throws may have been heard already, so this errs low until the process is quiet. */
static void settle(struct fs_balance *balance, uint64_t thrown)
{
	uint64_t unheard = excess(thrown, balance->heard + balance->missed);
	uint64_t missed = FS_MIN(excess(unheard, balance->silent), balance->doubtful);
	balance->missed += missed;
	balance->doubtful -= missed;
	balance->silent = unheard - missed;
	if (thrown == balance->thrown && balance->heard + balance->missed <= thrown)
		balance->doubtful = 0;
}

static void settle_what_is_complete(struct fs_balance *balance)
{
	if (balance->read && balance->read <= balance->complete)
		settle(balance, balance->thrown);
	else if (balance->pending_read && balance->pending_read <= balance->complete)
		settle(balance, balance->pending);
	else if (balance->pending_read)
		return;
	balance->pending = balance->thrown;
	balance->pending_read = balance->read;
}

void fs_balance_read(struct fs_balance *balance, uint32_t counter, int64_t now)
{
	uint32_t rise = counter - balance->counter;
	balance->thrown += balance->has_base && rise <= INT32_MAX ? rise : 0;
	balance->counter = counter;
	balance->has_base = true;
	balance->read = now;
	if (!balance->is_deaf)
		return;
	note_gap(balance);
	if (now <= balance->complete)
		settle_what_is_complete(balance);
}

void fs_balance_report(struct fs_balance *balance, const struct fs_events_report *report)
{
	balance->heard += report->heard;
	balance->dropped += report->dropped;
	balance->silent = excess(balance->silent, report->dropped);
	balance->complete = report->complete;
	balance->is_deaf = report->is_deaf;
	if (report->had_gap || report->is_deaf)
		note_gap(balance);
	settle_what_is_complete(balance);
}

/* Dropped events are among the missed, and are known even where the counter is not. */
uint64_t fs_balance_take(struct fs_balance *balance)
{
	uint64_t fresh = FS_MAX(balance->missed, balance->dropped) - balance->told;
	balance->told += fresh;
	return fresh;
}

bool fs_balance_is_short(const struct fs_balance *balance)
{
	return balance->doubtful;
}
