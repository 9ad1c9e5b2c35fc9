#include "cli/commands/range.h"

#include <inttypes.h>

#include "cli/render/output.h"
#include "proto/message.h"

struct fs_error *fs_range_settle(struct fs_arena *arena, const char **since, const char **until)
{
	const char **texts[] = { since, until };
	struct fs_moment ends[2];
	FS_TRY(fs_parse_range(*since, *until, fs_clock_wall(), ends));
	for (size_t i = 0; i < FS_COUNT(ends); i++) {
		char local[FS_LOCAL_TIME_TEXT_MAX], time[FS_TIME_TEXT_MAX];
		if (ends[i].assumes_zone)
			fs_remark("'%s' is taken as %s.", *texts[i],
				  fs_format_local_time(ends[i].value, local));
		if (*texts[i] && !ends[i].ago)
			FS_NEED(*texts[i] = fs_arena_printf(arena, "%.19s.%09" PRId64 "Z",
							    fs_format_time(ends[i].value, time),
							    ends[i].value % FS_SECOND));
	}
	return NULL;
}

static struct fs_error *encode_moment(struct fs_arena *arena, const char *text, Fs__Moment **ret)
{
	struct fs_moment moment;
	if (!text)
		return NULL;
	FS_TRY(fs_parse_moment(text, &moment));
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, moment));
	(*ret)->ago = moment.ago;
	(*ret)->ns = moment.value;
	return NULL;
}

struct fs_error *fs_range_encode(struct fs_arena *arena, const char *since, const char *until,
				 Fs__Filter *filter)
{
	return encode_moment(arena, since, &filter->since) ?: encode_moment(arena, until, &filter->until);
}
