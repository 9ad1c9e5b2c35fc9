#include "agent/runtime/dotnet/dac/inside.h"

enum {
	GET_TYPE_NAME = 36,
	GET_TYPE = 37,
	GET_TYPE_FIELDS = 39,
	GET_FIELD = 42,
	GET_COLLECTIBLE = 3,
};

enum {
	NAME_UNITS_MAX = 8192,
	ANCESTORS_MAX = 256,
};

struct type_data {
	uint32_t is_free;
	uint64_t module, class, parent;
	uint16_t counts[4];
	uint32_t base_size, component_size, token, attributes, is_shared, is_dynamic, has_references;
};

struct field_counts {
	uint16_t instance, statics,
		thread_statics; /* the first has its ancestors', and the second the third */
	uint64_t first, rest;
};

struct field_data {
	uint32_t element, signature_element;
	uint64_t type, type_module;
	uint32_t type_token, token;
	uint64_t owner;
	uint32_t offset, is_thread_static, is_context_static, is_static;
	uint64_t next;
};

bool fs_dac_read_type(uint64_t type, struct fs_dac_type *ret)
{
	struct type_data data;
	struct field_counts own, inherited = { 0 };
	if (!SOS_CALL(GET_TYPE, type, &data) || data.is_free || !SOS_CALL(GET_TYPE_FIELDS, type, &own) ||
	    (data.parent && !SOS_CALL(GET_TYPE_FIELDS, data.parent, &inherited)) ||
	    own.instance < inherited.instance)
		return false;
	*ret = (struct fs_dac_type){ data.module,
				     data.parent,
				     data.is_dynamic,
				     { own.first, own.instance - inherited.instance + own.statics,
				       own.statics } };
	return true;
}

bool fs_dac_next_field(struct fs_dac_field_list *list, struct fs_dac_field *ret,
		       enum fs_dac_storage *ret_storage)
{
	struct field_data data;
	if (!list->left || !list->next || !SOS_CALL(GET_FIELD, list->next, &data))
		return false;
	list->left--;
	list->next = data.next;
	*ret = (struct fs_dac_field){ data.offset, data.owner, data.type, data.token, data.element };
	*ret_storage = data.is_thread_static ? FS_DAC_IN_THREAD
		       : data.is_static	     ? FS_DAC_IN_TYPE
					     : FS_DAC_IN_INSTANCE;
	return true;
}

bool fs_dac_fields(const struct fs_dac_request *request)
{
	struct fs_dac_type type = { .parent = request->address };
	struct fs_dac_field field;
	enum fs_dac_storage storage;
	for (size_t i = 0; type.parent && i < ANCESTORS_MAX; i++) {
		if (!fs_dac_read_type(type.parent, &type))
			return false;
		while (fs_dac_next_field(&type.fields, &field, &storage))
			if (storage == FS_DAC_IN_INSTANCE)
				fs_dac_put(&field, sizeof field);
	}
	return true;
}

static uint16_t name[NAME_UNITS_MAX];

/* The name's size in bytes; 0 on failure. */
static size_t read_name(uint64_t type)
{
	uint32_t units = 0;
	return SOS_CALL(GET_TYPE_NAME, type, NAME_UNITS_MAX, name, &units) && units
		       ? (FS_MIN(units, NAME_UNITS_MAX) - 1) * sizeof *name
		       : 0;
}

bool fs_dac_type_name(const struct fs_dac_request *request)
{
	size_t size = read_name(request->address);
	fs_dac_put(name, size);
	return size;
}

bool fs_dac_type_name_starts(uint64_t type, const uint16_t *prefix, size_t size)
{
	return read_name(type) >= size && memcmp(name, prefix, size) == 0;
}

uint64_t fs_dac_loader_handle(uint64_t type)
{
	struct {
		uint64_t handle;
		uint32_t is_collectible;
	} data;
	return LATER_CALL(collectibles, GET_COLLECTIBLE, type, &data) && data.is_collectible ? data.handle
											     : 0;
}

bool fs_dac_loader(const struct fs_dac_request *request)
{
	uint64_t handle = fs_dac_loader_handle(request->address);
	FS_DAC_PUT(uint64_t, fs_dac_word(handle));
	return handle;
}
