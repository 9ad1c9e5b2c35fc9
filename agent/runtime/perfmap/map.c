#include "agent/runtime/perfmap/map.h"

#include <ctype.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define LINE_BYTES_MAX (4 * FS_KIB)
#define CHUNK_BYTES (32 * FS_KIB)
/* Of more than this, only the end is read. Leaving out earlier lines loses names, and makes none wrong. */
#define BACKLOG_MAX (32 * FS_MIB)
#define SITE_BYTES_MAX (2 * FS_MIB)
#define CODE_SIZE_MAX (256 * FS_MIB)
/* The agent's rings fill while it reads. A process that writes without end gets a tenth of its time. */
#define SAMPLER_WORK_MAX (30 * FS_MILLISECOND)
#define SAMPLER_REST (10 * SAMPLER_WORK_MAX)
#define WORK_MAX (2 * FS_SECOND)
#define OPEN_INTERVAL (100 * FS_MILLISECOND)

void fs_perf_map_init(struct fs_perf_map *map, const struct fs_space *space,
		      const struct fs_perf_dialect *dialect, void *context)
{
	*map = (struct fs_perf_map){ .space = space, .dialect = dialect, .context = context, .fd = -1 };
}

void fs_perf_map_fini(struct fs_perf_map *map)
{
	fs_cleanup_fd(&map->fd);
	fs_ranges_fini(&map->ranges);
	fs_map_fini(&map->sites);
	fs_arena_fini(&map->arena);
}

static void start_over(struct fs_perf_map *map)
{
	fs_ranges_fini(&map->ranges);
	map->base += map->offset;
	map->offset = 0;
	map->in_long_line = false;
}

/* If the file has been deleted and there is no other, the one that is open stands. */
static void open_anew(struct fs_perf_map *map)
{
	const struct fs_space *space = map->space;
	int fd = -1;
	enum fs_own_file status = space->open_own ? space->open_own(space->context, FS_PERF_MAP_PATTERN, &fd)
						  : FS_OWN_FILE_ABSENT;
	if (status != FS_OWN_FILE_FOUND && map->fd >= 0)
		return;
	fs_cleanup_fd(&map->fd);
	map->fd = fd;
	map->status = status;
	start_over(map);
}

bool fs_perf_map_open(struct fs_perf_map *map)
{
	if (map->fd < 0)
		open_anew(map);
	return map->fd >= 0;
}

static bool take_hex(char **text, uint64_t *ret)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*ret = strtoull(*text, text, 16);
	size_t blanks = strspn(*text, " \t");
	*text += blanks;
	return blanks;
}

static bool parse_line(char *text, struct fs_perf_line *ret)
{
	if (!take_hex(&text, &ret->start) || !take_hex(&text, &ret->size))
		return false;
	ret->name = text;
	return *text && ret->size && ret->size <= CODE_SIZE_MAX && ret->start < UINT64_MAX - ret->size;
}

static bool add_line(struct fs_perf_map *map, char *text, uint64_t offset)
{
	struct fs_perf_line line;
	if (!parse_line(text, &line) || (map->dialect->admit && !map->dialect->admit(map->context, &line)))
		return true;
	struct fs_range range = { .start = line.start,
				  .serial = map->base + offset,
				  .size = (uint32_t)line.size };
	return fs_ranges_add(&map->ranges, range, map->round);
}

/* A line without its end is left for later, unless it fills the chunk. False if there is no more to take. */
static bool read_chunk(struct fs_perf_map *map, uint64_t file_size)
{
	char chunk[CHUNK_BYTES];
	size_t size = FS_MIN(sizeof chunk, file_size - map->offset);
	if (!size || !fs_read_at(map->fd, chunk, size, map->offset))
		return false;
	char *rest = chunk;
	for (char *end; (end = memchr(rest, '\n', size - (size_t)(rest - chunk))); rest = end + 1) {
		*end = '\0';
		if (!map->in_long_line && !add_line(map, rest, map->offset + (size_t)(rest - chunk)))
			fs_ranges_fini(&map->ranges);
		map->in_long_line = false;
	}
	if (rest == chunk && size == sizeof chunk) {
		rest += size;
		map->in_long_line = true;
	}
	map->offset += (size_t)(rest - chunk);
	return rest != chunk;
}

static bool read_tail(const struct fs_perf_map *map, uint8_t *out)
{
	size_t size = FS_MIN(sizeof map->tail, map->offset);
	memset(out, 0, sizeof map->tail);
	return !size || fs_read_at(map->fd, out, size, map->offset - size);
}

static void catch_up(struct fs_perf_map *map, uint64_t size)
{
	uint8_t tail[sizeof map->tail];
	if (!read_tail(map, tail) || memcmp(tail, map->tail, FS_MIN(sizeof tail, map->offset)) != 0)
		start_over(map); /* it has been written anew */
	if (size > map->offset + BACKLOG_MAX) {
		fs_ranges_fini(&map->ranges);
		map->offset = size - BACKLOG_MAX;
		map->in_long_line = map->has_skipped = true;
	}
	int64_t deadline = fs_clock_work() + (map->space->lags ? SAMPLER_WORK_MAX : WORK_MAX);
	map->is_behind = false;
	while (!map->is_behind && map->offset < size && read_chunk(map, size))
		map->is_behind = map->offset < size && fs_clock_work() > deadline;
	read_tail(map, map->tail);
}

void fs_perf_map_refresh(struct fs_perf_map *map, int64_t taken)
{
	if (map->round && (!map->space->runs || (taken && taken < map->refreshed && !map->is_behind)))
		return;
	int64_t now = fs_clock_boot();
	struct stat status;
	if (now < map->next_refresh)
		return;
	if ((map->fd < 0 || fstat(map->fd, &status) < 0 || !status.st_nlink) && now >= map->next_open) {
		map->next_open = now + OPEN_INTERVAL;
		open_anew(map);
	}
	map->refreshed = now;
	map->round = map->round + 1 ?: 1;
	if (map->fd >= 0 && fstat(map->fd, &status) == 0)
		catch_up(map, (uint64_t)status.st_size);
	map->next_refresh = map->is_behind && map->space->lags ? now + SAMPLER_REST : 0;
}

const struct fs_site *fs_perf_site_new(struct fs_arena *arena, struct fs_frame frame)
{
	frame.function = fs_text_clean(arena, frame.function, FS_FUNCTION_MAX);
	frame.module = fs_text_clean(arena, frame.module, FS_MODULE_MAX);
	frame.file = fs_text_clean(arena, frame.file, FS_FUNCTION_MAX);
	if (!frame.function || !frame.module || !frame.file || fs_failed(fs_frame_seal(&frame)))
		return NULL;
	struct fs_site site = { .frame = fs_arena_copy(arena, &frame, sizeof frame), .variant = "" };
	return site.frame ? fs_arena_copy(arena, &site, sizeof site) : NULL;
}

static const struct fs_site *read_site(struct fs_perf_map *map, const struct fs_range *range)
{
	char text[LINE_BYTES_MAX];
	ssize_t size = pread(map->fd, text, sizeof text - 1, (off_t)(range->serial - map->base));
	text[FS_MAX(size, 0)] = '\0';
	text[strcspn(text, "\r\n")] = '\0';
	struct fs_perf_line line;
	if (!parse_line(text, &line) || line.start != range->start || line.size != range->size)
		return NULL;
	struct fs_frame frame = { .file = "" };
	map->dialect->parse(line.name, &frame);
	return fs_perf_site_new(&map->arena, frame);
}

struct fs_perf_code fs_perf_map_find(struct fs_perf_map *map, uint64_t address, int64_t taken, uint64_t walk)
{
	if (walk != map->last_walk) {
		map->last_walk = walk;
		fs_perf_map_refresh(map, taken);
		if (map->arena.used > SITE_BYTES_MAX) {
			fs_map_fini(&map->sites);
			fs_arena_fini(&map->arena);
		}
	}
	const struct fs_range *range = map->is_behind ? NULL : fs_ranges_find(&map->ranges, address);
	/* Lines have no times, so the sample may be of the code that was there before. */
	if (!range || (map->space->lags && range->replaced_in == map->round))
		return (struct fs_perf_code){ 0 };
	const struct fs_site *const *known = fs_map_get(&map->sites, &range->serial, sizeof range->serial);
	const struct fs_site *site = known ? *known : read_site(map, range), **slot = NULL;
	if (site && !known &&
	    (slot = fs_map_put(&map->sites, &range->serial, sizeof range->serial, sizeof(void *), NULL)))
		*slot = site;
	return (struct fs_perf_code){ site, range->start, range->start + range->size, range->serial };
}

bool fs_perf_map_is_partial(const struct fs_perf_map *map)
{
	return map->is_behind || map->has_skipped;
}

const char *fs_perf_map_refusal(const struct fs_perf_map *map)
{
	if (map->status == FS_OWN_FILE_FOREIGN)
		return "/tmp/perf-PID.map is a link, no regular file or another user's, so generated code "
		       "has no "
		       "names; fix: delete it and restart the process";
	if (map->status == FS_OWN_FILE_STALE)
		return "/tmp/perf-PID.map was left by an earlier process with that PID, so generated code "
		       "has no "
		       "names; fix: delete it, and restart the process with its runtime's flag for a perf "
		       "map";
	return NULL;
}
