#include "agent/runtime/interpreter/frames.h"

#include "common/base/map.h"
#include "common/base/text.h"

/* With the table, some 6 MB. */
#define CACHE_BYTES_MAX (3 * FS_MIB)

enum {
	FILE_BYTES_MAX = 1024
};

static struct {
	struct fs_map sites;
	struct fs_arena arena;
} cache;

uint64_t fs_script_new_process(void)
{
	static uint64_t count;
	return ++count;
}

void fs_script_cache_trim(void)
{
	if (cache.arena.used <= CACHE_BYTES_MAX)
		return;
	fs_map_fini(&cache.sites);
	fs_arena_fini(&cache.arena);
}

const struct fs_site *fs_script_find(const struct fs_script_key *key)
{
	const struct fs_site **known = fs_map_get(&cache.sites, key, sizeof *key);
	return known ? *known : NULL;
}

/* The file's name; with its folder where the name alone says nothing. */
static const char *module_of(const char *file)
{
	const char *name = fs_path_name(file);
	if (name == file || !(fs_starts_with(name, "__") || fs_starts_with(name, "index.")))
		return name;
	const char *slash = memrchr(file, '/', (size_t)(name - 1 - file));
	return slash ? slash + 1 : file;
}

struct fs_error *fs_script_site(struct fs_arena *arena, const struct fs_script_place *place, uint32_t flags,
				const struct fs_site **ret)
{
	struct fs_site *site;
	struct fs_frame *frame;
	FS_NEED(FS_ARENA_NEW(arena, site, 1));
	site->variant = "";
	*ret = site;
	if (!place)
		return NULL;
	FS_NEED(site->frame = FS_ARENA_NEW(arena, frame, 1));
	*frame = (struct fs_frame){ .runtime = place->runtime, .line = place->line, .flags = flags };
	FS_NEED((frame->function = fs_text_clean(arena, place->function, FS_FUNCTION_MAX)) &&
		(frame->file = fs_text_clean(arena, place->file, FILE_BYTES_MAX)) &&
		(frame->module = *place->file ? fs_text_clean(arena, module_of(place->file), FS_MODULE_MAX)
					      : place->runtime));
	return fs_frame_seal(frame);
}

struct fs_error *fs_script_add(const struct fs_script_key *key, const struct fs_script_place *place,
			       const struct fs_site **ret)
{
	FS_TRY(fs_script_site(&cache.arena, place, 0, ret));
	const struct fs_site **entry = fs_map_put(&cache.sites, key, sizeof *key, sizeof(void *), NULL);
	FS_NEED(entry);
	*entry = *ret;
	return NULL;
}

struct fs_error *fs_script_unread(const char *runtime, const struct fs_site **ret)
{
	struct fs_script_key key = { .words = { (uintptr_t)runtime } };
	*ret = fs_script_find(&key);
	return *ret ? NULL
		    : fs_script_add(&key, &(struct fs_script_place){ runtime, "[unloaded code]", "", 0 },
				    ret);
}

static const struct fs_site *flagged(struct fs_arena *arena, const struct fs_site *site)
{
	struct fs_site *copy = fs_arena_copy(arena, site, sizeof *site);
	struct fs_frame *frame = fs_frame_dup(arena, site->frame);
	if (!copy || !frame)
		return site;
	frame->flags |= FS_FRAME_MACHINERY;
	copy->frame = frame;
	return fs_failed(fs_frame_seal(frame)) ? site : copy;
}

void fs_script_mark_machinery(struct fs_walk *walk, struct fs_arena *arena, const void *state,
			      bool (*is_machinery)(const void *state, const struct fs_site *site))
{
	FS_AUTO(map) struct fs_map copies = { 0 };
	FS_ARRAY_EACH(step, &walk->steps) {
		const struct fs_site **copy =
			fs_map_put(&copies, &step->site, sizeof(void *), sizeof(void *), NULL);
		if (copy && !*copy)
			*copy = is_machinery(state, step->site) ? flagged(arena, step->site) : step->site;
		step->site = copy ? *copy : step->site;
	}
}
