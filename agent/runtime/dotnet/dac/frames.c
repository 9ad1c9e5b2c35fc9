/* A thread's managed frames: their variables, and how their code was compiled. */
#include "agent/runtime/dotnet/dac/inside.h"

#define REQUEST_RUNTIME_FRAME 0xf0000000U

enum {
	PROCESS_GET_TASK = 7,
	TASK_CREATE_WALK = 11,
	WALK_NEXT = 5,
	WALK_GET_FRAME = 8,
	WALK_REQUEST = 9,
	FRAME_COUNT_ARGUMENTS = 6,
	FRAME_GET_ARGUMENT = 7,
	FRAME_COUNT_LOCALS = 8,
	FRAME_GET_LOCAL = 9,
	VALUE_GET_FLAGS = 3,
	VALUE_GET_SIZE = 5,
	VALUE_GET_BYTES = 6,
	VALUE_GET_TYPE = 8,
	VALUE_START_FIELDS = 13,
	VALUE_NEXT_FIELD = 14,
	VALUE_END_FIELDS = 15,
	VALUE_GET_REFERRED_TYPE = 21,
	VALUE_COUNT_LOCATIONS = 28,
	VALUE_GET_LOCATION = 29,
	TYPE_GET_NAME = 16,
	GET_CODE_HEADER = 26,
	GET_TIERS = 3,
};

enum {
	ALL_FRAMES = 0xf,
	IS_PRIMITIVE = 0x1,
	IS_STRUCT = 0x2,
	IS_REFERENCE = 0x1c, /* also a string or an array */
	IS_ENUM = 0x40,
	INSTANCE_FIELDS = 0x200 | 0x7f,
	IN_MEMORY = 0,
	VARIABLES_MAX = 512,
	FIELDS_MAX = 64, /* of one variable, at any depth */
	DEPTH_MAX = 6,
	VERSIONS_MAX = 16,
	IDENTIFIER_MAX = 1024, /* the compiler's own limit, with the NUL */
};

enum tier {
	TIER_UNKNOWN,
	TIER_DEBUGGABLE,
	TIER_QUICK = 3,
	TIER_QUICK_INSTRUMENTED = 7,
};

static void *start_walk(const struct fs_dac_request *request)
{
	FS_AUTO(com) void *task = NULL;
	void *walk = NULL;
	return COM_CALL(fs_dac_interfaces.process, PROCESS_GET_TASK, request->tid, &task) == 0 &&
			       COM_CALL(task, TASK_CREATE_WALK, ALL_FRAMES, &walk) == 0
		       ? walk
		       : NULL;
}

bool fs_dac_has_more_frames(const struct fs_dac_request *request, unsigned count)
{
	FS_AUTO(com) void *walk = start_walk(request);
	while (walk && count && COM_CALL(walk, WALK_NEXT) == 0)
		count--;
	return !count;
}

static enum fs_dac_kind kind_of(uint32_t flags)
{
	if (flags & IS_REFERENCE)
		return FS_DAC_REFERENCE;
	if (flags & IS_PRIMITIVE)
		return FS_DAC_PRIMITIVE;
	return flags & (IS_STRUCT | IS_ENUM) ? FS_DAC_STRUCT : FS_DAC_OPAQUE;
}

static void describe(void *value, struct fs_dac_variable *out)
{
	FS_AUTO(com) void *type = NULL;
	uint32_t flags = 0, count = 0, place = 0;
	uint64_t size = 0, address = 0;
	COM_CALL(value, VALUE_GET_FLAGS, &flags);
	out->kind = kind_of(flags);
	if (flags && COM_CALL(value, out->kind == FS_DAC_REFERENCE ? VALUE_GET_REFERRED_TYPE : VALUE_GET_TYPE,
			      &type) == 0)
		COM_CALL(type, TYPE_GET_NAME, 0, FS_DAC_TYPE_MAX, &count, out->type);
	if (COM_CALL(value, VALUE_COUNT_LOCATIONS, &count) != 0 || count != 1)
		return;
	if (COM_CALL(value, VALUE_GET_LOCATION, 0, &place, &address) == 0 && place == IN_MEMORY)
		out->slot = address;
	out->has_value = out->slot
				 ? fs_dac_read(out->slot, &out->value, sizeof out->value)
				 : COM_CALL(value, VALUE_GET_SIZE, &size) == 0 && size <= sizeof out->value &&
					   COM_CALL(value, VALUE_GET_BYTES, sizeof out->value, &count,
						    &out->value) == 0;
}

/* The DAC gives no value at all unless its name fits, so it writes that here first. */
static uint16_t whole_name[IDENTIFIER_MAX];

static void take_name(struct fs_dac_variable *out)
{
	size_t size = 0;
	for (; size < FS_DAC_NAME_MAX && whole_name[size]; size++)
		out->name[size] = whole_name[size];
	if (size == FS_DAC_NAME_MAX && whole_name[size])
		out->name[size - 1] = u'…';
	*whole_name = 0;
}

/* A struct whose fields are not all given is followed by one that is opaque. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static void put_value(void *value, struct fs_dac_variable *variable, unsigned *fields_left)
{
	uint64_t fields = 0;
	describe(value, variable);
	fs_dac_put(variable, sizeof *variable);
	if (variable->kind != FS_DAC_STRUCT || !variable->slot)
		return;
	const struct fs_dac_variable blank = { variable->ip, variable->sp, .index = variable->index,
					       .depth = variable->depth + 1,
					       .is_argument = variable->is_argument };
	int32_t result = blank.depth < DEPTH_MAX
				 ? COM_CALL(value, VALUE_START_FIELDS, INSTANCE_FIELDS, NULL, &fields)
				 : -1;
	while (result == 0 && *fields_left) {
		FS_AUTO(com) void *field = NULL;
		struct fs_dac_variable inner = blank;
		uint32_t size = 0, token = 0;
		--*fields_left;
		result = COM_CALL(value, VALUE_NEXT_FIELD, &fields, &field, IDENTIFIER_MAX, &size, whole_name,
				  &token);
		take_name(&inner);
		if (result == 0)
			put_value(field, &inner, fields_left);
	}
	if (fields)
		COM_CALL(value, VALUE_END_FIELDS, fields);
	if (result <= 0)
		fs_dac_put(&blank, sizeof blank);
}

static bool put_variables(void *frame, struct fs_dac_variable blank)
{
	uint32_t count = 0, size = 0;
	/* Asking a method without locals for their number fails. */
	if (COM_CALL(frame, blank.is_argument ? FRAME_COUNT_ARGUMENTS : FRAME_COUNT_LOCALS, &count) < 0)
		return !blank.is_argument;
	for (; blank.index < FS_MIN(count, VARIABLES_MAX); blank.index++) {
		FS_AUTO(com) void *value = NULL;
		struct fs_dac_variable variable = blank;
		if (COM_CALL(frame, blank.is_argument ? FRAME_GET_ARGUMENT : FRAME_GET_LOCAL, blank.index,
			     &value, IDENTIFIER_MAX, &size, whole_name) < 0)
			return false;
		take_name(&variable);
		put_value(value, &variable, &(unsigned){ FIELDS_MAX });
	}
	return count <= VARIABLES_MAX;
}

bool fs_dac_variables(const struct fs_dac_request *request)
{
	FS_AUTO(com) void *walk = start_walk(request);
	uint64_t left = request->count;
	bool is_whole = walk;
	for (bool has_frame = walk; has_frame && left; has_frame = COM_CALL(walk, WALK_NEXT) == 0) {
		FS_AUTO(com) void *frame = NULL;
		uint64_t ip = 0, sp = 0, runtime_frame = 0;
		COM_CALL(walk, WALK_REQUEST, REQUEST_RUNTIME_FRAME, 0, NULL, sizeof runtime_frame,
			 &runtime_frame);
		if (runtime_frame || !fs_dac_walk_place(walk, &ip, &sp) ||
		    (request->address && sp != request->address))
			continue;
		left--;
		is_whole &= COM_CALL(walk, WALK_GET_FRAME, &frame) == 0 &&
			    put_variables(frame, (struct fs_dac_variable){ ip, sp, .is_argument = true }) &&
			    put_variables(frame, (struct fs_dac_variable){ .ip = ip, .sp = sp });
	}
	return request->address ? is_whole && !left : left > 0;
}

bool fs_dac_tier(const struct fs_dac_request *request)
{
	struct {
		uint64_t gc_info, kind, method, start, rest[4];
	} header;
	struct {
		uint64_t start;
		uint32_t tier;
		uint64_t node;
	} versions[VERSIONS_MAX];
	int32_t count = 0;
	if (!SOS_CALL(GET_CODE_HEADER, request->address, &header) ||
	    !LATER_CALL(tiers, GET_TIERS, header.method, 0, versions, VERSIONS_MAX, &count))
		return false;
	for (int32_t i = 0; i < FS_MIN(count, VERSIONS_MAX); i++) {
		uint32_t tier = versions[i].tier;
		if (versions[i].start != header.start || tier == TIER_UNKNOWN)
			continue;
		FS_DAC_PUT(uint32_t, tier == TIER_DEBUGGABLE ? FS_DAC_DEBUGGABLE
				     : tier == TIER_QUICK || tier == TIER_QUICK_INSTRUMENTED
					     ? FS_DAC_NOT_YET_OPTIMISED
					     : FS_DAC_OPTIMISED);
		return true;
	}
	return false;
}
