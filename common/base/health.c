#include "common/base/health.h"

#include "common/base/text.h"

enum {
	PARTS_MAX = 8
};

/* It is ill between the two times. */
struct part {
	const char *name;
	int64_t from, until;
	int64_t beat; /* 0 unless it is a loop */
	char reason[FS_ERROR_TEXT_MAX];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct part parts[PARTS_MAX];

static struct part *provide_part(const char *name)
{
	struct part *part = parts;
	while (part < parts + PARTS_MAX - 1 && part->name && !fs_equal(part->name, name))
		part++;
	part->name = name;
	return part;
}

void fs_health_tell(const char *part, const struct fs_error *error, int64_t duration)
{
	FS_LOCK(&mutex);
	struct part *known = provide_part(part);
	known->until = !error ? 0 : duration == FS_NEVER ? FS_NEVER : fs_clock_boot() + duration;
	if (error)
		fs_error_format(error, known->reason);
}

void fs_health_beat(const char *part, int64_t patience)
{
	FS_LOCK(&mutex);
	struct part *known = provide_part(part);
	known->beat = fs_clock_boot();
	known->from = known->beat + patience;
	known->until = FS_NEVER;
}

static bool is_ill(const struct part *part, int64_t now)
{
	return part->from <= now && now < part->until;
}

bool fs_health_is_ill(const char *part)
{
	FS_LOCK(&mutex);
	return is_ill(provide_part(part), fs_clock_boot());
}

void fs_health_write(struct fs_buffer *out)
{
	FS_LOCK(&mutex);
	int64_t now = fs_clock_boot();
	for (const struct part *part = parts; part < parts + PARTS_MAX; part++) {
		if (!is_ill(part, now))
			continue;
		char age[FS_TIME_TEXT_MAX];
		fs_buffer_printf(out, "%s: ", part->name);
		if (part->beat)
			fs_buffer_printf(out, "stalled for %s; fix: read the log, and restart the daemon",
					 fs_format_duration(now - part->beat, age));
		else
			fs_text_escape(out, part->reason);
		fs_buffer_puts(out, "\n");
	}
}
