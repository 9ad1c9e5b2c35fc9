#include "agent/runtime/perfmap/perfmap.h"

#include "agent/runtime/perfmap/generated.h"
#include "agent/runtime/perfmap/lookahead.h"
#include "agent/runtime/perfmap/map.h"

struct jit {
	struct fs_code_source source;
	struct fs_perf_map map;
	struct fs_ways ways;
};

// NOLINTNEXTLINE(readability-non-const-parameter): other dialects cut the name up
static void parse(char *name, struct fs_frame *frame)
{
	frame->function = name;
	frame->module = "[jit]";
	frame->runtime = FS_RUNTIME_JIT;
}

static void release(void *state)
{
	struct jit *jit = state;
	fs_perf_map_fini(&jit->map);
	fs_ways_fini(&jit->ways);
	free(jit);
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	static const struct fs_perf_dialect dialect = { .parse = parse };
	*ret_found = false;
	FS_ARRAY_EACH(mapping, &target->mappings)
		*ret_found |= !mapping->has_bias && fs_is_user_address(mapping->start);
	if (!*ret_found)
		return NULL;
	struct jit *jit = *state;
	if (!jit) {
		FS_NEED(jit = *state = calloc(1, sizeof *jit));
		space->claim(space->context);
		fs_perf_map_init(&jit->map, space, &dialect, NULL);
		fs_perf_map_open(&jit->map);
	}
	jit->source = (struct fs_code_source){ target, jit->map.space = space };
	return NULL;
}

static enum fs_stepped step(void *context, struct fs_stepping *stepping)
{
	struct jit *jit = context;
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	if (stepping->site || !stepping->mapping)
		return FS_NOT_MINE;
	struct fs_perf_code code = fs_perf_map_find(&jit->map, address - !stepping->is_interrupted,
						    stepping->taken, stepping->walk);
	if (!code.site)
		return FS_NOT_MINE;
	stepping->site = code.site;
	stepping->end = FS_END_NO_RULE;
	if (stepping->registers->is_32_bit)
		return FS_STOPPED;
	struct fs_lookahead lookahead = { jit->source,
					  FS_CONVENTION_C,
					  address,
					  stepping->is_interrupted,
					  { code.start, FS_MIN(code.end, stepping->mapping->end) } };
	struct fs_way_out way = fs_ways_find(&jit->ways, &lookahead, code.serial);
	return fs_way_out_take(&way, &jit->source, true, stepping) ? FS_STEPPED : FS_STOPPED;
}

static const char *find_problem(const void *state)
{
	return fs_perf_map_refusal(&((const struct jit *)state)->map);
}

static void preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	int none = -1;
	if (fs_has_generated_code(dying) &&
	    keeping->space->open_own(keeping->space->context, FS_PERF_MAP_PATTERN, &none) ==
		    FS_OWN_FILE_FOUND)
		fs_keep_generated_code(dying, keeping);
}

const struct fs_runtime_ops fs_perfmap_runtime = {
	.name = FS_RUNTIME_JIT,
	.detect = detect,
	.release = release,
	.step = step,
	.find_problem = find_problem,
	.preserve = preserve,
};
